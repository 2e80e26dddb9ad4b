"""A group that keeps its identity while its members change."""

import contextlib

from torch.distributed import distributed_c10d as c10d

from hocket._errors import Error
from hocket._native import Communicator
from hocket._torch.futures import Turns
from hocket._torch.group import Group


class ChangingGroup(Group):
    def rank(self) -> int:
        return self.communicator.rank

    def size(self) -> int:
        return self.communicator.size

    getRank, getSize = rank, size

    def leave_communicators(self) -> None:
        """Work that is still pending after a moment fails."""
        for communicator in self._communicators():
            with contextlib.suppress(Error):  # Its failure is why the caller is here.
                communicator._close(True)
        self.twin = None

    def adopt(self, communicator: Communicator) -> None:
        self.communicator, self.own_rank = communicator, communicator.rank
        self.sequence, self.turns = 0, Turns(communicator)
        self.blocks.clear()
        self.__dict__.pop("stand_in", None)
        self._apply_timeout()
        if self in c10d._world.pg_group_ranks:
            c10d._world.pg_group_ranks[self] = {rank: rank for rank in range(self.size())}
