"""How groups end with their process."""

import multiprocessing
import subprocess
import sys
import threading

import numpy as np
import pytest

from forking import die_with_parent
from worlds import meet

START = """
import atexit, os, sys, threading, time
rank = int(sys.argv[1])
def report():
    world.all_reduce(total := bytearray([1]))
    print(total[0])
def meet():
    import hocket
    return hocket.init(init_method=f"file://{os.getcwd()}/meet", rank=rank, world_size=2)
"""


def run_ranks(program, folder):
    """Each one's status, output and errors."""
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "preexec_fn": die_with_parent}
    ranks = [
        subprocess.Popen(
            [sys.executable, "-c", START + program, rank], cwd=folder, text=True, **options
        )
        for rank in "01"
    ]
    try:
        return [(each.wait(60), *each.communicate()) for each in ranks]
    finally:
        for each in ranks:
            each.kill()


@pytest.mark.parametrize(
    "program",
    [
        "atexit.register(report); world = meet()",
        "world = meet(); atexit.register(report)",
        "world = meet(); threading.Timer(0.3, report).start()",
    ],
)
def test_groups_stay_open_for_threads_and_exit_handlers(program, tmp_path):
    assert run_ranks(program, tmp_path) == [(0, "2\n", "")] * 2


def test_also_in_a_forked_rank(tmp_path):
    def report(world):
        world.all_reduce(total := np.ones(1, int))
        (tmp_path / f"{world.rank} has {total[0]}").touch()

    def live(rank):
        die_with_parent()
        threading.Timer(0.3, report, [meet(rank, 2, tmp_path)]).start()

    ranks = [
        multiprocessing.get_context("fork").Process(target=live, args=[each]) for each in (0, 1)
    ]
    for action in (lambda each: each.start(), lambda each: each.join(60)):
        list(map(action, ranks))
    assert sorted(path.name for path in tmp_path.glob("* has *")) == ["0 has 2", "1 has 2"]


@pytest.mark.parametrize("ending", ["pass", "sys.exit()", "del world"])
def test_a_good_exit_finishes_pending_work(ending, tmp_path):
    program = f"""
world = meet()
if rank == 0:
    world.all_reduce_async(bytearray([1]))
    {ending}
else:
    time.sleep(2.5)
    report()"""
    assert run_ranks(program, tmp_path) == [(0, "", ""), (0, "2\n", "")]


@pytest.mark.parametrize("ending", ["sys.exit(1)", "1 / 0"])
@pytest.mark.parametrize("holder", ["main(meet())", "main(kept := meet())"])
def test_a_failing_exit_does_not_wait(ending, holder, tmp_path):
    program = f"""
def main(world):
    if rank == 0:
        world.all_reduce_async(bytearray(1))
        {ending}
    world.recv(bytearray(1), 0)
{holder}"""
    first, second = run_ranks(program, tmp_path)
    assert first[0] == second[0] == 1 and "rank 0" in second[2]


@pytest.mark.parametrize("callback", ["", ".on_complete(time.time)"])
def test_a_mismatch_found_at_exit_fails_the_process(callback, tmp_path):
    program = f"world = meet(); world.all_reduce_async(bytearray(1 + rank)){callback}"
    for status, _, errors in run_ranks(program, tmp_path):
        assert status == 1 and "ranks disagree" in errors


def test_exit_waits_until_a_callback_has_been_freed(tmp_path):
    program = """
class Callback:
    def __call__(self):
        called.set()
    def __del__(self):
        time.sleep(0.2)
        print("freed")
world, called = meet(), threading.Event()
if rank == 0:
    world.recv_async(bytearray(1), 1).on_complete(Callback())
    world.barrier()
    called.wait()
else:
    world.barrier()
    time.sleep(0.1)
    world.send(b"1", 0)
"""
    assert run_ranks(program, tmp_path) == [(0, "freed\n", ""), (0, "", "")]
