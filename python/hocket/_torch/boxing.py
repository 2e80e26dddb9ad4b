"""Hands a Work to torch's C++, which by itself would not keep the Python object alive."""

from datetime import timedelta
from typing import Any

import torch.distributed as dist

from hocket._torch.futures import CAN_FAIL, for_cpp


class _Bearer(dist.ProcessGroup):  # type: ignore[misc]
    """torch puts whatever a Python group returns to C++ in a Work that owns it."""

    def __init__(self, work: Any) -> None:
        super().__init__(0, 1)
        self._work = work

    def barrier(self, options: Any) -> Any:
        return self._work


class _WithFailingFuture(dist.Work):  # type: ignore[misc]
    """The versions of torch that need this pass on only these two methods."""

    def __init__(self, work: Any) -> None:
        super().__init__()
        self._work = work

    def wait(self, timeout: timedelta) -> bool:
        return bool(self._work.wait(timeout))

    def get_future(self) -> Any:
        return for_cpp(self._work.get_future())


def holder_of(work: Any) -> Any:
    """A Work in C++ that owns `work`, and passes calls on to it."""
    bearer = _Bearer(work if CAN_FAIL else _WithFailingFuture(work))
    return dist.ProcessGroup.barrier(bearer, dist.BarrierOptions())
