"""What the state of an elastic job needs to know of torch."""

import ctypes
import pickle
from typing import Any

import torch
from torch.utils.data import DistributedSampler

__all__ = ["DistributedSampler", "reduce_tensor"]


def _tensor_from(
    memory: Any, dtype: torch.dtype, sizes: tuple[int, ...], device: Any, traits: Any
) -> Any:
    tensor = torch.frombuffer(memory, dtype=dtype).view(sizes).to(device)
    is_parameter, requires_grad = traits
    return (
        torch.nn.Parameter(tensor, requires_grad)
        if is_parameter
        else tensor.requires_grad_(requires_grad)
    )


def reduce_tensor(value: Any) -> Any:
    """torch's own way copies the whole storage, several times."""
    if not isinstance(value, torch.Tensor):
        return NotImplemented
    if hasattr(value, "placements") and not all(each.is_replicate() for each in value.placements):
        raise TypeError("it holds a sharded tensor, and must be the same on every rank")
    is_plain = type(value) in (torch.Tensor, torch.nn.Parameter) and value.layout is torch.strided
    if not is_plain or value.is_quantized or value.is_meta or not value.numel():
        return NotImplemented
    flat = value.detach().cpu().resolve_conj().resolve_neg().contiguous()
    memory = (ctypes.c_char * flat.nbytes).from_address(flat.data_ptr())
    vars(memory)["owner"] = flat
    traits = type(value) is not torch.Tensor, value.requires_grad
    return _tensor_from, (
        pickle.PickleBuffer(memory),
        value.dtype,
        tuple(value.shape),
        value.device,
        traits,
    )
