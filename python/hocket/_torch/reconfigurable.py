"""A group that keeps its identity while its members change: torch's `enable_reconfigure`."""

import contextlib
from datetime import timedelta
from typing import Any, NoReturn, cast

import torch.distributed as dist
from torch.distributed import distributed_c10d as c10d

import hocket
from hocket._errors import Error
from hocket._native import Communicator
from hocket._torch.errors import torch_errors
from hocket._torch.futures import Turns
from hocket._torch.group import Group, await_everyone
from hocket._torch.work import Work


class _NoCommunicator:
    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size

    def __getattr__(self, name: str) -> NoReturn:
        raise dist.DistBackendError(
            "hocket: this group was made with `enable_reconfigure`, and has no members until "
            "reconfigure() has succeeded"
        )


class ReconfigurableGroup(Group):
    supports_reconfigure = True

    def __init__(
        self, rank: int, size: int, store: Any, name: str, devices: list[str], timeout: timedelta
    ) -> None:
        # A world of one holds the port and the key by which every configuration finds this process.
        self._anchor = hocket.init(init_method="env://?rank=0&world_size=1")
        self._used_uuids: set[int] = set()
        nobody = cast(Communicator, _NoCommunicator(rank, size))
        super().__init__(nobody, store, name, devices, timeout)

    def rank(self) -> int:
        return self.communicator.rank

    def size(self) -> int:
        return self.communicator.size

    getRank, getSize = rank, size

    def get_reconfigure_handle(self) -> str:
        with torch_errors:
            return self._anchor._handle()

    def reconfigure(self, opts: Any) -> Work:
        """Blocks until all the members have come. Bad options leave the group as it was."""
        if opts.uuid in self._used_uuids:
            raise RuntimeError(
                f"hocket: reconfigure: `uuid` {opts.uuid} was already used; expected a new one"
            )
        if opts.hints:
            raise ValueError(f"hocket: reconfigure: `hints` is {opts.hints}, expected none")
        handles = opts.handles if isinstance(opts.handles, list) else sorted(opts.handles)
        with torch_errors:
            self._anchor.set_timeout(opts.timeout or self.timeout)
            communicator = self._anchor._configure(opts.uuid, handles)
            self._used_uuids.add(opts.uuid)
            self._leave_configuration()
            await_everyone(communicator, opts.timeout or self.timeout)
        self.communicator, self.own_rank = communicator, communicator.rank
        self.sequence, self.turns = 0, Turns(communicator)
        self.__dict__.pop("stand_in", None)
        self._apply_timeout()
        if self in c10d._world.pg_group_ranks:
            c10d._world.pg_group_ranks[self] = {rank: rank for rank in range(self.size())}
        return Work(self, "reconfigure", [], [])

    def _leave_configuration(self) -> None:
        """Work that is still pending after a moment fails."""
        for communicator in self._communicators():
            with contextlib.suppress(Error):  # Its failure is why the caller is here.
                communicator._close(True)
        self.communicator = cast(Communicator, _NoCommunicator(self.rank(), self.size()))
        self.twin = None

    def shutdown(self) -> None:
        try:
            super().shutdown()
        finally:
            self._anchor.close()

    def _communicators(self) -> list[Communicator]:
        return [] if isinstance(self.communicator, _NoCommunicator) else super()._communicators()
