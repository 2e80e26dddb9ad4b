"""What the native module needs to know a call's usual form, and to run that itself."""

import sys
from collections.abc import Callable
from typing import Any

import torch
import torch.distributed as dist

from hocket._errors import Error
from hocket._native import Verb, make_group_method
from hocket._torch import dispatching, profiling
from hocket._torch.errors import to_torch
from hocket._torch.futures import backward_pass_id, context
from hocket._torch.options import NO_TIME, OP_NAMES
from hocket._torch.work import HEAD_START, UNSEEN, Work

__all__ = [
    "HEAD_START",
    "NO_TIME",
    "OP_NAMES",
    "UNSEEN",
    "Work",
    "backward_pass_id",
    "context",
    "usually",
]

TENSOR, PARAMETER, STRIDED = torch.Tensor, torch.nn.Parameter, torch.strided
INCREMENT_VERSION = torch._C._increment_version
TORCHS_GLOBALS = vars(dist.distributed_c10d)
# A call is unusual while any of these members of its group is set,
GROUP_STATES = ("others", "blocks", "after_next_collective")
# or any of these functions returns true.
WATCHERS = (
    dispatching.count_modes,
    dispatching.is_transformed,
    dispatching.registers_work,
    profiling.is_on,
)


def translate(error: Exception) -> Exception:
    return to_torch(error) if isinstance(error, Error) else error


def usually(verb: Verb, options: type) -> Callable[[Any], Any]:
    """For a method that mostly gets one dense CPU tensor on each side, and then `options`."""
    return lambda general: make_group_method(verb, options, sys.modules[__name__], general)
