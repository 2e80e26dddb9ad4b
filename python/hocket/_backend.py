"""Makes the backend of a new process group."""

from typing import Any

import torch
import torch.distributed as dist

from hocket._installation import require_torch_version

# The loader's complaint about a missing symbol would tell nobody what to do.
require_torch_version(torch.version.__version__)

from hocket import _native  # noqa: E402


def create_backend(request: Any, options: object) -> _native.Backend:
    """`request` is torch's DistributedBackendOptions, and `options` the caller's `pg_options`."""
    if options is not None:
        raise ValueError(
            f"hocket: `pg_options` is {options!r}, expected None; "
            "settings come from the HOCKET_ environment variables"
        )
    if request.global_ranks_in_group and (world := _world_backend()):
        return world.subgroup(request.store, request.global_ranks_in_group, request.timeout)
    return _native.connect(request.store, request.group_rank, request.group_size, request.timeout)


def _world_backend() -> _native.Backend | None:
    """The default group's backend if it is ours, whose connections new groups then share."""
    world = dist.group.WORLD
    for device in world._device_types:
        backend = world._get_backend(device)
        backend = getattr(backend, "wrapped_pg", backend)  # TORCH_DISTRIBUTED_DEBUG=DETAIL
        if isinstance(backend, _native.Backend):
            return backend
    return None
