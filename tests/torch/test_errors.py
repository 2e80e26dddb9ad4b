import threading
import time
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DataLoader

from forking import assert_interrupted, await_file, fork_ranks, kill_self
from ranks import init, on_ranks


@pytest.mark.parametrize(
    ("odd_call", "shown"),
    [
        (lambda: dist.all_reduce(torch.ones(6)), "float32 x 6"),
        (lambda: dist.all_reduce(torch.ones(4, dtype=torch.int32)), "int32 x 4"),
        (lambda: dist.all_reduce(torch.ones(4), dist.ReduceOp.MAX), "max"),
        (lambda: dist.broadcast(torch.ones(4), 0), "broadcast"),
    ],
    ids=["count", "dtype", "op", "operation"],
)
@on_ranks(3)
def test_mismatches_show_both_calls(odd_call, shown):
    with pytest.raises(dist.DistBackendError, match="hocket: ranks disagree") as error:
        odd_call() if dist.get_rank() == 2 else dist.all_reduce(torch.ones(4))
    assert "all_reduce(float32 x 4, sum)" in str(error.value)
    assert shown in str(error.value)


@on_ranks(2)
def test_a_receive_of_another_size():
    with pytest.raises(dist.DistBackendError, match=r"(?s)x 4.*x 3|x 3.*x 4"):
        dist.send(torch.ones(4), 1) if dist.get_rank() == 0 else dist.recv(torch.ones(3), 0)
        dist.barrier()


@on_ranks(2)
def test_a_mismatch_that_nobody_waited_for_is_raised_by_destroy():
    dist.all_reduce(torch.ones(1 + dist.get_rank()), async_op=True)
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        dist.destroy_process_group()


@on_ranks(3, killed=[1])
def test_a_lost_rank_is_named_by_calls_and_futures():
    dist.barrier()
    if dist.get_rank() == 1:
        time.sleep(0.3)
        kill_self()
    work = dist.all_reduce(torch.ones(4), async_op=True)
    with pytest.raises(RuntimeError, match=r"hocket: .*rank 1"):
        work.get_future().wait()
    for call in (work.wait, dist.barrier):
        with pytest.raises(dist.DistBackendError, match=r"hocket: .*rank 1"):
            call()


@pytest.mark.parametrize("static_graph", [False, True])
@on_ranks(2, killed=[1])
def test_a_lost_rank_is_named_by_the_backward_pass(static_graph):
    model = DistributedDataParallel(torch.nn.Linear(2, 2), static_graph=static_graph)
    loss = model(torch.ones(2)).sum()
    if dist.get_rank() == 1:
        time.sleep(0.3)
        kill_self()
    # A static graph's first step waits in DDP's C++, whose errors are all of one type.
    kind = RuntimeError if static_graph else dist.DistBackendError
    with pytest.raises(kind, match=r"hocket: .*rank 1"):
        loss.backward()


@on_ranks(2)
def test_a_late_rank_is_named_at_the_timeout(tmp_path):
    if dist.get_rank() == 1:
        await_file(tmp_path / "timed-out")
        return
    dist.group.WORLD.set_timeout(timedelta(milliseconds=300))
    with pytest.raises(dist.DistBackendError, match=r"(?s)rank 1.*late"):
        dist.barrier()
    (tmp_path / "timed-out").touch()


def test_a_rank_that_never_starts_is_named():
    def body(rank, folder):
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            init(rank, 2, folder, seconds=0.5)

    fork_ranks(1, body)


@on_ranks(2)
def test_work_goes_on_after_a_wait_runs_out(tmp_path):
    data = torch.ones(2)
    if dist.get_rank() == 1:
        await_file(tmp_path / "ran-out")
    work = dist.all_reduce(data, async_op=True)
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="Timed out waiting 50ms"):
            work.wait(timedelta(milliseconds=50))
        (tmp_path / "ran-out").touch()
    work.wait()
    assert data.tolist() == [2, 2]


@on_ranks(2)
def test_abort_from_another_thread_ends_waits_on_all_ranks():
    if dist.get_rank() == 0:
        threading.Timer(0.2, dist.group.WORLD.abort).start()
    with pytest.raises(dist.DistBackendError, match=r"rank 0.*abort"):
        dist.recv(torch.ones(1), 1 - dist.get_rank())


@on_ranks(2)
def test_bad_arguments_are_refused_and_the_group_stays_usable():
    four = torch.ones(4)
    for kind, message, call in [
        (NotImplementedError, "bit_and", lambda: dist.all_reduce(four, dist.ReduceOp.BAND)),
        (ValueError, "overlap", lambda: dist.all_reduce(torch.ones(1).expand(4))),
        (ValueError, "expected 8", lambda: dist.all_gather_into_tensor(torch.ones(6), four)),
        (ValueError, "add up", lambda: dist.all_to_all_single(four + 0, four, [1, 1], [2, 2])),
        (ValueError, "`tag` is -1", lambda: dist.isend(four, 1 - dist.get_rank(), tag=-1)),
        (
            ValueError,
            "floating",
            lambda: dist.all_reduce(four.int(), dist._make_nccl_premul_sum(2.0)),
        ),
        (ValueError, "pg_options", lambda: dist.new_group(pg_options=object())),
    ]:
        with pytest.raises(kind, match=f"hocket: .*{message}"):
            call()
    dist.all_reduce(four)
    assert four.tolist() == [2] * 4


@on_ranks(2)
def test_a_rank_that_skips_a_refused_call_is_not_paired_with_the_wrong_one():
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        if dist.get_rank() == 0:
            with pytest.raises(NotImplementedError):
                dist.all_reduce(torch.eye(2), dist.ReduceOp.BAND)
        dist.all_reduce(torch.eye(2))


BLOCKING_CALLS = {
    "all_reduce": lambda model: dist.all_reduce(torch.ones(4)),
    "recv": lambda model: dist.recv(torch.ones(4)),
    "backward": lambda model: model(torch.ones(2)).sum().backward(),
    "new_group": lambda model: dist.barrier(dist.new_group()),
    "destroy": lambda model: (dist.barrier(async_op=True), dist.destroy_process_group()),
}


@pytest.mark.parametrize("name", BLOCKING_CALLS)
@on_ranks(2)
def test_ctrl_c_ends_a_blocked_call(name, tmp_path):
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    if dist.get_rank() == 0:
        assert_interrupted(lambda: BLOCKING_CALLS[name](model))
        dist.destroy_process_group()
        (tmp_path / "interrupted").touch()
    await_file(tmp_path / "interrupted")


def test_ctrl_c_ends_init():
    fork_ranks(1, lambda rank, folder: assert_interrupted(lambda: init(rank, 2, folder)))


@on_ranks(2)
def test_data_loader_workers_fork_while_work_is_under_way():
    total = torch.zeros(1 << 18)
    for _ in range(2):
        work = dist.all_reduce(total, async_op=True)
        for batch in DataLoader(range(4), num_workers=2, multiprocessing_context="fork"):
            work.wait()
            total += batch
            work = dist.all_reduce(total, dist.ReduceOp.AVG, async_op=True)
        work.wait()
    assert (total == 18).all()


@on_ranks(2)
def test_a_collective_in_a_worker_is_an_error():
    loader = DataLoader(
        [0], num_workers=1, multiprocessing_context="fork", collate_fn=lambda _: dist.barrier()
    )
    with pytest.raises(ValueError, match="forked child"):
        next(iter(loader))
    dist.barrier()
