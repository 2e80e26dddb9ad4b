import array
import collections
import os
import signal
import threading

import numpy as np
import pytest
from numpy.testing import assert_equal

import hocket
from worlds import in_world


@in_world(3)
def test_a_probe_gives_the_size_and_the_sender(world, folder):
    assert (world.local_rank, world.local_size, world.host) == (world.rank, 3, 0)
    assert world.try_probe(tag=hocket.any_tag) is None
    world.barrier()
    if world.rank > 0:
        world.send(np.arange(world.rank * 20_000), 0, tag=world.rank)
        world.send_object({"from": world.rank}, 0, tag=9)
        return
    for tag in (2, 1):
        source, _ = status = world.probe(tag=tag)
        assert (source, status.size) == (tag, tag * 20_000)
        assert world.try_probe(source, tag) == (tag, tag)
        assert world.recv(np.empty(status.size, np.int64), source, tag).size == status.size
    for _ in range(2):
        obj, status = world.recv_object(tag=9, status=True)
        assert obj == {"from": status.source}


@in_world(1)
def test_ctrl_c_ends_a_probe_and_a_wait_for_any(world, folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.
    pending = world.recv_async(np.empty(1), 0, tag=1)
    for wait in (world.probe, lambda: hocket.wait_any([pending])):
        threading.Timer(0.1, os.kill, (os.getpid(), signal.SIGINT)).start()
        with pytest.raises(KeyboardInterrupt):
            wait()
    assert pending.cancel()
    world.barrier()


@in_world(2)
def test_waiting_for_any_and_for_all(world, folder):
    peer, values = 1 - world.rank, np.zeros((3, 1))
    requests = [world.recv_async(values[tag], peer, tag) for tag in range(3)]
    assert requests[1].cancel()
    for tag in (2, 0):
        world.send(np.full(1, tag + 5.0), peer, tag)
        assert hocket.wait_any(requests) == tag
        world.barrier()
    hocket.wait_all(iter(requests))
    assert values.ravel().tolist() == [5, 0, 7]
    with pytest.raises(ValueError, match="left to wait for"):
        hocket.wait_any(requests)
    with pytest.raises(TypeError, match=r"expected hocket\.Request"):
        hocket.wait_all([None])


@in_world(3)
def test_a_ring_of_large_objects_sends_what_was_there_at_the_start(world, folder):
    sent = {"rows": np.full(1 << 20, world.rank), "text": "x" * (1 << 20)}
    request = world.send_object_async(sent, (world.rank + 1) % 3)
    sent["rows"][:] = -1
    assert set(world.recv_object((world.rank - 1) % 3)["rows"]) == {(world.rank - 1) % 3}
    request.wait()


@in_world(3)
def test_a_function_reduces_records_and_whole_arrays(world, folder):
    best = np.zeros(50_000, [("score", "f4"), ("rank", "i2")])
    best["score"], best["rank"] = (np.arange(len(best)) + world.rank) % 3, world.rank
    world.all_reduce(best, lambda a, b: np.where(b["score"] > a["score"], b, a))
    assert_equal(best["rank"], (2 - np.arange(len(best))) % 3)

    for side in (2, 200):
        matrices = [np.random.default_rng(rank).integers(0, 3, (side, side)) for rank in range(3)]
        product = matrices[world.rank].copy()
        world.all_reduce_async(product, np.matmul).wait()
        assert_equal(product, matrices[0] @ matrices[1] @ matrices[2])

    plain = array.array("i", [world.rank, 1])
    world.scan(plain, lambda a, b: [a[0] + b[0], a[1] + b[1]])
    assert list(plain) == [world.rank * (world.rank + 1) // 2, world.rank + 1]


@pytest.mark.parametrize(
    ("function", "words"),
    [
        (lambda a, b: 1 // 0, "ZeroDivisionError"),
        (lambda a, b: None, "returned None"),
        (lambda a, b: max(*a, *b), r"returned shape \(\), expected \(3,\)"),
        (lambda a, b: (a + b) / 2, "returned float64, expected int64"),
    ],
)
def test_a_function_that_goes_wrong_fails_the_group(function, words):
    @in_world(2)
    def run(world, folder):
        with pytest.raises(hocket.Error, match=words):
            world.all_reduce(np.arange(3), function)

    run()


@in_world(5)
def test_objects_reduce_in_the_order_of_ranks(world, folder):
    assert world.all_reduce_object([world.rank]) == [0, 1, 2, 3, 4]
    assert world.all_reduce_object(world.rank, lambda a, b: (a, b)) == (((0, 1), (2, 3)), 4)
    assert world.all_reduce_object((world.rank % 3, world.rank), " MAX") == (2, 2)
    assert world.all_reduce_object(world.rank, hocket.ReduceOp.avg) == 2
    assert world.all_reduce_object(collections.Counter("ab"[: world.rank])) == {"a": 4, "b": 3}
    with pytest.raises(ValueError, match="median"):
        world.all_reduce_object(1, "median")
    with pytest.raises(hocket.Error, match="rank 0 has min, and rank 3 sum"):
        world.all_reduce_object(1, "sum" if world.rank == 3 else "min")


@in_world(3)
def test_resized_keeps_trailing_dimensions(world, folder):
    rows = np.full((world.rank, 2, 3), world.rank, np.float32)
    world.all_gather(rows, joined := hocket.resized(rows))
    assert_equal(joined.value, np.repeat(np.float32([1, 2, 2]), 6).reshape(3, 2, 3), strict=True)
    world.all_gather(rows, apart := hocket.resized([rows]))
    assert [part.shape for part in apart.value] == [(0, 2, 3), (1, 2, 3), (2, 2, 3)]
    world.all_gather(rows, own := hocket.resized(hocket.Tensor.empty([0, 6], "float32")))
    assert own.value.shape == (3, 6)
    world.all_gather(rows, odd := hocket.resized(np.empty((0, 4), np.float32)))
    with pytest.raises(ValueError, match=r"18 elements arrived.*\(4,\)"):
        _ = odd.value


@in_world(2)
def test_ranks_with_different_functions_are_a_mismatch(world, folder):
    with pytest.raises(hocket.Error, match="the function m") as raised:
        world.all_reduce_object(1, max if world.rank else min)
    assert raised.value.code == "mismatch"
    with pytest.raises(hocket.Error, match="the function m") as raised:
        world.all_reduce(np.ones(3), np.maximum if world.rank else np.minimum)
    assert raised.value.code == "mismatch"


@in_world(2)
def test_a_function_may_return_plain_values(world, folder):
    small = np.zeros(2, np.uint8)
    world.all_reduce(small, lambda a, b: [1, 200])
    assert small.tolist() == [1, 200]
    best = np.array((world.rank + 0.1, world.rank), "f8,i4")
    world.all_reduce(best, lambda a, b: max(a.item(), b.item()))
    assert best.item() == (1.1, 1)


@in_world(2)
def test_ctrl_c_in_a_function_is_a_keyboard_interrupt(world, folder):
    signal.signal(signal.SIGINT, signal.default_int_handler)  # A shell may have it ignored.

    def interrupted(a, b):
        raise KeyboardInterrupt

    group = world.split(0)
    if world.rank == 0:
        with pytest.raises(KeyboardInterrupt):
            group.reduce(np.ones(1), 0, interrupted)
    else:
        with pytest.raises(hocket.Error, match="KeyboardInterrupt"):
            group.reduce(np.ones(1), 0, interrupted)
            group.barrier()


@in_world(1)
def test_a_cancelled_receive_lets_go_of_its_array(world, folder):
    out = np.empty(4)
    request = world.recv_async(out, 0)
    assert request.cancel()
    out.resize(8)
    assert len(out) == 8
