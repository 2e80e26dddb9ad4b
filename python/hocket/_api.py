"""Joins the native classes with their members that are written in Python."""

import enum
import inspect
import sys
from collections.abc import Callable, Sequence
from types import TracebackType
from typing import Any

from hocket import _native, _objects
from hocket._elastic import Elastic
from hocket._errors import Error
from hocket._functions import all_reduce_object
from hocket._init import Store, init
from hocket._messages import Recv, Send, Status
from hocket._native import Communicator, Request, Tensor, any_source, any_tag, wait_all, wait_any
from hocket._outputs import resized, view_like

__all__ = [
    "Communicator",
    "Elastic",
    "Error",
    "Recv",
    "ReduceOp",
    "Request",
    "Send",
    "Status",
    "Store",
    "Tensor",
    "any_source",
    "any_tag",
    "init",
    "resized",
    "wait_all",
    "wait_any",
]


class ReduceOp(str, enum.Enum):
    """How the ranks' values are combined. Calls also take these names as strings."""

    sum = "sum"
    product = "product"
    min = "min"
    max = "max"
    avg = "avg"
    bit_and = "bit_and"
    bit_or = "bit_or"
    bit_xor = "bit_xor"


def shared_empty(self: Communicator, sizes: int | Sequence[int], dtype: Any) -> Any:
    """Collective. Memory that ranks on the same host use in place, without a staging copy.

    It is a NumPy array if `dtype` is one of NumPy's, and otherwise a `Tensor`.
    """
    return view_like(dtype, self._shared_empty(sizes, dtype))


def __enter__(self: Communicator) -> Communicator:
    return self


def __exit__(
    self: Communicator,
    kind: type[BaseException] | None,
    error: BaseException | None,
    traceback: TracebackType | None,
) -> None:
    """Closes the group. Under an exception, pending work gets a second and is then aborted."""
    is_failing = error.code not in (0, None) if isinstance(error, SystemExit) else error is not None
    try:
        self._close(is_failing)
    except Error:
        if not is_failing:
            raise


def on_complete(
    self: Request, callback: Callable[[Error | None], object] | Callable[[], object]
) -> None:
    """Runs `callback` once, on whichever thread completes the operation, or at once if one has.

    It gets the error, or None, if it takes an argument. It should be brief.
    """
    call: Callable[..., object] = callback
    try:
        inspect.signature(call).bind(None)
    except (TypeError, ValueError):
        if not callable(call):
            raise TypeError("hocket: `callback` is not callable") from None
        self._on_complete(lambda _: call())
    else:
        self._on_complete(call)


def _empty_torchs_cache() -> None:
    if torch := sys.modules.get("torch"):
        torch.cuda.empty_cache()


_native.set_gpu_cache_releaser(_empty_torchs_cache)
for _method in (shared_empty, __enter__, __exit__, all_reduce_object, *_objects.METHODS):
    setattr(Communicator, _method.__name__, _method)
setattr(Request, on_complete.__name__, on_complete)
for _type in (Communicator, Request, Tensor):
    _type.__module__ = "hocket"
