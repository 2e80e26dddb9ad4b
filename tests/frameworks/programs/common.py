"""What the programs share. None of them knows of hocket."""

import sys
from pathlib import Path

import torch
import torch.distributed as dist

FOLDER = Path(sys.argv[1])


def language_model():
    from transformers import LlamaConfig, LlamaForCausalLM

    torch.manual_seed(0)
    sizes = {"vocab_size": 128, "hidden_size": 64, "intermediate_size": 128}
    return LlamaForCausalLM(LlamaConfig(**sizes, num_hidden_layers=2, num_attention_heads=4))


def sentences(count):
    tokens = torch.randint(128, (count, 16), generator=torch.Generator().manual_seed(1))
    return [{"input_ids": row, "labels": row} for row in tokens]


def network():
    torch.manual_seed(0)
    return torch.nn.Sequential(torch.nn.Linear(8, 32), torch.nn.ReLU(), torch.nn.Linear(32, 1))


def batches(count):
    points = torch.randn(count, 8, generator=torch.Generator().manual_seed(1))
    samples = torch.utils.data.TensorDataset(points, points.sum(1, keepdim=True).sin())
    return torch.utils.data.DataLoader(samples, batch_size=4)


def report(**results):
    about = {"name": dist.get_backend(), "maker": type(dist.group.WORLD).__module__.split(".")[0]}
    torch.save((about, results), FOLDER / f"rank-{dist.get_rank()}.pt")
