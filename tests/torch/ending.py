"""Runs two ranks of each program named on the command line, up to a real exit of the interpreter.

Each gets a folder under the current one, where its exit codes and its stderr are left.
"""

import os
import signal
import sys
import threading
import time
import warnings
from pathlib import Path

import torch
import torch.distributed as dist

from forking import await_file, die_with_parent
from ranks import init


def plain(rank, folder):
    dist.all_reduce(torch.ones(4), group=dist.new_group())


def pending_work(rank, folder):
    if rank == 1:
        time.sleep(0.3)
    future = dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future()
    future = future.then(lambda done: (dist.barrier(), done.value())[1])
    future.then(lambda done: (folder / f"sum-{rank}").write_text(str(done.value()[0][-1].item())))


def exception(rank, folder):
    if rank == 0:
        dist.irecv(torch.ones(1), 1)
        dist.barrier(async_op=True)
        raise ZeroDivisionError
    await_file(folder / "ended-0")


def exit_code(rank, folder):
    if rank == 0:
        sys.exit(3)
    dist.barrier()


def ctrl_c(rank, folder):
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        dist.barrier()
    await_file(folder / "ended-0")


def blocked_daemon(rank, folder):
    threading.Thread(target=dist.recv, args=(torch.ones(1),), daemon=True).start()
    time.sleep(0.1)


def forked_child(rank, folder):
    warnings.filterwarnings("ignore", ".*multi-threaded")  # Python 3.12 says so at any such fork.
    work = dist.all_reduce(torch.ones(1 << 20), async_op=True)
    if (child := os.fork()) == 0:
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    work.wait()
    dist.barrier()


def main():
    for name in sys.argv[1:]:
        folder = Path(name).absolute()
        folder.mkdir()
        pids = []
        for rank in range(2):
            if (pid := os.fork()) == 0:
                die_with_parent()
                os.dup2(os.open(folder / "stderr", os.O_WRONLY | os.O_CREAT | os.O_APPEND), 2)
                init(rank, 2, folder, seconds=600)
                dist.barrier()
                globals()[name](rank, folder)
                return
            pids.append(pid)
        for rank, pid in enumerate(pids):
            code = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
            (folder / f"ended-{rank}").write_text(str(code))


main()
