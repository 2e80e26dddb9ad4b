"""Starts each contender's ranks once, and lets the contenders take turns."""

import os
import socket
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, replace
from pathlib import Path

from .cases import Case, Workload
from .contenders import Contender, RaceError

TURN_SECONDS = 0.02
PATIENCE_SECONDS = 120


@dataclass
class Lane:
    """A row of a table: one contender's ranks, waiting to run one workload."""

    label: str
    workload: Workload
    ranks: list[socket.socket]
    log: Path

    def time_calls(self, size: int, calls: int) -> tuple[float, float]:
        """Seconds for `calls` calls with their inputs rewritten, and for the rewriting alone."""
        work = self.workload
        request = f"{work.operation} {work.dtype} {work.count(size)} {work.offset} {work.shared:d}"
        try:
            for rank in self.ranks:
                rank.send(f"{request} {calls}".encode())
            answers = [map(int, rank.recv(256).split()) for rank in self.ranks]
            starts, ends, idle_starts, idle_ends = zip(*answers, strict=True)
        except (OSError, ValueError) as error:
            time.sleep(0.5)  # For the launcher to pass on the reason.
            raise RaceError(f"{self.label} failed at {request}:\n{self.log.read_text()}") from error
        return (max(ends) - min(starts)) / 1e9, (max(idle_ends) - min(idle_starts)) / 1e9

    def calls_per_turn(self, size: int, roots: int) -> int:
        """Warms the lane up. The result is a multiple of `roots`, so that each has its share."""
        calls = roots
        while (seconds := self.time_calls(size, calls)[0]) < TURN_SECONDS / 4:
            calls *= 8
        if seconds < TURN_SECONDS * 4:  # Short enough for first-call costs to have mattered.
            seconds = self.time_calls(size, calls)[0]
        return roots * max(1, round(calls * TURN_SECONDS / seconds / roots))

    def microseconds_per_call(self, size: int, calls: int) -> float:
        # If another process disturbs the rewriting alone, the difference means nothing.
        for _ in range(5):
            with_calls, rewriting = self.time_calls(size, calls)
            if with_calls > rewriting:
                return (with_calls - rewriting) / calls * 1e6
        raise RaceError(f"the machine is too busy to time {self.label}")


def _end(process: subprocess.Popen[bytes]) -> None:
    for ask in (process.poll, process.terminate, process.kill):
        ask()
        try:
            process.wait(5)
        except subprocess.TimeoutExpired:
            continue
        return


@contextmanager
def start_lane(label: str, workload: Workload, command: list[str], ranks: int) -> Iterator[Lane]:
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory(prefix="hocket-race-")))
        listener = stack.enter_context(socket.socket(socket.AF_UNIX, socket.SOCK_SEQPACKET))
        listener.bind(str(folder / "driver"))
        listener.listen(ranks)
        listener.settimeout(0.1)
        lane = Lane(label, workload, [], folder / "log")
        process = subprocess.Popen(
            command,
            env={**os.environ, "RACE_FOLDER": str(folder)},
            stdin=subprocess.DEVNULL,
            stdout=stack.enter_context(lane.log.open("w")),
            stderr=subprocess.STDOUT,
        )
        stack.callback(_end, process)
        deadline = time.monotonic() + PATIENCE_SECONDS
        while len(lane.ranks) < ranks:
            try:
                lane.ranks.append(stack.enter_context(listener.accept()[0]))
                lane.ranks[-1].settimeout(PATIENCE_SECONDS)
            except TimeoutError:
                if process.poll() is not None or time.monotonic() > deadline:
                    raise RaceError(f"{label} did not start:\n{lane.log.read_text()}") from None
        yield lane


@contextmanager
def _busy_loop() -> Iterator[None]:
    """In our session, since the scheduler would keep another's apart. It ends if we are killed."""
    program = f"import os\nwhile os.getppid() == {os.getpid()}: sum(range(100_000))"
    with subprocess.Popen([sys.executable, "-c", program]) as process:
        try:
            yield
        finally:
            process.kill()


def _even_binding(ranks: int) -> list[str]:
    """A wrapper that places an MPI's ranks as `hocket run` would, if that would bind them."""
    cpus = sorted(os.sched_getaffinity(0))
    if ranks % len(cpus) != 0:
        return []
    script = f"shift $((${{PMI_RANK:-$OMPI_COMM_WORLD_RANK}} / {ranks // len(cpus)}))"
    script = f'set -- {" ".join(map(str, cpus))}; {script}; exec taskset -c "$1" "$0"'
    return ["sh", "-c", script]


def time_case(
    case: Case, hocket: Contender, peers: list[Contender], programs: Path, rounds: int
) -> dict[str, list[list[float]]]:
    """Microseconds per call, by lane, size and round. The first lane is ours."""
    crowded = case.ranks + case.busy_loops > len(os.sched_getaffinity(0))
    operation = case.theirs.operation
    rivals = [peer for peer in peers if peer.can_race(operation, tcp=case.tcp, crowded=crowded)]
    if case.only_rival:
        rivals = [rival for rival in rivals if rival.family == case.only_rival]
    if case.on_fabric:
        rivals = [rival for rival in rivals if rival.libfabric][-1:]
    entries: list[tuple[str, Contender, Workload, list[str]]] = [("hocket", hocket, case.ours, [])]
    if case.through_mpi:
        entries = [("hocket", replace(hocket, target="mpich"), case.ours, ["--mpi"])]
    if case.against_plain:
        entries.append(("plain all_reduce", hocket, case.theirs, []))
    else:
        entries.extend((rival.label, rival, case.theirs, []) for rival in rivals)
        if crowded and (binding := _even_binding(case.ranks)):
            mpis = [rival for rival in rivals if rival.family != "gloo"]
            entries.extend((f"{mpi.label}, bound", mpi, case.theirs, binding) for mpi in mpis)
    roots = case.ranks if case.ours.operation in ("broadcast", "gather", "scatter") else 2

    with ExitStack() as stack:
        lanes = []
        for label, contender, workload, wrapper in entries:
            command = contender.launch_command(
                case.ranks, tcp=case.tcp, crowded=crowded, on_gloo=case.on_gloo
            )
            if case.on_fabric:
                libfabric = rivals[0].libfabric if rivals else None
                command = contender.launch_on_fabric(case.ranks, libfabric)
            command += [*wrapper, str(programs / f"race_{contender.target}")]
            lanes.append(stack.enter_context(start_lane(label, workload, command, case.ranks)))
        for _ in range(case.busy_loops):
            stack.enter_context(_busy_loop())

        times: dict[str, list[list[float]]] = {lane.label: [] for lane in lanes}
        for size in case.sizes:
            turns = [(lane, lane.calls_per_turn(size, roots)) for lane in lanes]
            for by_size in times.values():
                by_size.append([])
            for _ in range(rounds):
                for lane, calls in turns:
                    times[lane.label][-1].append(lane.microseconds_per_call(size, calls))
                turns.append(turns.pop(0))  # Nobody is always first.
        return times
