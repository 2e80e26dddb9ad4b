import array
import gc
import threading
import weakref
from datetime import timedelta

import numpy as np
import pytest
from numpy.testing import assert_array_equal

import hocket
from forking import await_file
from worlds import in_world


def values(rank, *shape, dtype=np.float32):
    """Every element of every rank differs."""
    return (np.arange(np.prod(shape)) * 4 + rank + 1).reshape(shape).astype(dtype)


def everyones(world, *shape, **options):
    return [values(rank, *shape, **options) for rank in range(world.size)]


def check_every_collective(world, call):
    rank, count = world.rank, 100_003
    each = everyones(world, count)

    def in_place(name, *arguments, **named):
        data = each[rank].copy()
        call(name, data, *arguments, **named)
        return data

    assert_array_equal(in_place("all_reduce"), sum(each))
    assert_array_equal(in_place("all_reduce", op="avg"), each[1])
    assert_array_equal(in_place("reduce", 1, hocket.ReduceOp.max), each[2 if rank == 1 else rank])
    assert_array_equal(in_place("scan"), sum(each[: rank + 1]))
    assert_array_equal(in_place("exclusive_scan"), sum(each[:rank]))
    assert_array_equal(in_place("broadcast", root=2), each[2])

    out = np.zeros(count, np.float32)
    assert_array_equal(in_place("all_reduce", " MIN", out=out), each[rank])
    assert_array_equal(out, each[0])
    assert_array_equal(in_place("reduce", 0, out=out), each[rank])
    assert_array_equal(out, sum(each) if rank == 0 else each[0])
    call("scatter", each if rank == 1 else None, out, 1)
    assert_array_equal(out, each[rank])
    call("reduce_scatter", np.stack(each), out)
    assert_array_equal(out, 3 * each[rank])

    whole = np.zeros((3, count), np.float32)
    call("gather", each[rank], whole if rank == 2 else None, 2)
    assert_array_equal(whole, each if rank == 2 else 0)
    call("all_gather", each[rank], list(whole))
    assert_array_equal(whole, each)
    call("all_to_all", whole, whole)
    assert_array_equal(whole, [each[rank]] * 3)
    call("barrier")
    call("batch", [hocket.Send(each[rank], (rank + 1) % 3), hocket.Recv(out, (rank - 1) % 3)])
    assert_array_equal(out, each[rank - 1])


@in_world(3)
def test_every_collective(world, folder):
    check_every_collective(world, lambda name, *a, **k: getattr(world, name)(*a, **k))


@in_world(3, channel="gloo")
def test_every_async_twin(world, folder):
    check_every_collective(
        world, lambda name, *a, **k: getattr(world, f"{name}_async")(*a, **k).wait()
    )


@in_world(2)
def test_every_dtype_is_summed(world, folder):
    for code in "?bhilqBHILQefdFD":
        data = values(world.rank, 9, dtype=code)
        world.all_reduce(data)
        assert_array_equal(data, np.add(*everyones(world, 9, dtype=code)), strict=True)


@in_world(2)
def test_any_strides_and_the_gaps_untouched(world, folder):
    views = [
        lambda a: a[:, ::2],
        lambda a: a.T,
        lambda a: a[::-1],
        lambda a: a[3:0:-2, ::-3],
        lambda a: a[1:1],
        lambda a: a[2, 3, ...],
    ]
    for view in views:
        for is_async in (False, True):
            data, expected = values(world.rank, 4, 6), values(world.rank, 4, 6)
            world.all_reduce_async(view(data)).wait() if is_async else world.all_reduce(view(data))
            view(expected)[...] = view(sum(everyones(world, 4, 6)))
            assert_array_equal(data, expected)

    columns = np.zeros((4, 2), np.float32)
    world.all_gather(values(world.rank, 4)[::-1], [columns[:, 0], columns[::-1, 1]])
    assert_array_equal(columns.T, [values(0, 4)[::-1], values(1, 4)])


@in_world(2)
def test_records_move_and_their_fields_are_summed(world, folder):
    records = np.zeros(6, [("Odd", "i1"), ("weight", "f4")])
    records["weight"] = values(world.rank, 6)
    world.all_reduce(records["weight"])  # Its stride is no whole number of elements.
    assert_array_equal(records["weight"], sum(everyones(world, 6)))
    records["Odd"] = world.rank
    world.broadcast(records[::2], 1)
    assert_array_equal(records["Odd"], [1, world.rank] * 3)
    with pytest.raises(ValueError, match="moved but not reduced"):
        world.all_reduce(records)


class OnlyDlpack:
    def __init__(self, inner):
        self.inner = inner
        self.__dlpack_device__ = inner.__dlpack_device__

    def __dlpack__(self, **options):
        return self.inner.__dlpack__(**options)


class OnlyOldDlpack(OnlyDlpack):
    def __dlpack__(self, stream=None):
        return self.inner.__dlpack__(stream=stream)


@in_world(2)
def test_other_kinds_of_buffer(world, folder):
    for wrap in (OnlyDlpack, OnlyOldDlpack, memoryview):
        data = values(world.rank, 6)
        world.all_reduce(wrap(data[::-1]))
        assert_array_equal(data, sum(everyones(world, 6)))
    numbers = array.array("d", [world.rank, 2])
    world.all_reduce(numbers)
    assert numbers.tolist() == [1, 4]
    text = bytearray(4)
    world.all_gather(b"%d " % world.rank, text)
    assert text == b"0 1 "
    text.clear()  # Python refuses this while a buffer is held.


@in_world(3)
def test_resized_outputs(world, folder):
    rank = world.rank
    uneven = [values(each, 50_000 * each, dtype=np.int32) for each in range(3)]
    flat, parts = hocket.resized(np.int32), hocket.resized([np.int32])
    world.all_gather(uneven[rank], flat)
    assert_array_equal(earlier := flat.value, np.concatenate(uneven), strict=True)
    world.all_gather(-uneven[rank], flat)
    assert_array_equal(flat.value, -earlier)
    world.all_to_all(uneven, parts)
    assert_array_equal(parts.value, [uneven[rank]] * 3)
    world.broadcast(data := hocket.resized(uneven[rank]), 2)
    assert_array_equal(data.value, uneven[2])

    world.send(b"x" * rank, (rank + 1) % 3, tag=10 + rank)
    status = world.recv(text := hocket.resized("uint8"), hocket.any_source, hocket.any_tag)
    assert (status.source, status.tag) == ((rank - 1) % 3, 10 + (rank - 1) % 3)
    assert bytes(text.value) == b"x" * status.source


@in_world(2)
def test_shared_memory_and_sparse_tensors(world, folder):
    shared = world.shared_empty((2, 50_000), np.float32)
    shared[:] = values(world.rank, 2, 50_000)
    world.all_reduce(shared)
    assert_array_equal(shared, sum(everyones(world, 2, 50_000)))
    plain = world.shared_empty(3, "int16")
    assert (plain.shape, plain.dtype) == ((3,), "int16")
    np.from_dlpack(plain)[:] = 7
    assert memoryview(plain).tolist() == [7] * 3

    sparse = hocket.Tensor.sparse_coo(np.array([[7, world.rank]]), np.ones(2), [9])
    world.all_reduce(sparse)
    assert np.from_dlpack(sparse.indices()).tolist() == [[0, 1, 7]]
    assert np.from_dlpack(sparse.values()).tolist() == [1, 1, 2]


@in_world(4)
def test_groups(world, folder):
    with world.split(world.rank % 2, key=-world.rank) as half:
        assert half.all_gather_object(world.rank) == [world.rank % 2 + 2, world.rank % 2]
    if world.rank in (3, 0):
        assert world.subgroup([3, 0]).broadcast_object(world.rank, 0) == 3


@in_world(2)
def test_requests(world, folder):
    if world.rank == 1:
        await_file(folder / "started")
    data, heard, done = values(world.rank, 1 << 20), [], threading.Event()
    request = world.all_reduce_async(data)
    request.on_complete(heard.append)
    request.on_complete(lambda: done.set())
    if world.rank == 0:
        assert not request.is_completed() and not request.wait_for(timedelta(milliseconds=5))
        (folder / "started").touch()
    assert done.wait(20)
    assert heard == [None]
    assert_array_equal(data, sum(everyones(world, 1 << 20)))


@in_world(2)
def test_a_dropped_request_keeps_its_array_just_long_enough(world, folder):
    if world.rank == 1:
        await_file(folder / "dropped")
    data = values(world.rank, 1 << 20)
    alive = weakref.ref(data)
    world.all_reduce_async(data) if world.rank == 0 else world.all_reduce(data)
    assert world.rank == 0 or np.array_equal(data, sum(everyones(world, 1 << 20)))
    del data
    assert (alive() is not None) == (world.rank == 0)
    (folder / "dropped").touch()
    world.close()
    gc.collect()
    assert alive() is None


@in_world(2)
def test_waiting_releases_the_gil(world, folder):
    if world.rank == 0:
        threading.Timer(0.2, (folder / "ran").touch).start()
    else:
        await_file(folder / "ran")
    assert world.all_gather_object(world.rank) == [0, 1]
