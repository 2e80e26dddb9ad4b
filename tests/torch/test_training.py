"""Each way to spread training over ranks must end where one process would."""

import copy

import pytest
import torch
import torch.distributed as dist
import torch.distributed.checkpoint as checkpoint
from torch import nn
from torch.distributed.algorithms.ddp_comm_hooks import default_hooks, powerSGD_hook
from torch.distributed.device_mesh import init_device_mesh
from torch.distributed.fsdp import fully_shard
from torch.distributed.optim import ZeroRedundancyOptimizer
from torch.distributed.pipelining import PipelineStage, Schedule1F1B
from torch.distributed.tensor import DTensor
from torch.distributed.tensor.parallel import ColwiseParallel, RowwiseParallel, parallelize_module
from torch.nn.functional import mse_loss
from torch.nn.parallel import DistributedDataParallel

from ranks import on_ranks

STEPS = 4
RATE = 0.1


def make_model(seed=0):
    torch.manual_seed(seed)
    return nn.Sequential(nn.Linear(10, 16), nn.Tanh(), nn.Linear(16, 7))


def batches():
    generator = torch.Generator().manual_seed(1)
    for _ in range(STEPS):
        yield torch.randn(12, 10, generator=generator), torch.randn(12, 7, generator=generator)


def my_shares(data):
    for batch in data:
        yield [each.chunk(dist.get_world_size())[dist.get_rank()] for each in batch]


def train(model, data, optimizer=None):
    optimizer = optimizer or torch.optim.SGD(model.parameters(), RATE, momentum=0.5)
    for inputs, targets in data:
        optimizer.zero_grad()
        mse_loss(model(inputs), targets).backward()
        optimizer.step()
    return model


def weights(model):
    return [
        each.full_tensor() if isinstance(each, DTensor) else each for each in model.parameters()
    ]


def assert_trained_as_alone(model, part=slice(None), tolerance=1e-6):
    expected = weights(train(make_model(), batches())[part])
    torch.testing.assert_close(weights(model), expected, rtol=0, atol=tolerance)


def shard(model, mesh):
    for module in (model[0], model[2], model):
        fully_shard(module, mesh=mesh)
    return model


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"bucket_cap_mb": 1e-4, "gradient_as_bucket_view": True},
        {"find_unused_parameters": True},
    ],
    ids=["plain", "many_buckets", "find_unused"],
)
@on_ranks(3)
def test_ddp(options):
    model = DistributedDataParallel(make_model(seed=dist.get_rank()), **options)
    assert_trained_as_alone(train(model, my_shares(batches())))


@on_ranks(2)
def test_ddp_with_compressing_hooks():
    model = DistributedDataParallel(make_model())
    model.register_comm_hook(None, default_hooks.fp16_compress_hook)
    assert_trained_as_alone(train(model, my_shares(batches())), tolerance=1e-4)

    # At full rank it loses nothing, and its callbacks start and await collectives of their own.
    state = powerSGD_hook.PowerSGDState(None, 16, start_powerSGD_iter=2, min_compression_rate=0)
    model = DistributedDataParallel(make_model())
    model.register_comm_hook(state, powerSGD_hook.powerSGD_hook)
    assert_trained_as_alone(train(model, my_shares(batches())), tolerance=1e-4)


@on_ranks(3)
def test_ddp_with_sparse_gradients():
    torch.manual_seed(0)
    alone = nn.Sequential(nn.Embedding(20, 4, sparse=True), nn.Linear(4, 2))
    model = DistributedDataParallel(copy.deepcopy(alone))
    data = [(torch.randint(20, (12,)), torch.randn(12, 2)) for _ in range(STEPS)]
    train(alone, data, torch.optim.SGD(alone.parameters(), RATE))
    train(model, my_shares(data), torch.optim.SGD(model.parameters(), RATE))
    torch.testing.assert_close(weights(model), weights(alone), rtol=0, atol=1e-6)


@on_ranks(2)
def test_zero():
    model = DistributedDataParallel(make_model())
    optimizer = ZeroRedundancyOptimizer(model.parameters(), torch.optim.SGD, lr=RATE, momentum=0.5)
    assert_trained_as_alone(train(model, my_shares(batches()), optimizer))


@on_ranks(3)
def test_fsdp2():
    model = shard(make_model(), init_device_mesh("cpu", (3,)))
    assert_trained_as_alone(train(model, my_shares(batches())))


@on_ranks(4)
def test_hybrid_fsdp2():
    mesh = init_device_mesh("cpu", (2, 2), mesh_dim_names=("replicas", "shards"))
    assert_trained_as_alone(train(shard(make_model(), mesh), my_shares(batches())))


@on_ranks(2)
def test_tensor_parallel():
    plan = {"0": ColwiseParallel(), "2": RowwiseParallel()}
    model = parallelize_module(make_model(), init_device_mesh("cpu", (2,)), plan)
    assert model[0].weight.to_local().shape == (8, 10)
    assert_trained_as_alone(train(model, batches()))


@on_ranks(2)
def test_1f1b_pipeline():
    rank = dist.get_rank()
    part = [slice(0, 2), slice(2, 3)][rank]
    layers = make_model()[part]
    schedule = Schedule1F1B(PipelineStage(layers, rank, 2, torch.device("cpu")), 4, mse_loss)
    optimizer = torch.optim.SGD(layers.parameters(), RATE, momentum=0.5)
    for inputs, targets in batches():
        optimizer.zero_grad()
        schedule.step(inputs) if rank == 0 else schedule.step(target=targets)
        optimizer.step()
    assert_trained_as_alone(layers, part)


@pytest.mark.parametrize("in_background", [False, True])
@on_ranks(3)
def test_a_checkpoint_is_saved_and_loaded(in_background, tmp_path):
    mesh = init_device_mesh("cpu", (3,))
    saved = train(shard(make_model(), mesh), my_shares(batches()))
    if in_background:
        checkpoint.async_save(saved.state_dict(), checkpoint_id=tmp_path).result()
    else:
        checkpoint.save(saved.state_dict(), checkpoint_id=tmp_path)
    loaded = shard(make_model(seed=5), mesh)
    checkpoint.load(loaded.state_dict(), checkpoint_id=tmp_path)
    assert_trained_as_alone(loaded)
