"""Turns times into ratios, verdicts and a Markdown table."""

from dataclasses import dataclass
from statistics import geometric_mean, median

from .cases import Case, describe_size


def _describe_time(microseconds: float) -> str:
    return f"{microseconds:,.{0 if microseconds >= 100 else 1 if microseconds >= 10 else 2}f}"


@dataclass(frozen=True)
class Result:
    case: Case
    cores: int
    # Microseconds per call, by lane, size and round. The first lane is ours.
    times: dict[str, list[list[float]]]

    @property
    def heading(self) -> str:
        return f"{self.case.title}, {self.case.ranks} ranks on {self.cores} cores"

    @property
    def has_rivals(self) -> bool:
        return len(self.times) > 1

    def _rounds(self, column: int, lane: str) -> list[tuple[float, float]]:
        """The fastest rival's time and `lane`'s, in each round."""
        rivals = [by_size[column] for by_size in list(self.times.values())[1:]]
        fastest = map(min, zip(*rivals, strict=True))
        return list(zip(fastest, self.times[lane][column], strict=True))

    def ratios(self, lane: str = "hocket") -> list[float]:
        """For each size, the median over rounds of the fastest rival's time over `lane`'s."""
        ours, theirs = self.case.ours, self.case.theirs
        return [
            median(rival / own for rival, own in self._rounds(column, lane))
            * (ours.count(size) * ours.element_size)
            / (theirs.count(size) * theirs.element_size)
            for column, size in enumerate(self.case.sizes)
        ]

    def verdicts(self) -> list[tuple[str, bool]]:
        """Each figure with its target, and whether that is met."""
        if not self.has_rivals:
            return []
        if (most := self.case.most_extra_microseconds) is not None:
            extra = median(own - rival for rival, own in self._rounds(0, "hocket"))
            return [(f"{extra:.2f} µs extra (target {most:g} or less)", extra <= most)]
        figures = (
            ("mean", geometric_mean(self.ratios()), self.case.mean_target),
            ("lowest", min(self.ratios()), self.case.floor_target),
        )
        return [
            (f"{name} {figure:.2f}", True)
            if target is None
            else (f"{name} {figure:.2f} (target {target:.3g})", figure >= target)
            for name, figure, target in figures
        ]

    def summary(self) -> str:
        parts = [text if met else f"{text} MISSED" for text, met in self.verdicts()]
        return ", ".join(parts) or "no peer to compare with"

    def table(self) -> str:
        rows = [["µs per call", *map(describe_size, self.case.sizes)]]
        for label, by_size in self.times.items():
            rows.append([label, *(_describe_time(median(rounds)) for rounds in by_size)])
        if self.has_rivals:
            name = (
                "plain / hocket, per byte" if self.case.against_plain else "fastest peer / hocket"
            )
            rows.append([name, *(f"{ratio:.2f}" for ratio in self.ratios())])
        first, *widths = (max(map(len, column)) for column in zip(*rows, strict=True))
        rows.insert(1, ["-" * first, *("-" * (width - 1) + ":" for width in widths)])
        lines = [
            f"| {' | '.join([label.ljust(first), *map(str.rjust, cells, widths)])} |"
            for label, *cells in rows
        ]
        return "\n".join([f"### {self.heading}", "", *lines, "", self.summary(), ""])
