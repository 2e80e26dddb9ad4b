"""The way through torch's dispatcher, for calls that tracers, subclasses or its registry must see.

A Python group's calls bypass it, which is quicker. These go in as the `c10d` operator, and come
back to the group if they reach real tensors.
"""

import functools
import threading
import weakref
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from hocket._torch.boxing import holder_of

_OPERATORS = {
    "_allgather_base": "_allgather_base_",
    "_reduce_scatter_base": "_reduce_scatter_base_",
    "allgather": "allgather_",
    "allgather_coalesced": "allgather_coalesced_",
    "allgather_into_tensor_coalesced": "allgather_into_tensor_coalesced_",
    "allreduce": "allreduce_",
    "allreduce_coalesced": "allreduce_coalesced_",
    "alltoall": "alltoall_",
    "alltoall_base": "alltoall_base_",
    "barrier": "barrier",
    "broadcast": "broadcast_",
    "gather": "gather_",
    "gather_single": "gather_into_tensor_",
    "recv": "recv_",
    "recv_anysource": "recv_any_source_",
    "reduce": "reduce_",
    "reduce_scatter": "reduce_scatter_",
    "reduce_scatter_tensor_coalesced": "reduce_scatter_tensor_coalesced_",
    "scatter": "scatter_",
    "send": "send",
}
# A barrier has a `tensor` only to be dispatched on.
_UNUSED_OPTIONS = ("root_tensor", "sparse_indices", "config", "tensor", "device_ids")
_MILLISECOND = timedelta(milliseconds=1)
_PLAIN_DISPATCH = torch.Tensor.__torch_dispatch__

count_modes = torch._C._len_torch_dispatch_stack
is_transformed = torch._C._are_functorch_transforms_active
registers_work = torch._C._distributed_c10d._allow_inflight_collective_as_graph_input


class _Thread(threading.local):
    is_in_kernel = False
    works: list[tuple[Any, Any]] | None = None  # Those that the kernels made, with their holders.


_thread = _Thread()
_groups: weakref.WeakKeyDictionary[Any, Any] = weakref.WeakKeyDictionary()  # By what is boxed.


def is_needed(arguments: Any) -> bool:
    """`arguments` holds tensors, or lists of them, and maybe other things."""
    if count_modes() or is_transformed() or registers_work():
        return bool(arguments) and not _thread.is_in_kernel
    for first in arguments:
        while type(first) is list and first:
            first = first[0]
        if isinstance(first, torch.Tensor) and (first.is_meta or is_wrapper(first)):
            return True
    return False


def is_in_kernel() -> bool:
    return _thread.is_in_kernel


def is_wrapper(tensor: Any) -> bool:
    """The promise that a functional collective returns is simply waited for."""
    kind = type(tensor)
    return kind.__torch_dispatch__ is not _PLAIN_DISPATCH and not hasattr(kind, "trigger_wait")


def make_stand_in(group: Any) -> Any:
    """A plain group of torch's with no backend. Its methods call the operators."""
    _register_kernels()
    stand_in = dist.ProcessGroup(group.rank(), group.size())
    _groups[stand_in] = weakref.ref(group)
    return stand_in


def call(method: Callable[..., Any], *values: Any, **named: Any) -> Any:
    """Calls a stand-in's method. If that comes back to the group, so does the group's own Work."""
    outer, works = _thread.works, list[tuple[Any, Any]]()
    _thread.works = works
    try:
        result = method(*values, **named)
    finally:
        _thread.works = outer
    for work, holder in works:
        if holder is result:
            work.registered = holder if registers_work() else None
            return work
    return result


def box(group: Any) -> Any:
    """What a program passes to the operators if it calls them itself."""
    _register_kernels()
    _groups[group] = weakref.ref(group)
    return dist.ProcessGroup.boxed(group)


@functools.cache
def _register_kernels() -> Any:
    """Only once they are needed, since the calls of other backends pass through them too."""
    library = torch.library.Library("c10d", "IMPL")
    for method, name in _OPERATORS.items():
        if packet := getattr(torch.ops.c10d, name, None):
            kernel = functools.partial(_run_kernel, method, packet.default)
            library.impl(name, kernel, "BackendSelect", with_keyset=True)
    return library  # They last as long as it does.


def _run_kernel(method: str, operator: Any, keys: Any, *values: Any) -> Any:
    schema = operator._schema
    given = {each.name: value for each, value in zip(schema.arguments, values, strict=False)}
    group = _groups.get(dist.ProcessGroup.unbox(given.pop("process_group")))
    if group is None or keys.has(torch._C.DispatchKey.Meta):
        return operator.redispatch(keys.remove(torch._C.DispatchKey.BackendSelect), *values)

    named: dict[str, Any] = {}
    if "reduce_op" in given:
        named["op"] = _unboxed_op(given.pop("reduce_op"))
    if "root_rank" in given:
        named["root"] = given.pop("root_rank")
    if (milliseconds := given.pop("timeout", -1)) > 0:
        named["timeout"] = milliseconds * _MILLISECOND
    is_async = given.pop("async_op", True)
    arguments = [value for name, value in given.items() if name not in _UNUSED_OPTIONS]
    _thread.is_in_kernel = True
    try:
        work = getattr(group(), method)(*arguments, **named)
        if not is_async:
            work.wait()
    finally:
        _thread.is_in_kernel = False
    holder = holder_of(work)
    if _thread.works is not None:
        _thread.works.append((work, holder))
    boxed = holder.boxed()
    return (values[0], boxed) if len(schema.returns) == 2 else boxed


def _unboxed_op(boxed: Any) -> Any:
    if hasattr(dist.ReduceOp, "unbox"):
        return dist.ReduceOp.unbox(boxed)
    return dist.ReduceOp.RedOpType(boxed.op())
