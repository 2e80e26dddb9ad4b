"""Makes new process groups."""

import contextvars
import functools
import inspect
import os
import sys
import warnings
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from hocket._exit import before_exit
from hocket._torch import adaptations, stores
from hocket._torch.errors import torch_errors
from hocket._torch.group import Group
from hocket._torch.reconfigurable import ReconfigurableGroup
from hocket._torch.registration import replaces_gloo, unknown_torch


class _Wanted(NamedTuple):
    name: str
    devices: list[str]
    others: Any  # A group of torch's with the backends of any other devices.
    store: Any


_wanted: contextvars.ContextVar[_Wanted] = contextvars.ContextVar("wanted")


def create_group(helper: Callable[..., Any], values: tuple[Any, ...], named: dict[str, Any]) -> Any:
    """Has torch's `helper` make a group of which some devices may be hocket's."""
    call = inspect.signature(helper).bind(*values, **named)
    backend = call.arguments["backend"]
    # Unlike `is_available`, this leaves the process free to fork.
    has_gpu = torch.cuda.device_count() > 0 and torch.version.cuda is not None
    dist.Backend.backend_capability["hocket"] = ["cpu", "cuda"] if has_gpu else ["cpu"]

    config = dist.BackendConfig(backend)
    by_device = config.get_device_backend_map()
    our_names = ("hocket", "gloo") if replaces_gloo() else ("hocket",)
    others = {device: name for device, name in by_device.items() if name not in our_names}
    ours = [device for device in by_device if device not in others]
    if not ours:
        return helper(*values, **named)
    name = str(by_device[ours[0]])
    if not has_gpu and ":" not in backend:
        ours = ["cpu"]

    theirs = None
    if others:
        if call.arguments.get("enable_reconfigure"):
            raise NotImplementedError("hocket: `enable_reconfigure` needs a group with one backend")
        theirs, store = _make_apart(helper, call.arguments, others)
        if not isinstance(theirs, dist.ProcessGroup) or theirs in c10d._world.pg_map:
            return theirs, store  # This rank is no member, or the tag names a group that exists.

    call.arguments["backend"] = _backend_string(dict.fromkeys(ours, "hocket"))
    device_id = call.arguments.pop("device_id", None)
    token = _wanted.set(_Wanted(name, ours, theirs, call.arguments["store"]))
    try:
        group, store = helper(**call.arguments)
    finally:
        _wanted.reset(token)
    if isinstance(group, Group):
        c10d._world.pg_map[group] = (backend, store)
        c10d._world.pg_backend_config[group] = str(config)
        group.bound_device_id = device_id or group.bound_device_id
    elif isinstance(group, dist.ProcessGroup) and not call.arguments.get("pg_tag"):
        raise unknown_torch("it made the group without asking hocket")
    return group, store


def _backend_string(by_device: dict[str, str]) -> str:
    return ",".join(f"{device}:{name}" for device, name in by_device.items())


def _make_apart(
    helper: Callable[..., Any], arguments: dict[str, Any], backends: dict[str, str]
) -> tuple[Any, Any]:
    """A group with only `backends`, which torch then forgets so that the whole can have its name.

    A backend in Python must be a whole group, and torch would drop the others for it.
    """
    world = c10d._world
    own = {**arguments, "backend": _backend_string(backends)}
    if (device := own.get("device_id")) is not None and device.type not in backends:
        own["device_id"] = None
    group, store = helper(**own)
    if world.pg_names.get(group) == arguments["group_name"]:
        c10d._unregister_process_group(world.pg_names.pop(group))
        del world.pg_map[group], world.pg_backend_config[group], world.pg_to_tag[group]
        for tagged in world.tags_to_pg.values():
            tagged[:] = [each for each in tagged if each is not group]
    return group, store


def create_backend(request: Any, options: object) -> Group:
    """`request` is torch's DistributedBackendOptions, and `options` the caller's `pg_options`."""
    if (wanted := _wanted.get(None)) is None:
        raise unknown_torch("it makes its groups in an unknown way")
    _refuse_what_cannot_be_honoured(options, wanted)
    adaptations.install()
    world = dist.group.WORLD
    if wanted.name == "gloo" and (request.group_rank if world is None else world.rank()) == 0:
        _announce_replacement(os.getpid())
    store = dist.PrefixStore(f"{request.group_id}/", wanted.store)
    rank, size, timeout = request.group_rank, request.group_size, request.timeout
    with torch_errors:
        if getattr(request, "enable_reconfigure", False):
            return ReconfigurableGroup(rank, size, store, wanted.name, wanted.devices, timeout)
        if request.global_ranks_in_group and isinstance(world, Group):
            communicator = world.communicator.subgroup(request.global_ranks_in_group)
        else:
            communicator = stores.meet(request.store, rank, size, timeout)
    group = Group(communicator, store, wanted.name, wanted.devices, timeout, wanted.others)
    if world is None and request.group_rank == 0:
        group.on_shutdown = stores.keeper_of(wanted.store, request.store)
    return group


@before_exit.append
def _finish_callbacks() -> None:
    for group in list(c10d._world.pg_map):
        if isinstance(group, Group):
            group.finish_callbacks()


def _refuse_what_cannot_be_honoured(options: object, wanted: _Wanted) -> None:
    # torch ignores Gloo's options itself.
    if options is not None and wanted.others is None and wanted.name == "hocket":
        raise ValueError(
            f"hocket: `pg_options` is {options!r}, expected None; "
            "settings come from the HOCKET_ environment variables"
        )
    if os.environ.get("TORCH_DIST_NAN_CHECK") == "1" and hasattr(c10d, "NanCheckHook"):
        raise NotImplementedError("hocket: TORCH_DIST_NAN_CHECK is not supported")
    if os.environ.get("TORCH_FR_BUFFER_SIZE", "0") != "0":
        warnings.warn(
            "hocket: torch's flight recorder cannot see hocket's calls; HOCKET_TRACE records them",
            stacklevel=1,
        )


@functools.cache
def _announce_replacement(pid: int) -> None:
    """Once for each process. A helper of a rank's, such as a checkpoint's writer, keeps quiet."""
    if os.environ.setdefault("HOCKET_ANNOUNCED_BY", str(pid)) == str(pid):
        print('hocket: HOCKET_REPLACE_GLOO is set, so "gloo" groups use hocket', file=sys.stderr)
