"""Race hocket against three MPIs, oneCCL, DeepSpeed and Gloo, and print the tables in Markdown.

The contenders take turns in every round. Each call has its input rewritten first, and the cost of
that alone is subtracted; roots rotate; results are checked. A ratio is the fastest peer's time
over ours within a round, then the median of the rounds. Sizes are of one rank's part.
"""

import argparse
import json
import os
import platform
import re
import sys
from collections.abc import Callable, Sequence
from dataclasses import replace
from pathlib import Path

from . import chart
from .cases import CASES, KIB, MIB, Case
from .contenders import FAMILIES, ROOT, Contender, RaceError, build_programs, find_peers
from .results import Result
from .timing import time_case


def _names(choices: Sequence[str]) -> Callable[[str], list[str]]:
    def parse(text: str) -> list[str]:
        names = [name.strip().lower().replace("-", "_") for name in text.split(",")]
        if not set(names) <= set(choices):
            raise argparse.ArgumentTypeError(f'got "{text}", expected some of {", ".join(choices)}')
        return list(dict.fromkeys(names))

    return parse


def _sizes(text: str) -> tuple[int, ...]:
    sizes = []
    for word in text.lower().split(","):
        if not (match := re.fullmatch(r"\s*([1-9]\d*)\s*([km]?)(?:i?b)?\s*", word)):
            raise argparse.ArgumentTypeError(
                f'got "{word}", expected a size such as 8, 64K or 1MiB'
            )
        sizes.append(int(match[1]) * {"": 1, "k": KIB, "m": MIB}[match[2]])
    return tuple(sizes)


def _positive(text: str) -> int:
    if not text.strip().isdecimal() or int(text) < 1:
        raise argparse.ArgumentTypeError(f'got "{text}", expected a whole number of 1 or more')
    return int(text)


def _parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="benchmarks/race", description=__doc__)
    add = parser.add_argument
    cases = [case.name for case in CASES]
    add("--cases", type=_names(cases), default=cases, help=f"some of {', '.join(cases)}")
    add(
        "--peers",
        type=_names([*FAMILIES, "none"]),
        default=FAMILIES,
        help=f"some of {', '.join(FAMILIES)}; or none",
    )
    add("--rounds", type=_positive, default=5, help="turns for each contender (default 5)")
    add("--sizes", type=_sizes, help="instead of each case's own, such as 8,64K,1M")
    add("--ranks", type=_positive, help="instead of each case's own")
    add("--cores", type=_positive, default=2, help="how many cores to use (default 2)")
    add("--mpi", type=Path, action="append", default=[], metavar="PREFIX", help="another MPI")
    add("--no-conda", action="store_true", help="download no peer")
    add("--build", type=Path, default=ROOT / "build", metavar="FOLDER", help="where to build")
    add("--no-build", action="store_true", help="use the programs that are in FOLDER/bin")
    add("--svg", type=Path, metavar="FILE", help="draw the first case")
    add("--json", type=Path, metavar="FILE", help="save every round's time")
    add("--check", action="store_true", help="exit with status 1 if a target is missed")
    arguments = parser.parse_args()
    for path in (arguments.svg, arguments.json):
        if path and not path.parent.is_dir():
            parser.error(f"cannot write {path}: there is no folder {path.parent}")
    if {"ping_pong", "mpi_ping_pong"} & set(arguments.cases) and (arguments.ranks or 2) % 2:
        parser.error(f"--ranks: got {arguments.ranks}, but ping_pong needs an even number")
    return arguments


def _confine_to_cores(wanted: int) -> int:
    """Keeps this process and all it starts on one thread each of so many cores."""
    threads: dict[str, int] = {}
    for cpu in sorted(os.sched_getaffinity(0)):
        siblings = Path(f"/sys/devices/system/cpu/cpu{cpu}/topology/thread_siblings_list")
        threads.setdefault(siblings.read_text() if siblings.exists() else str(cpu), cpu)
    chosen = list(threads.values())[:wanted]
    os.sched_setaffinity(0, chosen)
    return len(chosen)


def _processor() -> str:
    model = re.search(r"model name\s*: (.*)", Path("/proc/cpuinfo").read_text())
    return model[1] if model else platform.machine()


def _chosen_cases(arguments: argparse.Namespace) -> list[Case]:
    by_name = {case.name: case for case in CASES}
    return [
        replace(case, sizes=arguments.sizes or case.sizes, ranks=arguments.ranks or case.ranks)
        for case in (by_name[name] for name in arguments.cases)
    ]


def _race(arguments: argparse.Namespace) -> bool:
    """Whether every target was met."""
    build = arguments.build.resolve()
    families = [name for name in arguments.peers if name != "none"]
    prefixes = [prefix.resolve() for prefix in arguments.mpi]
    hocket = Contender("hocket", "hocket", build / "bin/hocket")
    peers = find_peers(build, families, prefixes, downloads=not arguments.no_conda)
    if not arguments.no_build:
        needs_mpich = any(case.through_mpi for case in _chosen_cases(arguments))
        build_programs(build, [hocket, *[replace(hocket, target="mpich")] * needs_mpich, *peers])

    cores = _confine_to_cores(arguments.cores)
    print(f"{_processor()}; medians of {arguments.rounds} rounds\n")
    results = []
    for case in _chosen_cases(arguments):
        times = time_case(case, hocket, peers, build / "bin", arguments.rounds)
        results.append(Result(case, cores, times))
        print(results[-1].table(), flush=True)
    if len(results) > 1:
        print("### Summary\n", *(f"- {one.heading}: {one.summary()}" for one in results), sep="\n")

    if arguments.json:
        saved = {
            one.case.name: {"ranks": one.case.ranks, "sizes": one.case.sizes, "us": one.times}
            for one in results
        }
        arguments.json.write_text(json.dumps(saved, indent=1) + "\n")
    if arguments.svg:
        if not results[0].has_rivals:
            raise RaceError("--svg: the first case had no peer to compare with")
        arguments.svg.write_text(chart.draw(results[0], _processor()))
    return all(met for result in results for _, met in result.verdicts())


def main() -> int:
    arguments = _parse_arguments()
    try:
        return 0 if _race(arguments) or not arguments.check else 1
    except (RaceError, OSError) as error:
        print(f"race: {error}", file=sys.stderr)
        return 2
    except KeyboardInterrupt:
        return 130
