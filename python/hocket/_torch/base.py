"""What every call of a process group has in common."""

import functools
import threading
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch._C import _increment_version as increment_version

from hocket._errors import Error, give_up
from hocket._native import Communicator, Request, Tensor, Verb
from hocket._torch import dispatching, profiling
from hocket._torch.errors import to_torch
from hocket._torch.futures import Turns, context
from hocket._torch.options import Options, assign_sparse, shared
from hocket._torch.work import Work

# The input and the output of each of hocket's calls behind one of torch's, and the latter's result.
Plan = tuple[list[tuple[Any, Any]], list[Any]]

_BLOCKING = 1.0  # Seconds to work on a call as it starts, before `wait` takes over.
# As on Gloo, a backward pass refuses a saved tensor that one of these has overwritten. Programs
# for NCCL count on its not telling.
_SHOWN_TO_AUTOGRAD = (Verb.all_gather, Verb.reduce_scatter, Verb.gather, Verb.all_to_all)


class GroupBase(dist.ProcessGroup):  # type: ignore[misc]
    def __init__(
        self,
        communicator: Communicator,
        store: Any,
        devices: list[str],
        timeout: timedelta,
        others: Any,
    ) -> None:
        """`others` is a group of torch's with the backends of any other devices."""
        try:
            super().__init__(store, communicator.rank, communicator.size)
        except TypeError:  # Older versions let no Python group have a store in C++.
            super().__init__(communicator.rank, communicator.size)
        self.store = store
        self.communicator = communicator
        self.own_rank = communicator.rank
        self.devices = devices
        self.timeout = timeout
        self.others = others
        self.sequence = 0  # Of the last collective that no callback made.
        self.messages = 0  # How many sends and receives have started.
        self.turns = Turns(communicator)
        self.twin: Communicator | None = None
        self.aside: Any = None  # The CUDA stream that futures record their events on.
        self.blocks: dict[int, list[Work]] = {}  # By thread, between the ends of coalescing.
        self.after_next_collective: Callable[[], None] | None = None
        self._twin_lock = threading.Lock()

    @functools.cached_property
    def stand_in(self) -> Any:
        return dispatching.make_stand_in(self)

    def boxed(self) -> Any:
        return dispatching.box(self)

    def is_for_others(self, argument: Any) -> bool:
        """`argument` is a tensor, a device, or lists of those."""
        while isinstance(argument, list | tuple):
            argument = next(filter(lambda each: not isinstance(each, list) or each, argument), None)
        device = getattr(argument, "device", argument)
        return isinstance(device, torch.device) and device.type not in self.devices

    def communicator_for_callbacks(self) -> Communicator:
        with self._twin_lock:
            self.communicator._check_healthy()
            if self.twin is None:
                self.twin = self.communicator._make_twin()
            return self.twin

    def check_options(
        self, verb: Verb, members: tuple[str, ...], values: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        """For a call that goes through the dispatcher, where some of them get lost."""
        try:
            Options(members, values, named)
        except BaseException:
            self.count_refused(verb)
            raise

    def count_refused(self, verb: Verb) -> None:
        own = self.communicator_for_callbacks() if context.follows else self.communicator
        own._count_refused(verb)

    def run(
        self,
        verb: Verb,
        title: str,
        plan: Callable[..., Plan],
        members: tuple[str, ...],
        tensors: tuple[Any, ...],
        values: tuple[Any, ...],
        named: dict[str, Any],
    ) -> Work:
        if follows := context.follows:
            communicator = self.communicator_for_callbacks()
        else:
            communicator = self.communicator
            self.sequence += 1
        try:
            options = Options(members, values, named)
            calls, outputs = plan(self, options, *tensors)
            arguments = []
            for source, target in calls:
                arguments.append((shared(source), shared(target)))
        except BaseException:
            communicator._count_refused(verb)
            raise

        first: Any = outputs[0] if outputs else calls[0][0] if calls else None
        is_on_gpu = first is not None and first.is_cuda
        wait = 0.0 if options.is_async or is_on_gpu or options.timeout else _BLOCKING
        if verb in _SHOWN_TO_AUTOGRAD and not is_on_gpu:
            increment_version(outputs)
        span = profiling.begin(title, calls) if profiling.is_on() else None
        work = Work(self, title, [], outputs)
        for index, (source, target) in enumerate(arguments):
            try:
                request = communicator._start(
                    verb, source, target, options.root, options.op, wait, follows
                )
            except BaseException as error:
                if index > 0:
                    give_up(communicator, f"a coalesced {title}", error)
                raise
            work.requests.append(request)
            if type(source) is Tensor:
                is_on_gpu = False
                if verb is Verb.all_reduce or options.root != self.own_rank:
                    _deliver_sparse(work, request, calls[index][0], source, verb)
        if is_on_gpu:
            work.gpu = first.device
        if options.timeout:
            work.limit = options.timeout
            work.allow(options.timeout)
        if self.after_next_collective:
            action, self.after_next_collective = self.after_next_collective, None
            work.when_ended(lambda _: action())
        return self.started(work, span)

    def started(self, work: Work, span: Any) -> Work:
        if span is not None:
            profiling.end_with(work, span)
        if self.blocks and (block := self.blocks.get(threading.get_ident())) is not None:
            block.append(work)
        return work


def _deliver_sparse(work: Work, request: Request, target: Any, source: Tensor, verb: Verb) -> None:
    def assign(error: Error | None) -> None:
        try:
            if error is None:
                assign_sparse(target, source, is_coalesced=verb is Verb.all_reduce)
        except Exception as failure:
            work.epilogue_error = failure

    request._on_complete(assign)


def collective(
    verb: Verb, tensors: tuple[str, ...], members: tuple[str, ...] = ()
) -> Callable[[Callable[..., Plan]], Any]:
    """Makes a method of ProcessGroup from a function that plans it.

    The method takes `tensors`, and then a struct of options or else `members` and a timeout.
    """
    count = len(tensors)

    def decorate(plan: Callable[..., Plan]) -> Any:
        title = verb.name

        @functools.wraps(plan)
        def method(self: GroupBase, *values: Any, **named: Any) -> Any:
            if len(values) < count:
                values = (*values, *(_take(named, name) for name in tensors[len(values) :]))
            if self.others is not None and self.is_for_others([*values, *named.values()]):
                return _other_method(self.others, plan.__name__)(*values, **named)
            try:
                if dispatching.is_needed(values[:count]):
                    self.check_options(verb, members, values[count:], named)
                    operator = _other_method(self.stand_in, plan.__name__)
                    return dispatching.call(operator, *values, **named)
                return self.run(verb, title, plan, members, values[:count], values[count:], named)
            except Error as error:
                raise to_torch(error) from None

        return method

    return decorate


def _take(named: dict[str, Any], name: str) -> Any:
    """The overloads of one method differ in their parameters' names: `output_tensors`, `output`."""
    stem = name.split("_")[0].removesuffix("s")
    for key in named:
        if key == name or (key.startswith(stem) and "split" not in key + name):
            return named.pop(key)
    raise TypeError(f"hocket: the call lacks `{name}`")


def _other_method(others: Any, name: str) -> Any:
    renamed = {
        "_allgather_base": "all_gather_single",
        "_reduce_scatter_base": "reduce_scatter_single",
        "alltoall_base": "all_to_all_single",
        "allgather_into_tensor_coalesced": "all_gather_single_coalesced",
        "reduce_scatter_tensor_coalesced": "reduce_scatter_single_coalesced",
    }
    return getattr(others, renamed.get(name, name), None) or getattr(others, name)
