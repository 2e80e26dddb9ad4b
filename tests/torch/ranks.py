"""Runs a test in a default group of forked ranks."""

import functools
from datetime import timedelta

import torch.distributed as dist

from forking import fork_ranks


def init(rank, size, folder, backend="hocket", seconds=30, **options):
    dist.init_process_group(
        backend,
        init_method=f"file://{folder}/store",
        rank=rank,
        world_size=size,
        timeout=timedelta(seconds=seconds),
        **options,
    )


def on_ranks(size, killed=(), **options):
    """Runs the test on each of `size` ranks, in a default group that `options` describe."""

    def decorate(test):
        @functools.wraps(test)
        def run(**arguments):
            def body(rank, folder):
                init(rank, size, folder, **options)
                test(**arguments)
                if dist.is_initialized():
                    dist.destroy_process_group()

            fork_ranks(size, body, killed)

        return run

    return decorate
