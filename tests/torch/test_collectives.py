"""The forms of each call that PyTorch's own suite leaves out on CPUs."""

import gc
import threading
import weakref

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

from forking import await_file
from ranks import on_ranks

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning")


def values(rank, *shape, dtype=torch.float32):
    """Every element of every rank differs."""
    count = torch.Size(shape).numel()
    return (torch.arange(count) * 4 + rank + 1).reshape(shape).to(dtype)


def everyones(*shape, **options):
    return [values(rank, *shape, **options) for rank in range(dist.get_world_size())]


def mine(*shape, **options):
    return values(dist.get_rank(), *shape, **options)


def assert_same(actual, expected):
    torch.testing.assert_close(actual, expected, rtol=0, atol=0)


def premul_sum(factor):
    return dist._make_nccl_premul_sum(factor)


@on_ranks(3)
def test_every_dtype_is_summed():
    for name in ["int8", "uint8", "int16", "int32", "int64", "float16", "bfloat16", "float32",
                 "float64", "complex64", "complex128"]:  # fmt: skip
        dtype = getattr(torch, name)
        data = mine(7, dtype=dtype)
        dist.all_reduce(data)
        assert_same(data, sum(everyones(7)).to(dtype))


@on_ranks(2)
def test_other_dtypes_are_moved():
    for name in ["uint16", "uint32", "uint64", "float8_e4m3fn", "float8_e5m2", "float8_e4m3fnuz"]:
        data = mine(16, dtype=torch.uint8)
        dist.broadcast(data.view(getattr(torch, name)), 1)
        assert_same(data, values(1, 16, dtype=torch.uint8))


@on_ranks(3)
def test_ops():
    rank = dist.get_rank()
    for op, expected in [(ReduceOp.BAND, 8), (ReduceOp.BOR, 15), (ReduceOp.BXOR, 15)]:
        data = torch.tensor(8 | 1 << rank)
        dist.all_reduce(data, op)
        assert data == expected
    flags = torch.tensor([True, rank == 1, False])
    dist.all_reduce(flags)
    assert flags.tolist() == [True, True, False]
    half = torch.full((5,), 60000, dtype=torch.float16)
    dist.all_reduce(half, ReduceOp.AVG)
    assert (half == 60000).all()


@on_ranks(3)
def test_premul_sum_leaves_inputs_alone():
    rank = dist.get_rank()
    total = sum(everyones(6))
    for factor in [0.5, torch.tensor([0.5])]:
        data = mine(6)
        dist.all_reduce(data, premul_sum(factor))
        assert_same(data, total / 2)
    data, part = mine(6), torch.empty(2)
    dist.reduce_scatter_tensor(part, data, premul_sum(0.25))
    assert_same(part, total.chunk(3)[rank] / 4)
    assert_same(data, mine(6))
    dist.reduce(data, 1, premul_sum(2.0))
    assert_same(data, total * 2 if rank == 1 else mine(6))


@on_ranks(3)
def test_strided_tensors_are_right_and_their_gaps_untouched():
    rank = dist.get_rank()
    matrix, expected = mine(4, 6), mine(4, 6)
    dist.all_reduce(matrix[:, ::2])
    expected[:, ::2] = sum(everyones(4, 6))[:, ::2]
    assert_same(matrix, expected)

    data = mine(4, 6).t().contiguous().t() if rank == 1 else mine(4, 6)
    dist.all_reduce(data)
    assert_same(data, sum(everyones(4, 6)))

    columns = torch.zeros(4, 3)
    dist.all_gather(list(columns.unbind(1)), mine(4, 6)[:, 2])
    assert_same(columns, torch.stack([each[:, 2] for each in everyones(4, 6)], dim=1))

    inbox = torch.zeros(3, 2)
    sent = dist.isend(torch.tensor(float(rank)).expand(3), (rank + 1) % 3)
    dist.recv(inbox[:, 1], (rank - 1) % 3)
    sent.wait()
    assert inbox.tolist() == [[0, (rank - 1) % 3]] * 3


@on_ranks(3)
def test_empty_tensors_and_parameters():
    dist.all_reduce(torch.empty(0, 3))
    dist.all_gather_into_tensor(torch.empty(0), torch.empty(0))
    parameter = torch.nn.Parameter(mine(2))
    dist.broadcast(parameter, 2)
    assert_same(parameter.data, values(2, 2))


@on_ranks(3)
def test_base_forms_work_in_place():
    rank = dist.get_rank()
    whole = torch.zeros(3, 5)
    whole[rank] = mine(5)
    dist.all_gather_into_tensor(whole.view(-1), whole[rank])
    assert_same(whole, torch.stack(everyones(5)))

    whole = mine(3, 5)
    dist.reduce_scatter_tensor(whole[rank], whole.view(-1), ReduceOp.AVG)
    assert_same(whole[rank], values(1, 3, 5)[rank])


@pytest.mark.skipif(not hasattr(dist, "gather_single"), reason="this torch has no gather_single")
@on_ranks(3)
def test_gather_into_one_tensor():
    whole = torch.zeros(6) if dist.get_rank() == 1 else None
    dist.gather_single(mine(2), whole, 1)
    if whole is not None:
        assert_same(whole, torch.cat(everyones(2)))


@on_ranks(3)
def test_uneven_lists():
    rank = dist.get_rank()
    uneven = [values(each, 2 * each) for each in range(3)]  # Rank 0 has nothing.
    parts = [torch.zeros_like(each) for each in uneven]
    dist.all_gather(parts, uneven[rank])
    assert_same(parts, uneven)

    parts = [torch.zeros_like(each) for each in uneven]
    dist.gather(uneven[rank], parts if rank == 2 else None, 2)
    if rank == 2:
        assert_same(parts, uneven)

    part = torch.zeros(2 * rank)
    dist.scatter(part, uneven if rank == 0 else None, 0)
    assert_same(part, uneven[rank])

    dist.reduce_scatter(part, [mine(2 * each) for each in range(3)])
    assert_same(part, sum(everyones(2 * rank)))


@on_ranks(3)
def test_coalesced_forms():
    rank = dist.get_rank()
    sums = [mine(3), mine(2, 2)]
    with dist._coalescing_manager():
        for each in sums:
            dist.all_reduce(each)
    assert_same(sums, [sum(everyones(3)), sum(everyones(2, 2))])

    wholes = [torch.zeros(3), torch.zeros(6)]
    with dist._coalescing_manager(device=torch.device("cpu"), async_ops=True) as block:
        dist.all_gather_into_tensor(wholes[0], mine(1))
        dist.all_gather_into_tensor(wholes[1], mine(2))
    block.wait()
    assert_same(wholes, [torch.cat(everyones(1)), torch.cat(everyones(2))])

    parts = [torch.zeros(1), torch.zeros(2)]
    with dist._coalescing_manager():
        dist.reduce_scatter_tensor(parts[0], mine(3))
        dist.reduce_scatter_tensor(parts[1], mine(6))
    assert_same(parts, [sum(everyones(size)).chunk(3)[rank] for size in (3, 6)])


@on_ranks(3)
def test_functional_collectives():
    rank, world = dist.get_rank(), dist.group.WORLD
    assert_same(functional.all_reduce(mine(4), "avg", world) + 0, values(1, 4))
    assert_same(functional.all_gather_tensor(mine(2), 0, world) + 0, torch.cat(everyones(2)))
    part = functional.reduce_scatter_tensor(mine(3), "max", 0, world) + 0
    assert_same(part, values(2, 3)[rank : rank + 1])
    got = functional.all_to_all_single(mine(3), [rank] * 3, [0, 1, 2], world) + 0
    assert_same(got, torch.cat([each.split([0, 1, 2])[rank] for each in everyones(3)]))


@on_ranks(3)
def test_sparse_tensors():
    def sparse(rank):
        places = torch.tensor([[0, 4, 4][: rank + 1]])  # Rank 2 repeats a place.
        return torch.sparse_coo_tensor(places, values(rank, rank + 1, 2), (5, 2))

    data = sparse(dist.get_rank())
    (result,) = dist.all_reduce(data, async_op=True).get_future().wait()
    for total in (data, result):
        assert total.is_coalesced()
        assert_same(total.to_dense(), sum(sparse(rank).to_dense() for rank in range(3)))


@on_ranks(2)
def test_tags_match_out_of_order():
    if dist.get_rank() == 0:
        for tag in (1, 2):
            dist.send(values(tag, 3), 1, tag=tag)
        return
    for tag in (2, 1):
        data = torch.zeros(3)
        assert dist.recv(data, tag=tag) == 0
        assert_same(data, values(tag, 3))


@on_ranks(3)
def test_large_sends_return_before_their_receives():
    rank, size = dist.get_rank(), 1 << 21
    after, before = (rank + 1) % 3, (rank - 1) % 3
    inbox = torch.zeros(size)
    sent = dist.isend(mine(size), after)
    dist.recv(inbox, before)
    sent.wait()
    assert_same(inbox, values(before, size))

    batch = [dist.P2POp(dist.isend, mine(size), before), dist.P2POp(dist.irecv, inbox, after)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert_same(inbox, values(after, size))


@on_ranks(2)
def test_futures_complete_with_nobody_waiting(tmp_path):
    if dist.get_rank() == 1:
        await_file(tmp_path / "started")
    done = threading.Event()
    work = dist.all_reduce(mine(100_000), async_op=True)
    doubled = work.get_future().then(lambda future: future.value()[0] * 2)
    doubled.add_done_callback(lambda _: done.set())
    if dist.get_rank() == 0:
        assert not work.is_completed()
        (tmp_path / "started").touch()
    assert done.wait(20)
    assert_same(doubled.value(), 2 * sum(everyones(100_000)))


@on_ranks(2)
def test_a_callback_may_wait_for_another_collective():
    def again(future):
        return dist.all_reduce(future.value()[0], async_op=True).get_future().wait()[0]

    for _ in range(50):
        result = dist.all_reduce(mine(4), async_op=True).get_future().then(again).wait()
        assert_same(result, 2 * sum(everyones(4)))


@on_ranks(2)
def test_waiting_releases_the_gil(tmp_path):
    if dist.get_rank() == 0:
        threading.Timer(0.2, (tmp_path / "ran").touch).start()
    else:
        await_file(tmp_path / "ran")
    data = mine(1)
    dist.all_reduce(data)
    assert data == 3


@on_ranks(2)
def test_dropped_work_keeps_its_tensor_just_long_enough(tmp_path):
    if dist.get_rank() == 1:
        await_file(tmp_path / "dropped")
    data = mine(1 << 20)
    storage = weakref.ref(data.untyped_storage())
    dist.all_reduce(data, async_op=dist.get_rank() == 0)
    if dist.get_rank() == 1:
        assert_same(data, sum(everyones(1 << 20)))
    del data
    (tmp_path / "dropped").touch()
    dist.destroy_process_group()
    gc.collect()
    assert storage() is None


@on_ranks(2)
def test_the_groups_own_methods_in_each_form():
    group, blocking = dist.group.WORLD, dist.AllreduceOptions()
    blocking.asyncOp = False
    for call in (
        lambda data: group.allreduce([data], blocking),
        lambda data: group.allreduce(tensors=[data], opts=blocking),
        lambda data: group.allreduce([data], ReduceOp.SUM),
        lambda data: group.allreduce(tensor=data, op=ReduceOp.SUM),
    ):
        work = call(mine(3))
        assert work.wait() and work.is_completed()
        assert_same(work.get_future().wait(), [sum(everyones(3))])
    group.allgather(parts := [torch.zeros(3), torch.zeros(3)], mine(3)).wait()
    group.scatter(part := torch.zeros(3), parts, 1).wait()
    assert_same([parts, part], [everyones(3), mine(3)])


@on_ranks(2)
def test_the_profiler_sees_calls():
    with torch.profiler.profile(record_shapes=True) as profile:
        dist.reduce_scatter_tensor(torch.zeros(3), mine(6))
        dist.barrier()
    ours = [each for each in profile.events() if each.name.startswith("hocket:")]
    assert [(each.name, each.input_shapes) for each in ours] == [
        ("hocket:reduce_scatter", [[6]]),
        ("hocket:barrier", []),
    ]


@on_ranks(2)
def test_backward_refuses_a_saved_tensor_that_a_call_has_overwritten():
    calls = [
        lambda out: dist.all_gather_into_tensor(out, mine(1)),
        lambda out: dist.all_gather(list(out.chunk(2)), mine(1)),
        lambda out: dist.reduce_scatter_tensor(out, mine(4)),
        lambda out: dist.reduce_scatter(out, [mine(2), mine(2)]),
        lambda out: dist.all_to_all_single(out, mine(2)),
    ]
    for call in calls * 3:
        saved = torch.ones(2)
        loss = (torch.ones(2, requires_grad=True) * saved).sum()
        call(saved)
        with pytest.raises(RuntimeError, match="modified by an inplace operation"):
            loss.backward()
        with torch.inference_mode():
            call(torch.ones(2))


@on_ranks(1)
def test_methods_keep_their_names():
    assert type(dist.group.WORLD).allreduce.__name__ == "allreduce"
