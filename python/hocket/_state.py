"""Turns the state of an elastic job into bytes, and puts those back in place."""

import array
import collections
import copy
import io
import pickle
import random
import sys
import types
from collections.abc import Callable, Iterable, MutableMapping, Sequence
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
    if (support := _torch_support()) and (accessors := support.accessors_of(value)):
        return accessors[0], accessors[1]
    if hasattr(value, "state_dict") and hasattr(value, "load_state_dict"):
        return value.state_dict, value.load_state_dict
    if isinstance(value, random.Random):
        return value.getstate, value.setstate
    if hasattr(value, "get_state") and hasattr(value, "set_state"):
        return value.get_state, value.set_state
    if bits := getattr(value, "bit_generator", None):
        return lambda: bits.state, lambda state: setattr(bits, "state", state)
    return None


def _attributes(value: Any) -> dict[str, Any] | None:
    """Unless it has more than those."""
    kind: Any = type(value)
    is_plain = kind is types.SimpleNamespace or (
        kind.__reduce_ex__ is object.__reduce_ex__
        and kind.__reduce__ is object.__reduce__
        and kind.__new__ is object.__new__
        and not hasattr(kind, "__setstate__")
    )
    if not is_plain:
        return None
    members = (pair for base in kind.__mro__ for pair in vars(base).items())
    slots = [name for name, each in members if isinstance(each, types.MemberDescriptorType)]
    own = {
        name: getattr(value, name) for name in slots if name != "__dict__" and hasattr(value, name)
    }
    return {**getattr(value, "__dict__", {}), **own}


def _children(value: Any) -> Iterable[tuple[Any, Any]]:
    if isinstance(value, dict):
        return value.items()
    if isinstance(value, list | tuple):
        return enumerate(value)
    return () if _accessors(value) else (_attributes(value) or {}).items()


def _overwrite_array(present: Any, saved: Any) -> bool:
    if present.shape != saved.shape or present.dtype != saved.dtype:
        return False
    if hasattr(present, "copy_"):
        return bool(_torch_support().overwrite_tensor(present, saved))
    if present.flags.writeable:
        present[...] = saved
    return bool(present.flags.writeable)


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
        self.originals: dict[_Path, Any] = {}
        self.own_ways: dict[_Path, Any] = {}
        self._above_own_ways: set[_Path] = set()
        for key, value in entries.items():
            self._note((key,), value, set())

    def _note(self, path: _Path, value: Any, above: set[int]) -> None:
        if isinstance(value, int | float | str | bytes | None) or id(value) in above:
            return
        self.originals[path] = value
        if _accessors(value):
            self.own_ways[path] = value
            self._above_own_ways.update(path[:length] for length in range(len(path)))
        for key, child in _children(value):
            self._note((*path, key), child, above | {id(value)})

    def objects(self) -> list[Any]:
        return [*self.originals.values(), *self.entries.values()]

    def save(self) -> list[Any]:
        """The pickle, and then its arrays."""
        file, parts = io.BytesIO(), list[Any]()
        items = self.entries.items()
        entries = {key: self._stand_in((key,), value) for key, value in items}
        assigned = [key for key, value in items if self.originals.get((key,)) is not value]
        try:
            _Pickler(file, parts).dump((entries, assigned))
        except (pickle.PicklingError, AttributeError, TypeError) as error:
            raise TypeError(f"hocket: the job's state cannot be copied: {error}") from error
        return [file.getbuffer(), *parts]

    def _stand_in(self, path: _Path, value: Any) -> Any:
        # A copy of an optimizer would train parameters of its own.
        if (path in self.own_ways or hasattr(value, "param_groups")) and (
            ways := _accessors(value)
        ):
            return _Inner(ways[0]())
        if path not in self._above_own_ways:
            return value
        if type(value) is dict:
            return {key: self._stand_in((*path, key), each) for key, each in value.items()}
        if type(value) in (list, tuple):
            return type(value)(self._stand_in((*path, key), each) for key, each in enumerate(value))
        return value

    def restore(self, parts: Sequence[memoryview]) -> None:
        entries, assigned = pickle.loads(parts[0], buffers=parts[1:])
        for key in assigned:  # Elsewhere, perhaps. What is here may be another's memory.
            self.originals.pop((key,), None)
        _Restoration(self).restore_items((), self.entries, entries)


class _Restoration:
    """The saved values only borrow their memory, so all that is not copied in place is copied anew.

    Those that are one object stay one, and those that are not end up apart.
    """

    def __init__(self, state: State) -> None:
        self._state = state
        self._results: dict[int, Any] = {}  # By the saved value's id, as `deepcopy` has them.
        self._taken: set[int] = set()

    def restore_items(self, path: _Path, present: MutableMapping[Any, Any], saved: Any) -> None:
        items = {key: self._restore((*path, key), present.get(key), saved[key]) for key in saved}
        present.clear()
        present.update(items)

    def _restore(self, path: _Path, present: Any, saved: Any) -> Any:
        if isinstance(saved, _Inner):
            return self._restore_in_its_own_way(path, present, saved)
        if id(saved) in self._results:
            return self._results[id(saved)]
        is_original = self._state.originals.get(path) is present and id(present) not in self._taken
        if not is_original or type(present) is not type(saved):
            present = type(saved)() if type(saved) in (dict, list) else None
        self._taken.add(id(present))
        if present is not None:
            self._results[id(saved)] = present
        if type(saved) is tuple or hasattr(saved, "_make"):
            items = self._restore_each(path, present or (), saved)
            if present is None or list(map(id, items)) != list(map(id, present)):
                self._results[id(saved)] = getattr(type(saved), "_make", tuple)(items)
        elif present is None or not self._overwrite(path, present, saved):
            self._results.pop(id(saved), None)
            return copy.deepcopy(saved, self._results)
        return self._results[id(saved)]

    def _restore_each(self, path: _Path, present: Any, saved: Any) -> list[Any]:
        old = dict(enumerate(present))
        return [self._restore((*path, at), old.get(at), each) for at, each in enumerate(saved)]

    def _restore_in_its_own_way(self, path: _Path, present: Any, saved: _Inner) -> Any:
        own = present if _accessors(present) else self._state.own_ways.get(path)
        if not (accessors := _accessors(own)):
            raise ValueError(
                f"hocket: the job's state has an object at {list(path)}, and this rank's has none; "
                "put it there before entering Elastic"
            )
        accessors[1](copy.deepcopy(saved.state))
        return own

    def _overwrite(self, path: _Path, present: Any, saved: Any) -> bool:
        """Says whether it could."""
        if _is_array(present):
            return _overwrite_array(present, saved)
        if (own := _accessors(present)) and (its := _accessors(saved)):
            own[1](copy.deepcopy(its[0]()))
        elif isinstance(present, dict):
            self.restore_items(path, present, saved)
        elif isinstance(present, list):
            present[:] = self._restore_each(path, present, saved)
        elif isinstance(present, bytearray | array.array):
            present[:] = saved
        elif isinstance(present, set | collections.deque):
            present.clear()
            (present.update if isinstance(present, set) else present.extend)(copy.deepcopy(saved))
        elif present is not saved and (attributes := _attributes(present)) is not None:
            names = set(attributes)
            self.restore_items(path, attributes, _attributes(saved))
            for name in names - attributes.keys():
                object.__delattr__(present, name)
            for name, value in attributes.items():
                object.__setattr__(present, name, value)
        else:
            return False
        return True
