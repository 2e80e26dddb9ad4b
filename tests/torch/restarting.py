"""Under torchrun: rank 1 dies in the first attempt, and comes late to the second."""

import os
import signal
import time

import torch
import torch.distributed as dist

attempt, rank = int(os.environ["TORCHELASTIC_RESTART_COUNT"]), int(os.environ["RANK"])
if attempt == 1 and rank == 1:
    time.sleep(0.5)  # Rank 0 then finds only what the first attempt left in the store.
dist.init_process_group("hocket")
group = dist.new_group()
dist.barrier(group)
if attempt == 0 and rank == 1:
    os.kill(os.getpid(), signal.SIGKILL)
total = torch.tensor(rank + 1)
dist.all_reduce(total, group=group)
print(f"attempt {attempt}: {total}\n", end="")
