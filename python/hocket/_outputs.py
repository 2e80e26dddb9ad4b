"""Outputs whose memory hocket allocates."""

import math
import sys
from typing import Any

from hocket._native import Resized, Tensor


def view_like(like: Any, tensor: Tensor) -> Any:
    """`tensor` as a NumPy array if `like` is one of NumPy's arrays, dtypes or scalar types."""
    kind = like if isinstance(like, type) else type(like)
    is_numpy = any(each.__module__.startswith("numpy") for each in kind.__mro__)
    if not is_numpy:
        return tensor
    dtype = like if isinstance(like, type) else getattr(like, "dtype", like)
    return sys.modules["numpy"].frombuffer(tensor, dtype).reshape(tensor.shape)


def _in_rows_like(like: Any, flat: Tensor) -> Any:
    shape = () if isinstance(like, type) else getattr(like, "shape", ())
    if row := tuple(shape)[1:]:
        rows = flat.shape[0] // (math.prod(row) or 1)
        if rows * math.prod(row) != flat.shape[0]:
            raise ValueError(
                f"hocket: {flat.shape[0]} elements arrived, expected whole rows of shape {row}"
            )
        flat = flat._view([rows, *row])
    return view_like(like, flat)


class resized(Resized):  # In lower case, as it reads as a function.
    """An output that takes the size of what arrives, which is then its `value`.

    `like` is a dtype, or an array that gives the dtype and every dimension but the first, and is
    never written. The root of a broadcast sends that array. On the side of a call that has a part
    for each rank, `value` has the parts end to end, or it is a list of them if `like` is inside a
    list, as in `resized([np.int32])`.
    """

    def __init__(self, like: Any) -> None:
        super().__init__(like)
        self._like = like

    @property
    def value(self) -> Any:
        """New memory: a NumPy array if `like` is NumPy's, or else a `Tensor`."""
        arrived = self._arrived
        if isinstance(self._like, list):
            return [_in_rows_like(self._like[0], part) for part in arrived]
        return _in_rows_like(self._like, arrived[0]) if arrived else self._source
