import resource
import signal
import threading
import tracemalloc
from pathlib import Path

import numpy as np
import pytest
from numpy.testing import assert_equal

import hocket
from forking import assert_interrupted, await_file, fork_ranks
from worlds import in_world, meet


def thing(rank):
    """With as many large arrays as its rank."""
    large = [np.arange(20_000 * (rank + 1) + index).reshape(1, -1).T for index in range(rank)]
    return {"rank": rank, "small": np.arange(3), "large": large, "none": None}


@in_world(3)
def test_every_call(world, folder):
    rank, everyones = world.rank, [thing(each) for each in range(3)]
    assert_equal(world.broadcast_object(thing(2) if rank == 2 else None, root=2), thing(2))
    assert_equal(world.gather_object(thing(rank), 1), everyones if rank == 1 else None)
    assert_equal(world.scatter_object(everyones if rank == 2 else None, 2), thing(rank))
    gathered = world.all_gather_object(thing(rank))
    assert_equal(gathered, everyones)
    gathered[2]["large"][0] += 1

    if rank > 0:
        world.send_object(thing(rank), 0, tag=rank)
        return
    arrived = [world.recv_object(tag=hocket.any_tag) for _ in range(2)]
    assert_equal(sorted(arrived, key=lambda each: each["rank"]), everyones[1:])


@in_world(2)
def test_arrays_travel_out_of_band(world, folder):
    large = {"weights": np.ones(4 << 20)}
    tracemalloc.start()
    assert world.broadcast_object(large, 0)["weights"].sum() == 4 << 20
    assert tracemalloc.get_traced_memory()[1] < 1 << 20


@in_world(2)
def test_threads_that_share_a_tag_get_whole_objects(world, folder):
    arrived = []

    def work(number):
        if world.rank == 0:
            world.send_object([number, np.full(50_000, number)], 1)
        else:
            arrived.append(world.recv_object(0))

    threads = [threading.Thread(target=work, args=[number]) for number in range(16)]
    for action in (threading.Thread.start, threading.Thread.join):
        list(map(action, threads))
    assert len(arrived) == 16 * world.rank
    assert all((array == number).all() for number, array in arrived)


@in_world(2)
def test_what_cannot_be_pickled_still_counts_as_a_call(world, folder):
    if world.rank == 0:
        with pytest.raises(TypeError, match="pickle"):
            world.all_gather_object(threading.Lock())
    with pytest.raises(hocket.Error, match="ranks disagree"):
        world.all_gather_object(world.rank)


@in_world(1)
def test_plain_bytes_are_not_taken_for_an_object(world, folder):
    world.send(b"plain", 0)
    with pytest.raises(ValueError, match="not sent by a"):
        world.recv_object()


@in_world(2)
def test_scatter_takes_any_sequence(world, folder):
    for objects in (np.arange(4).reshape(2, 2), "ab", range(2)):
        assert_equal(world.scatter_object(objects, 0), objects[world.rank])


@in_world(1)
def test_bad_arguments_are_refused(world, folder):
    for kind, call in [
        (TypeError, lambda: world.scatter_object({0: 1}, 0)),
        (TypeError, lambda: world.scatter_object(None, 0)),
        (ValueError, lambda: world.scatter_object([], 0)),
        (TypeError, lambda: world.gather_object(1, None)),
        (ValueError, lambda: world.broadcast_object(1, 1)),
    ]:
        with pytest.raises(kind, match=r"hocket: `(objects|root)`"):
            call()
    assert world.all_gather_object(1) == [1]


def test_ctrl_c_in_a_collective_fails_the_group():
    def body(rank, folder):
        world = meet(rank, 2, folder)
        if rank == 1:
            assert_interrupted(lambda: world.broadcast_object(None, 0))
            (folder / "interrupted").touch()
        await_file(folder / "interrupted")
        with pytest.raises(hocket.Error, match="broadcast_object broke off at KeyboardInterrupt"):
            world.broadcast_object(np.ones(4096), 0)
            world.barrier()

    fork_ranks(2, body)


def test_a_receiver_without_memory_fails_the_group():
    def body(rank, folder):
        world = meet(rank, 2, folder)
        if rank == 1:
            pages = int(Path("/proc/self/statm").read_text().split()[0])
            resource.setrlimit(resource.RLIMIT_AS, [pages * resource.getpagesize() + (1 << 30)] * 2)
        with pytest.raises(hocket.Error) as raised:
            world.recv_object() if rank else world.send_object(np.zeros(2 << 30, np.uint8), 1)
        assert raised.value.code == "system" and (rank == 1 or raised.value.ranks == [1])

    fork_ranks(2, body)


class Alarming:
    def __reduce__(self):
        return signal.raise_signal, (signal.SIGUSR1,)


@in_world(1)
def test_a_signal_handlers_exception_while_unpickling_loses_no_message(world, folder):
    def ring(*unused):
        signal.signal(signal.SIGUSR1, signal.SIG_IGN)
        raise TimeoutError

    signal.signal(signal.SIGUSR1, ring)
    world.send_object([Alarming(), "first"], 0)
    with pytest.raises(TimeoutError):
        world.recv_object(0)
    assert world.recv_object(0) == [None, "first"]
