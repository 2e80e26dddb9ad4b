"""Runs a test on forked ranks, since importing torch takes longer than most tests do."""

import ctypes
import functools
import os
import pickle
import signal
import sys
import tempfile
import time
import traceback
from datetime import timedelta
from faulthandler import dump_traceback_later
from pathlib import Path

import pytest
import torch.distributed as dist

PR_SET_PDEATHSIG = 1
LIMIT_SECONDS = 90


def die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


def init(rank, size, folder, backend="hocket", seconds=30, **options):
    dist.init_process_group(
        backend,
        init_method=f"file://{folder}/store",
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=seconds),
        **options,
    )


def _be_rank(body, rank, folder):
    code = 1
    try:
        die_with_parent()
        dump_traceback_later(LIMIT_SECONDS - 2, file=sys.__stderr__)
        (folder / f"result-{rank}").write_bytes(pickle.dumps(body(rank, folder)))
        code = 0
    except BaseException:
        (folder / f"failure-{rank}").write_text(traceback.format_exc())
    finally:
        os._exit(code)


def _reap(pids):
    """Each process's exit code. Those that outlast the limit are killed."""
    deadline = time.monotonic() + LIMIT_SECONDS
    codes = {}
    while len(codes) < len(pids):
        time.sleep(0.005)
        for pid in set(pids) - set(codes):
            if time.monotonic() > deadline:
                os.kill(pid, signal.SIGKILL)
            ended, status = os.waitpid(pid, os.WNOHANG)
            if ended:
                codes[pid] = os.waitstatus_to_exitcode(status)
    return [codes[pid] for pid in pids]


def fork_ranks(size, body, killed=()):
    """The results of `body(rank, folder)`. The ranks in `killed` must end by SIGKILL instead."""
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        codes = _reap([os.fork() or _be_rank(body, rank, folder) for rank in range(size)])
        if codes != [-signal.SIGKILL if rank in killed else 0 for rank in range(size)]:
            reports = [f"{path.name}: {path.read_text()}" for path in folder.glob("failure-*")]
            pytest.fail("\n".join([f"exit codes: {codes}", *sorted(reports)]), pytrace=False)
        return [pickle.loads(path.read_bytes()) for path in sorted(folder.glob("result-*"))]


def on_ranks(size, killed=(), **options):
    """Runs the test on each of `size` ranks, in a default group that `options` describe."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            def body(rank, folder):
                init(rank, size, folder, **options)
                test(**arguments)
                if dist.is_initialized():
                    dist.destroy_process_group()

            fork_ranks(size, body, killed)

        return run

    return decorate


def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


def await_file(path):
    """Lets ranks take turns without the backend under test."""
    while not path.exists():
        time.sleep(0.01)
