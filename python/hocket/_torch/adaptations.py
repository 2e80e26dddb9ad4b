"""Parts of torch that know only its own backends by type or name. Others' groups pass through."""

import functools
import sys
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch import _jit_internal
from torch.distributed import distributed_c10d as c10d
from torch.nn.parallel import DistributedDataParallel

from hocket._torch import batches, ddp_times, refusals
from hocket._torch.futures import Future, context, for_cpp
from hocket._torch.group import Group
from hocket._torch.importing import after_import

ddp_models: "weakref.WeakSet[Any]" = weakref.WeakSet()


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
    """torch's own expects a backend in C++."""
    if not isinstance(new_backend, Group):
        return original(new_backend, ranks, metadata, is_default)
    new_backend.bound_device_id = metadata.get("bound_device_id")
    new_backend.setGroupName(metadata["new_group_name"])
    new_backend.setGroupDesc(
        "default:shrunken" if is_default else f"{metadata['original_group_name']}:shrunk"
    )
    return new_backend


def _finalize_shrunk_group(original: Any, about: Any, excluded: set[int], *values: Any) -> Any:
    """More may have gone than the caller knew of."""
    if isinstance(group := about["process_group"], Group):
        excluded = set(group.left_out)
    return original(about, excluded, *values)


def _track_ddp_models() -> None:
    original = DistributedDataParallel._ddp_init_helper

    @functools.wraps(original)
    def adapted(model: Any, *values: Any, **named: Any) -> Any:
        ddp_models.add(model)
        return original(model, *values, **named)

    DistributedDataParallel._ddp_init_helper = adapted


def _get_split_source(original: Any, group: Any, *values: Any) -> Any:
    """Older versions would have a new NCCL group split off from hocket's."""
    device = group.bound_device_id
    if isinstance(group, Group) and not group.is_for_others(device):
        return None
    return original(group, *values)


def _set_timeout(original: Any, timeout: timedelta, group: Any = None) -> None:
    """Older versions of torch know only Gloo and NCCL, here and in the next."""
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


def _adapt_collecting() -> None:
    """`wait_all` and `collect_all` both go through it."""
    original = torch._C._collect_all

    def adapted(futures: list[Any]) -> Any:
        """Callbacks take turns, so one that slept on torch's future would hold up its parts."""
        whole = original([for_cpp(future) for future in futures])
        if context.turns is None:
            return whole

        def drive() -> None:
            for future in futures:
                if isinstance(future, Future):
                    future.finish()

        def settle(done: Any) -> None:
            try:
                collected.settle(done.value(), has_failed=False)
            except Exception as error:
                collected.settle(error, has_failed=True)

        collected = Future(drive, None, 0, None)
        whole.add_done_callback(settle)
        return collected

    torch._C._collect_all = adapted


def _adapt_small_floats() -> None:
    """`broadcast` would pass every 8-bit float as bytes, and ranks could not compare them."""
    original = c10d._is_fp8

    def adapted(tensor: Any) -> bool:
        if tensor.itemsize != 1 or not original(tensor):
            return False
        group = sys._getframe(1).f_locals.get("group")
        return not isinstance(group, Group) or group.is_for_others(tensor)

    c10d._is_fp8 = adapted


def _adapt_extraction() -> None:
    """DDP finds the tensors in a Python future by pickling it, which takes 1% of a small step."""
    original = _jit_internal._extract_tensors

    def adapted(value: Any) -> Any:
        is_plain = type(value) is list and len(value) == 1 and type(value[0]) is torch.Tensor
        return [value[0]] if is_plain else original(value)

    _jit_internal._extract_tensors = adapted


def _guard_symmetric_memory(method: str, place_of_name: int) -> None:
    """It would crash on a group that has no store in C++."""
    memory = torch._C._distributed_c10d._SymmetricMemory
    original = getattr(memory, method)

    def guarded(*values: Any, **named: Any) -> Any:
        name = values[place_of_name] if len(values) > place_of_name else named.get("group_name")
        group = next((each for each, its in c10d._world.pg_names.items() if its == name), None)
        if isinstance(group, Group) and dist.ProcessGroup.get_group_store(group) is None:
            raise NotImplementedError(
                f"hocket: in torch {torch.__version__}, symmetric memory cannot use a group that "
                'has hocket in it; give it one from new_group(backend="nccl")'
            )
        return original(*values, **named)

    setattr(memory, method, staticmethod(guarded))


def _adapt_dynamo(module: Any) -> None:
    """Older versions know a process group by its exact type."""
    if variable := getattr(module, "ProcessGroupVariable", None):
        original = variable.is_process_group
        variable.is_process_group = staticmethod(
            lambda value: type(value) is Group or original(value)
        )


@functools.cache
def install() -> None:
    # After a graph break at a collective, Dynamo would try to compile the group's own methods.
    after_import("torch._dynamo", lambda dynamo: dynamo.trace_rules.add("hocket"))
    after_import("torch._dynamo.variables.distributed", _adapt_dynamo)
    _adapt_extraction()
    _adapt_collecting()
    batches.adapt_functional_form()
    _adapt_builtin_hooks()
    ddp_times.adapt_logger()
    _guard_symmetric_memory("rendezvous", 1)
    _guard_symmetric_memory("empty_strided_p2p", 4)
    refusals.adapt_logger()
    if hasattr(c10d, "_is_fp8"):
        _adapt_small_floats()
    _replace("_get_split_source", _get_split_source)
    _replace("_create_shrunk_process_group", _create_shrunk_group)
    _replace("_finalize_shrunk_group", _finalize_shrunk_group)
    _track_ddp_models()
    if not hasattr(c10d, "set_timeout"):
        _replace("_set_pg_timeout", _set_timeout)
    if not hasattr(dist.ProcessGroup, "reconfigure"):
        _replace("monitored_barrier", _monitored_barrier)
    # The recorder hooks the dispatcher, which a Python group's calls do not pass through.
    getattr(c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add("hocket")
