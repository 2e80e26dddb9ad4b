"""Ending the groups with the process, once the program's threads and exit handlers are done."""

import atexit
import functools
import os
import sys
from collections.abc import Callable
from typing import NoReturn

from hocket import _native

before_exit: list[Callable[[], None]] = []  # Run while the groups are still open.


def _prepare_for_exit(is_failing: bool) -> None:
    try:
        for action in [] if is_failing else before_exit:
            action()
    except KeyboardInterrupt:
        is_failing = True
    finally:
        _native.prepare_for_exit(is_failing)


class _LastHandler:
    """`atexit` drops its handlers only when it has called them all, however early they came."""

    is_due = False

    def __call__(self) -> None:
        self.is_due = True

    def __del__(self) -> None:
        if self.is_due:
            _prepare_for_exit(hasattr(sys, "last_value"))


atexit.register(_LastHandler())


@functools.cache
def close_with_process(pid: int) -> None:
    import multiprocessing

    if multiprocessing.parent_process():
        from multiprocessing.util import Finalize

        Finalize(None, _await_bare_exit, exitpriority=-100)


def _await_bare_exit() -> None:
    """A forked child of `multiprocessing` joins its threads next, and then calls `os._exit`."""
    bare_exit = os._exit

    def close_and_exit(status: int) -> NoReturn:
        try:
            _prepare_for_exit(status != 0)
            status = _native.close_all_before_exit(status)
        finally:
            bare_exit(status)

    os._exit = close_and_exit
