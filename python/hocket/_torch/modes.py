"""torch's modes belong to threads, and a callback may run on any, in the middle of any call."""

import contextlib
from collections.abc import Callable
from typing import Any, NamedTuple

import torch
from torch.utils._python_dispatch import _disable_current_modes

_DEVICES = ("cpu", "cuda")


class _Modes(NamedTuple):
    inference: bool
    grad: bool
    autocast: list[Any]  # For each device its dtype, or False.


def _present() -> _Modes:
    autocast = [torch.is_autocast_enabled(on) and torch.get_autocast_dtype(on) for on in _DEVICES]
    return _Modes(torch.is_inference_mode_enabled(), torch.is_grad_enabled(), autocast)


def in_present_modes(call: Callable[[], None]) -> Callable[[], None]:
    """`call`, under the modes that this thread has now. Dispatch modes may have ended by then."""
    wanted = _present()

    def run() -> None:
        if (found := _present()) == wanted and not torch._C._len_torch_dispatch_stack():
            return call()
        with contextlib.ExitStack() as stack:
            stack.enter_context(_disable_current_modes())
            stack.enter_context(torch.inference_mode(wanted.inference))
            stack.enter_context(torch.set_grad_enabled(wanted.grad))
            for device, dtype, other in zip(_DEVICES, wanted.autocast, found.autocast, strict=True):
                if dtype != other:
                    stack.enter_context(torch.autocast(device, dtype or None, bool(dtype)))
            call()

    return run
