"""Arrays on a GPU, against the doubles of CUDA and NCCL."""

import functools
import gc
import threading
from types import SimpleNamespace

import numpy as np
import pytest

import hocket
from fake_gpu import (
    Array,
    ExchangedArray,
    Stream,
    call,
    count_kernels,
    doubled,
    needs_doubles,
    state,
)
from forking import assert_interrupted, await_file, fork_ranks
from worlds import meet

pytestmark = needs_doubles

COUNT = 20_000  # Of int64, which is enough for a message to go by NCCL.
A_WHILE = 0.1


def on_gpus(channels=("shm", "nccl"), kinds=(Array, ExchangedArray), size=2):
    """Runs `test(world, kind, folder)` on each rank, for each channel and kind of array."""

    def decorate(test):
        def body(channel, kind, rank, folder):
            with doubled(rank, size):
                with meet(rank, size, folder, channel=channel) as world:
                    world.all_reduce(kind([0]))  # Starts NCCL.
                    test(world, kind, folder)
                    world.barrier()
                gc.collect()

        @pytest.mark.parametrize("kind", kinds)
        @pytest.mark.parametrize("channel", channels)
        def run(channel, kind):
            fork_ranks(size, functools.partial(body, channel, kind))

        return run

    return decorate


@on_gpus()
def test_calls_come_after_the_producers_stream(world, kind, folder):
    with state.stream.held_up(A_WHILE):
        data = kind([world.rank + 1] * COUNT)
        world.all_reduce(data)
    with Stream().current():
        assert data.read() == [3] * COUNT
    with state.stream.held_up(A_WHILE):
        data.write(world.rank + 5)
        world.send(data, 1) if world.rank == 0 else world.recv(data, 0)
    assert data.read() == [5] * COUNT


@on_gpus(kinds=[Array])
def test_a_call_comes_after_the_streams_of_two_libraries(world, kind, folder):
    for source_kind, target_kind in (Array, ExchangedArray), (ExchangedArray, Array):
        with state.stream.held_up(A_WHILE):
            source, target = source_kind([world.rank]), target_kind([-1, -1])
            world.all_gather(source, target)
        assert target.read() == [0, 1]


@on_gpus(["nccl"])
def test_wait_on_holds_a_stream_of_the_calls_gpu_and_not_the_host(world, kind, folder):
    for waiter, describe in (
        (Stream(), lambda stream: stream),
        (Stream(), lambda stream: stream.cuda_stream),
        (Stream(0), lambda stream: 0),
    ):
        with state.stream.held_up():
            data = kind([world.rank + 1])
            request = world.all_reduce_async(data)
            request.wait_on(describe(waiter))
            assert not waiter.is_completed()
        with waiter.current():
            assert data.read() == [3]
        request.wait()
    with pytest.raises((ValueError, hocket.Error), match="cuda:7"):
        request.wait_on(SimpleNamespace(cuda_stream=0, device_index=7))


@on_gpus(["shm"], [ExchangedArray])
def test_wait_on_waits_on_the_host_for_a_staged_call(world, kind, folder):
    data = kind([world.rank + 1])
    if world.rank == 1:
        await_file(folder / "unfinished")
    request = world.all_reduce_async(data)
    if world.rank == 0:
        assert not request.try_wait_on(state.stream)
        threading.Timer(A_WHILE, (folder / "unfinished").touch).start()
    request.wait_on(state.stream)
    assert request.is_completed()
    assert data.read() == [3]


@on_gpus(["nccl"], [ExchangedArray])
def test_wait_on_knows_the_gpu_of_a_resized_receive(world, kind, folder):
    if world.rank == 0:
        world.send(kind([4] * COUNT), 1)
    else:
        result = hocket.resized(kind([0]))
        world.recv_async(result, 0).wait_on(state.stream.cuda_stream)
        assert kind.from_dlpack(result.value).read() == [4] * COUNT


@on_gpus(["nccl"], [ExchangedArray])
def test_ctrl_c_ends_a_wait_on_a_message_that_nobody_has_sent(world, kind, folder):
    data = kind([world.rank] * COUNT)
    if world.rank == 0:
        await_file(folder / "interrupted")
        world.send(data, 1)
    else:
        request = world.recv_async(data, 0)
        assert_interrupted(lambda: request.wait_on(state.stream))
        (folder / "interrupted").touch()
        request.wait()
        assert data.read() == [0] * COUNT


@on_gpus()
def test_the_consumer_of_a_result_can_read_it_and_a_copy_of_it(world, kind, folder):
    result = hocket.resized(kind([0]))
    world.all_gather(kind([world.rank] * (world.rank + 1)), result)
    assert kind.from_dlpack(result.value).read() == [0, 1, 1]
    for stream in None, -1:  # The current one, and no promise of any.
        with Stream(0).held_up(A_WHILE):
            assert kind.from_dlpack(result.value, copy=True, stream=stream).read() == [0, 1, 1]
    with Stream(0).current():
        assert kind.from_dlpack(result.value, copy=True).read() == [0, 1, 1]
    for stream in 0, -2, "default":
        with pytest.raises((TypeError, ValueError), match="`stream` is"):
            result.value.__dlpack__(stream=stream)


@on_gpus(["nccl"])
def test_a_result_is_copied_behind_the_stream_that_waits_for_it(world, kind, folder):
    result = hocket.resized(kind([0]))
    request = world.all_gather_async(kind([world.rank] * COUNT), result)
    request.wait_on(state.stream)
    assert kind.from_dlpack(result.value, copy=True).read() == [0] * COUNT + [1] * COUNT
    request.wait()


@on_gpus(["shm"])
def test_a_sparse_tensor_comes_after_the_streams_of_its_parts(world, kind, folder):
    for other_kind in Array, ExchangedArray:
        indices = kind([[99]])
        with state.stream.held_up(A_WHILE):
            indices.write(world.rank)
            sparse = hocket.Tensor.sparse_coo(indices, other_kind([7]), [2])
            assert kind.from_dlpack(sparse.values()).read() == [7]
        world.all_reduce(sparse)
        assert kind.from_dlpack(sparse.indices()).read() == [[0, 1]]
        assert kind.from_dlpack(sparse.values()).read() == [7, 7]


@on_gpus(kinds=[ExchangedArray])
def test_capture_is_refused_and_the_group_goes_on(world, kind, folder):
    data, kernels = kind(np.float32([1])), count_kernels()
    with state.stream.captured(), pytest.raises(hocket.Error, match="CUDA graph"):
        world.all_reduce(data)
    assert count_kernels() == kernels
    world.all_reduce(data)
    assert data.read() == [2]


@on_gpus(["nccl"], [ExchangedArray])
def test_a_frameworks_cache_makes_way_for_scratch(world, kind, folder):
    hocket._native.set_gpu_cache_releaser(lambda: call("set_full", False))
    own, parts = kind([world.rank]), [kind([-1]), kind([-1])]
    call("set_full", True)
    world.all_gather(own, parts)
    assert [part.read() for part in parts] == [[0], [1]]
