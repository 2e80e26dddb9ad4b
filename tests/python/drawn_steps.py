"""One rank's part in any call on arrays, and what NumPy says must come of it."""

import dataclasses
import functools
import math

import numpy as np
from drawn_arrays import FLOATS, NUMBERS, OTHERS, covered_bytes, filled, places, rarely, shapes
from hypothesis import strategies as st

import hocket

REDUCING = ["all_reduce", "reduce", "scan", "exclusive_scan", "reduce_scatter"]
MOVING = ["broadcast", "gather", "scatter", "all_gather", "all_to_all", "batch"]
ROOTED = ["reduce", "broadcast", "gather", "scatter"]
UFUNCS = {
    "sum": np.add,
    "product": np.multiply,
    "min": np.minimum,
    "max": np.maximum,
    "bit_and": np.bitwise_and,
    "bit_or": np.bitwise_or,
    "bit_xor": np.bitwise_xor,
}


def first_nonzero(left, right):
    """The op "function". It is associative, but not commutative."""
    return np.where(left != 0, left, right)


@dataclasses.dataclass(frozen=True)
class Call:
    """What ranks must agree on, but for the shape, which is that of one part."""

    verb: str
    dtype: np.dtype
    shape: tuple
    op: str | None
    root: int | None


def _ops_of(verb, dtype):
    ops = {"c": ["sum", "product"], "b": [*UFUNCS]}.get(dtype.kind, [*UFUNCS])
    ops = ops[:4] if dtype in FLOATS else ops
    return ops + ["function"] * 2 + ["avg"] * (dtype.kind != "b" and verb != "exclusive_scan")


@st.composite
def calls(draw, size, verbs=(*REDUCING, *MOVING)):
    verb = draw(st.sampled_from(verbs))
    dtype = draw(st.sampled_from(NUMBERS if verb in REDUCING else NUMBERS + OTHERS))
    op = draw(st.sampled_from(_ops_of(verb, dtype))) if verb in REDUCING else None
    root = draw(st.integers(0, size - 1)) if verb in ROOTED else None
    shape = draw(shapes)
    return Call(verb, dtype, shape if dtype.itemsize < 100 else shape[1:2], op, root)


@st.composite
def near(draw, call, size):
    """A call that is easily taken for this one, and may even fit it."""
    other = draw(calls(size, [call.verb]))
    kin = [each for each in NUMBERS + OTHERS if each.itemsize == call.dtype.itemsize]
    if call.op:
        kin = [each for each in kin if each in NUMBERS and call.op in _ops_of(call.verb, each)]
    flat = (math.prod(call.shape),)
    changes = [{"shape": each} for each in (call.shape[::-1], flat, (1, *call.shape), other.shape)]
    changes += [{"dtype": draw(st.sampled_from(kin))}] * 2 + [{"root": other.root}]
    changes += [{"op": other.op}] * (other.op in _ops_of(call.verb, call.dtype))
    return dataclasses.replace(call, **draw(st.sampled_from(changes)))


@dataclasses.dataclass(frozen=True)
class Step:
    call: Call
    inputs: list  # Of places.
    outputs: list
    is_in_place: bool
    is_list: bool
    is_async: bool
    misalignment: int
    seed: int

    def memory(self):
        items = max(place.end for place in self.inputs + self.outputs) + 2
        values = filled(self.call.dtype, items, self.seed)
        memory = np.empty(len(values) + self.misalignment, np.uint8)[self.misalignment :]
        memory[:] = values
        return memory

    def written(self):
        """The items of the outputs, end to end."""
        return np.concatenate([place.items() for place in self.outputs] + [np.zeros(0, int)])

    def must_be_refused(self):
        items = self.written()
        return any(place.is_read_only for place in self.outputs) or len(set(items)) < len(items)

    def compared_shape(self, size):
        """None if it is flat, or no matter for this call."""
        shape = tuple(each for each in self.call.shape if each != 1)
        if self.call.verb == "reduce_scatter" and size > 1 and (len(shape) > 1 or not self.is_list):
            shape = (size, *shape)
        return shape if len(shape) > 1 and self.call.verb in (*REDUCING, "broadcast") else None

    def read(self):
        """The inputs end to end, with a row of bytes for each item."""
        rows = self.memory().reshape(-1, self.call.dtype.itemsize)
        return np.concatenate([rows[place.items()] for place in self.inputs])

    def memory_with(self, result):
        memory, columns = self.memory(), covered_bytes(self.call.dtype)
        rows = memory.reshape(-1, self.call.dtype.itemsize)
        rows[np.ix_(self.written(), columns)] = result[:, columns]
        return memory

    def make(self, world, memory):
        verb, rank, size = self.call.verb, world.rank, world.size
        inputs, outputs = (
            [place.view(memory, self.call.dtype) for place in side]
            for side in (self.inputs, self.outputs)
        )
        named = {name: getattr(self.call, name) for name in ("op", "root")}
        named = {name: value for name, value in named.items() if value is not None}
        if self.call.op == "function":
            named["op"] = first_nonzero
        if verb == "batch":
            values = [
                [hocket.Send(part, (rank + 1) % size, tag) for tag, part in enumerate(inputs)]
            ]
            values[0] += [
                hocket.Recv(out, (rank - 1) % size, tag) for tag, out in enumerate(outputs)
            ]
        elif self.is_in_place:
            values = inputs
        elif verb in ("all_reduce", "reduce"):
            values, named["out"] = inputs, next(iter(outputs), np.zeros(0))
        else:
            values = [
                None if not side else side if self.is_list and is_per_rank else side[0]
                for side, is_per_rank in zip((inputs, outputs), _per_rank(verb), strict=True)
            ]
        if self.is_async:
            getattr(world, verb + "_async")(*values, **named).wait()
        else:
            getattr(world, verb)(*values, **named)


def _per_rank(verb):
    """Whether the input has a part for each rank, and whether the output has."""
    return verb in (
        "scatter",
        "reduce_scatter",
        "all_to_all",
    ), "gather" in verb or verb == "all_to_all"


@st.composite
def steps(draw, call, rank, size):
    verb, is_root, is_list = call.verb, call.root in (None, rank), draw(st.booleans())
    is_in_place = verb in ("scan", "exclusive_scan", "broadcast")
    is_in_place |= verb in ("all_reduce", "reduce") and draw(st.booleans())
    writes = not is_root if verb == "broadcast" else is_root or verb == "scatter"
    placed = []

    def side(is_per_rank, is_output):
        count = 2 if verb == "batch" else size if is_per_rank and is_list else 1
        shape = (size, *call.shape) if is_per_rank and not is_list else call.shape
        for _ in range(count):
            placed.append(draw(places(shape, placed, is_output)))
        return placed[-count:]

    many_in, many_out = _per_rank(verb)
    inputs = side(many_in, is_in_place and writes) if is_root or verb != "scatter" else []
    outputs = [] if not writes else inputs if is_in_place else side(many_out, True)
    rest = draw(st.booleans()), 3 * draw(rarely(4)), draw(st.integers(0, 99)) * size + rank
    return Step(call, inputs, outputs, is_in_place, is_list, *rest)


def sources_of(call, rank, size):
    """The ranks whose inputs make up this rank's outputs."""
    if call.verb in ("broadcast", "scatter"):
        return [call.root]
    if call.verb == "batch":
        return [(rank - 1) % size]
    if call.verb in ("scan", "exclusive_scan"):
        return list(range(rank + (call.verb == "scan")))
    return list(range(size)) if call.root in (None, rank) else []


def result_of(step, rank, size, sources):
    """The outputs end to end, as rows of bytes."""
    call, parts = step.call, [source.read() for source in sources]
    if call.op == "function" and not sources:
        return step.read()
    if _per_rank(call.verb)[0]:
        parts = [np.split(part, size)[rank] for part in parts]
    if not call.op:
        return np.concatenate(parts)
    values = [part.reshape(-1).view(call.dtype) for part in parts]
    result = _reduce(values, call) if values else _identity(call, math.prod(call.shape))
    return result.astype(call.dtype).view(np.uint8).reshape(-1, call.dtype.itemsize)


def _reduce(values, call):
    if call.op == "function":
        return functools.reduce(first_nonzero, values)
    if call.op == "avg" and call.dtype.kind in "iu":
        total = sum(each.astype(object) for each in values)
        return np.sign(total) * (abs(total) // len(values))
    if call.dtype in FLOATS and call.dtype.itemsize == 2:
        values = [each.astype(np.float32) for each in values]
    ufunc = UFUNCS.get(call.op, np.add)
    pairs = [functools.reduce(ufunc, values[at : at + 2]) for at in range(0, len(values), 2)]
    total = functools.reduce(ufunc, pairs)  # hocket's tree, for up to four ranks.
    if call.op == "avg":
        return (total.view(total.real.dtype) / len(values)).view(total.dtype)
    return total


def _identity(call, count):
    if call.dtype.kind in "iu":
        least, most = np.iinfo(call.dtype).min, np.iinfo(call.dtype).max
    else:
        least, most = (False, True) if call.dtype.kind == "b" else (-np.inf, np.inf)
    ones = most if least == 0 else -1
    value = {"product": 1, "min": most, "max": least, "bit_and": ones}.get(call.op, 0)
    return np.full(count, value, call.dtype)
