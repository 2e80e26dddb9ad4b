"""Meeting through torch's stores."""

import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist

import hocket
from hocket import _native

# Not a counter: a stranger could make it one that cannot be added to.
_LATEST_ARRIVAL = "hocket/arrival"
_LINGER_SECONDS = 2


class _Adapter:
    def __init__(self, store: Any) -> None:
        self.store = store

    def set(self, key: str, value: str) -> None:
        self._open().set(key, value)

    def get(self, key: str, wait: float) -> str | None:
        """Polls, because a `wait` that runs out makes torch log errors."""
        if key.startswith("hocket/server/"):  # The library asks where rank 0 is to be expected.
            inner = getattr(self._open(), "_underlying_non_prefix_store", self.store)
            return inner.host if isinstance(inner, dist.TCPStore) else None
        deadline, pause = time.monotonic() + wait, 0.001
        while not self._open().check([key]):
            if time.monotonic() >= deadline:
                return None
            time.sleep(pause := min(2 * pause, 0.05))
        return str(self._open().get(key), "ascii", "replace")

    def _open(self) -> Any:
        if self.store is None:
            raise RuntimeError("interrupted")
        return self.store


def stand_in_for_newcomer(size: int) -> tuple[Any, int, int] | None:
    """The store, rank and size of a world of one, in which it can get as far as `Elastic`."""
    method = os.environ.get("HOCKET_INIT_METHOD", "")
    if _native.invites_to_elastic_job(method):
        return dist.HashStore(), 0, 1
    if method.strip().lower().startswith("hocket://"):
        raise dist.DistBackendError(
            "hocket: HOCKET_INIT_METHOD is an invitation, but a rank of PyTorch's can join only a "
            "job that runs under hocket.Elastic"
        )
    _native.note_meeting(size)
    return None


def meet(store: Any, rank: int, size: int, timeout: timedelta) -> hocket.Communicator:
    adapter = _Adapter(store)
    try:
        store.set(_LATEST_ARRIVAL, os.urandom(8).hex())
        return hocket.init(timeout=timeout, rank=rank, world_size=size, store=adapter)
    finally:
        adapter.store = None
        _kept_for_next_meeting.clear()


_kept_for_next_meeting: list[Any] = []


def keeper_of(whole: Any, store: Any) -> Callable[[], None] | None:
    """What rank 0 does as the world ends, if it serves a store that torch made.

    A rank that starts again sooner connects to that very server. torch reuses one that is still
    alive, so it is kept for a moment, and for good if a rank has come back by then.
    """
    if not isinstance(whole, dist.PrefixStore) or not isinstance(
        whole._underlying_non_prefix_store, dist.TCPStore
    ):
        return None
    store.set(_LATEST_ARRIVAL, "none")

    def keep_if_needed() -> None:
        try:
            latest = store.compare_set(_LATEST_ARRIVAL, "", "none")  # Unlike `get`, never waits.
            if not dist.is_initialized() and latest != b"none":
                _kept_for_next_meeting.append(store)
        except dist.DistError:
            pass  # The server was a launcher's, and has ended.

    def linger() -> None:
        timer = threading.Timer(_LINGER_SECONDS, keep_if_needed)
        timer.daemon = True
        timer.start()

    return linger
