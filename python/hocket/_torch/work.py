"""What torch gets back from a call."""

import contextlib
import math
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import TYPE_CHECKING, Any

import torch
import torch.distributed as dist

from hocket._errors import Error
from hocket._native import Request, seconds_awake
from hocket._torch.boxing import holder_of
from hocket._torch.errors import to_torch, torch_errors
from hocket._torch.futures import Future, context

if TYPE_CHECKING:
    from hocket._torch.base import GroupBase

HEAD_START = 0.001  # As long as the helper thread may take to notice new work.
_TURN_SECONDS = 0.02
_NO_TIME = timedelta()
_init_base = dist.Work.__init__
_set_result = torch._C.Future.set_result


def _do_nothing() -> None:
    pass


class Work(dist.Work):  # type: ignore[misc]
    """The requests behind one call, or one coalesced block. Whoever waits drives them."""

    # The class holds what most calls leave as it is, since each assignment costs time.
    limit = _NO_TIME  # The call's own timeout.
    gpu: Any = None  # If making a stream of this one wait is enough.
    is_message = False
    carried: Any = None  # The tensor of a message that has not been waited for.
    is_blocking_receive = False  # Of torch's `recv`, whose caller cannot wait a second time.
    is_standing = False  # A receive that does not time out, as nobody has asked for it yet.
    epilogue_error: Exception | None = None
    registered: Any = None  # What stands for it in torch's registry of work in flight.
    _future: Any = None

    def __init__(
        self, group: "GroupBase", name: str, requests: list[Request], outputs: list[Any]
    ) -> None:
        _init_base(self)
        self.group = group
        self.name = name
        self.requests = requests
        self.outputs = outputs
        self.sequence = group.sequence

    def wait(self, timeout: timedelta | None = _NO_TIME) -> bool:
        limit = timeout if timeout and timeout > _NO_TIME else self.limit
        try:
            if limit:
                self._wait_within(limit)
            elif self.gpu is not None:
                self._hold_stream()
            elif self.is_blocking_receive and self.carried is not None and not context.follows:
                self.group.communicator._finish_receive(self.requests[0], self.carried)
            elif self.is_standing or context.follows:
                self._finish_with_care()
            else:
                for request in self.requests:
                    request._finish()
        except Error as error:
            raise to_torch(error) from None
        if self.carried is not None:
            self.carried = None
        if self.epilogue_error:
            raise self.epilogue_error
        if self.registered is not None:
            holder, self.registered = self.registered, None
            dist.Work.synchronize(holder)  # Takes it out.
        return True

    def is_completed(self) -> bool:
        self._start_clock()
        return all(request.is_completed() for request in self.requests)

    def exception(self) -> Exception | None:
        try:
            for request in self.requests:
                if request.is_completed():
                    request._finish()
        except Error as error:
            return to_torch(error)
        return self.epilogue_error

    def is_success(self) -> bool:
        return self.exception() is None

    def result(self) -> list[Any]:
        return self.outputs

    def source_rank(self) -> int:
        if not self.requests[-1].is_completed():
            raise ValueError("hocket: the source of a receive is known only after wait()")
        with torch_errors:
            return self.requests[-1].wait().source

    _source_rank = source_rank

    def synchronize(self) -> None:
        if self.gpu is not None:
            self.wait()

    def block_current_stream(self) -> None:
        self.wait()

    def boxed(self) -> Any:
        return holder_of(self).boxed()

    def _get_sequence_number(self) -> int:
        return self.sequence

    def get_future(self) -> Any:
        if self._future is None and not self.requests and self.gpu is None and not context.follows:
            self._future = Future(_do_nothing, self.group.turns, self.sequence, None)
            _set_result(self._future, self.outputs)
        elif self._future is None:
            self._start_clock()
            self._future = self._future_with_event() or self._future_on_host()
        return self._future

    def when_ended(self, callback: Callable[[Exception | None], None]) -> None:
        if len(self.requests) == 1:
            self.requests[0]._on_complete(
                lambda error: callback(to_torch(error) if error else self.epilogue_error)
            )
            return
        lock = threading.Lock()
        errors: list[Error | None] = []

        def note(error: Error | None) -> None:
            with lock:
                errors.append(error)
                if len(errors) <= len(self.requests):
                    return
            first = next(filter(None, errors), None)
            callback(to_torch(first) if first else self.epilogue_error)

        for request in self.requests:
            request._on_complete(note)
        note(None)

    def _start_clock(self) -> None:
        if self.is_standing:
            self.is_standing = False
            for request in self.requests:
                request.set_timeout(None)

    def _finish_with_care(self) -> None:
        self._start_clock()
        for request in self.requests:
            self.tend_groups_until(request.wait_for)
            request._finish()

    def tend_groups_until(self, is_ready: Callable[[float], bool], end: float = math.inf) -> None:
        """Does nothing outside a callback.

        Another rank may never reach the callback that this one is in: if its group has failed, or
        if it waits for a later call, which this very thread should be moving.
        """
        while context.turns and seconds_awake() < end and not is_ready(_TURN_SECONDS):
            for communicator in {context.turns.communicator, self.group.communicator}:
                communicator._work_for(_TURN_SECONDS)
            self.group.communicator._check_healthy()

    def allow(self, limit: timedelta) -> None:
        """The group's timeout starts only when the call's own has passed."""
        self.is_standing = False
        for request in self.requests:
            request.set_timeout(limit.total_seconds() + self.group.timeout.total_seconds())

    def _wait_within(self, limit: timedelta) -> None:
        self.allow(limit)
        deadline = seconds_awake() + limit.total_seconds()
        for request in self.requests:
            self.tend_groups_until(request.wait_for, deadline)
            if not request.wait_for(deadline - seconds_awake()):
                request._give_up()
                milliseconds = math.ceil(limit / timedelta(milliseconds=1))
                raise dist.DistBackendError(
                    f"hocket: Timed out waiting {milliseconds}ms for {self.name}, which is still "
                    "under way"
                )

    def _hold_stream(self) -> None:
        self._start_clock()
        stream = torch.cuda.current_stream(self.gpu)
        for request in self.requests:
            self.tend_groups_until(request._await_launch)
            if not request.try_wait_on(stream, self.gpu.index):
                self.tend_groups_until(request.wait_for)
                request._finish()
            request._let_go()  # torch reuses memory in the order of that stream.

    def _future_with_event(self) -> Any:
        """One that is complete already, if NCCL carries it all. Messages need their partners."""
        if self.gpu is None or self.is_message:
            return None
        # A future records its events on the current stream, and the caller's must stay free.
        # Just one, as torch deals streams from a small pool and each wait would hold up a user's.
        if self.group.aside is None:
            self.group.aside = torch.cuda.Stream(self.gpu, priority=-1)
        aside = self.group.aside
        with contextlib.suppress(Error), torch.cuda.stream(aside):
            if all(self._try_to_hold(aside, request) for request in self.requests):
                future = torch.futures.Future(devices=[self.gpu])
                future.set_result(self.outputs)
                return future
        return None

    def _try_to_hold(self, stream: Any, request: Request) -> bool:
        """Never for staged work, even if it has ended: on another rank it may not have."""
        self.tend_groups_until(request._await_launch)
        return request.try_wait_on(stream, self.gpu.index) and not request._is_staged()

    def _future_on_host(self) -> Future:
        requests, outputs = self.requests, self.outputs
        gpus = [outputs[0].device] if outputs and outputs[0].is_cuda else None

        # It does not hold this work, which holds the future: DDP's buckets must not linger.
        def drive() -> None:
            for request in requests:
                with contextlib.suppress(Error):  # It reaches the future.
                    request._finish()

        def settle(error: Exception | None) -> None:
            future.settle(error or outputs, error is not None)

        turns = None if self.is_message else self.group.turns
        future = Future(drive, turns, context.follows or self.sequence, gpus)
        if self.is_message:  # Its partner may depend on what the caller does next.
            self.when_ended(settle)
        elif context.follows:  # So that its own callbacks keep their place in the order.
            try:
                self.wait()
            except Exception as error:
                settle(error)
            else:
                settle(None)
        elif future.finish_with_backward_pass() or gpus or not self._succeeds_at_once():
            self.when_ended(settle)
        else:
            future.set_result(outputs)
        return future

    def _succeeds_at_once(self) -> bool:
        """An error is left for whoever waits."""
        try:
            has_ended = len(self.requests) == 1 and self.requests[0].wait_for(HEAD_START)
        except Error:
            return False
        return has_ended and not self.epilogue_error


class Block(Work):
    """The calls between the two ends of coalescing."""

    def __init__(self, group: "GroupBase", parts: list[Work]) -> None:
        requests = [request for part in parts for request in part.requests]
        outputs = [output for part in parts for output in part.outputs]
        super().__init__(group, "coalesced calls", requests, outputs)
        self._parts = parts
        self.is_standing = self.is_message = any(part.is_message for part in parts)
        if len(gpus := {part.gpu for part in parts}) == 1:
            self.gpu = gpus.pop()

    @property
    def epilogue_error(self) -> Exception | None:  # type: ignore[override]
        return next(filter(None, (part.epilogue_error for part in self._parts)), None)


class _Unseen(dist.Work):  # type: ignore[misc]
    def wait(self, timeout: timedelta | None = None) -> bool:
        return True


UNSEEN = _Unseen()  # For a call that has ended well, if the caller is known only to wait.
