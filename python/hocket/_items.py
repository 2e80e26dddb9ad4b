"""What the native module cannot see of an array by its buffer or by DLPack."""

import functools
import re
from collections.abc import Iterator
from typing import Any

_Runs = list[tuple[int, int]]  # Of adjacent bytes: their offset and number.


def describe(array: Any, format: str, item_bytes: int, name: str) -> tuple[str, bool, _Runs]:
    """For items that are no plain numbers.

    Returns a text that ranks compare, whether that comes from a dtype, and the bytes of an item
    that its fields cover, unless they cover all.
    """
    owner = array.obj if isinstance(array, memoryview) else array
    dtype: Any = getattr(owner, "dtype", None)
    is_dtype = hasattr(dtype, "subdtype") and dtype.itemsize == item_bytes
    text, codes, runs = _of_dtype(dtype) if is_dtype else (format, re.sub(":.*?:", "", format), [])
    if not is_dtype and "B" in codes:  # ctypes says no more of a union or a packed struct.
        text += _spell_fields(type(owner))
    if "O" in codes:
        raise TypeError(
            f"hocket: `{name}` is an array of Python objects, expected numbers; "
            "the *_object calls pickle those"
        )
    if ">" in codes or "!" in codes:
        raise ValueError(
            f"hocket: `{name}` has foreign byte order (big-endian), expected this machine's"
        )
    return text, is_dtype, runs


@functools.lru_cache
def _of_dtype(dtype: Any) -> tuple[str, str, _Runs]:
    text = _spell(dtype)
    codes = "O" if dtype.hasobject else "" if dtype == dtype.newbyteorder("=") else ">"
    runs: _Runs = []
    for start, count in sorted(_covered(dtype, 0)):
        if runs and start <= sum(runs[-1]):
            first = runs.pop()
            start, count = first[0], max(sum(first), start + count) - first[0]
        runs.append((start, count))
    return text, codes, [] if runs == [(0, dtype.itemsize)] else runs or [(0, 0)]


def _spell(dtype: Any) -> str:
    if dtype.subdtype:
        return f"{_spell(dtype.base)}{dtype.shape}"
    if dtype.names is None:
        return str(dtype.name)
    fields = ((name, _spell(dtype[name]), dtype.fields[name][1]) for name in dtype.names)
    return str(sorted(fields))


def _spell_fields(ctype: Any) -> str:
    if hasattr(ctype, "_length_"):
        return _spell_fields(ctype._type_)
    fields = [
        (name, getattr(ctype, name).offset, getattr(ctype, name).size, _spell_fields(kind))
        for name, kind, *_ in getattr(ctype, "_fields_", ())
    ]
    return str(fields) if fields else str(getattr(ctype, "_type_", ""))


def _covered(dtype: Any, offset: int) -> Iterator[tuple[int, int]]:
    if dtype.base.names is None:
        yield offset, dtype.itemsize
        return
    for start in range(offset, offset + dtype.itemsize, dtype.base.itemsize or 1):
        for name in dtype.base.names:
            yield from _covered(dtype.base[name], start + dtype.base.fields[name][1])


def is_immutable(array: Any, dimensions: int) -> bool:
    """Whether it can be indexed but not assigned to, as JAX's and TensorFlow's arrays."""
    if not hasattr(type(array), "__getitem__"):
        return False
    index = slice(0) if dimensions else ...
    try:
        array[index] = array[index]
    except TypeError:
        return True
    return False
