"""Parts of torch that know only its own backends by type or name. Others' groups pass through."""

import functools
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d
from torch.nn.parallel import DistributedDataParallel

from hocket._torch.group import Group


def _replace(name: str, replacement: Callable[..., Any]) -> None:
    original = getattr(c10d, name)

    @functools.wraps(original)
    def adapted(*values: Any, **named: Any) -> Any:
        return replacement(original, *values, **named)

    for module in (c10d, dist):
        if getattr(module, name, None) is original:
            setattr(module, name, adapted)


def _create_shrunk_group(
    original: Any, new_backend: Any, ranks: Any, metadata: Any, is_default: bool
) -> Any:
    if not isinstance(new_backend, Group):
        return original(new_backend, ranks, metadata, is_default)
    new_backend.bound_device_id = metadata.get("bound_device_id")
    new_backend.setGroupName(metadata["new_group_name"])
    new_backend.setGroupDesc(
        "default:shrunken" if is_default else f"{metadata['original_group_name']}:shrunk"
    )
    return new_backend


def _set_timeout(original: Any, timeout: timedelta, group: Any = None) -> None:
    if isinstance(ours := group or dist.group.WORLD, Group):
        ours.set_timeout(timeout)
    else:
        original(timeout, group)


def _monitored_barrier(
    original: Any, group: Any = None, timeout: Any = None, wait_all_ranks: bool = False
) -> None:
    if isinstance(ours := group or dist.group.WORLD, Group):
        ours.monitored_barrier(timeout, wait_all_ranks)
    else:
        original(group, timeout, wait_all_ranks)


def _adapt_builtin_hooks() -> None:
    original = DistributedDataParallel._register_builtin_comm_hook

    @functools.wraps(original)
    def adapted(model: Any, comm_hook_type: Any) -> None:
        """The compressing hook in C++ cannot read a Python future, so its twin is used."""
        group = model.process_group
        if isinstance(group, Group) and comm_hook_type == dist.BuiltinCommHookType.FP16_COMPRESS:
            from torch.distributed.algorithms.ddp_comm_hooks.default_hooks import fp16_compress_hook

            model.register_comm_hook(group, fp16_compress_hook)
        else:
            original(model, comm_hook_type)

    DistributedDataParallel._register_builtin_comm_hook = adapted


@functools.cache
def install() -> None:
    _adapt_builtin_hooks()
    _replace("_create_shrunk_process_group", _create_shrunk_group)
    if not hasattr(c10d, "set_timeout"):
        _replace("_set_pg_timeout", _set_timeout)
    if not hasattr(dist.ProcessGroup, "reconfigure"):
        _replace("monitored_barrier", _monitored_barrier)
    # The recorder hooks the dispatcher, which a Python group's calls do not pass through.
    getattr(c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add("hocket")
