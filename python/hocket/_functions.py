"""Reductions whose op is a Python function."""

import operator
import sys
from collections.abc import Callable
from typing import Any

from hocket import _native
from hocket._errors import Error
from hocket._native import Communicator, Verb

Function = Callable[[Any, Any], Any]


def _name_of(function: Function) -> str:
    """What ranks compare, since they cannot compare the code."""
    return f"the function {getattr(function, '__name__', type(function).__name__)}"


class Adapted:
    """Calls a function on two runs of bytes, seen as arrays of the kind and shape of `like`."""

    def __init__(self, function: Function, like: Any) -> None:
        self.function = function
        self.name = _name_of(function)
        self.library = next(
            (
                module
                for name, kind in (("numpy", "ndarray"), ("torch", "Tensor"))
                if (module := sys.modules.get(name)) and isinstance(like, getattr(module, kind))
            ),
            None,
        )
        known = like if self.library else memoryview(like)
        self.dtype: Any = known.dtype if self.library else known.format  # type: ignore[union-attr]
        self.nbytes, self.itemsize = known.nbytes, known.itemsize
        self.shape = tuple(known.shape or ()) if self.library else (self.nbytes // self.itemsize,)

    def view(self, data: bytearray) -> Any:
        if self.library is None:
            return memoryview(data).cast(self.dtype)
        return self.library.frombuffer(data, dtype=self.dtype).reshape(self.shape)

    def __call__(self, left: bytearray, right: bytearray) -> None:
        """Leaves the result in `right`."""
        into = self.view(right)
        result = self.function(self.view(left), into)
        if result is None:
            raise TypeError("it returned None, expected the two combined")
        if self.library is None:
            for index, value in zip(range(len(into)), list(result), strict=True):
                into[index] = value
            return
        result = self.to_array(result)
        if tuple(result.shape) != self.shape:
            raise ValueError(f"it returned shape {tuple(result.shape)}, expected {self.shape}")
        if not self.can_cast(result.dtype):
            raise TypeError(f"it returned {result.dtype}, expected {self.dtype}")
        # torch refuses a view of `into` in another order.
        into[...] = result.clone() if hasattr(result, "clone") else result

    def to_array(self, result: Any) -> Any:
        """Python's own numbers take the data's dtype, where a default one might round them."""
        assert self.library is not None
        if hasattr(result, "dtype"):
            return self.library.asarray(result)
        if not getattr(self.dtype, "names", None):
            guessed = self.library.asarray(result)
            if "int" not in str(guessed.dtype) and not self.can_cast(guessed.dtype):
                return guessed
        return self.library.asarray(result, dtype=self.dtype)

    def can_cast(self, dtype: Any) -> bool:
        assert self.library is not None
        rule = ("same_kind",) if self.library.__name__ == "numpy" else ()
        return bool(self.library.can_cast(dtype, self.dtype, *rule))


_FOR_OBJECTS: dict[str, Function] = {
    "sum": operator.add,
    "product": operator.mul,
    "min": min,
    "max": max,
    "avg": operator.add,
    "bit_and": operator.and_,
    "bit_or": operator.or_,
    "bit_xor": operator.xor,
}


def _tree(function: Function, values: list[Any]) -> Any:
    if len(values) == 1:
        return values[0]
    split = 1 << (len(values) - 1).bit_length() - 1
    return function(_tree(function, values[:split]), _tree(function, values[split:]))


def all_reduce_object(self: Communicator, value: Any, op: str | Function = "sum") -> Any:
    """Returns every rank's `value`, combined in the order of ranks by Python's operator or `op`."""
    try:
        name = _name_of(op) if callable(op) else _native.name_of_op(op)
    except (TypeError, ValueError):
        self._count_refused(Verb.all_reduce)
        raise
    names, values = zip(*self.all_gather_object((name, value)), strict=True)
    if odd := [rank for rank, theirs in enumerate(names) if theirs != names[0]]:
        reason = f"ranks disagree on the op of all_reduce_object: rank 0 has {names[0]}"
        raise Error(f"hocket: {reason}, and rank {odd[0]} {names[odd[0]]}", "mismatch", [0, odd[0]])
    result = _tree(op if callable(op) else _FOR_OBJECTS[name], list(values))
    return result / self.size if name == "avg" else result
