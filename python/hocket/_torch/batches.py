"""`batch_isend_irecv`, in which a send goes as it was before any receive of the batch."""

import functools
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

from hocket._errors import give_up
from hocket._torch.group import Group
from hocket._torch.overlaps import find_overwritten_sends, hides_memory


def start(batch: Callable[..., Any], transfers: list[Any]) -> Any:
    """`batch` is torch's own function."""
    try:
        group = transfers[0].group or dist.group.WORLD
        tensors = [each.tensor for each in transfers]
    except (AttributeError, LookupError, TypeError):
        group = None  # torch says what is wrong.
    if not isinstance(group, Group) or torch.compiler.is_compiling():
        return batch(transfers)
    if group.others is None or not group.is_for_others(tensors):
        before = group.messages
        try:
            return batch(_separated(transfers, tensors))
        except BaseException as error:
            if group.messages != before:
                give_up(group.communicator, "batch_isend_irecv", error)
            raise
    device = tensors[0].device
    # Older versions coalesce only if a group's type is theirs, and NCCL deadlocks without.
    if "type" in batch.__code__.co_names and group._get_backend(device).supports_coalescing:
        with c10d._coalescing_manager(group, device, async_ops=True) as block:
            batch(transfers)
        return block.works
    return batch(transfers)


def _separated(transfers: list[Any], tensors: list[Any]) -> list[Any]:
    separated = list(transfers)
    are_received = [each.op is not dist.isend for each in transfers]
    copied = find_overwritten_sends(tensors, are_received)
    if any(map(hides_memory, tensors)) and any(are_received):
        copied = {place for place, is_received in enumerate(are_received) if not is_received}
    for place in copied:
        send = separated[place] = object.__new__(type(transfers[place]))
        vars(send).update(vars(transfers[place]), tensor=tensors[place].detach().clone())
    return separated


def _send_copy(copy: Any, peer: int, tag: int, name: str) -> Any:
    """The operator would also register its work under the copy, which nobody waits for."""
    work = c10d._resolve_process_group(name).send([copy], peer, tag)
    torch._C._distributed_c10d._register_work(promise := copy.new_empty(0), work)
    return promise


@functools.cache
def adapt_functional_form() -> Any:
    """The functional form asks the group for a C++ backend, only to learn whether it coalesces."""
    operators = torch.ops._c10d_functional
    if not hasattr(operators, "batch_p2p_ops"):
        return None

    def kernel(keys: Any, *values: Any) -> Any:
        *lists, name = values
        if keys.has(torch._C.DispatchKey.Meta) or not isinstance(
            c10d._resolve_process_group(name), Group
        ):
            others = keys.remove(torch._C.DispatchKey.BackendSelect)
            return operators.batch_p2p_ops.default.redispatch(others, *values)
        by_kind = {"isend": operators.isend, "irecv": operators.irecv}
        if unknown := set(lists[0]) - set(by_kind):
            raise ValueError(f"hocket: a batch holds {min(unknown)!r}, expected isend or irecv")
        transfers = list(zip(*lists, strict=True))
        copied = find_overwritten_sends(lists[3], [kind == "irecv" for kind in lists[0]])
        copies = {place: lists[3][place].clone() for place in copied}
        return [
            _send_copy(copies[place], peer, tag, name)
            if place in copies
            else by_kind[kind](tensor, peer, tag, name)
            for place, (kind, peer, tag, tensor) in enumerate(transfers)
        ]

    library = torch.library.Library("_c10d_functional", "IMPL")
    library.impl("batch_p2p_ops", kernel, "BackendSelect", with_keyset=True)
    return library  # The kernel lasts as long as it does.
