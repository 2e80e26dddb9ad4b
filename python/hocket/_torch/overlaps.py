"""Tensors that overlap across several of hocket's calls, each of which sees only its own."""

from collections.abc import Callable
from typing import Any

import torch

from hocket import _native
from hocket._torch.dispatching import is_wrapper
from hocket._torch.options import shared

_Numbered = list[tuple[int, Any]]  # The place of a call, and a tensor of its or a list of them.


def _visit(written: _Numbered, read: _Numbered, visit: Callable[[int, int, bool], None]) -> None:
    """`visit` gets a call that writes, another whose tensor it overlaps, and if that one writes."""
    outputs, inputs = _with_memory(written), _with_memory(read)
    both = outputs + inputs

    def visit_calls(output: int, other: int) -> None:
        if both[output][0] != both[other][0]:
            visit(both[output][0], both[other][0], other < len(outputs))

    _native.visit_overlaps([tensor for _, tensor in both], len(outputs), visit_calls)


def _with_memory(numbered: _Numbered) -> _Numbered:
    return [
        (place, shared(tensor))
        for place, argument in numbered
        for tensor in (argument if isinstance(argument, list) else [argument])
        if tensor.layout is torch.strided and not tensor.is_meta and not is_wrapper(tensor)
    ]


def check_coalesced(name: str, inputs: list[Any], outputs: list[Any]) -> None:
    """The calls run in order, so one may write what an earlier one reads."""

    def refuse(writer: int, other: int, is_written: bool) -> None:
        if is_written or other > writer:
            raise ValueError(
                f"hocket: {name}: output {writer} of the coalesced call overlaps "
                f"{'output' if is_written else 'input'} {other}, expected separate memory"
            )

    if len(outputs) > 1:
        _visit(list(enumerate(outputs)), list(enumerate(inputs)), refuse)


def find_overwritten_sends(tensors: list[Any], are_received: list[bool]) -> set[int]:
    """The places in a batch that must go from a copy. Receives that overlap are refused."""
    overwritten = set()

    def note(receive: int, other: int, is_written: bool) -> None:
        if is_written:
            raise ValueError(
                f"hocket: batch: the outputs of transfers {receive} and {other} overlap, so they "
                "cannot both be written"
            )
        overwritten.add(other)

    numbered = list(enumerate(tensors))
    received = [each for each in numbered if are_received[each[0]]]
    if received and len(tensors) > 1:
        _visit(received, [each for each in numbered if not are_received[each[0]]], note)
    return overwritten
