"""Finds and builds the libraries under test, and knows each one's best settings."""

import re
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parents[2]
NAMES = {
    "openmpi": "Open MPI",
    "mpich": "MPICH",
    "intelmpi": "Intel MPI",
    "oneccl": "oneCCL",
    "deepspeed": "DeepSpeed",
    "gloo": "Gloo",
}
FAMILIES = tuple(NAMES)
MPIS = ("openmpi", "mpich", "intelmpi")
# No system has these, so they come from PyPI.
PACKAGES = {
    "intelmpi": ["impi-rt", "impi-devel"],
    "oneccl": ["impi-rt", "impi-devel", "oneccl", "oneccl-cpu", "oneccl-cpu-devel"],
    "deepspeed": ["deepspeed"],
}
# Of those that lack some.
OPERATIONS = {
    "oneccl": {"all_reduce", "broadcast", "all_gather", "reduce_scatter", "all_to_all"},
    "deepspeed": {"all_reduce"},
}


class RaceError(Exception):
    """Ends the race with its message."""


@dataclass(frozen=True)
class Contender:
    family: str
    target: str  # Its program is build/bin/race_<target>.
    launcher: Path
    version: str = ""
    prefix: Path | None = None

    @property
    def label(self) -> str:
        return f"{NAMES.get(self.family, self.family)} {self.version}".strip()

    @property
    def libfabric(self) -> Path | None:
        library = self.prefix / "lib/libfabric.so.1" if self.prefix else None
        return library if library and library.exists() else None

    def launch_on_fabric(self, ranks: int, libfabric: Path | None) -> list[str]:
        variables = ["env", "FI_PROVIDER=tcp", "FI_TCP_IFACE=lo"]
        variables += [f"LD_PRELOAD={libfabric}"] if libfabric else []
        if self.family == "mpich":
            variables += ["MPIR_CVAR_CH4_NETMOD=ofi", "MPIR_CVAR_NOLOCAL=1"]
            return [*variables, *self.launch_command(ranks, tcp=False, crowded=False)]
        return [*variables, "HOCKET_CHANNEL=rdma", str(self.launcher), "run", "-n", str(ranks)]

    def can_race(self, operation: str, *, tcp: bool, crowded: bool) -> bool:
        # These never yield a core, so with too few they would only be timed waiting.
        if self.family in ("mpich", "oneccl", "deepspeed") and (tcp or crowded):
            return False
        return operation in OPERATIONS.get(self.family, {operation})

    def launch_command(
        self, ranks: int, *, tcp: bool, crowded: bool, on_gloo: bool = False
    ) -> list[str]:
        start = [str(self.launcher), "-n", str(ranks)]
        # On AMD, glibc 2.36 copies with an instruction that crawls at some alignments, which
        # makes MPICH four times slower. The MPIs are spared that; hocket must look after itself.
        mpi = ["env"]
        if "AuthenticAMD" in Path("/proc/cpuinfo").read_text():
            mpi.append(f"GLIBC_TUNABLES=glibc.cpu.x86_rep_movsb_threshold={1 << 40}")
        if self.family == "mpich":
            return [*mpi, "UCX_TLS=self,sm", *start, "-hosts", "127.0.0.1", "-bind-to", "core"]
        if self.family in ("intelmpi", "oneccl"):
            variables = [f"I_MPI_ROOT={self.prefix}", f"I_MPI_FABRICS={'ofi' if tcp else 'shm'}"]
            if self.family == "oneccl":  # Its worker thread would have no core of its own.
                variables += [f"CCL_ROOT={self.prefix}", f"LD_LIBRARY_PATH={self.prefix}/lib"]
                variables += ["CCL_ATL_TRANSPORT=mpi", "CCL_WORKER_OFFLOAD=0", "CCL_KVS_IFACE=lo"]
            if tcp:
                variables += ["FI_PROVIDER=tcp", "FI_TCP_IFACE=lo", "I_MPI_COLL_INTRANODE=pt2pt"]
            if crowded:
                variables += ["I_MPI_PIN=0", "I_MPI_THREAD_YIELD=2", "I_MPI_SPIN_COUNT=1"]
            return [*mpi, *variables, *start, "-hosts", "127.0.0.1", "-bootstrap", "fork"]
        if self.family == "openmpi":
            before_5 = int(self.version.split(".")[0]) < 5
            memory = "vader" if before_5 else "sm"
            settings = {
                "pml": "ob1",
                "btl": f"self,{'tcp' if tcp else memory}",
                "btl_tcp_if_include": "lo",
                "mpi_yield_when_idle": str(int(crowded)),
            }
            if before_5:  # Version 5 refuses to start with this.
                settings["oob_tcp_if_include"] = "lo"
            binding = ["--oversubscribe", "--bind-to", "none"] if crowded else ["--bind-to", "core"]
            flags = [word for setting in settings.items() for word in ("--mca", *setting)]
            return [*mpi, *start, "--allow-run-as-root", *binding, *flags]
        if self.family == "deepspeed":
            return [*mpi, str(self.launcher), "run", *start[1:]]
        if self.family == "gloo":
            # Its network thread spins on a lock of the caller's, so it must not preempt that.
            return ["chrt", "--batch", "0", str(self.launcher), "run", *start[1:]]
        channel = f"HOCKET_CHANNEL={'gloo' if on_gloo else 'tcp' if tcp else 'auto'}"
        return ["env", channel, str(self.launcher), "run", *start[1:]]


def _run(*command: str | Path) -> str:
    done = subprocess.run(command, capture_output=True, text=True, check=False)
    if done.returncode != 0:
        raise RaceError(f"{' '.join(map(str, command))} failed:\n{done.stdout}{done.stderr}")
    return done.stdout


def _identify_mpi(launcher: Path, prefix: Path | None = None) -> Contender:
    if not launcher.exists():
        raise RaceError(f"--mpi: {launcher} is missing; expected the prefix of an MPI")
    text = _run(launcher, "--version")
    number = re.search(r"\d+\.\d+", text)
    version = number.group() if number else "0"
    family, system_target = ("mpich", "mpich") if "HYDRA" in text else ("openmpi", "ompi")
    if "Intel(R) MPI" in text:
        family = "intelmpi"
    target = f"{family}_{version.replace('.', '_')}" if prefix else system_target
    return Contender(family, target, launcher, version, prefix)


def _install(family: str, prefix: Path) -> None:
    print(f"race: installing {NAMES[family]} in {prefix}", file=sys.stderr)
    if family == "deepspeed":
        _run(sys.executable, "-m", "pip", "install", "--no-deps", "--target", prefix, family)
    elif family in PACKAGES:
        _run(sys.executable, "-m", "venv", prefix)
        for package in PACKAGES[family]:  # oneCCL's build for CPUs must replace the other.
            _run(prefix / "bin/pip", "install", "--no-deps", package)
    elif shutil.which("micromamba"):
        _run("micromamba", "create", "-y", "-p", prefix, "-c", "conda-forge", f"{family}>=5")
    else:
        raise RaceError("it comes from conda-forge, and micromamba is missing")


def _identify_package(family: str, build: Path, prefix: Path) -> Contender:
    if family in MPIS:
        return _identify_mpi(prefix / "bin/mpiexec", prefix)
    version = next(prefix.glob(f"**/{family}-*.dist-info")).stem.split("-")[1]
    launcher = prefix / "bin/mpiexec" if family == "oneccl" else build / "bin/hocket"
    return Contender(family, family, launcher, version.rpartition(".")[0], prefix)


def _download(build: Path, families: list[str]) -> list[Contender]:
    if "deepspeed" in families and "avx512bw" not in Path("/proc/cpuinfo").read_text():
        print("race: going on without DeepSpeed, whose kernel needs AVX-512", file=sys.stderr)
        families = [name for name in families if name != "deepspeed"]
    peers = []
    for family in [name for name in families if name != "gloo"]:
        prefix = build / "peers" / family
        try:
            if not (prefix / (family if family == "deepspeed" else "bin/mpiexec")).exists():
                _install(family, prefix)
            peers.append(_identify_package(family, build, prefix))
        except RaceError as error:
            print(f"race: going on without it: {error}", file=sys.stderr)
    return peers


def find_peers(
    build: Path, families: list[str], prefixes: list[Path], downloads: bool
) -> list[Contender]:
    """The system's libraries, and those in `prefixes` or else the newest that can be had."""
    peers = [_identify_mpi(prefix / "bin/mpiexec", prefix) for prefix in prefixes]
    if downloads:
        peers += _download(build, [name for name in families if not (prefixes and name in MPIS)])
    for family in families:
        if family == "gloo":
            peers.append(Contender("gloo", "gloo", build / "bin/hocket"))
        elif launcher := shutil.which(f"mpiexec.{family}"):
            peers.append(_identify_mpi(Path(launcher)))
    # One that no system has is needed only if it was the one asked for.
    optional = set(PACKAGES) if len(families) > 1 else set()
    for family in set(families) - optional - {peer.family for peer in peers}:
        raise RaceError(f"{family} is not installed: run scripts/setup race, or choose --peers")
    by_label = {peer.label: peer for peer in peers if peer.family in families}
    return sorted(by_label.values(), key=lambda peer: (FAMILIES.index(peer.family), peer.version))


def build_programs(build: Path, contenders: list[Contender]) -> None:
    cache = build / "CMakeCache.txt"
    own = [each for each in contenders if each.prefix]
    mpis = ";".join(f"{each.target}={each.prefix}" for each in own if each.family in MPIS)
    others = [
        f"-DHOCKET_RACE_{each.family.upper()}={each.prefix}"
        for each in own
        if each.family not in MPIS
    ]
    fresh = [] if cache.exists() else ["-G", "Ninja", "-DBUILD_TESTING=OFF"]
    print(f"race: building in {build}", file=sys.stderr)
    _run("cmake", "-S", ROOT, "-B", build, f"-DHOCKET_RACE_MPIS={mpis}", *others, *fresh)
    settings = cache.read_text()
    if "CMAKE_BUILD_TYPE:STRING=Rel" not in settings or "HOCKET_SANITIZE:STRING=\n" not in settings:
        raise RaceError(f"--build: {build} is not a plain release build; choose another folder")
    programs = [f"race_{contender.target}" for contender in contenders]
    tools = ["hocket_cli", "race_delay_line", "race_flow_cap"]
    _run("cmake", "--build", build, "--target", *tools, *programs)
