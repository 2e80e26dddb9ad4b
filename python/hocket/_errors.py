from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from hocket._native import Communicator


class Error(RuntimeError):
    """A failure of the group. Bad arguments are ValueError or TypeError instead.

    `code` is "mismatch", "peer_failed", "timeout", "aborted", "rendezvous", "system" or
    "unsupported", and `ranks` holds the ranks at fault.
    """

    __module__ = "hocket"

    def __init__(self, message: str, code: str = "system", ranks: Sequence[int] = ()) -> None:
        super().__init__(message)
        self.code = code
        self.ranks = list(ranks)


class Unsupported(Error, ValueError):
    """Refused as a bad argument is, so the group stays usable."""


def make_error(text: bytes, code: str, ranks: list[int]) -> Exception:
    message = text.decode(errors="backslashreplace")
    if code == "invalid_argument":
        return ValueError(message)
    return (Unsupported if code == "unsupported" else Error)(message, code, ranks)


def give_up(group: "Communicator", call: str, error: BaseException) -> None:
    """For a call of several steps. The other ranks would wait for those that will not come."""
    is_interrupted = not isinstance(error, Error | MemoryError)
    group._give_up(is_interrupted, f"{call} broke off at {type(error).__name__}: {error}"[:500])
