"""Starting a job."""

import functools
import os
import threading
from collections.abc import Callable, Iterable
from datetime import timedelta
from typing import Protocol

from hocket import _native
from hocket._exit import close_with_process


class Store(Protocol):
    """A key-value store that every rank can reach, through which they learn where to meet."""

    def set(self, key: str, value: str, /) -> object: ...

    def get(self, key: str, wait: float, /) -> str | None:
        """The value, or None if it is still missing after `wait` seconds."""


def init(
    *,
    channel: str = "",
    timeout: float | timedelta | None = None,
    init_method: str = "",
    rank: int | None = None,
    world_size: int | None = None,
    interface: str = "",
    port_range: str = "",
    secret: str = "",
    trace: str | os.PathLike[str] = "",
    store: Store | None = None,
    all_gather: Callable[[bytes], Iterable[bytes]] | None = None,
    threads: int | None = None,
    host_timeout: float | timedelta | None = None,
    encrypt: bool | None = None,
) -> _native.Communicator:
    """Meets the other ranks of the job and returns their communicator.

    It finds the launcher by itself; with none, the world has one rank. An option that is left out
    comes from its variable, such as HOCKET_TIMEOUT. `all_gather` returns every rank's bytes in rank
    order, as mpi4py's `comm.allgather` does.
    """
    close_with_process(os.getpid())
    meet = functools.partial(
        _native.init, channel, timeout, init_method, rank, world_size, interface, port_range,
        secret, os.fspath(trace), store, all_gather, threads, host_timeout, encrypt,
    )  # fmt: skip
    # MPI may allow calls from the main thread alone.
    return meet() if all_gather else _interruptibly(meet)


def _interruptibly(meet: Callable[[], _native.Communicator]) -> _native.Communicator:
    """Nothing can cut a meeting short, so it gets a thread that Ctrl-C can leave behind."""
    outcome: list[_native.Communicator | Exception] = []

    def run() -> None:
        try:
            outcome.append(meet())
        except Exception as error:
            outcome.append(error)

    thread = threading.Thread(target=run, name="hocket-init", daemon=True)
    try:
        thread.start()
    except RuntimeError:  # At a limit on threads, which the library will name.
        return meet()
    while thread.is_alive():
        thread.join(0.2)  # The signal may go to another thread, and then ends no wait.
    if isinstance(result := outcome.pop(), Exception):
        raise result
    return result
