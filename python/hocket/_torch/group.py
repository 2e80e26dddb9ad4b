"""The members of ProcessGroup that describe, change and end a group."""

import os
import sys
import threading
from collections.abc import Callable, Sequence
from datetime import timedelta
from types import SimpleNamespace
from typing import Any, NoReturn

import torch
import torch.distributed as dist

from hocket._errors import Error
from hocket._native import Communicator, Verb
from hocket._torch.collectives import Collectives
from hocket._torch.errors import to_torch, torch_errors
from hocket._torch.futures import context
from hocket._torch.work import Block, Work


def await_everyone(communicator: Communicator, timeout: timedelta) -> None:
    """Shows that all the members of a new group have made the same one, or else closes it."""
    try:
        communicator.set_timeout(timeout)
        communicator.barrier()
    except BaseException:
        communicator.abort()
        communicator._close(True)
        raise


class _Options(SimpleNamespace):
    """Older versions of `split_group` hand a copy back."""


class Group(Collectives):
    """A whole process group, and also its own backend for the devices that are hocket's."""

    supports_splitting = True
    supports_shrinking = True
    supports_reconfigure = False
    # A batch's transfers cannot deadlock one by one either, and torch never ends a block that an
    # exception has left.
    supports_coalescing = False
    supports_abort_hooks = supports_window = False
    supports_time_estimate = _supports_time_estimate = False

    def __init__(
        self,
        communicator: Communicator,
        store: Any,
        name: str,
        devices: list[str],
        timeout: timedelta,
        others: Any = None,
    ) -> None:
        super().__init__(communicator, store, devices, timeout, others)
        self._pid = os.getpid()
        self.on_shutdown: Callable[[], None] | None = None
        self._backend_name = name
        self._group_name = self._group_desc = ""
        self._extension = timedelta()
        self._is_abandoned = False
        self.left_out: list[int] = []
        self._apply_timeout()
        for device in others._device_types if others is not None else []:
            backend = others._get_backend(device)
            kind = dist.Backend.backend_type_map.get(backend.name(), self.BackendType.CUSTOM)
            self._register_backend(device, kind, backend)
            self._set_default_backend(kind)

    # What it is. torch's C++ looks for the names in camel case.

    def getBackendName(self) -> str:
        """Never a stand-in's "gloo", on which DDP's C++ would look for the real thing."""
        return str(self.others.name()) if self.others is not None else "hocket"

    def name(self) -> str:
        return self.getBackendName() if self.others is not None else self._backend_name

    _get_backend_name = name

    def getGroupName(self) -> str:
        return self._group_name

    def setGroupName(self, name: str) -> None:
        self._group_name = name
        if self.others is not None:
            self.others._set_group_name(name)

    def getGroupDesc(self) -> str:
        return self._group_desc

    def setGroupDesc(self, description: str) -> None:
        self._group_desc = description
        if self.others is not None:
            self.others._set_group_desc(description)

    @property
    def _device_types(self) -> list[Any]:
        theirs = self.others._device_types if self.others is not None else []
        return [*map(torch.device, self.devices), *theirs]

    def _get_backend(self, device: Any) -> Any:
        if (device := torch.device(device)).type in self.devices:
            return self if self.others is None else _OwnPart(self)
        if self.others is None:
            raise RuntimeError(f"hocket: the group has no backend for {device.type} tensors")
        return self.others._get_backend(device)

    get_backend = _get_backend

    def get_group_store(self) -> Any:
        return self.store

    @property
    def options(self) -> Any:
        return _Options(backend=self._backend_name, _timeout=self.timeout)

    def _get_sequence_number_for_group(self) -> int:
        return self.sequence

    def get_error(self) -> Any:
        kinds = torch._C._distributed_c10d.ErrorType
        try:
            for communicator in self._communicators():
                communicator._check_healthy()
        except Error as error:
            if error.code == "timeout":
                return kinds.TIMEOUT
            is_remote = error.code != "mismatch" and self.own_rank not in error.ranks
            return kinds.REMOTE_ERROR if is_remote else kinds.COMM_ERROR
        return kinds.SUCCESS

    def supports_tensor_alloc(self, device: Any) -> bool:
        return False

    def _has_hooks(self) -> bool:
        return False

    def _has_nothing_to_do(self, *unused: Any) -> None:
        pass

    _set_sequence_number_for_group = _wait_for_pending_works = _has_nothing_to_do
    eager_connect_single_device = perform_nocolor_split = _has_nothing_to_do

    def _refuse_hook(self, *unused: Any, **named: Any) -> NoReturn:
        raise NotImplementedError("hocket: hooks on a process group are not supported")

    register_pre_hook = register_post_hook = register_abort_hook = _refuse_hook
    _register_on_completion_hook = _enable_collectives_timing = _refuse_hook

    # Timeouts.

    def set_timeout(self, timeout: timedelta) -> None:
        if timeout <= timedelta():
            raise ValueError(f"hocket: `timeout` is {timeout}, expected more than zero")
        self.timeout = timeout
        self._apply_timeout()
        if self.others is not None:
            self.others.set_timeout(timeout)

    _set_default_timeout = set_timeout

    def _add_ephemeral_timeout(self, extension: timedelta) -> None:
        """It lasts until the next collective has ended."""

        def take_back() -> None:
            if self.after_next_collective is None:
                self._extension = timedelta()
                self._apply_timeout()

        self._extension += extension
        self._apply_timeout()
        self.after_next_collective = take_back
        if self.others is not None:
            self.others._add_ephemeral_timeout(extension)

    def _apply_timeout(self) -> None:
        for communicator in self._communicators():
            communicator.set_timeout(self.timeout.total_seconds() + self._extension.total_seconds())

    def monitored_barrier(
        self, timeout: timedelta | float | None = None, wait_all_ranks: bool = False
    ) -> None:
        """Names every rank that is missing, whatever `wait_all_ranks` says."""
        seconds = timeout.total_seconds() if isinstance(timeout, timedelta) else timeout
        follows = context.follows
        self.sequence += not follows
        try:
            own = self.communicator_for_callbacks() if follows else self.communicator
            request = own._start(Verb.barrier, None, None, None, None, 0.0, follows)
            request.set_timeout(seconds)
            Work(self, "monitored_barrier", [request], []).tend_groups_until(request.wait_for)
            request._finish()
        except Error as error:
            ranks = f"Rank{'s' * (len(error.ranks) > 1)} {', '.join(map(str, error.ranks))}"
            limit = round(1000 * (self.timeout.total_seconds() if seconds is None else seconds))
            text = f"{ranks} failed to pass monitoredBarrier in {limit} ms\n{error}"
            raise to_torch(Error(text, error.code, error.ranks)) from None

    # Coalescing. The calls of a block start at once, and share one work.

    def _start_coalescing(self, device: Any) -> None:
        if self.others is not None and self.is_for_others(device):
            self.others._start_coalescing(device)
        else:
            self.blocks[threading.get_ident()] = []

    def _end_coalescing(self, device: Any) -> Any:
        if self.others is not None and self.is_for_others(device):
            return self.others._end_coalescing(device)
        if (works := self.blocks.pop(threading.get_ident(), None)) is None:
            raise ValueError(
                "hocket: this thread ends a block of coalesced calls that it did not start"
            )
        return Block(self, works)

    # Other groups, and the end.

    def split_group(
        self,
        ranks: Sequence[int],
        timeout: timedelta | None = None,
        opts: Any = None,
        group_name: str | None = None,
        group_desc: str | None = None,
        device_types: Sequence[Any] | None = None,
    ) -> Any:
        opts = None if isinstance(opts, _Options) else opts
        if opts is not None and self.others is None:
            raise ValueError(f"hocket: `pg_options` is {opts!r}, expected None")
        kept = [torch.device(each) for each in device_types or self._device_types]
        ours = [device.type for device in kept if device.type in self.devices]
        others = None
        if theirs := [device for device in kept if device.type not in self.devices]:
            chosen = {"device_types": theirs} if device_types else {}
            others = self.others.split_group(ranks, timeout, opts, group_name, group_desc, **chosen)
        if self.own_rank not in ranks or not ours:
            return others
        with torch_errors:
            communicator = self.communicator.subgroup(ranks)
        name = group_name or f"{self._group_name}:split:{list(ranks)}"
        store, timeout = dist.PrefixStore(f"{name}/", self.store), timeout or self.timeout
        group = Group(communicator, store, self._backend_name, ours, timeout, others)
        group.setGroupName(name)
        group.setGroupDesc(group_desc or f"{self._group_desc}:split")
        return group

    def shrink(
        self, ranks_to_exclude: Sequence[int], shrink_flags: int = 0, opts_override: Any = None
    ) -> "Group":
        """The caller says who is out, whether dead, stuck or healthy, and those take no part.

        Any others that have gone are left out too, and `left_out` then names them all.
        """
        if self.store is None:
            raise ValueError("hocket: shrink: this group was destroyed")
        if self.own_rank in ranks_to_exclude:
            raise ValueError(
                f"hocket: shrink: `ranks_to_exclude` holds the caller, rank {self.own_rank}; only "
                "the ranks that stay call shrink"
            )
        timeout = opts_override._timeout if opts_override else self.timeout
        self._is_abandoned = True
        if self.twin:
            self.twin.abort()
        with torch_errors:
            self.communicator.set_timeout(timeout)
            communicator, self.left_out = self.communicator._shrink_without(ranks_to_exclude)
        store = dist.PrefixStore(f"without-{'-'.join(map(str, self.left_out))}", self.store)
        return Group(communicator, store, self._backend_name, self.devices, timeout)

    def abort(self) -> None:
        for communicator in self._communicators():
            communicator.abort()
        if self.others is not None:
            self.others.abort()

    def shutdown(self) -> None:
        """Raises only a mismatch that no call has reported, since results may then be wrong.

        Other failures are warnings: a program that recovers from one must be able to go on.
        """
        if not self._is_abandoned:
            self.finish_callbacks()
        linger, self.on_shutdown, self.store = self.on_shutdown, None, None
        if linger:
            linger()
        if self.others is not None:
            self.others.shutdown()
        for communicator in self._communicators():
            try:
                communicator._close(self._is_abandoned)
            except Error as error:
                if error.code == "mismatch":
                    raise to_torch(error) from None
                print(error, file=sys.stderr)

    def finish_callbacks(self) -> None:
        if self._pid == os.getpid():  # Nothing runs them in a forked child.
            self.turns.finish(self.timeout.total_seconds())

    def _communicators(self) -> list[Communicator]:
        return [self.communicator, self.twin] if self.twin else [self.communicator]


class _OwnPart:
    """A group that has other backends too, as the backend of hocket's devices."""

    def __init__(self, group: Group) -> None:
        self._group = group

    def name(self) -> str:
        return self._group._backend_name

    _get_backend_name = name

    def __getattr__(self, name: str) -> Any:
        return getattr(self._group, name)
