"""Runs a test on forked ranks, since importing a framework takes longer than most tests do."""

import ctypes
import os
import pickle
import signal
import sys
import tempfile
import threading
import time
import traceback
from faulthandler import dump_traceback_later
from pathlib import Path

import pytest

PR_SET_PDEATHSIG = 1
LIMIT_SECONDS = 90


def die_with_parent():
    ctypes.CDLL(None).prctl(PR_SET_PDEATHSIG, signal.SIGKILL)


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
            if ended and codes[pid] == 1:  # The others may be waiting for a file of its.
                deadline = min(deadline, time.monotonic() + 5)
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


def kill_self():
    os.kill(os.getpid(), signal.SIGKILL)


def await_file(path):
    """Lets ranks take turns without the backend under test."""
    while not path.exists():
        time.sleep(0.01)


def assert_interrupted(call):
    """Ctrl-C must end `call`, which would otherwise block."""
    sent = []

    def interrupt():
        sent.append(time.monotonic())
        os.kill(os.getpid(), signal.SIGINT)

    signal.signal(signal.SIGINT, signal.default_int_handler)
    threading.Timer(0.3, interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        call()
    assert time.monotonic() - sent[0] < 1
