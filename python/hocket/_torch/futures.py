"""Futures whose callbacks may make collective calls.

When a callback runs depends on timing, so its calls would race with the program's own. Instead, a
group's callbacks run one at a time in the order in which they were added, which is the same on
every rank, and their collectives go to a twin of the communicator, marked with the call that they
follow.
"""

import collections
import threading
import time
import traceback
from collections.abc import Callable
from typing import Any, NoReturn

import torch

from hocket._native import Communicator, seconds_awake
from hocket._torch.modes import in_present_modes


class _Context(threading.local):
    follows = 0  # The number of the collective whose callback this thread is in.
    turns: "Turns | None" = None


context = _Context()
backward_pass_id = torch._C._current_graph_task_id  # Negative outside one.
# When the latest waits at the end of a backward pass began and ended, by the clock that DDP uses.
backward_waits: collections.deque[tuple[int, int]] = collections.deque(maxlen=1024)
# In older versions, a failed future has its exception for a value, and only Python can tell.
CAN_FAIL = hasattr(torch._C.Future, "_set_exception")


class _Failure:
    """Such a value. DDP's C++ pickles it to look for tensors, and would crash on finding none."""

    def __init__(self, error: Exception) -> None:
        self._error = error

    def __reduce__(self) -> NoReturn:
        self.throw()

    def throw(self) -> NoReturn:
        raise self._error


def for_cpp(future: Any) -> Any:
    """A future with the same outcome, whose failure torch's C++ can see."""
    if CAN_FAIL or not isinstance(future, Future):
        return future
    return torch._C.Future.then(future, lambda _: future.value())


class Turns:
    """The callbacks of one group's collectives that have yet to run."""

    def __init__(self, communicator: Communicator) -> None:
        self.communicator = communicator
        self._lock = threading.Lock()
        self._waiting: collections.deque[tuple[Future, Callable[[], None]]] = collections.deque()
        self._is_running = False

    def add(self, future: "Future", callback: Callable[[], None]) -> None:
        self._waiting.append((future, callback))
        self.run_due()

    def run_due(self) -> None:
        while self._waiting:
            with self._lock:
                if self._is_running or not self._waiting or not self._waiting[0][0].done():
                    return
                self._is_running = True
            try:
                self._run_next()
            finally:
                self._is_running = False

    def run_until_done(self, awaited: "Future") -> None:
        """For a callback that waits for a later one, which nobody else could run."""
        while not awaited.done() and self._waiting:
            self._waiting[0][0].drive()
            self._run_next()

    def finish(self, seconds: float) -> None:
        """Before the group closes, since those that are left may need it."""
        deadline = seconds_awake() + seconds
        while (self._waiting or self._is_running) and context.turns is not self:
            if seconds_awake() > deadline:
                return
            time.sleep(0.001)

    def _run_next(self) -> None:
        future, callback = self._waiting.popleft()
        outer = context.follows, context.turns
        context.follows, context.turns = future.follows, self
        try:
            callback()
        finally:
            context.follows, context.turns = outer


class Future(torch.futures.Future):  # type: ignore[misc]
    """`drive` works on the operation behind it, and returns once that has ended, well or badly."""

    _error: Exception | None = None

    def __init__(
        self,
        drive: Callable[[], None],
        turns: Turns | None,
        follows: int,
        devices: list[Any] | None,
    ) -> None:
        torch._C.Future.__init__(self, devices or [])
        self.drive = drive
        self.follows = follows
        self._turns = turns
        self._devices = devices

    def settle(self, outcome: Any, has_failed: bool) -> None:
        complete = self.set_exception if has_failed else self.set_result
        if self._devices:
            with torch.cuda.device(self._devices[0]):  # Or this thread gets a context on GPU 0.
                complete(outcome)
        else:
            complete(outcome)
        if self._turns:
            self._turns.run_due()

    def set_exception(self, error: Exception) -> None:
        """torch gets a copy with no traceback: the collector cannot see what C++ holds."""
        self._error = error
        bare = type(error).__new__(type(error), *error.args)
        vars(bare).update(vars(error))
        if CAN_FAIL:
            super().set_exception(bare)
        else:
            self._set_unwrap_func(_Failure.throw)
            self.set_result(_Failure(bare))

    def wait(self) -> Any:
        self.finish()
        return self._outcome(super().wait)

    def value(self) -> Any:
        return self._outcome(super().value)

    def _outcome(self, read: Callable[[], Any]) -> Any:
        try:
            if self._error is None or not self.done():
                return read()
        except Exception as bare:
            if self._error is None:
                raise
            bare.__traceback__ = None
        raise self._error

    def finish(self) -> None:
        """torch's own waits are plain sleeps, which neither move the data nor notice Ctrl-C."""
        if not self.done():
            self.drive()
            if self._turns and context.turns is self._turns:
                self._turns.run_until_done(self)

    def then(self, callback: Callable[[Any], Any]) -> "Future":
        following = Future(self.drive, self._turns, self.follows, self._devices)

        def call() -> None:
            try:
                outcome = callback(self)
            except Exception as error:
                following.settle(error, has_failed=True)
            except BaseException as error:
                following.settle(RuntimeError(f"the callback raised {error!r}"), has_failed=True)
                raise
            else:
                following.settle(outcome, has_failed=False)

        self._add(call)
        following.finish_with_backward_pass()
        return following

    def add_done_callback(self, callback: Callable[[Any], None]) -> None:
        def call() -> None:
            try:
                callback(self)
            except Exception:
                traceback.print_exc()

        self._add(call)

    def finish_with_backward_pass(self) -> bool:
        """Says whether there is one.

        DDP sleeps on its futures as that ends, which neither moves the data nor notices Ctrl-C.
        """
        if is_in_backward := bool(backward_pass_id() >= 0):
            torch.autograd.Variable._execution_engine.queue_callback(self._end_backward_pass)
        return is_in_backward

    def _end_backward_pass(self) -> None:
        began = None if self._devices or self.done() else time.time_ns()
        self.wait()
        if began:
            backward_waits.append((began, time.time_ns()))

    def _add(self, call: Callable[[], None]) -> None:
        call = in_present_modes(call)
        if self._turns is None:
            super().add_done_callback(lambda _: call())
        elif context.follows and self.done():
            call()  # It is part of the callback that is running.
        else:
            self._turns.add(self, call)
