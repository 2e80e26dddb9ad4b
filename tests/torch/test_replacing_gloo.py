import os
import subprocess
import sys

import pytest
import torch
import torch.distributed as dist
from torch.distributed.device_mesh import init_device_mesh
from torch.nn.parallel import DistributedDataParallel

from forking import fork_ranks, kill_self
from ranks import init

NOTICE = "HOCKET_REPLACE_GLOO is set"


@pytest.fixture(autouse=True)
def replaced(monkeypatch):
    monkeypatch.setenv("HOCKET_REPLACE_GLOO", " True ")


def assert_ours(group):
    """Gloo has no AVG in older versions, and none of hocket's messages in any."""
    data = torch.tensor([2.0 * dist.get_rank()])
    dist.all_reduce(data, dist.ReduceOp.AVG, group)
    assert data == 1
    with pytest.raises(ValueError, match="hocket: "):
        dist.all_reduce(torch.ones(1).expand(2), group=group)
    model = DistributedDataParallel(torch.nn.Linear(1, 1), process_group=group)
    model(data + dist.get_rank()).backward()
    assert model.module.weight.grad == 1.5


@pytest.mark.parametrize("backend", ["gloo", "GLOO", "cpu:gloo", "cpu:gloo,cuda:gloo", None])
def test_every_way_to_ask_for_gloo(backend, capfd, monkeypatch):
    def describe(rank, folder):
        init(rank, 2, folder, backend)
        groups = [dist.group.WORLD, dist.new_group(), dist.new_group([0, 1], backend="gloo")]
        groups.append(init_device_mesh("cpu", (1, 2)).get_group(1))
        for group in groups:
            if os.environ["HOCKET_REPLACE_GLOO"] != "0":
                assert_ours(group)
        names = [(dist.get_backend(each), dist.get_backend_config(each)) for each in groups]
        if backend:
            dist.monitored_barrier(groups[2])
        dist.destroy_process_group()
        return names

    names = fork_ranks(2, describe)
    assert capfd.readouterr().err.count(NOTICE) == 1
    monkeypatch.setenv("HOCKET_REPLACE_GLOO", "0")
    assert names == fork_ranks(2, describe)
    assert NOTICE not in capfd.readouterr().err


@pytest.mark.parametrize("world", ["cuda:fake", "cpu:gloo,cuda:fake"])
def test_beside_another_backend(world, capfd):
    """torch's fake backend stands in for NCCL."""
    import torch.testing._internal.distributed.fake_pg

    def body(rank, folder):
        init(rank, 2, folder, world)
        assert dist.group.WORLD._get_backend(torch.device("cuda")).name() == "fake"
        assert_ours(side := dist.new_group(backend="gloo"))
        assert (dist.get_backend(side), side.name()) == ("gloo", "gloo")
        if "gloo" in world:
            assert_ours(dist.group.WORLD)
        dist.destroy_process_group()

    fork_ranks(2, body)
    assert capfd.readouterr().err.count(NOTICE) == 1


def test_a_lost_rank_is_named():
    def body(rank, folder):
        init(rank, 3, folder, "gloo")
        dist.barrier()
        if rank == 1:
            kill_self()
        with pytest.raises(dist.DistBackendError, match=r"hocket: .*rank 1"):
            dist.all_reduce(torch.ones(4))

    fork_ranks(3, body, killed=[1])


def test_a_value_that_is_neither_on_nor_off(monkeypatch):
    def body(rank, folder):
        with pytest.raises(ValueError, match='HOCKET_REPLACE_GLOO is "maybe"'):
            init(rank, 1, folder, "gloo")

    monkeypatch.setenv("HOCKET_REPLACE_GLOO", "maybe")
    fork_ranks(1, body)


def test_a_torch_that_defeats_it_is_refused(monkeypatch):
    program = """
import hocket, torch.distributed as dist
dist.distributed_c10d._new_process_group_helper = lambda *other, **parameters: None
hocket.register()"""
    monkeypatch.setenv("TORCH_DEVICE_BACKEND_AUTOLOAD", "0")
    ended = subprocess.run([sys.executable, "-c", program], capture_output=True, text=True)
    assert "HOCKET_REPLACE_GLOO cannot reach" in ended.stderr
    assert ended.returncode == 1
