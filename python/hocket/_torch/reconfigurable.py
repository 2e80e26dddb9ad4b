"""A group whose members the program names: torch's `enable_reconfigure`."""

from datetime import timedelta
from typing import Any, NoReturn, cast

import torch.distributed as dist

import hocket
from hocket._native import Communicator
from hocket._torch.changing import ChangingGroup
from hocket._torch.errors import torch_errors
from hocket._torch.group import await_everyone
from hocket._torch.work import Work


class _NoCommunicator:
    def __init__(self, rank: int, size: int) -> None:
        self.rank, self.size = rank, size

    def __getattr__(self, name: str) -> NoReturn:
        raise dist.DistBackendError(
            "hocket: this group was made with `enable_reconfigure`, and has no members until "
            "reconfigure() has succeeded"
        )


class ReconfigurableGroup(ChangingGroup):
    supports_reconfigure = True

    def __init__(
        self, rank: int, size: int, store: Any, name: str, devices: list[str], timeout: timedelta
    ) -> None:
        # A world of one holds the port and the key by which every configuration finds this process.
        self._anchor = hocket.init(init_method="env://?rank=0&world_size=1")
        self._used_uuids: set[int] = set()
        nobody = cast(Communicator, _NoCommunicator(rank, size))
        super().__init__(nobody, store, name, devices, timeout)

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
        self.adopt(communicator)
        return Work(self, "reconfigure", [], [])

    def _leave_configuration(self) -> None:
        self.leave_communicators()
        self.communicator = cast(Communicator, _NoCommunicator(self.rank(), self.size()))

    def shutdown(self) -> None:
        try:
            super().shutdown()
        finally:
            self._anchor.close()

    def _communicators(self) -> list[Communicator]:
        return [] if isinstance(self.communicator, _NoCommunicator) else super()._communicators()
