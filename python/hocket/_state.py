"""Turns the state of an elastic job into bytes, and puts those back in place."""

import array
import collections
import copy
import io
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterator, MutableMapping, Sequence
from typing import Any, NamedTuple

_Path = tuple[Any, ...]


def _torch_support() -> Any:
    if "torch" not in sys.modules:
        return None
    from hocket._torch import state

    return state


def _is_array(value: object) -> bool:
    numpy, torch = sys.modules.get("numpy"), sys.modules.get("torch")
    return bool(numpy and isinstance(value, numpy.ndarray)) or bool(
        torch and isinstance(value, torch.Tensor)
    )


def _accessors(value: Any) -> tuple[Callable[[], Any], Callable[[Any], object]] | None:
    """For an object that has its own way to give and take its state."""
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return value.state_dict, value.load_state_dict
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    if hasattr(value, "get_state") and hasattr(value, "set_state"):
        return value.get_state, value.set_state
    if bits := getattr(value, "bit_generator", None):
        return lambda: bits.state, lambda state: setattr(bits, "state", state)
    if (support := _torch_support()) and isinstance(value, support.DistributedSampler):
        return lambda: value.epoch, value.set_epoch
    return None


def _children(value: Any) -> Iterator[tuple[Any, Any]]:
    if isinstance(value, dict):
        yield from value.items()
    elif isinstance(value, list | tuple):
        yield from enumerate(value)
    elif _is_plain_object(value) and not _accessors(value):
        yield from vars(value).items()


def _is_plain_object(value: object) -> bool:
    """Whether its attributes are all that it has."""
    kind = type(value)
    return kind is types.SimpleNamespace or (
        hasattr(value, "__dict__")
        and kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__reduce__ is object.__reduce__
        and kind.__new__ is object.__new__
        and not any(hasattr(kind, name) for name in ("__setstate__", "__slots__"))
    )


def _overwrite_array(present: Any, saved: Any) -> bool:
    if present.shape != saved.shape or present.dtype != saved.dtype:
        return False
    if hasattr(present, "copy_"):
        present.detach().copy_(saved.detach())
    elif present.flags.writeable:
        present[...] = saved
    else:
        return False
    return True


class _Inner(NamedTuple):
    """Stands for an object that has its own way."""

    state: Any


class _Pickler(pickle.Pickler):
    """Leaves the bytes of arrays where they lie."""

    def __init__(self, file: io.BytesIO, parts: list[Any]) -> None:
        super().__init__(file, 5, buffer_callback=lambda buffer: parts.append(buffer.raw()))
        if support := _torch_support():
            self.reducer_override = support.reduce_tensor  # type: ignore[method-assign]


class State:
    """What the program may have other names for is restored in place: all that was there at the
    start, for as long as it has stayed there. Anything else is replaced."""

    def __init__(self, entries: MutableMapping[Any, Any]) -> None:
        self.entries = entries
        self._originals: dict[_Path, Any] = {}
        self._own_ways: dict[_Path, Any] = {}
        self._above_own_ways: set[_Path] = set()
        for key, value in entries.items():
            self._note((key,), value, set())

    def _note(self, path: _Path, value: Any, above: set[int]) -> None:
        if isinstance(value, int | float | str | bytes | None) or id(value) in above:
            return
        self._originals[path] = value
        if _accessors(value):
            self._own_ways[path] = value
            self._above_own_ways.update(path[:length] for length in range(len(path)))
        for key, child in _children(value):
            self._note((*path, key), child, above | {id(value)})

    def objects(self) -> list[Any]:
        return [*self._originals.values(), *self.entries.values()]

    def save(self) -> list[Any]:
        """The pickle, and then its arrays."""
        file, parts = io.BytesIO(), list[Any]()
        pickler = _Pickler(file, parts)
        entries = {key: self._stand_in((key,), value) for key, value in self.entries.items()}
        try:
            pickler.dump(entries)
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(f"hocket: the job's state cannot be copied: {error}") from error
        return [file.getbuffer(), *parts]

    def _stand_in(self, path: _Path, value: Any) -> Any:
        if self._own_ways.get(path, self) is value or hasattr(value, "load_state_dict"):
            return _Inner(accessors[0]()) if (accessors := _accessors(value)) else value
        if path not in self._above_own_ways:
            return value
        if type(value) is dict:
            return {key: self._stand_in((*path, key), each) for key, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._stand_in((*path, key), each) for key, each in enumerate(value))
        return value

    def restore(self, parts: Sequence[memoryview]) -> None:
        """What `parts` yield is only lent, so all that is not copied in place is copied anew."""
        saved = pickle.loads(parts[0], buffers=parts[1:])
        self._restore_items((), self.entries, saved)

    def _restore_items(self, path: _Path, present: MutableMapping[Any, Any], saved: Any) -> None:
        items = {key: self._restore((*path, key), present.get(key), saved[key]) for key in saved}
        present.clear()
        present.update(items)

    def _restore(self, path: _Path, present: Any, saved: Any) -> Any:
        if isinstance(saved, _Inner):
            own = present if _accessors(present) else self._own_ways.get(path)
            if not (accessors := _accessors(own)):
                raise ValueError(
                    f"hocket: the job's state has an object at {list(path)}, and this rank's none"
                )
            accessors[1](copy.deepcopy(saved.state))
            return own
        is_original = present is not None and self._originals.get(path) is present
        if not is_original or type(present) is not type(saved):
            present = None
        if isinstance(saved, dict) and (present is not None or type(saved) is dict):
            self._restore_items(path, present := {} if present is None else present, saved)
        elif type(saved) in (list, tuple) or hasattr(saved, "_make"):
            old = dict(enumerate(present or ()))
            items = [self._restore((*path, at), old.get(at), each) for at, each in enumerate(saved)]
            if type(present) is list:
                present[:] = items
            elif present is None or list(map(id, items)) != list(map(id, present)):
                return getattr(type(saved), "_make", type(saved))(items)
        elif present is None or not self._overwrite(path, present, saved):
            return copy.deepcopy(saved)
        return present

    def _overwrite(self, path: _Path, present: Any, saved: Any) -> bool:
        """Says whether it could."""
        if _is_array(present):
            return _overwrite_array(present, saved)
        if accessors := _accessors(present):
            accessors[1](copy.deepcopy((_accessors(saved) or accessors)[0]()))
        elif isinstance(present, bytearray | array.array):
            present[:] = saved
        elif isinstance(present, set | collections.deque):
            present.clear()
            (present.update if isinstance(present, set) else present.extend)(copy.deepcopy(saved))
        elif present is not saved and _is_plain_object(present):
            self._restore_items(path, vars(present), vars(saved))
        else:
            return False
        return True
