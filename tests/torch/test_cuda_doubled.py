"""The backend's waits and futures on the doubles of CUDA and NCCL.

torch cannot use those, so the tensors, `torch.cuda` and its future are doubles too. test_cuda.py
has the real ones.
"""

import contextlib
import gc
import os
import time
from datetime import timedelta
from unittest import mock

import pytest
import torch
import torch.distributed as dist

import hocket._torch.futures  # noqa: F401 - while its base class is still torch's own
from fake_gpu import ExchangedArray, Stream, doubled, needs_doubles, state
from forking import await_file, fork_ranks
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


def run_on_doubles(test, channel):
    """Runs `test(group, rank)` on two ranks. Any channel but NCCL stages."""

    def body(rank, folder):
        os.environ["HOCKET_CHANNEL"] = channel
        cuda = mock.patch.multiple(
            torch.cuda,
            Stream=lambda device, priority: Stream(),
            current_stream=lambda device: state.stream,
            device=lambda device: contextlib.nullcontext(),
            stream=Stream.current,
        )
        with doubled(rank, 2), cuda, mock.patch.object(torch.futures, "Future", Future):
            init(rank, 2, folder, seconds=10)
            dist.group.WORLD.allreduce([Tensor([0])]).wait()  # Chooses the route.
            test(dist.group.WORLD, rank)
            dist.destroy_process_group()
            gc.collect()

    fork_ranks(2, body)


def on_doubles(test):
    return lambda: run_on_doubles(test, "nccl")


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


def test_staged_work_that_has_ended_on_one_rank_has_the_same_future_on_all(tmp_path):
    def test(group, rank):
        make_future = torch._C.Future.__init__
        if rank == 1:
            await_file(tmp_path / "added")
        work = group.allreduce([Tensor([1])])
        while rank == 1 and not work.is_completed():
            time.sleep(0.001)
        total = torch.ones(1)
        with mock.patch.object(torch._C.Future, "__init__", lambda own, gpus: make_future(own, [])):
            following = work.get_future().then(lambda _: dist.all_reduce(total))
        (tmp_path / "added").touch()
        following.wait()
        assert total == 2

    run_on_doubles(test, "shm")


@pytest.mark.parametrize("limit", [None, timedelta(seconds=20)], ids=["plain", "limited"])
@pytest.mark.parametrize("channel", ["shm", "nccl"])
def test_a_callback_that_waits_for_the_gpu_does_not_hold_up_later_calls(channel, limit, tmp_path):
    def test(group, rank):
        data, stream = Tensor([rank + 1]), state.stream
        if rank == 1:
            await_file(tmp_path / "added")
        first = group.barrier().get_future()
        second = group.allreduce([torch.ones(1 << 22)])
        if rank == 1:
            second.wait()
        following = first.then(lambda _: group.allreduce([data]).wait(limit))
        (tmp_path / "added").touch()
        following.wait()
        second.wait()
        with stream.current():
            assert data.read() == [3]

    run_on_doubles(test, channel)
