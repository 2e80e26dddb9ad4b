"""The "hocket" backend of torch.distributed.

`import torch` calls `register`, so a program only has to say `init_process_group("hocket")`.
"""

import atexit
import os
import sys
from typing import Any

__all__ = ["register"]

_FLIGHT_RECORDER_VARIABLES = ("TORCH_FR_BUFFER_SIZE", "TORCH_NCCL_TRACE_BUFFER_SIZE")


def register() -> None:
    """Makes the backend known to torch. Needed only if TORCH_DEVICE_BACKEND_AUTOLOAD is 0."""
    # Every program that imports torch pays for this, so the native module is left for later.
    import torch
    import torch.distributed as dist

    if not dist.is_available() or hasattr(dist.Backend, "HOCKET"):
        return
    devices = ["cpu", "cuda"] if torch.version.cuda else ["cpu"]
    dist.Backend.register_backend("hocket", _create_backend, extended_api=True, devices=devices)
    if not any(map(os.environ.get, _FLIGHT_RECORDER_VARIABLES)):
        # torch's flight recorder would double the cost of a small call, and hocket's errors already
        # show each rank's last calls. Older versions do not record other people's backends.
        getattr(dist.distributed_c10d, "_FR_SELF_RECORDING_BACKENDS", set[str]()).add("hocket")
    # Registered early so that it runs late, after the program's own handlers.
    atexit.register(_close_groups)


def _create_backend(request: Any, options: object) -> Any:
    from hocket._backend import create_backend

    return create_backend(request, options)


def _close_groups() -> None:
    """Completing work can need the interpreter, so groups must end before it does."""
    if native := sys.modules.get("hocket._native"):
        native.close_groups(failing=hasattr(sys, "last_value"))
