from typing import Any, NamedTuple


class Status(NamedTuple):
    """Which message a receive took. Other operations leave both at -1."""

    source: int
    tag: int


class Send(NamedTuple):
    """One send of a batch."""

    input: Any
    to: int
    tag: int = 0


class Recv(NamedTuple):
    """One receive of a batch."""

    out: Any
    source: int
    tag: int = 0
