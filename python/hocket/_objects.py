"""The members of Communicator that pickle.

A parcel's header holds the pickle, and says how large the arrays in it are. Those follow from where
they lie, into the memory that the unpickled arrays then use.
"""

import itertools
import operator
import pickle
import traceback
import weakref
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from hocket import _native
from hocket._errors import Error, give_up
from hocket._messages import Recv, Send, Status
from hocket._native import Communicator, Request, Tensor, Verb
from hocket._outputs import resized

_LEAST_OUT_OF_BAND = 4096  # Below this, a message of its own costs more than two copies.
_MARK = b"hocket object"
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
        _, pickled, sizes, tag = pickle.loads(header)
        return cls(pickled, [Tensor.empty([size], "uint8") for size in sizes], tag)

    def header(self) -> bytes:
        sizes = [buffer.nbytes for buffer in self.buffers]
        return pickle.dumps((_MARK, self.pickled, sizes, self.tag), protocol=5)

    def sends(self, to: int) -> list[Send]:
        return [Send(buffer, to, self.tag) for buffer in self.buffers]

    def receives(self, source: int) -> list[Recv]:
        return [Recv(buffer, source, self.tag) for buffer in self.buffers]

    def unpack(self) -> Any:
        return pickle.loads(self.pickled, buffers=self.buffers)


class _Steps:
    """The operations behind one object call."""

    def __init__(self) -> None:
        self.requests: list[Request] = []

    def start(self, starter: Callable[..., Request], *arguments: Any) -> Request:
        """No signal handler can run between the start and its being noted."""
        self.requests.extend(itertools.starmap(starter, [arguments]))
        return self.requests[-1]


class _Collective(_Steps):
    """Takes a number, and either finishes or fails the group."""

    def __init__(self, group: Communicator, verb: Verb, root: int | None = None) -> None:
        super().__init__()
        self.group, self.verb, self.root = group, verb, root

    def run(self, steps: Callable[[], list[_Parcel]]) -> list[_Parcel]:
        try:
            self._check_root()
            return steps()
        except BaseException as error:
            if self.requests:
                give_up(self.group, f"{self.verb.name}_object", error)
            else:
                self.group._count_refused(self.verb)
            raise

    def _check_root(self) -> None:
        if self.verb is Verb.all_gather:
            return
        if not hasattr(self.root, "__index__"):
            raise TypeError(f"hocket: `root` is {self.root!r}, expected an integer")
        if not 0 <= operator.index(self.root) < self.group.size:  # type: ignore[arg-type]
            raise ValueError(
                f"hocket: `root` is {self.root}, expected a rank from 0 to {self.group.size - 1}"
            )

    def move(self, input: Any, out: Any = None) -> None:
        self.start(self.group._start_pickled, self.verb, input, out, self.root)._finish()

    def move_buffers(self, transfers: Sequence[Send | Recv]) -> None:
        if transfers:
            self.start(self.group._start_batch, transfers, len(transfers))._finish()


class _Reception(_Steps):
    """A `recv_object`. One that is interrupted with its message in hand is left for the next."""

    def __init__(self) -> None:
        super().__init__()
        self.number = next(_parcel_numbers)
        self.header = resized("uint8")

    @property
    def status(self) -> Status:
        return self.requests[0].wait()

    def holds(self, source: int, tag: int) -> bool:
        status = self.status
        return source in (status.source, _native.any_source) and tag in (
            status.tag,
            _native.any_tag,
        )

    def finish(self, group: Communicator, source: int, tag: int) -> _Parcel | None:
        """None for a message that is no parcel."""
        if not self.requests:
            self.start(group._start_batch, [Recv(self.header, source, tag)], 0)
        source = self.status.source
        if len(self.requests) == 1:
            if _MARK not in bytes(memoryview(self.header.value)[:32]):
                return None
            try:
                self.parcel = _Parcel.expected_from(self.header.value)
            except (Error, MemoryError) as error:
                give_up(group, "recv_object", error)
                raise
            self.start(group._start_batch, self.parcel.receives(source), len(self.parcel.buffers))
        self.requests[1]._finish()
        return self.parcel


def _is_signalled(error: BaseException) -> bool:
    """Whether a signal handler raised it. Such a function is handed the frame below its own."""
    for frame, _ in traceback.walk_tb(error.__traceback__):
        for value in frame.f_locals.values():
            arguments = value if type(value) is tuple else (value,)
            if frame.f_back and any(each is frame.f_back for each in arguments):
                return True
    return False


_interrupted = weakref.WeakKeyDictionary[Communicator, dict[_Reception, bool]]()


def send_object(self: Communicator, obj: object, to: int, tag: int = 0) -> None:
    """Sends `obj` by pickle. Large arrays inside it are not copied."""
    parcel = _Parcel.pack(obj)
    transfers = [Send(parcel.header(), to, tag), *parcel.sends(to)]
    self._start_batch(transfers, len(parcel.buffers))._finish()


def send_object_async(self: Communicator, obj: object, to: int, tag: int = 0) -> Request:
    """Starts to send a copy of `obj`, so ranks may all send before any receives."""
    parcel = _Parcel.pack(obj)
    parcel = parcel._replace(buffers=[memoryview(bytes(each)) for each in parcel.buffers])
    transfers = [Send(parcel.header(), to, tag), *parcel.sends(to)]
    return self._start_batch_async(transfers, len(parcel.buffers))


def recv_object(
    self: Communicator, source: int = _native.any_source, tag: int = 0, *, status: bool = False
) -> Any:
    """Returns the object of the oldest `send_object` from `source` with `tag`.

    With `status` it returns the object and its Status.
    """
    left = _interrupted.setdefault(self, {})
    reception, is_whole = _Reception(), False
    try:
        for each in sorted(left, key=lambda each: each.number):
            if each.holds(source, tag) and left.pop(reception := each, False):
                break
            reception = _Reception()
        parcel = reception.finish(self, source, tag)
        is_whole = True
        if parcel is None:
            raise ValueError("hocket: the bytes that arrived were not sent by a *_object call")
        return (parcel.unpack(), reception.status) if status else parcel.unpack()
    except BaseException as error:
        is_final = isinstance(error, Exception if is_whole else Error) and not _is_signalled(error)
        if reception.requests and not is_final and not reception.requests[0].cancel():
            left[reception] = True
        raise


def broadcast_object(self: Communicator, obj: object, root: int) -> Any:
    """Returns the root's `obj` on every rank. The others' is ignored."""
    call = _Collective(self, Verb.broadcast, root)

    def steps() -> list[_Parcel]:
        if self.rank == root:
            parcel = _Parcel.pack(obj)
            call.move(resized(parcel.header()))
        else:
            call.move(header := resized("uint8"))
            parcel = _Parcel.expected_from(header.value)
        for buffer in parcel.buffers:
            call.move(buffer)
        return [parcel]

    (parcel,) = call.run(steps)
    return obj if self.rank == root else parcel.unpack()


def gather_object(self: Communicator, obj: object, root: int) -> list[Any] | None:
    """Returns every rank's `obj`, in rank order, on the root, and None on the others."""
    call = _Collective(self, Verb.gather, root)

    def steps() -> list[_Parcel]:
        own = _Parcel.pack(obj)
        call.move(own.header(), headers := resized(["uint8"]))
        parcels = [_Parcel.expected_from(header) for header in headers.value]
        receives = [each for rank, parcel in enumerate(parcels) for each in parcel.receives(rank)]
        call.move_buffers([*receives, *own.sends(root)])
        return parcels

    parcels = call.run(steps)
    return [parcel.unpack() for parcel in parcels] if self.rank == root else None


def _one_for_each(objects: Any, ranks: int) -> list[object]:
    if isinstance(objects, Mapping) or not hasattr(objects, "__getitem__"):
        raise TypeError(f"hocket: `objects` is a {type(objects).__name__}, expected a sequence")
    if len(objects) != ranks:
        raise ValueError(
            f"hocket: `objects` has {len(objects)} items, expected one for each of {ranks} ranks"
        )
    return list(itertools.islice(objects, ranks))


def scatter_object(self: Communicator, objects: Any, root: int) -> Any:
    """Returns item i of the root's `objects`, any sequence, on rank i. The others' is ignored."""
    call = _Collective(self, Verb.scatter, root)

    def steps() -> list[_Parcel]:
        values = _one_for_each(objects, self.size) if self.rank == root else []
        parcels = [_Parcel.pack(value) for value in values]
        call.move([parcel.header() for parcel in parcels], header := resized("uint8"))
        own = _Parcel.expected_from(header.value)
        sends = [each for rank, parcel in enumerate(parcels) for each in parcel.sends(rank)]
        call.move_buffers([*own.receives(root), *sends])
        return [own]

    return call.run(steps)[0].unpack()


def all_gather_object(self: Communicator, obj: object) -> list[Any]:
    """Returns every rank's `obj`, in rank order."""
    call = _Collective(self, Verb.all_gather)

    def steps() -> list[_Parcel]:
        own = _Parcel.pack(obj)
        call.move(own.header(), headers := resized(["uint8"]))
        parcels = [_Parcel.expected_from(header) for header in headers.value]
        every_list = [own.buffers, *(parcel.buffers for parcel in parcels)]
        for sent, *arriving in itertools.zip_longest(*every_list, fillvalue=bytearray()):
            call.move(sent, arriving)
        return parcels

    return [parcel.unpack() for parcel in call.run(steps)]


METHODS = (
    send_object,
    send_object_async,
    recv_object,
    broadcast_object,
    gather_object,
    scatter_object,
    all_gather_object,
)
