"""Two ranks of a program that ends in the way named on the command line, by a real exit.

Prints their exit codes.
"""

import os
import signal
import sys
import threading
import time
from pathlib import Path

import torch
import torch.distributed as dist

from ranks import await_file, die_with_parent, init

scenario, folder = sys.argv[1], Path(sys.argv[2])


def plain(rank):
    dist.all_reduce(torch.ones(4), group=dist.new_group())


def pending_work(rank):
    if rank == 1:
        time.sleep(0.3)
    future = dist.all_reduce(torch.ones(1 << 20), async_op=True).get_future()
    future.then(lambda done: (folder / f"sum-{rank}").write_text(str(done.value()[0][-1].item())))


def exception(rank):
    if rank == 0:
        dist.irecv(torch.ones(1), 1)
        dist.barrier(async_op=True)
        raise ZeroDivisionError
    await_file(folder / "ended-0")


def exit_code(rank):
    if rank == 0:
        sys.exit(3)
    dist.barrier()


def ctrl_c(rank):
    if rank == 0:
        signal.signal(signal.SIGINT, signal.default_int_handler)
        threading.Timer(0.2, os.kill, (os.getpid(), signal.SIGINT)).start()
        dist.barrier()
    await_file(folder / "ended-0")


def blocked_daemon(rank):
    threading.Thread(target=dist.recv, args=(torch.ones(1),), daemon=True).start()
    time.sleep(0.1)


def forked_child(rank):
    work = dist.all_reduce(torch.ones(1 << 20), async_op=True)
    if (child := os.fork()) == 0:
        sys.exit(7)
    assert os.waitstatus_to_exitcode(os.waitpid(child, 0)[1]) == 7
    work.wait()
    dist.barrier()


pids = []
for rank in range(2):
    if (pid := os.fork()) == 0:
        die_with_parent()
        init(rank, 2, folder, seconds=600)
        dist.barrier()
        globals()[scenario](rank)
        break
    pids.append(pid)
else:
    for rank, pid in enumerate(pids):
        print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]), flush=True)
        (folder / f"ended-{rank}").touch()
    os._exit(0)
