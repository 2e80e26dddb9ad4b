"""Ways in which a call could go wrong without anybody hearing of it."""

import gc
import itertools
import time
import weakref

import pytest
import torch
import torch.distributed as dist
from torch.distributed.algorithms.ddp_comm_hooks import powerSGD_hook
from torch.nn.parallel import DistributedDataParallel
from torch.utils.flop_counter import FlopCounterMode

import hocket
from forking import assert_interrupted, await_file, fork_ranks
from ranks import on_ranks

REFUSED_CALLS = {
    "splits": lambda: dist.all_to_all_single(torch.ones(4), torch.ones(4), [2, 2], [2, 3]),
    "rows": lambda: dist.all_to_all_single(torch.ones(4), torch.ones(5)),
    "premul": lambda: dist.all_reduce(torch.ones(4).int(), dist._make_nccl_premul_sum(1.0)),
    "sparse": lambda: dist.all_reduce(
        torch.sparse_coo_tensor([[9]], [1.0], (4,), check_invariants=False)
    ),
    "negated": lambda: dist.all_reduce(torch.ones(4)._neg_view()),
    "conjugated": lambda: dist.group.WORLD.broadcast(torch.ones(4, dtype=torch.cfloat).conj(), 0),
    "two tensors": lambda: dist.group.WORLD.allreduce([torch.ones(4)] * 2),
    "twice": lambda: dist.group.WORLD.allreduce_coalesced([torch.ones(4)] * 2),
    "overwritten": lambda: dist.group.WORLD.allgather_into_tensor_coalesced(
        [(first := torch.ones(4)), torch.ones(4)], [torch.ones(2), first[2:]]
    ),
    "by torch": lambda: dist.all_gather([torch.ones(4).int()] * 2, torch.ones(4)),
    "no tensor": lambda: dist.all_reduce(None),
    "no objects": lambda: dist.scatter_object_list(None, None, 0),
    "layout": lambda: dist.all_reduce(torch.eye(2).to_sparse_csr()),
}


@pytest.mark.filterwarnings("ignore:Sparse")
@pytest.mark.parametrize("name", REFUSED_CALLS)
@on_ranks(2)
def test_a_call_that_the_torch_layer_refuses_takes_its_number(name):
    if dist.get_rank() == 1:
        with pytest.raises((ValueError, TypeError, NotImplementedError)):
            REFUSED_CALLS[name]()
    with pytest.raises(dist.DistBackendError, match="refused for bad arguments"):
        dist.all_reduce(torch.ones(4))


@on_ranks(2)
def test_a_refused_batch_leaves_later_calls_working():
    with pytest.raises(ValueError, match="negated"):
        lazy = torch.ones(3)._neg_view()
        dist.batch_isend_irecv([dist.P2POp(dist.isend, lazy, 1 - dist.get_rank())])
    dist.all_reduce(total := torch.ones(1))
    assert total == 2


@on_ranks(2)
def test_a_sparse_broadcast_arrives():
    data = torch.eye(2)[dist.get_rank()].to_sparse()
    dist.group.WORLD.broadcast([data], dist.BroadcastOptions()).wait()
    assert data.to_dense().tolist() == [1, 0]


@on_ranks(2)
def test_calls_from_callbacks_do_not_race_with_the_programs():
    rank = dist.get_rank()

    def add_hundred(future):
        return dist.all_reduce(future.value()[0] + 100, async_op=True).get_future().wait()

    for slow in (0, 1):
        futures = []
        for step in range(4):
            time.sleep(0.02 * (rank == slow))  # Its futures are complete before `then`.
            first = dist.all_reduce(torch.tensor(step), async_op=True).get_future()
            futures.append(first.then(add_hundred).then(add_hundred))
        results = torch.futures.wait_all(futures)
        assert [int(result[0]) for result in results] == [8 * step + 600 for step in range(4)]


@on_ranks(2)
def test_callbacks_of_different_calls_do_not_pair():
    futures = [dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2)]
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        futures[dist.get_rank()].then(lambda done: dist.all_reduce(done.value()[0])).wait()


@on_ranks(2)
def test_a_callback_that_waits_does_not_hold_up_later_calls(tmp_path):
    if dist.get_rank() == 1:
        await_file(tmp_path / "added")
    first = dist.all_reduce(torch.ones(1), async_op=True).get_future()
    second = dist.all_reduce(large := torch.ones(1 << 22), async_op=True)
    if dist.get_rank() == 1:
        second.wait()
    following = first.then(lambda done: dist.all_reduce(done.value()[0]))
    (tmp_path / "added").touch()
    following.wait()
    second.wait()
    assert (first.value()[0], large[-1]) == (4, 2)


@on_ranks(2)
def test_a_callback_has_the_modes_that_it_was_added_under(tmp_path):
    def modes(_):
        return (torch.ones(1, 1) @ torch.ones(1, 1)).dtype, torch.is_inference_mode_enabled()

    if dist.get_rank() == 1:
        await_file(tmp_path / "added")
    plain = dist.barrier(async_op=True).get_future().then(modes)
    with torch.autocast("cpu", torch.float16):
        halved = dist.barrier(async_op=True).get_future().then(modes)
    with torch.inference_mode(), torch.autocast("cpu"):
        (tmp_path / "added").touch()
        dist.barrier()
    assert [plain.wait(), halved.wait()] == [(torch.float32, False), (torch.float16, False)]


@on_ranks(2)
def test_a_sparse_sum_of_inference_tensors_that_nobody_drives():
    with torch.inference_mode():
        time.sleep(0.1 * dist.get_rank())
        work = dist.all_reduce(data := torch.eye(2).to_sparse(), async_op=True)
        time.sleep(0.3)
        work.wait()
        assert torch.equal(data.to_dense(), 2 * torch.eye(2))


@on_ranks(2)
def test_destroying_a_group_lets_its_callbacks_finish():
    time.sleep(0.2 * dist.get_rank())
    future = dist.all_reduce(data := torch.ones(1), async_op=True).get_future()
    future.then(lambda _: dist.all_reduce(data))
    dist.destroy_process_group()
    assert data == 4


@on_ranks(2)
def test_ddps_builtin_compressing_hook():
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    model._register_builtin_comm_hook(dist.BuiltinCommHookType.FP16_COMPRESS)
    model(torch.tensor([1e-5 + dist.get_rank() * 2])).backward()
    assert model.module.weight.grad == 1


@pytest.mark.parametrize(
    "wait", [lambda one: one.wait(), lambda one: torch.futures.wait_all([one])[0]]
)
@on_ranks(2)
def test_a_callback_may_wait_for_a_later_one(wait, tmp_path):
    if dist.get_rank() == 1:
        await_file(tmp_path / "added")
    one, two = (dist.all_reduce(torch.ones(1), async_op=True).get_future() for _ in range(2))
    if dist.get_rank() == 0:
        first = one.then(lambda _: wait(second) + 1)
        second = two.then(lambda done: done.value()[0] * 10)
        (tmp_path / "added").touch()
        assert first.wait() == 21


@pytest.mark.parametrize("widths", [[200] * 7, list(range(200, 270, 10))], ids=["equal", "unequal"])
@on_ranks(2)
def test_powersgd_with_several_buckets_gives_every_rank_the_same_gradient(widths):
    layers = torch.nn.Sequential(*map(torch.nn.Linear, widths, widths[1:]))
    model = DistributedDataParallel(layers, bucket_cap_mb=0.1)
    state = powerSGD_hook.PowerSGDState(None, start_powerSGD_iter=2)
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    torch.manual_seed(dist.get_rank())
    for step in range(25):
        model.zero_grad()
        loss = model(torch.randn(64, widths[0])).square().mean()
        time.sleep(0.01 * (dist.get_rank() == step % 2))
        loss.backward()
        mine = torch.cat([each.grad.flatten() for each in model.parameters()])
        dist.broadcast(first := mine.clone(), 0)
        assert torch.equal(mine, first)


@on_ranks(2)
def test_an_error_in_a_hooks_callback_comes_out_of_the_backward_pass():
    def hook(state, bucket):
        return dist.all_reduce(bucket.buffer(), async_op=True).get_future().then(lambda _: 1 / 0)

    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    model.register_comm_hook(None, hook)
    with pytest.raises(ZeroDivisionError):
        model(torch.ones(2)).sum().backward()


@on_ranks(1)
def test_options_that_cannot_be_honoured_are_refused(tmp_path):
    options = dist.BroadcastOptions()
    options.rootTensor = 1
    with pytest.raises(ValueError, match="rootTensor"):
        dist.group.WORLD.broadcast([torch.ones(1)], options)
    if hasattr(dist.ProcessGroup, "reconfigure"):
        with pytest.raises(NotImplementedError, match="config"):
            dist.all_reduce(torch.ones(1), config={"ctas": 2})


def test_the_python_api_takes_torchs_tensors_but_not_lazy_views():
    def body(rank, folder):
        with hocket.init(init_method=f"file://{folder}/meeting", rank=rank, world_size=2) as world:
            data = torch.arange(6, dtype=torch.bfloat16).view(2, 3)
            world.all_reduce(data.t())
            assert data.tolist() == [[0, 2, 4], [6, 8, 10]]
            with pytest.raises(ValueError, match="lazily negated"):
                world.all_reduce(data._neg_view())
            assert torch.from_dlpack(world.shared_empty([2], torch.bfloat16)).dtype == data.dtype

    fork_ranks(2, body)


@on_ranks(2)
def test_ddp_reports_waiting_as_communication():
    model = DistributedDataParallel(torch.nn.Linear(2, 2))
    for _ in range(3):
        loss = model(torch.ones(2)).sum()
        dist.barrier()
        time.sleep(0.4 * dist.get_rank())
        loss.backward()
    times = model._get_ddp_logging_data()
    for prefix in ("", "avg_") if dist.get_rank() == 0 else ():
        for name in ("backward_compute_time", "backward_compute_comm_overlap_time"):
            assert 0 < times[prefix + name] < times[prefix + "backward_comm_time"] / 2


OBJECT_CALLS = {
    "all_gather": lambda value: dist.all_gather_object([None] * 2, value),
    "gather": lambda value: dist.gather_object(value, None if dist.get_rank() else [None] * 2),
    "broadcast": lambda value: dist.broadcast_object_list([value], 1),
    "scatter": lambda value: dist.scatter_object_list([None], [value] * 2, 1),
}


@pytest.mark.parametrize("name", OBJECT_CALLS)
@on_ranks(2)
def test_an_object_call_that_cannot_pickle_takes_its_number(name):
    if dist.get_rank() == 1:
        with pytest.raises(TypeError, match="pickle"):
            OBJECT_CALLS[name](each for each in ())
    with pytest.raises(dist.DistBackendError, match="refused for bad arguments"):
        OBJECT_CALLS[name](1)
        dist.barrier()


@on_ranks(2)
def test_a_batch_swaps_in_place():
    other = 1 - dist.get_rank()
    for count, step in itertools.product((4, 1_000_000), (1, -1)):
        data = torch.arange(count) + dist.get_rank()
        transfers = [dist.P2POp(dist.irecv, data, other), dist.P2POp(dist.isend, data, other)]
        for work in dist.batch_isend_irecv(transfers[::step]):
            work.wait()
        assert data.equal(torch.arange(count) + other)
    with pytest.raises(ValueError, match="transfers 0 and 1 overlap"):
        dist.batch_isend_irecv([dist.P2POp(dist.irecv, each, other) for each in (data, data[5:])])


@on_ranks(2)
def test_a_coalesced_block_refuses_to_swap_in_place():
    data, other = torch.ones(4), 1 - dist.get_rank()
    with dist._coalescing_manager(device=torch.device("cpu")):
        dist.isend(data, other)
        with pytest.raises(ValueError, match="block overlap"):
            dist.irecv(data[2:], other)
        dist.irecv(torch.ones(4), other)


@on_ranks(2)
def test_a_broadcast_between_different_small_floats_is_a_mismatch():
    dtype = (torch.float8_e5m2fnuz, torch.float8_e4m3fnuz)[dist.get_rank()]
    with pytest.raises(dist.DistBackendError, match="float8_e4m3fnuz"):
        dist.broadcast(torch.ones(3).to(dtype), 0)
        dist.barrier()


@on_ranks(2)
def test_an_interrupted_receive_takes_no_message():
    if dist.get_rank() == 0:
        assert_interrupted(lambda: dist.recv(torch.zeros(1), 1))
        with FlopCounterMode(display=False):
            assert_interrupted(lambda: dist.recv(torch.zeros(1)))
    dist.barrier()
    data = torch.tensor([7.0 * dist.get_rank()])
    dist.send(data, 0) if dist.get_rank() else dist.recv(data, 1)
    assert data == 7


@on_ranks(2)
def test_a_call_that_every_rank_has_refused_takes_one_number():
    calls = ("no tensor", "negated") if dist.get_rank() else ("negated", "no tensor")
    for name in calls:
        with pytest.raises((ValueError, TypeError)):
            REFUSED_CALLS[name]()
    with pytest.raises(IndexError):  # After its last step.
        dist.all_gather_object([None] * (1 + dist.get_rank()), 1)
        raise IndexError
    dist.all_reduce(total := torch.ones(1))
    assert total == 2


@pytest.mark.parametrize("kind", ["batch", "coalesced"])
@on_ranks(1)
def test_a_call_that_breaks_off_halfway_fails_the_group(kind):
    good, bad = torch.ones(4), torch.ones(1).expand(4)
    with pytest.raises(ValueError, match="hocket: "):
        if kind == "batch":
            dist.batch_isend_irecv(
                [dist.P2POp(dist.isend, good, 0), dist.P2POp(dist.irecv, bad, 0)]
            )
        else:
            dist.group.WORLD.allreduce_coalesced([good, bad])
    with pytest.raises(dist.DistBackendError, match="broke off"):
        dist.barrier()


@on_ranks(2)
def test_a_failed_call_lets_go_of_its_tensor():
    def fail(finish):
        data = torch.ones(4 + dist.get_rank())
        work = dist.all_reduce(data, group=dist.new_group(), async_op=True)
        with pytest.raises(dist.DistBackendError):
            finish(work)
        assert data.untyped_storage().resizable()
        return weakref.ref(data)

    held = [
        fail(lambda work: work.wait()),
        fail(lambda work: work.get_future().wait()),
        fail(lambda work: work.get_future().then(lambda done: done.value()).wait()),
    ]
    deadline = time.monotonic() + 20  # Another thread may be leaving the last callback.
    while any(each() is not None for each in held):
        assert time.monotonic() < deadline
        gc.collect()
