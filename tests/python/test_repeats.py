"""A small call that has been made before takes the engine's shortcut, and keeps every check."""

import time

import numpy as np
import pytest

import hocket
from forking import assert_interrupted, await_file, kill_self
from worlds import in_world


def repeat(call):
    for _ in range(3):
        call()


@in_world(3)
def test_results_follow_the_arguments_whoever_is_late(world, folder):
    for turn in range(12):
        if turn > 5 and turn % 3 == world.rank:
            time.sleep(0.25 if turn == 11 else 0.01)
        data = np.full((2, 3), turn + world.rank, np.float32)
        total, everyones = np.empty_like(data), np.empty((3, 2, 3), np.float32)
        world.all_reduce(data, out=total)
        world.all_gather(data, everyones)
        world.broadcast(data, 1)
        assert (total == 3 * turn + 3).all() and (data == turn + 1).all()
        assert everyones[:, 1, 2].tolist() == [turn, turn + 1, turn + 2]
        world.send(total, (world.rank + 1) % 3, tag=turn)
        assert world.recv(data, (world.rank - 1) % 3, turn) == ((world.rank - 1) % 3, turn)
        assert (data == total).all()


@in_world(2)
def test_an_array_that_only_resembles_the_last_is_not_taken_for_it(world, folder):
    repeat(lambda: world.all_reduce(np.ones((2, 2))))
    roomy = np.ones((2, 4))
    world.all_reduce(roomy[:, ::2])
    assert roomy.tolist() == [[2, 1, 2, 1]] * 2
    frozen = np.ones((2, 2))
    frozen.flags.writeable = False
    with pytest.raises(ValueError, match="read-only"):
        world.all_reduce(frozen)
    with pytest.raises(ValueError, match="not reduced"):
        world.all_reduce(np.zeros((2, 2), "M8[s]"))


@in_world(2)
def test_shapes_are_still_compared(world, folder):
    repeat(lambda: world.all_reduce(np.ones((2, 3))))
    with pytest.raises(hocket.Error, match="shape"):
        world.all_reduce(np.ones((2, 3) if world.rank else (3, 2)))


@in_world(2)
def test_one_that_is_interrupted_goes_on(world, folder):
    data = np.ones(4)
    repeat(lambda: world.all_reduce(data))
    if world.rank == 0:
        assert_interrupted(lambda: world.all_reduce(data))
        (folder / "interrupted").touch()
    else:
        await_file(folder / "interrupted")
        world.all_reduce(data)
    world.barrier()
    assert data.tolist() == [16] * 4


@in_world(2, killed=[1])
def test_a_death_is_named(world, folder):
    data = np.ones(4)
    repeat(lambda: world.all_reduce(data))
    if world.rank == 1:
        await_file(folder / "repeated")
        kill_self()
    (folder / "repeated").touch()
    with pytest.raises(hocket.Error) as raised:
        world.all_reduce(data)
    assert (raised.value.code, list(raised.value.ranks)) == ("peer_failed", [1])
