"""Trains as fashion_mnist.py does, but outlives its ranks. Start it so, and kill any of them:

hocket run -n 4 --restarts 3 python fashion_mnist_healing.py
"""

import argparse
import gzip
import sys
from pathlib import Path

import torch
import torch.distributed as dist
from torch import Tensor, nn
from torch.nn.parallel import DistributedDataParallel

import hocket

PIXELS = 28 * 28
BATCH = 128  # Over all ranks.


def read_idx(path: Path, dimensions: int) -> Tensor:
    if not path.exists():
        sys.exit(
            f"cannot open {path}: install dataset-fashion-mnist, or name its folder with --data"
        )
    header = 4 + 4 * dimensions
    content = bytearray(gzip.decompress(path.read_bytes()))
    return torch.frombuffer(content, dtype=torch.uint8, offset=header)


def read_set(folder: Path, name: str) -> tuple[Tensor, Tensor]:
    images = read_idx(folder / f"{name}-images-idx3-ubyte.gz", 3).view(-1, PIXELS)
    return images, read_idx(folder / f"{name}-labels-idx1-ubyte.gz", 1).long()


def my_share(samples: Tensor) -> Tensor:
    return samples[dist.get_rank() :: dist.get_world_size()]


def accuracy(network: nn.Module, images: Tensor, labels: Tensor) -> float:
    right = (network(my_share(images) / 255).argmax(1) == my_share(labels)).sum()
    dist.all_reduce(right)
    return int(right) / len(labels)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.partition(".")[0])
    parser.add_argument("--data", type=Path, default="/usr/share/datasets/fashion-mnist")
    parser.add_argument("--epochs", type=int, default=3)
    arguments = parser.parse_args()
    images, labels = read_set(arguments.data, "train")
    test_set = read_set(arguments.data, "t10k")

    dist.init_process_group("hocket")  # The only line that names the backend.
    torch.manual_seed(0)  # So that the ranks shuffle alike.
    network = nn.Sequential(nn.Linear(PIXELS, 256), nn.ReLU(), nn.Linear(256, 10))
    model = DistributedDataParallel(network)
    sgd = torch.optim.SGD(model.parameters(), lr=0.05, momentum=0.9)

    epochs = [torch.randperm(len(labels)).split(BATCH) for _ in range(arguments.epochs)]
    steps = sum(map(len, epochs))

    def train(step: int) -> None:
        epoch, position = divmod(step, len(epochs[0]))
        mine = my_share(epochs[epoch][position])
        sgd.zero_grad()
        nn.functional.cross_entropy(model(images[mine] / 255), labels[mine]).backward()
        sgd.step()
        if position + 1 == len(epochs[0]):
            score = accuracy(network, *test_set)
            if dist.get_rank() == 0:
                print(f"epoch {epoch + 1}: test accuracy {score:.1%}")

    with hocket.Elastic(state := {"step": 0, "model": model, "sgd": sgd}, keep_every=10) as job:
        while state["step"] < steps:
            with job.step():
                train(state["step"])
                state["step"] += 1

    dist.destroy_process_group()


if __name__ == "__main__":
    main()
