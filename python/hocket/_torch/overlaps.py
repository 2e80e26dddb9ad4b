"""Tensors that overlap across several of hocket's calls, each of which sees only its own."""

from typing import Any

import torch

from hocket._native import find_overlaps
from hocket._torch.dispatching import is_transformed, is_wrapper
from hocket._torch.options import shared


def hides_memory(tensor: Any) -> bool:
    return is_transformed() or (type(tensor) is not torch.Tensor and is_wrapper(tensor))


def _memory_of(tensor: Any) -> Any:
    if tensor.layout is not torch.strided or tensor.is_meta or hides_memory(tensor):
        return b""
    return tensor if type(tensor) is torch.Tensor else shared(tensor)


def check_coalesced(name: str, inputs: list[Any], outputs: list[Any]) -> None:
    """An output may be a list. The calls run in order, so one may write what an earlier reads."""
    if len(outputs) < 2:
        return
    parts = [
        (call, part, is_written)
        for arguments, is_written in ((outputs, True), (inputs, False))
        for call, argument in enumerate(arguments)
        for part in (argument if isinstance(argument, list) else [argument])
    ]
    tensors = [_memory_of(part) for _, part, _ in parts]
    for output, overlapped in find_overlaps(tensors, [each[2] for each in parts]):
        writer, (other, _, is_written) = parts[output][0], parts[overlapped]
        if other > writer or is_written:
            raise ValueError(
                f"hocket: {name}: output {writer} of the coalesced call overlaps "
                f"{'output' if is_written else 'input'} {other}, expected separate memory"
            )


def find_overwritten_sends(tensors: list[Any], are_received: list[bool]) -> set[int]:
    """The places in a batch that must go from a copy. Receives that overlap are refused."""
    overwritten = set()
    for receive, other in find_overlaps(list(map(_memory_of, tensors)), are_received):
        if are_received[other]:
            raise ValueError(
                f"hocket: batch: the outputs of transfers {receive} and {other} overlap, so they "
                "cannot both be written"
            )
        overwritten.add(other)
    return overwritten
