"""DDP under Elastic. Every rank computes the same gradient, so no loss may change the result."""

import os
import signal
import sys
import time

import torch
import torch.distributed as dist
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import allreduce_hook
from torch.utils.data import DataLoader, DistributedSampler

import hocket

STEPS = 12
kind = sys.argv[1]
is_replacement = "HOCKET_INIT_METHOD" in os.environ


def build(seed):
    torch.manual_seed(seed)
    network = nn.Sequential(nn.Linear(8, 8), nn.BatchNorm1d(8), nn.Linear(8, 8)).double()
    optimizer = torch.optim.Adam(network.parameters(), lr=0.01, eps=1e-3)
    return network, optimizer, torch.optim.lr_scheduler.StepLR(optimizer, 3)


def train(model, optimizer, schedule, step):
    batch = torch.arange(32.0).view(4, 8).double().add(step).sin()
    model(batch).square().sum().backward()
    optimizer.step()
    optimizer.zero_grad()  # Last, so that a broken step's gradients would stay.
    schedule.step()
    model.train(step < 9)


def die_once(_):
    network[2].eval()  # As a step that breaks off might leave it.
    if os.environ["RANK"] == "0" and not is_replacement and state["step"] == 4:
        os.kill(os.getpid(), signal.SIGKILL)


dist.init_process_group("hocket")
network, optimizer, schedule = build(99 if is_replacement else dist.get_rank())
options = {} if kind in ("plain", "hook") else {kind: True}
model = nn.parallel.DistributedDataParallel(network, bucket_cap_mb=0.0002, **options)
if kind == "hook":
    model.register_comm_hook(dist.group.WORLD, allreduce_hook)
network[0].weight.register_hook(die_once)
sampler = DistributedSampler(range(60))
state = {
    "step": 0,
    "model": model,
    "optimizer": optimizer,
    "schedule": schedule,
    "data": DataLoader(range(60), sampler=sampler),
    "sparse": torch.eye(2).to_sparse(),
}
unlisted = DistributedSampler(range(60))
with hocket.Elastic(state, timeout=60) as job:
    while state["step"] < STEPS:
        with job.step() as world:
            while state["step"] == 8 and world.size < 3 and not world.newcomers():
                time.sleep(0.05)
            assert (dist.get_rank(), dist.get_world_size()) == (world.rank, world.size)
            assert (sampler.epoch, len(list(sampler))) == (state["step"], 60 // world.size)
            assert network[2].training == model.training
            assert unlisted.rank == sampler.rank == world.rank
            assert (model.training, state["sparse"].sum()) == (
                state["step"] < 10,
                2 + 2 * state["step"],
            )
            state["sparse"] += torch.eye(2).to_sparse()
            train(model, optimizer, schedule, state["step"])
            state["step"] += 1
            sampler.set_epoch(state["step"])

alone = build(0)
for step in range(STEPS):
    train(*alone, step)
torch.testing.assert_close(network.state_dict(), alone[0].state_dict())
total = torch.ones(1)
dist.all_reduce(total, group=dist.new_group())
print(f"right among {int(total)}")
dist.destroy_process_group()
