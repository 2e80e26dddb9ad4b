from typing import Any, NamedTuple


class _Origin(NamedTuple):
    source: int
    tag: int


class Status(_Origin):
    """Which message a receive took, or a probe found. It unpacks as `source, tag`.

    Other operations leave both at -1.
    """

    size: int = 0  # In elements.

    def __repr__(self) -> str:
        return f"Status(source={self.source}, tag={self.tag}, size={self.size})"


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
