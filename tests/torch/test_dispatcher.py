"""Tracers, modes and tensor subclasses must see calls as they see Gloo's."""

import gc
from datetime import timedelta

import pytest
import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch._subclasses import FakeTensorMode
from torch.fx.experimental.proxy_tensor import make_fx
from torch.testing._internal.two_tensor import TwoTensor
from torch.utils._python_dispatch import TorchDispatchMode

from forking import await_file
from ranks import on_ranks


class Recorder(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.seen = []

    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        if operator.namespace == "c10d":
            self.seen.append(str(operator))
        return operator(*args, **kwargs or {})


def many_calls(group):
    rank, results = dist.get_rank(), []

    def mine(count=2):
        results.append(torch.arange(float(count)) + 10 * rank + len(results))
        return results[-1]

    dist.all_reduce(mine(), dist.ReduceOp.MAX, group)
    dist.all_reduce(mine(), group=group, async_op=True).wait()
    dist.broadcast(mine(), 1, group)
    dist.all_gather([mine(), mine()], mine(), group)
    dist.all_gather_into_tensor(mine(4), mine(), group)
    dist.gather(mine(), [mine(), mine()] if rank == 1 else None, 1, group)
    dist.scatter(mine(), [mine(), mine()] if rank == 0 else None, 0, group)
    dist.all_to_all_single(mine(4), mine(4), group=group)
    dist.send(mine(), 1, group, tag=3) if rank == 0 else dist.recv(mine(), 0, group, tag=3)
    group.allreduce(mine()).wait()
    return results


@pytest.mark.filterwarnings("ignore::FutureWarning")
@on_ranks(2)
def test_a_mode_sees_each_call_and_changes_no_result():
    gloo = dist.new_group(backend="gloo")
    with Recorder() as ours:
        results = many_calls(dist.group.WORLD)
    with Recorder() as theirs:
        torch.testing.assert_close(results, many_calls(gloo))
    assert ours.seen == theirs.seen
    assert len(ours.seen) == 10


def summed(data):
    dist.all_reduce(total := data + 1)
    return total


@on_ranks(2)
def test_a_traced_graph_holds_the_call():
    graph = make_fx(summed)(torch.ones(2))
    assert graph(torch.full((2,), 3.0)).tolist() == [8, 8]


@on_ranks(2)
def test_a_wrapper_subclass_reaches_its_parts():
    total = summed(TwoTensor(torch.ones(1), torch.zeros(1)))
    assert (total.a, total.b) == (4, 2)


@on_ranks(2)
def test_tensors_without_data_send_nothing():
    if dist.get_rank() == 0:
        assert summed(torch.ones(2, device="meta")).is_meta
        with FakeTensorMode():
            assert summed(torch.ones(3)).shape == (3,)
    assert summed(torch.ones(1)) == 4


@on_ranks(2)
def test_compiled_code_may_ask_the_group_about_itself():
    group = dist.new_group()

    @torch.compile(backend="aot_eager", fullgraph=True)
    def averaged(data):
        dist.all_reduce(total := data + group.rank() + dist.get_rank(group), group=group)
        return total / dist.get_world_size(group) / group.size()

    assert averaged(torch.ones(1)) == 1


@pytest.mark.parametrize("backend", ["hocket", "gloo"])
@on_ranks(2)
def test_the_operators_may_be_called_directly(backend):
    dist.group.WORLD.boxed()  # Gloo's calls then pass through hocket's kernels.
    group, data = dist.new_group(backend=backend), torch.full((2,), float(dist.get_rank()))
    _, work = torch.ops.c10d.broadcast_([data], group.boxed(), 1, 0, True, -1)
    dist.Work.unbox(work).wait()
    assert data.tolist() == [1, 1]
    dist.Work.unbox(torch.ops.c10d.barrier(data, group.boxed(), [], True, -1)).wait()


@pytest.mark.skipif(not hasattr(torch.ops._c10d_functional, "batch_p2p_ops"), reason="old torch")
@pytest.mark.parametrize("backend", ["hocket", "gloo"])
@on_ranks(2)
def test_a_functional_batch(backend):
    group, peer = dist.new_group(backend=backend), 1 - dist.get_rank()
    tensors = [torch.full((50_000,), float(dist.get_rank())), torch.empty(50_000)]
    results = torch.ops._c10d_functional.batch_p2p_ops(
        ["isend", "irecv"], [peer, peer], [0, 0], tensors, group.group_name
    )
    _, received = map(torch.ops._c10d_functional.wait_tensor, results)
    assert received.eq(peer).all()


@on_ranks(2)
def test_work_under_a_mode_has_its_timeout_and_its_source(tmp_path):
    with Recorder():
        if dist.get_rank() == 1:
            await_file(tmp_path / "ran-out")
            dist.send(torch.ones(1), 0)
            return
        work = dist.irecv(torch.zeros(1))
        with pytest.raises(dist.DistBackendError, match="Timed out waiting 20ms"):
            work.wait(timedelta(milliseconds=20))
        (tmp_path / "ran-out").touch()
        assert work.wait() and work.source_rank() == 1


@on_ranks(2)
def test_an_operators_work_raises_its_failure():
    data, parts = torch.ones(1 + dist.get_rank()), torch.ones(2 + 2 * dist.get_rank())
    _, box = torch.ops.c10d._allgather_base_(parts, data, dist.group.WORLD.boxed(), True, -1)
    gc.collect()
    work = dist.Work.unbox(box)
    for wait in (work.wait, work.get_future().wait):
        with pytest.raises(RuntimeError, match="ranks disagree"):
            wait()


@on_ranks(2)
def test_a_call_refused_under_a_mode_takes_its_number():
    options = dist.BroadcastOptions()
    options.rootTensor = 1
    if dist.get_rank() == 1:
        with Recorder(), pytest.raises(ValueError, match="rootTensor"):
            dist.group.WORLD.broadcast([torch.ones(1)], options)
    with pytest.raises(dist.DistBackendError, match="refused for bad arguments"):
        dist.all_reduce(torch.ones(4))


@on_ranks(2)
def test_work_in_flight_leaves_torchs_registry_when_it_is_waited_for():
    count = torch._C._distributed_c10d._get_work_registry_size
    with functional.allow_inflight_collective_as_graph_input_ctx():
        work = dist.all_reduce(torch.ones(2), async_op=True)
        assert count() == 1
        work.wait()
        dist.all_reduce(torch.ones(2))
        assert count() == 0


@on_ranks(2)
def test_a_blocking_call_returns_a_work_to_python_and_to_cpp():
    group = dist.group.WORLD
    for name, options, result in [
        ("allreduce", dist.AllreduceOptions(), 3),
        ("broadcast", dist.BroadcastOptions(), 1),
    ]:
        options.asyncOp = False
        for owner in (type(group), dist.ProcessGroup):
            work = getattr(owner, name)(group, [torch.tensor(group.rank() + 1)], options)
            assert isinstance(work, dist.Work) and work.wait()
            assert work.get_future().wait() == [result]


@on_ranks(2)
def test_compiled_code_breaks_its_graph_at_calls_that_it_cannot_trace():
    rank, other = dist.get_rank(), 1 - dist.get_rank()

    @torch.compile(backend="aot_eager")
    def exchange(data):
        dist.broadcast(shared := data + rank, 1)
        dist.barrier()
        swapped = data + rank
        transfers = [dist.P2POp(kind, swapped, other) for kind in (dist.isend, dist.irecv)]
        for work in dist.batch_isend_irecv(transfers):
            work.wait()
        return 10 * shared + swapped

    assert exchange(torch.ones(1)) == 21 + other
    layer = torch.nn.Linear(1, 1, bias=False)
    model = torch.compile(torch.nn.parallel.DistributedDataParallel(layer), backend="aot_eager")
    for _ in range(3):
        model(torch.full((1, 1), 2.0 * rank)).sum().backward()
    assert layer.weight.grad == 3


@pytest.mark.skipif(not hasattr(torch.ops._c10d_functional, "batch_p2p_ops"), reason="old torch")
@on_ranks(2)
def test_a_functional_batch_swaps_in_place():
    operators, other = torch.ops._c10d_functional, 1 - dist.get_rank()
    data, name = torch.full((1_000_000,), dist.get_rank()), dist.group.WORLD.group_name
    for each in operators.batch_p2p_ops(["irecv", "isend"], [other] * 2, [0, 0], [data] * 2, name):
        operators.wait_tensor(each)
    assert (data == other).all()
    assert torch._C._distributed_c10d._get_work_registry_size() == 0
