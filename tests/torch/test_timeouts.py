import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from forking import await_file
from ranks import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")
SHORT = timedelta(milliseconds=300)
LONG = timedelta(seconds=60)
ErrorType = torch._C._distributed_c10d.ErrorType


def come_late_to_a_group_in_a_hurry():
    """Late enough for the group's timeout and the roll call that follows it."""
    dist.group.WORLD.set_timeout(SHORT)
    if dist.get_rank() == 0:
        time.sleep(1)
        dist.group.WORLD.set_timeout(LONG)


@pytest.mark.parametrize("timeout", [LONG, timedelta(days=200_000), timedelta.max])
@on_ranks(2)
def test_a_calls_own_timeout_outlasts_the_groups(timeout):
    data = torch.ones(1)
    come_late_to_a_group_in_a_hurry()
    dist.group.WORLD.allreduce(data, timeout=timeout).wait()
    come_late_to_a_group_in_a_hurry()
    dist.all_reduce(data, async_op=True).wait(timeout)
    come_late_to_a_group_in_a_hurry()
    dist.isend(data, 1).wait() if dist.get_rank() == 0 else dist.irecv(data, 0).wait(timeout)
    assert data == 4


@on_ranks(2)
def test_a_calls_own_timeout_may_be_shorter(tmp_path):
    if dist.get_rank() == 0:
        options = dist.BarrierOptions()
        options.timeout = SHORT
        with pytest.raises(dist.DistBackendError, match="Timed out waiting 300ms"):
            dist.group.WORLD.barrier(options).wait()
        (tmp_path / "ran-out").touch()
    await_file(tmp_path / "ran-out")


@pytest.mark.parametrize("way", ["_set_pg_timeout", "_add_ephemeral_timeout_for_all_pgs"])
@on_ranks(2)
def test_torchs_ways_to_lengthen_a_timeout(way):
    if way != "_set_pg_timeout" and not hasattr(dist.ProcessGroup, "_add_ephemeral_timeout"):
        return  # This torch does that for NCCL alone.
    come_late_to_a_group_in_a_hurry()
    getattr(c10d, way)(LONG)
    dist.all_reduce(total := torch.ones(1))
    assert total == 2


@on_ranks(2)
def test_a_receive_times_out_only_once_it_is_waited_for(tmp_path):
    dist.barrier()
    if dist.get_rank() == 1:
        dist.group.WORLD.set_timeout(SHORT)
        work = dist.irecv(torch.ones(1), 0)
        time.sleep(1)
        backend = dist.group.WORLD._get_backend(torch.device("cpu"))
        assert backend.get_error() == ErrorType.SUCCESS
        with pytest.raises(dist.DistBackendError, match="timeout"):
            work.wait()
        assert backend.get_error() == ErrorType.TIMEOUT
        (tmp_path / "timed-out").touch()
    await_file(tmp_path / "timed-out")


@on_ranks(3)
def test_monitored_barrier_names_who_is_missing(tmp_path):
    dist.monitored_barrier(timeout=LONG)
    if dist.get_rank() == 0:
        with pytest.raises(RuntimeError, match="Ranks 1, 2 failed to pass monitoredBarrier in 300"):
            dist.monitored_barrier(timeout=SHORT, wait_all_ranks=True)
        (tmp_path / "named").touch()
    await_file(tmp_path / "named")
