"""A collective that torch itself refuses must take its number, or the next would take its place."""

import contextlib
import dis
import sys
import traceback
from types import FrameType
from typing import Any

import torch.distributed as dist
from torch.distributed import c10d_logger

from hocket._errors import Error
from hocket._native import Verb
from hocket._torch.group import Group

_FIRST_STEP_OF_OBJECTS = {
    "all_gather_object": Verb.all_gather,
    "gather_object": Verb.all_gather,
    "broadcast_object_list": Verb.broadcast,
    "scatter_object_list": Verb.broadcast,
}


def _verb_of(function: str) -> Verb | None:
    stem = function.removesuffix("_single").removesuffix("_into_tensor").removesuffix("_tensor")
    return _FIRST_STEP_OF_OBJECTS.get(function, Verb.__members__.get(stem))


def _has_started(frame: FrameType) -> bool:
    """Whether one of torch's functions has got its work, or come to its first step."""
    if frame.f_code.co_name not in _FIRST_STEP_OF_OBJECTS:
        return "work" in frame.f_locals
    return any(
        each.opname == "LOAD_GLOBAL" and _verb_of(each.argval) is not None
        for each in dis.get_instructions(frame.f_code)
        if each.offset <= frame.f_lasti
    )


def _count_if_unseen(function: str) -> None:
    frames = [frame for frame, _ in traceback.walk_tb(sys.exc_info()[2])]
    # The first is the logger's. A call that came further has been counted there.
    modules = [frame.f_globals.get("__name__", "") for frame in frames[1:]]
    verb = _verb_of(function)
    if verb is None or not modules or _has_started(frames[1]):
        return
    if any(name == c10d_logger.__name__ or name.startswith("hocket.") for name in modules):
        return
    variables = frames[1].f_locals
    group = variables.get("group") or dist.group.WORLD
    if not isinstance(group, Group):
        return
    if group.others is None or not any(map(group.is_for_others, variables.values())):
        with contextlib.suppress(Error):  # It has closed, and the caller's error says more.
            group.count_refused(verb)


def adapt_logger() -> None:
    """It hears of every exception that leaves a collective, and costs the others nothing."""
    original = c10d_logger._get_msg_dict

    def adapted(function: str, /, *values: Any, **named: Any) -> Any:
        if sys._getframe(1).f_locals.get("error") is not None:
            _count_if_unseen(function)
        return original(function, *values, **named)

    c10d_logger._get_msg_dict = adapted
