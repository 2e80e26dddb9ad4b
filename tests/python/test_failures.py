import multiprocessing
import os
import pickle
import signal
import ssl
import subprocess
import sys
import time

import numpy as np
import pytest

import hocket
from forking import assert_interrupted, await_file, die_with_parent, fork_ranks, kill_self
from worlds import in_world, meet


@in_world(2)
def test_bad_arguments_are_refused_by_name_and_the_group_stays_usable(world, folder):
    four = np.ones(4)
    frozen = np.ones(4)
    frozen.flags.writeable = False
    for kind, message, call in [
        (ValueError, "`data` is read-only", lambda: world.all_reduce(frozen)),
        (ValueError, "`out` is read-only", lambda: world.recv(b"12", 0)),
        (ValueError, "`data` has foreign byte order", lambda: world.all_reduce(four.astype(">f8"))),
        (
            TypeError,
            "`input` is an array of Python objects",
            lambda: world.send(four.astype(object), 0),
        ),
        (TypeError, "`data` is of type list", lambda: world.all_reduce([1.0])),
        (TypeError, "`data` is None", lambda: world.all_reduce(None)),
        (ValueError, "moved but not reduced", lambda: world.all_reduce(np.zeros(2, "M8[s]"))),
        (TypeError, "`root` is of type str", lambda: world.broadcast(four, "0")),
        (ValueError, "`root` is 2, expected", lambda: world.broadcast(four, np.int64(2))),
        (ValueError, "`tag` is 4294967296", lambda: world.send(four, 0, 1 << 32)),
        (ValueError, "sum, product", lambda: world.all_reduce(four, "total")),
        (ValueError, "bit_and", lambda: world.all_reduce(four, "bit_and")),
        (ValueError, "expected 8", lambda: world.all_gather(four, np.ones(6))),
        (ValueError, "overlap", lambda: world.all_gather(four, [four, four])),
        (TypeError, "hocket.Send", lambda: world.batch([(four, 0, 0)])),
        (TypeError, "seconds", lambda: world.set_timeout("long")),
    ]:
        with pytest.raises(kind, match=f"hocket: .*{message}"):
            call()
    world.all_reduce(frozen, out=four)
    assert four.tolist() == [2] * 4


@pytest.mark.parametrize("bad", [{"data": None}, {"op": 3}, {"op": "total"}, {"root": 1.5}])
def test_a_rank_that_skips_a_refused_call_is_not_paired_with_the_wrong_one(bad):
    def body(rank, folder):
        world, good = meet(rank, 2, folder), {"data": np.ones(2), "root": 1}
        if rank == 0:
            with pytest.raises((TypeError, ValueError)):
                world.reduce(**{**good, **bad})
        with pytest.raises(hocket.Error, match="ranks disagree"):
            world.reduce(**good)
            world.barrier()

    fork_ranks(2, body)


@in_world(3, killed=[1])
def test_a_lost_rank_is_named_and_the_rest_shrink(world, folder):
    world.barrier()
    if world.rank == 1:
        time.sleep(0.3)
        kill_self()
    heard = []
    world.barrier_async().on_complete(heard.append)
    with pytest.raises(hocket.Error) as raised:
        world.all_reduce(np.ones(4))
    with world.shrink() as rest:
        assert rest.all_gather_object(world.rank) == [0, 2]
    for error in (raised.value, pickle.loads(pickle.dumps(raised.value)), *heard):
        assert (error.code, error.ranks) == ("peer_failed", [1])
    assert heard


BLOCKING_CALLS = {
    "all_reduce": lambda world: world.all_reduce(np.ones(4)),
    "recv_object": lambda world: world.recv_object(),
    "wait": lambda world: world.barrier_async().wait(),
    "split": lambda world: world.split(0),
    "shrink": lambda world: world.shrink(),
    "close": lambda world: (world.barrier_async(), world.close()),
}


@pytest.mark.parametrize("name", BLOCKING_CALLS)
def test_ctrl_c_ends_a_blocked_call(name):
    def body(rank, folder):
        world = meet(rank, 2, folder, timeout=600)
        if rank == 0:
            assert_interrupted(lambda: BLOCKING_CALLS[name](world))
            del world
            (folder / "interrupted").touch()
        await_file(folder / "interrupted")
        os._exit(0)

    fork_ranks(2, body)


@in_world(2)
def test_an_interrupted_call_goes_on(world, folder):
    data = np.ones(4)
    if world.rank == 0:
        assert_interrupted(lambda: world.all_reduce(data))
        (folder / "interrupted").touch()
    else:
        await_file(folder / "interrupted")
        world.all_reduce(data)
    world.barrier()
    assert data.tolist() == [2] * 4


@in_world(1)
def test_an_interrupted_receive_takes_no_message(world, folder):
    assert_interrupted(lambda: world.recv(bytearray(1), 0))
    world.send(b"7", 0)
    world.recv(arrived := bytearray(1), 0)
    assert arrived == b"7"


@pytest.mark.parametrize("count", [1, 5000, 1_000_000])
@pytest.mark.parametrize("kind", ["plain", "strided", "resized"])
def test_a_message_that_arrives_behind_an_interrupt_is_received_again(kind, count):
    def body(rank, folder):
        signal.signal(signal.SIGINT, signal.default_int_handler)
        with meet(rank, 2, folder) as world:
            receiver = world.all_gather_object(os.getpid())[1]
            if rank == 0:
                await_file(folder / "receiving")
                time.sleep(0.25)
                os.kill(receiver, signal.SIGINT)
                for number in range(20):
                    world.send(np.arange(count) + number, 1, tag=7)
                return
            roomy = np.zeros(2 * count, int)
            outs = {"plain": roomy[:count], "strided": roomy[::-2], "resized": hocket.resized(int)}
            with pytest.raises(KeyboardInterrupt):
                (folder / "receiving").touch()
                world.recv(outs[kind], hocket.any_source, hocket.any_tag)
            roomy[:] = -1
            for number in range(20):
                assert world.recv_async(roomy[:count], 0, 7).wait() == (0, 7)
                assert (roomy[:count] == np.arange(count) + number).all()

    fork_ranks(2, body)


@in_world(2)
def test_a_waits_own_limit_leaves_out_a_suspension(world, folder):
    waiter = world.all_gather_object(os.getpid())[1]
    if world.rank == 1:
        assert world.barrier_async().wait_for(2.5)
        return
    for pause, kind in ((0.1, signal.SIGSTOP), (3, signal.SIGCONT)):
        time.sleep(pause)
        os.kill(waiter, kind)
    time.sleep(0.5)
    world.barrier()


def test_ctrl_c_ends_init():
    fork_ranks(1, lambda rank, folder: assert_interrupted(lambda: meet(rank, 2, folder)))


def test_meeting_through_the_callers_store_or_all_gather():
    class Files:
        def __init__(self, folder):
            self.folder = folder

        def set(self, key, value):
            (draft := self.folder / f"draft-{os.getpid()}").write_text(value)
            draft.rename(self.folder / key.replace("/", "-"))

        def get(self, key, wait):
            path = self.folder / key.replace("/", "-")
            return path.read_text() if path.exists() else time.sleep(min(wait, 0.01))

    def body(rank, folder):
        with hocket.init(rank=rank, world_size=2, store=Files(folder)) as first:
            second = hocket.init(rank=rank, world_size=2, all_gather=first.all_gather_object)
        return second.all_gather_object(rank)

    assert fork_ranks(2, body) == [[0, 1]] * 2


def test_a_multiprocessing_rank_that_returns_has_not_died(tmp_path):
    kept = []

    def live(rank):
        die_with_parent()
        kept.append(world := meet(rank, 2, tmp_path))
        if rank == 0:
            world.send_object("last words", 1)
        else:
            time.sleep(1)
            assert world.recv_object() == "last words"

    ranks = [
        multiprocessing.get_context("fork").Process(target=live, args=[each]) for each in (0, 1)
    ]
    for rank in ranks:
        rank.start()
    for rank in ranks:
        rank.join(60)
    assert [rank.exitcode for rank in ranks] == [0, 0]


def test_exit_beside_blocked_and_busy_daemon_threads(tmp_path):
    program = """
import hocket, threading, time
world = hocket.init()
def poll():
    while True:
        request.wait_for(0.001)
request = world.barrier_async()
threading.Thread(target=poll, daemon=True).start()
meeting = dict(rank=0, world_size=2, init_method="file://meeting", timeout=0.25)
threading.Thread(target=hocket.init, kwargs=meeting, daemon=True).start()
world.recv_async(bytearray(1), 0).on_complete(lambda error: print(error.code))
time.sleep(0.1)"""
    ended = subprocess.run(
        [sys.executable, "-c", program], capture_output=True, text=True, timeout=60, cwd=tmp_path
    )
    assert (ended.returncode, ended.stdout) == (0, "aborted\n"), ended.stderr


def test_a_newcomer_replaces_a_dead_rank():
    def body(rank, folder):
        if rank == 2:
            await_file(folder / "shrunk")
            world = hocket.init(init_method=(folder / "invitation").read_text(), host_timeout=30)
        else:
            world = meet(rank, 2, folder)
            if rank == 0:
                (folder / "invitation").write_text(world.invitation() + "\n")
                kill_self()
            with pytest.raises(hocket.Error):
                world.barrier()
            world = world.shrink()
            assert world.newcomers() == 0
            (folder / "shrunk").touch()
            while world.newcomers() == 0:
                time.sleep(0.01)
            world = world.grow()
        with world:
            return world.all_gather_object(rank)

    assert fork_ranks(3, body, killed=[0]) == [[1, 2], [1, 2]]


@in_world(2)
def test_ctrl_c_ends_newcomers_and_grow(world, folder):
    groups = [world.split(0), world.split(0)]
    if world.rank == 0:
        assert_interrupted(groups[0].newcomers)
        assert_interrupted(groups[1].grow)
    world.barrier()


def test_encryption_works_beside_pythons_own_openssl():
    def body(rank, folder):
        ssl.create_default_context()
        place = {
            "init_method": f"file://{folder}/meeting",
            "rank": rank,
            "world_size": 2,
            "channel": "tcp",
        }
        with pytest.raises(ValueError, match="HOCKET_SECRET is too short"):
            hocket.init(**place, secret="password", encrypt=True)
        with pytest.raises(hocket.Error, match="disagree on HOCKET_ENCRYPT"):
            hocket.init(**place, secret="0123456789abcdef", encrypt=rank == 0)
        place["init_method"] += "?job=again"
        with hocket.init(**place, secret="0123456789abcdef", encrypt=True) as world:
            data = np.full(1_000_000, rank + 1)
            world.all_reduce(data)
            assert len(ssl.RAND_bytes(16)) == 16
            return int(data.sum())

    assert fork_ranks(2, body) == [3_000_000] * 2
