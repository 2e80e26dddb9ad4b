"""Keeps waiting out of the compute times that DDP reports.

DDP notes the end of its computing and then sleeps on its futures. hocket waits for them just before
that, to move the data and to notice Ctrl-C, so that time has to be taken out again.
"""

import dataclasses
import weakref
from typing import Any

import torch.distributed as dist

from hocket._torch.futures import backward_waits

_TIMES = ("backward_compute_time", "backward_compute_comm_overlap_time")


@dataclasses.dataclass
class _Waited:
    """In nanoseconds, over the iterations that one model has sampled."""

    iteration: int = 0
    samples: int = 0
    last: int = 0
    total: int = 0

    def note(self, numbers: dict[str, int]) -> None:
        if (iteration := numbers.get("iteration", 0)) == self.iteration:
            return
        start = numbers.get("backward_compute_time_start", 0)
        end = numbers.get("backward_compute_time_end", 0)
        self.last = sum(b - a for a, b in list(backward_waits) if start <= a and b <= end)
        self.iteration, self.samples = iteration, self.samples + 1
        self.total += self.last

    def taken_from(self, numbers: dict[str, int]) -> dict[str, int]:
        for name in _TIMES if self.total else ():
            for key, waited in ((name, self.last), (f"avg_{name}", self.total // self.samples)):
                if key in numbers:
                    numbers[key] = max(numbers[key] - waited, 0)
        return numbers


def adapt_logger() -> None:
    sample, read = dist.Logger.set_runtime_stats_and_log, dist.Logger._get_ddp_logging_data
    waited: weakref.WeakKeyDictionary[Any, _Waited] = weakref.WeakKeyDictionary()

    def sample_and_note(logger: Any) -> None:
        sample(logger)
        waited.setdefault(logger, _Waited()).note(read(logger).ints_map)

    def read_corrected(logger: Any) -> Any:
        data = read(logger)  # A copy.
        data.ints_map = waited.get(logger, _Waited()).taken_from(data.ints_map)
        return data

    dist.Logger.set_runtime_stats_and_log = sample_and_note
    dist.Logger._get_ddp_logging_data = read_corrected
