"""The members of Communicator that pickle.

A parcel's header holds the pickle, and says how large the arrays in it are. Those follow from where
they lie, into the memory that the unpickled arrays then use.
"""

import itertools
import pickle
from collections.abc import Sequence
from typing import Any, NamedTuple

from hocket import _native
from hocket._messages import Recv, Send
from hocket._native import Communicator, Tensor, Verb
from hocket._outputs import resized

_LEAST_OUT_OF_BAND = 4096  # Below this, a message of its own costs more than two copies.
_parcel_numbers = itertools.count()


class _Parcel(NamedTuple):
    pickled: bytes
    buffers: list[Any]
    tag: int  # For the buffers. No receive of the user's can take them, nor can another parcel's.

    @classmethod
    def pack(cls, value: object) -> "_Parcel":
        buffers: list[memoryview] = []

        def is_in_band(buffer: pickle.PickleBuffer) -> bool:
            if (raw := buffer.raw()).nbytes < _LEAST_OUT_OF_BAND:
                return True
            buffers.append(raw)
            return False

        pickled = pickle.dumps(value, protocol=5, buffer_callback=is_in_band)
        number = next(_parcel_numbers) % _native.private_tags
        return cls(pickled, buffers, _native.lowest_private_tag + number)

    @classmethod
    def expected_from(cls, header: Tensor) -> "_Parcel":
        try:
            mark, pickled, sizes, tag = pickle.loads(header)
        except Exception:
            mark = None
        if mark != "hocket":
            raise ValueError("hocket: the bytes that arrived were not sent by a *_object call")
        return cls(pickled, [Tensor.empty([size], "uint8") for size in sizes], tag)

    def header(self) -> bytes:
        sizes = [buffer.nbytes for buffer in self.buffers]
        return pickle.dumps(("hocket", self.pickled, sizes, self.tag), protocol=5)

    def sends(self, to: int) -> list[Send]:
        return [Send(buffer, to, self.tag) for buffer in self.buffers]

    def receives(self, source: int) -> list[Recv]:
        return [Recv(buffer, source, self.tag) for buffer in self.buffers]

    def unpack(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.buffers)


def _pack_for(group: Communicator, verb: Verb, values: Any, count: int = 1) -> list[_Parcel]:
    """A collective that cannot be pickled for still takes its number."""
    try:
        if len(values) != count:
            raise ValueError(
                f"hocket: `objects` has {len(values)} items, expected one for each of {count} ranks"
            )
        return [_Parcel.pack(value) for value in values]
    except BaseException:
        group._count_refused(verb)
        raise


def _move_buffers(group: Communicator, transfers: Sequence[Send | Recv]) -> None:
    if transfers:
        group._batch(transfers, len(transfers))


def send_object(self: Communicator, obj: object, to: int, tag: int = 0) -> None:
    """Sends `obj` by pickle. Large arrays inside it are not copied."""
    parcel = _Parcel.pack(obj)
    self._batch([Send(parcel.header(), to, tag), *parcel.sends(to)], len(parcel.buffers))


def recv_object(self: Communicator, source: int = _native.any_source, tag: int = 0) -> Any:
    """Returns the object of the oldest `send_object` from `source` with `tag`."""
    source = self.recv(header := resized("uint8"), source, tag).source
    parcel = _Parcel.expected_from(header.value)
    _move_buffers(self, parcel.receives(source))
    return parcel.unpack()


def broadcast_object(self: Communicator, obj: object, root: int) -> Any:
    """Returns the root's `obj` on every rank. The others' is ignored."""
    if self.rank == root:
        (parcel,) = _pack_for(self, Verb.broadcast, [obj])
        self.broadcast(resized(parcel.header()), root)
    else:
        self.broadcast(header := resized("uint8"), root)
        parcel = _Parcel.expected_from(header.value)
    for buffer in parcel.buffers:
        self.broadcast(buffer, root)
    return obj if self.rank == root else parcel.unpack()


def gather_object(self: Communicator, obj: object, root: int) -> list[Any] | None:
    """Returns every rank's `obj`, in rank order, on the root, and None on the others."""
    (own,) = _pack_for(self, Verb.gather, [obj])
    self.gather(own.header(), headers := resized(["uint8"]), root)
    if self.rank != root:
        _move_buffers(self, own.sends(root))
        return None
    parcels = [_Parcel.expected_from(header) for header in headers.value]
    receives = [each for rank, parcel in enumerate(parcels) for each in parcel.receives(rank)]
    _move_buffers(self, [*receives, *own.sends(root)])
    return [parcel.unpack() for parcel in parcels]


def scatter_object(self: Communicator, objects: Sequence[object] | None, root: int) -> Any:
    """Returns item i of the root's `objects` on rank i. The others' is ignored."""
    parcels = _pack_for(self, Verb.scatter, objects or (), self.size) if self.rank == root else []
    self.scatter([parcel.header() for parcel in parcels], header := resized("uint8"), root)
    own = _Parcel.expected_from(header.value)
    sends = [each for rank, parcel in enumerate(parcels) for each in parcel.sends(rank)]
    _move_buffers(self, [*own.receives(root), *sends])
    return own.unpack()


def all_gather_object(self: Communicator, obj: object) -> list[Any]:
    """Returns every rank's `obj`, in rank order."""
    (own,) = _pack_for(self, Verb.all_gather, [obj])
    self.all_gather(own.header(), headers := resized(["uint8"]))
    parcels = [_Parcel.expected_from(header) for header in headers.value]
    every_list = [own.buffers, *(parcel.buffers for parcel in parcels)]
    for sent, *arriving in itertools.zip_longest(*every_list, fillvalue=bytearray()):
        self.all_gather(sent, arriving)
    return [parcel.unpack() for parcel in parcels]


METHODS = (
    send_object,
    recv_object,
    broadcast_object,
    gather_object,
    scatter_object,
    all_gather_object,
)
