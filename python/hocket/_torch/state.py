"""What the state of an elastic job needs to know of torch."""

import ctypes
import pickle
from typing import Any

import torch
from torch.utils.data import DataLoader, DistributedSampler


def _module_state(module: torch.nn.Module) -> tuple[Any, list[bool], list[bool]]:
    modes = [each.training for each in module.modules()]
    return module.state_dict(), modes, [each.requires_grad for each in module.parameters()]


def _load_module(module: torch.nn.Module, state: tuple[Any, list[bool], list[bool]]) -> None:
    module.load_state_dict(state[0])
    for each, mode in zip(module.modules(), state[1], strict=True):
        each.training = mode
    for parameter, learns in zip(module.parameters(), state[2], strict=True):
        parameter.requires_grad_(learns)


def accessors_of(value: Any) -> Any:
    """Where `state_dict` leaves something out, or pickling would bring one rank's share along."""
    if isinstance(value, torch.nn.Module):
        return lambda: _module_state(value), lambda state: _load_module(value, state)
    if isinstance(value, DataLoader) and not hasattr(value, "state_dict"):
        sampler = getattr(value.batch_sampler, "sampler", value.sampler)
        return accessors_of(sampler) or (lambda: None, lambda _: None)
    if isinstance(value, DistributedSampler) and not hasattr(value, "state_dict"):
        return lambda: value.epoch, value.set_epoch
    return None


def overwrite_tensor(present: torch.Tensor, saved: torch.Tensor) -> bool:
    if present.layout is saved.layout:
        with torch.no_grad():
            present.copy_(saved)
    return present.layout is saved.layout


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
