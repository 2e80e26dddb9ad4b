"""CUDA tensors. Ranks share GPUs if there are too few, and HOCKET_CHANNEL picks the path."""

import os

import pytest
import torch
import torch.distributed as dist
from torch import nn
from torch.nn.parallel import DistributedDataParallel

from ranks import on_ranks

# A process that has started CUDA cannot fork ranks that use it.
os.environ["PYTORCH_NVML_BASED_CUDA_CHECK"] = "1"
pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")

BUSY_CYCLES = 200_000_000  # About a tenth of a second.


def my_gpu():
    torch.cuda.set_device(dist.get_rank() % torch.cuda.device_count())
    return torch.device("cuda", torch.cuda.current_device())


def values(rank, count):
    return torch.arange(count, dtype=torch.float32, device=my_gpu()) * 2 + rank


@on_ranks(2)
def test_collectives_and_messages():
    rank = dist.get_rank()
    total = values(0, 1000) + values(1, 1000)

    data = values(rank, 1000)
    dist.all_reduce(data)
    assert torch.equal(data, total)

    data = values(rank, 1000)
    dist.broadcast(data, 1)
    assert torch.equal(data, values(1, 1000))

    parts = [torch.empty_like(data) for _ in range(2)]
    dist.all_gather(parts, values(rank, 1000))
    assert torch.equal(torch.cat(parts), torch.cat([values(0, 1000), values(1, 1000)]))

    part = data.new_empty(500)
    dist.reduce_scatter(part, list(values(rank, 1000).chunk(2)), dist.ReduceOp.AVG)
    assert torch.equal(part, total.chunk(2)[rank] / 2)

    outgoing = values(rank, 1000)
    batch = [dist.P2POp(dist.isend, outgoing, 1 - rank), dist.P2POp(dist.irecv, data, 1 - rank)]
    for work in dist.batch_isend_irecv(batch):
        work.wait()
    assert torch.equal(data, values(1 - rank, 1000))
    dist.barrier()


@on_ranks(2)
def test_strided_tensors():
    data, expected = values(dist.get_rank(), 1000), values(dist.get_rank(), 1000)
    dist.all_reduce(data[::2])
    expected[::2] = (values(0, 1000) + values(1, 1000))[::2]
    assert torch.equal(data, expected)


@on_ranks(2)
def test_calls_follow_the_current_stream_and_waits_hold_the_waiters():
    source = values(dist.get_rank(), 1 << 20)
    data = torch.zeros_like(source)
    writer, reader = torch.cuda.Stream(), torch.cuda.Stream()
    torch.cuda.synchronize()
    with torch.cuda.stream(writer):
        torch.cuda._sleep(BUSY_CYCLES)
        data.copy_(source)
        work = dist.all_reduce(data, async_op=True)
    with torch.cuda.stream(reader):
        work.wait()
        seen = data.clone()
    reader.synchronize()
    assert torch.equal(seen, values(0, 1 << 20) + values(1, 1 << 20))


@on_ranks(2)
def test_ddp():
    torch.manual_seed(0)
    network = nn.Linear(10, 7).to(my_gpu())
    inputs = torch.randn(8, 10).to(my_gpu())
    expected = torch.autograd.grad(network(inputs).square().mean(), list(network.parameters()))
    model = DistributedDataParallel(network)
    model(inputs.chunk(2)[dist.get_rank()]).square().mean().backward()
    torch.testing.assert_close([each.grad for each in network.parameters()], list(expected))


@on_ranks(2)
def test_a_mismatch_is_raised_by_the_next_call_at_the_latest():
    with pytest.raises(dist.DistBackendError, match="ranks disagree"):
        dist.all_reduce(values(0, 4 + dist.get_rank()))
        torch.cuda.synchronize()
        dist.barrier()
