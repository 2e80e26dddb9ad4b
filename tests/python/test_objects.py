import threading
import tracemalloc

import numpy as np
import pytest
from numpy.testing import assert_equal

import hocket
from worlds import in_world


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
