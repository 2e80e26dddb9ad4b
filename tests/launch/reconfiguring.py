"""Ranks 0 and 1 make a PyTorch group, and then take rank 2 in. Each says where it listens."""

import os
import subprocess
import time
from datetime import timedelta
from pathlib import Path

import torch
import torch.distributed as dist

import hocket  # noqa: F401


def wait_for(path):
    while not path.exists():
        time.sleep(0.01)
    return path.read_text()


def configure(uuid, members):
    handles = [wait_for(Path(f"handle-{member}")) for member in members]
    dist._reconfigure(uuid, handles, timeout=timedelta(seconds=30)).wait()


def report():
    total = torch.tensor(rank + 1)
    dist.all_reduce(total)
    listeners = subprocess.check_output(["ss", "-Hltnp"], text=True).splitlines()
    own = {line.split()[3].split(":")[0] for line in listeners if f"pid={os.getpid()}," in line}
    print(f"sum {total.item()} at {sorted(own)}", flush=True)
    dist.barrier()


rank = int(os.environ["RANK"])
alone = {"store": dist.HashStore(), "rank": 0, "world_size": 1}
dist.init_process_group("hocket", **alone, enable_reconfigure=True)
Path(f"draft-{rank}").write_text(dist._get_reconfigure_handle())
Path(f"draft-{rank}").rename(f"handle-{rank}")
if rank < 2:
    configure(1, [0, 1])
    report()
try:
    configure(2, [0, 1, 2])
    report()
except dist.DistBackendError as error:
    print(error, flush=True)
Path(f"done-{rank}").touch()
for other in range(3):
    wait_for(Path(f"done-{other}"))
dist.destroy_process_group()
