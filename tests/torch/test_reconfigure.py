"""Groups made with `enable_reconfigure`, each process starting alone and with no shared store."""

import os
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist

from forking import await_file, fork_ranks, kill_self

pytestmark = pytest.mark.skipif(
    not hasattr(dist.ProcessGroup, "reconfigure"), reason="this torch has no reconfigure"
)


def start(rank, size, folder):
    """Every process's handle."""
    dist.init_process_group(
        "hocket", store=dist.HashStore(), rank=0, world_size=1, enable_reconfigure=True
    )
    (folder / f"draft-{rank}").write_text(dist._get_reconfigure_handle())
    (folder / f"draft-{rank}").rename(folder / f"handle-{rank}")
    for other in range(size):
        await_file(folder / f"handle-{other}")
    return [(folder / f"handle-{other}").read_text() for other in range(size)]


def configure(uuid, handles, members, seconds=30):
    chosen = [handles[each] for each in members]
    dist._reconfigure(uuid, chosen, timeout=timedelta(seconds=seconds)).wait()


def gathered(value):
    values = [None] * dist.get_world_size()
    dist.all_gather_object(values, value)
    return values


def test_members_leave_return_and_change_places():
    def body(rank, folder):
        handles = start(rank, 3, folder)
        group = dist.group.WORLD
        assert dist._supports_reconfigure()
        for uuid, members in enumerate([[0, 1, 2], [2, 0], [1], [1, 2, 0], [1, 2, 0]]):
            if rank in members:
                configure(uuid, handles, members)
                assert dist.group.WORLD is group
                assert (dist.get_rank(), group.rank()) == (members.index(rank),) * 2
                assert gathered(rank) == members
        assert dist.get_process_group_ranks(dist.new_group()) == [0, 1, 2]
        dist._reconfigure(9, set(handles)).wait()
        assert sorted(gathered(rank)) == [0, 1, 2]
        dist.destroy_process_group()

    fork_ranks(3, body)


def test_ddp_averages_over_the_present_members():
    def body(rank, folder):
        handles = start(rank, 2, folder)
        configure(1, handles, [0, 1])
        model = torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(1, 1, bias=False))
        model(torch.tensor([1.0 + rank])).backward()
        assert model.module.weight.grad.item() == 1.5

    fork_ranks(2, body)


def test_it_recovers_from_a_death_an_abort_and_a_missing_member():
    def body(rank, folder):
        handles = start(rank, 4, folder)
        if rank == 3:
            await_file(folder / "done")
            return
        configure(1, handles, [0, 1, 2])
        dist.barrier()
        if rank == 0:
            kill_self()
        with pytest.raises(dist.DistBackendError, match="rank 0"):
            dist.barrier()
        with pytest.raises(dist.DistBackendError, match="rank 0"):
            configure(2, handles, [0, 1, 2])
        with pytest.raises(dist.DistBackendError, match="has not joined this group"):
            configure(3, handles, [1, 2, 3], seconds=0.5)
        with pytest.raises(dist.DistBackendError, match="until reconfigure"):
            dist.barrier()
        configure(4, handles, [1, 2])
        pending = dist.irecv(torch.ones(1), 1 - dist.get_rank())
        dist.barrier()
        dist.group.WORLD.abort()
        configure(5, handles, [2, 1])
        with pytest.raises(dist.DistBackendError, match="aborted"):
            pending.wait()
        assert gathered(rank) == [2, 1]
        (folder / "done").touch()

    fork_ranks(4, body, killed=[0])


def test_bad_options_leave_the_group_as_it_was():
    def body(rank, folder):
        os.environ["HOCKET_CHANNEL"] = "tcp" if rank == 2 else "auto"
        handles = start(rank, 3, folder)
        with pytest.raises(dist.DistBackendError, match="until reconfigure"):
            dist.all_reduce(torch.ones(1))
        if rank == 2:
            return
        configure(1, handles, [0, 1])
        own = handles[rank]
        for kind, words, uuid, chosen in [
            (RuntimeError, "already used", 1, handles[:2]),
            (ValueError, "lacks this process's own", 2, [handles[1 - rank]]),
            (ValueError, "twice", 2, [own, own]),
            (ValueError, "handle 1 is not a handle", 2, [own, own[:-2]]),
            (dist.DistBackendError, "disagree on the channel", 2, handles),
        ]:
            with pytest.raises(kind, match=words):
                dist._reconfigure(uuid, chosen)
        assert gathered(rank) == [0, 1]

    fork_ranks(3, body)
