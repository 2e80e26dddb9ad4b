"""Collectives for multi-process jobs, on NumPy arrays and anything else with DLPack or a buffer.

    with hocket.init() as world:
        world.all_reduce(gradient, op="avg")

It is also the "hocket" backend of torch.distributed, which `import torch` registers.
"""

from importlib import import_module
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from hocket._api import (
        Communicator,
        Elastic,
        Error,
        Recv,
        ReduceOp,
        Request,
        Send,
        Status,
        Store,
        Tensor,
        any_source,
        any_tag,
        init,
        resized,
        wait_all,
        wait_any,
    )

__all__ = [
    "Communicator",
    "Elastic",
    "Error",
    "Recv",
    "ReduceOp",
    "Request",
    "Send",
    "Status",
    "Store",
    "Tensor",
    "any_source",
    "any_tag",
    "init",
    "register",
    "resized",
    "wait_all",
    "wait_any",
]


def register() -> None:
    """Makes the backend known to torch. Needed only if TORCH_DEVICE_BACKEND_AUTOLOAD is 0."""
    import torch.distributed as dist

    if dist.is_available():
        from hocket._torch.registration import register_backend

        register_backend()


if not TYPE_CHECKING:
    # Every program that imports torch imports this, so the library is loaded only on first use.
    def __getattr__(name: str) -> Any:
        if name not in __all__:
            raise AttributeError(f"module 'hocket' has no attribute '{name}'")
        globals()[name] = value = getattr(import_module("hocket._api"), name)
        return value

    def __dir__() -> list[str]:
        return __all__
