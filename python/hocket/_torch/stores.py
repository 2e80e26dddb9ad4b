"""Meeting through torch's stores."""

import os
import threading
import time
from collections.abc import Callable
from datetime import timedelta
from typing import Any

import torch.distributed as dist

import hocket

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
