"""The backend's waits and futures on the doubles of CUDA and NCCL.

torch cannot use those, so the tensors, `torch.cuda` and its future are doubles too. test_cuda.py
has the real ones.
"""

import gc
import os
from unittest import mock

import torch
import torch.distributed as dist

from fake_gpu import ExchangedArray, Stream, doubled, needs_doubles, state
from forking import fork_ranks
from ranks import init

pytestmark = needs_doubles


class Tensor(ExchangedArray):
    device, layout, is_cuda, is_sparse = torch.device("cuda", 1), torch.strided, True, False


class Future:
    """As c10's: completing it records an event, and a wait only holds the current stream."""

    def __init__(self, devices):
        assert devices == [Tensor.device]

    def set_result(self, value):
        self.value, self.event = value, state.stream.record()

    def wait(self):
        state.stream.wait(self.event)
        return self.value


def on_doubles(test):
    """Runs `test(group, rank)` on two ranks, over NCCL."""

    def body(rank, folder):
        os.environ["HOCKET_CHANNEL"] = "nccl"
        cuda = mock.patch.multiple(
            torch.cuda,
            Stream=lambda device, priority: Stream(),
            current_stream=lambda device: state.stream,
            stream=Stream.current,
        )
        with doubled(rank, 2), cuda, mock.patch.object(torch.futures, "Future", Future):
            init(rank, 2, folder)
            dist.group.WORLD.allreduce([Tensor([0])]).wait()  # Starts NCCL.
            test(dist.group.WORLD, rank)
            dist.destroy_process_group()
            gc.collect()

    def run():
        fork_ranks(2, body)

    return run


@on_doubles
def test_a_future_completes_at_once_and_holds_the_stream_that_waits_for_it(group, rank):
    writer, reader = state.stream, Stream()
    with writer.held_up():
        work = group.allreduce([Tensor([rank + 1])])
        with reader.current():
            future = work.get_future()
            assert reader.is_completed(), "the backward pass could not go on"
            (data,) = future.wait()
        assert not reader.is_completed()
        assert not work.is_completed()
    with reader.current():
        assert data.read() == [3]


@on_doubles
def test_a_wait_holds_the_stream_and_lets_go_of_the_inputs(group, rank):
    with state.stream.held_up():
        whole, part = Tensor([rank, rank + 10]), Tensor([-1])
        work = group._reduce_scatter_base(part, whole)
        assert whole.count_exports() == 1
        with Stream().current():
            work.wait()
            assert whole.count_exports() == 0
            assert not work.is_completed()
            whole.write(-1)  # As whoever gets the memory next would.
            reader = state.stream
    with reader.current():
        assert part.read() == [1 + 20 * rank]
