"""Hypothesis strategies for arrays that lie anywhere, and anyhow, in one block of memory."""

import dataclasses
import math

import ml_dtypes
import numpy as np
from hypothesis import strategies as st

INTEGERS = [np.dtype(each) for each in "bBhHiIlL"]
FLOATS = [np.dtype(each) for each in ("f2", "f4", "f8", ml_dtypes.bfloat16)]
NUMBERS = [*INTEGERS, *FLOATS, np.dtype("c8"), np.dtype("c16"), np.dtype(bool)]
_TABLE = np.dtype([("x", "f4"), ("y", "i2"), ("z", "u1", 2)])
OTHERS = [
    np.dtype(each)
    for each in (
        *(ml_dtypes.float8_e4m3fn, ml_dtypes.float8_e4m3fnuz, ml_dtypes.float8_e5m2),
        *(ml_dtypes.float8_e4m3, ml_dtypes.int4, "M8[s]", "M8[ms]", "U2", "S8", "S3", "V300"),
        *("V301", _TABLE, _TABLE[["z", "x"]], _TABLE[["y"]], [("y", "i4"), ("x", "f4")]),
    )
]


def rarely(one_in):
    return st.sampled_from([False] * (one_in - 1) + [True])


shapes = st.one_of(
    st.lists(st.sampled_from([1, 2, 2, 3, 3, 5, 0]), max_size=3).map(tuple),
    st.sampled_from([(40,), (3, 700), (9001,), (150, 301), (2, 3, 2, 3, 2)]),
)


@dataclasses.dataclass(frozen=True)
class Place:
    """Where an array lies. The numbers count items."""

    shape: tuple
    strides: tuple
    lowest: int
    is_read_only: bool

    @property
    def first(self):
        pairs = zip(self.shape, self.strides, strict=True)
        return self.lowest + sum(max(size - 1, 0) * -min(stride, 0) for size, stride in pairs)

    def items(self):
        grids = np.indices(self.shape, sparse=True)
        steps = (grid * stride for grid, stride in zip(grids, self.strides, strict=True))
        return np.ravel(self.first + sum(steps))

    @property
    def end(self):
        pairs = zip(self.shape, self.strides, strict=True)
        return self.lowest + sum(max(size - 1, 0) * abs(stride) for size, stride in pairs) + 1

    def view(self, memory, dtype):
        strides = [stride * dtype.itemsize for stride in self.strides]
        array = np.ndarray(self.shape, dtype, memory, self.first * dtype.itemsize, strides)
        array.flags.writeable = not self.is_read_only
        return array


@st.composite
def places(draw, shape, others, is_output):
    """Apart from `others` more often than not. Outputs that must be refused are rare."""
    strides, step = [0] * len(shape), 1
    is_plain = draw(st.booleans())
    dimensions = range(len(shape))
    for dim in reversed(dimensions) if is_plain else draw(st.permutations(dimensions)):
        step *= 1 if is_plain else draw(st.sampled_from([1, 1, 2]))
        strides[dim] = step if is_plain or draw(st.booleans()) else -step
        step *= max(shape[dim], 1)
    if shape and draw(rarely(30 if is_output else 6)):
        strides[draw(st.sampled_from(dimensions))] = draw(st.integers(-3, 3))
    lowest = max((other.end for other in others), default=0)
    if others and draw(rarely(4)):
        shift = draw(st.sampled_from([0, 1, 2, math.prod(shape), math.prod(shape) // 2]))
        lowest = draw(st.sampled_from(others)).lowest + shift
    return Place(shape, tuple(strides), lowest, draw(rarely(40 if is_output else 4)))


def filled(dtype, items, seed):
    """Bytes. Floats among them are small and whole, so that their sums are exact."""
    chance = np.random.default_rng(seed)
    if dtype.kind == "c":
        return filled(np.dtype(f"f{dtype.itemsize // 2}"), 2 * items, seed)
    if dtype in FLOATS or dtype.kind == "b":
        return chance.choice([-3, -1, 0, 1, 2], items).astype(dtype).view(np.uint8)
    return chance.integers(0, 256, items * dtype.itemsize, np.uint8)


def covered_bytes(dtype):
    """Those of an item that belong to a field."""
    if dtype.names is None:
        return np.arange(dtype.itemsize)
    return np.concatenate([at + np.arange(part.itemsize) for part, at in dtype.fields.values()])
