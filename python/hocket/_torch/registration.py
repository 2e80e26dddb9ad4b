"""Makes the backend known to torch. Every program that imports torch pays for this module."""

import functools
import os
import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

_OLDEST_TORCH = (2, 11)
_HELPER = "_new_process_group_helper"
_HELPERS_FIRST_PARAMETERS = (
    "group_size", "group_rank", "global_ranks_in_group", "backend", "store", "group_name",
)  # fmt: skip


def replaces_gloo() -> bool:
    text = os.environ.get("HOCKET_REPLACE_GLOO", "")
    if (word := text.strip().lower()) not in (
        "",
        "0",
        "false",
        "no",
        "off",
        "1",
        "true",
        "yes",
        "on",
    ):
        raise ValueError(f'hocket: HOCKET_REPLACE_GLOO is "{text}"; expected 1 or 0')
    return word in ("1", "true", "yes", "on")


def unknown_torch(what: str) -> RuntimeError:
    return RuntimeError(f"hocket: torch {torch.__version__} is not supported, as {what}")


def _refuse_old_torch() -> None:
    if tuple(map(int, torch.__version__.split(".")[:2])) < _OLDEST_TORCH:
        raise unknown_torch("hocket needs {}.{} or later".format(*_OLDEST_TORCH))


def register_backend() -> None:
    if hasattr(dist.Backend, "HOCKET"):
        return
    # Asking for a GPU now would be slow. `create_group` adds CUDA if there is one.
    dist.Backend.register_backend("hocket", _create_backend, extended_api=True, devices=["cpu"])
    helper: Any = getattr(c10d, _HELPER, None)
    parameters = getattr(getattr(helper, "__code__", None), "co_varnames", ())
    if parameters[: len(_HELPERS_FIRST_PARAMETERS)] == _HELPERS_FIRST_PARAMETERS:
        setattr(c10d, _HELPER, _intercepted(helper))
    elif replaces_gloo():
        raise unknown_torch("it makes its groups in a way that HOCKET_REPLACE_GLOO cannot reach")
    c10d.rendezvous = _meeting(c10d.rendezvous)
    # Now, since programs import it by name.
    c10d.batch_isend_irecv = dist.batch_isend_irecv = _batching(c10d.batch_isend_irecv)


def _meeting(rendezvous: Callable[..., Any]) -> Callable[..., Any]:
    """torch waits for a store before it asks any backend, and a newcomer would wait in vain."""

    @functools.wraps(rendezvous)
    def meet(url: str, rank: int = -1, world_size: int = -1, **named: Any) -> Any:
        backend = str(sys._getframe(1).f_locals.get("backend")).lower()
        if "hocket" in backend or ("gloo" in backend and replaces_gloo()):
            from hocket._torch.stores import stand_in_for_newcomer

            if stand_in := stand_in_for_newcomer(world_size):
                return iter([stand_in])
        return rendezvous(url, rank, world_size, **named)

    return meet


def _batching(batch: Callable[..., Any]) -> Callable[..., Any]:
    """torch shows a backend only one transfer of a batch at a time."""

    @functools.wraps(batch)
    def run(p2p_op_list: list[Any]) -> Any:
        batches = sys.modules.get("hocket._torch.batches")  # It comes with our first group.
        return batches.start(batch, p2p_op_list) if batches else batch(p2p_op_list)

    return run


def _intercepted(helper: Callable[..., Any]) -> Callable[..., Any]:
    """torch tells a backend too little: not its name, nor the others that share its group."""

    @functools.wraps(helper)
    def create(*values: Any, **named: Any) -> Any:
        backend = values[3] if len(values) > 3 else named["backend"]
        if "hocket" in str(backend).lower() or replaces_gloo():
            _refuse_old_torch()
            from hocket._torch.creation import create_group

            return create_group(helper, values, named)
        # Some versions treat "cpu:gloo" differently as soon as any plugin is registered.
        ours = dist.Backend._plugins.pop("HOCKET", None)
        try:
            return helper(*values, **named)
        finally:
            if ours:
                dist.Backend._plugins["HOCKET"] = ours

    return create


def _create_backend(request: Any, options: object) -> Any:
    _refuse_old_torch()
    from hocket._torch.creation import create_backend

    return create_backend(request, options)
