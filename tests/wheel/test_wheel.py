"""Tests the wheel that scripts/wheel left in dist/. Run it with a Python that the wheel is for."""

import json
import os
import re
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

HERE = Path(__file__).parent
SOURCE = HERE.parents[1]
SYSTEM_LIBRARIES = {
    "ld-linux-x86-64.so.2",
    "libc.so.6",
    "libdl.so.2",
    "libgcc_s.so.1",
    "libm.so.6",
    "libpthread.so.0",
    "librt.so.1",
    "libstdc++.so.6",
}
RELEASE = re.search(r"hocket VERSION (\d+\.\d+)", (SOURCE / "CMakeLists.txt").read_text())[1]
LIBRARY = f"libhocket-{RELEASE}.so"  # So that a program for another release does not load it.
BINARIES = {
    "library": f"hocket/lib/{LIBRARY}",
    "mpi": "hocket/lib/hocket-mpi/libmpi.so.12",
    "module": "hocket/_native.*.so",
    "program": "hocket-*.data/scripts/hocket",
}


def run(*command: object, env: dict[str, str] | None = None) -> str:
    words = [str(word) for word in command]
    done = subprocess.run(words, env=env, cwd="/", capture_output=True, text=True, timeout=300)
    assert done.returncode == 0, f"{' '.join(words)}\n{done.stdout}{done.stderr}"
    return done.stdout


def dynamic_entries(binary: Path, kind: str) -> list[str]:
    return re.findall(rf"\((?:{kind})\).*\[(.*)\]", run("readelf", "--dynamic", binary))


def symbols(binary: Path, which: str) -> list[str]:
    lines = run("nm", "--dynamic", "--extern-only", "--demangle", which, binary).splitlines()
    return [line[19:].partition("@")[0] for line in lines]


@pytest.fixture(scope="module")
def wheel() -> Path:
    wheels = list((SOURCE / "dist").glob("*.whl"))
    assert len(wheels) == 1, f"expected one wheel in dist/ from scripts/wheel, found {wheels}"
    return wheels[0]


@pytest.fixture(scope="module")
def unpacked(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    folder = tmp_path_factory.mktemp("unpacked")
    with zipfile.ZipFile(wheel) as archive:
        archive.extractall(folder)
    return folder


@pytest.fixture(scope="module")
def binaries(unpacked: Path) -> dict[str, Path]:
    return {name: next(unpacked.glob(pattern)) for name, pattern in BINARIES.items()}


@pytest.fixture(scope="module")
def installed(wheel: Path, tmp_path_factory: pytest.TempPathFactory) -> dict[str, str]:
    """The variables of a fresh environment, whose path holds only its own programs."""
    folder = tmp_path_factory.mktemp("venv")
    run(sys.executable, "-m", "venv", folder)
    env = {"PATH": str(folder / "bin"), "HOCKET_TIMEOUT": "60"}
    run("python", "-m", "pip", "install", "--no-index", "--no-cache-dir", wheel, env=env)
    return env


@pytest.fixture(scope="module")
def package_folder(installed: dict[str, str]) -> Path:
    program = "import hocket; print(hocket.__path__[0])"
    return Path(run("python", "-c", program, env=installed).strip())


def test_is_under_15_megabytes(wheel: Path) -> None:
    assert wheel.stat().st_size < 15_000_000


def test_is_manylinux_2_28_or_older(wheel: Path) -> None:
    report = " ".join(run(sys.executable, "-m", "auditwheel", "show", wheel).split())
    verdict = re.search(r'following platform tag: "manylinux_2_(\d+)_x86_64"', report)
    assert verdict, report
    assert int(verdict[1]) <= 28
    assert wheel.name.endswith("manylinux_2_28_x86_64.whl")


def test_has_the_stable_abi_from_python_3_12(wheel: Path, binaries: dict[str, Path]) -> None:
    own = f"cp3{sys.version_info.minor}"
    stable = sys.version_info >= (3, 12)
    assert wheel.name.split("-")[2:4] == (["cp312", "abi3"] if stable else [own, own])
    assert (binaries["module"].name == "_native.abi3.so") == stable


def test_requires_no_python_package(unpacked: Path) -> None:
    metadata = next(unpacked.glob("*.dist-info/METADATA")).read_text().splitlines()
    requirements = [line for line in metadata if line.startswith("Requires-Dist")]
    assert [line for line in requirements if "extra ==" not in line] == []


def test_carries_the_licenses_of_what_is_inside(unpacked: Path) -> None:
    names = {path.parent.name for path in unpacked.glob("*.dist-info/licenses/*/*")}
    assert names >= {
        "asio",
        "cli11",
        "dlpack",
        "fmt",
        "gloo",
        "libfabric",
        "libhwy",
        "mpich",
        "nanobind",
        "nlohmann_json",
        "openssl",
        "robin_map",
    }
    notice = next(unpacked.glob("*.dist-info/licenses/robin_map/LICENSE")).read_text()
    assert notice.startswith("MIT License")
    assert notice.endswith("SOFTWARE.\n")


@pytest.mark.parametrize("name", ["library", "program"])
def test_has_the_openssl_with_long_term_support(binaries: dict[str, Path], name: str) -> None:
    assert set(re.findall(rb"OpenSSL (3\.\d+)\.\d+ ", binaries[name].read_bytes())) == {b"3.5"}


@pytest.mark.parametrize("name", BINARIES)
def test_needs_only_what_every_system_has(binaries: dict[str, Path], name: str) -> None:
    needed = set(dynamic_entries(binaries[name], "NEEDED"))
    assert needed - SYSTEM_LIBRARIES == ({LIBRARY} if name in ("module", "mpi") else set())


@pytest.mark.parametrize("name", BINARIES)
def test_looks_for_libraries_only_beside_itself(binaries: dict[str, Path], name: str) -> None:
    folders = ":".join(dynamic_entries(binaries[name], "RUNPATH|RPATH")).split(":")
    assert [folder for folder in folders if not folder.startswith("$ORIGIN/")] == []


@pytest.mark.parametrize("name", BINARIES)
def test_uses_the_systems_exception_handling(binaries: dict[str, Path], name: str) -> None:
    assert {"__cxa_throw", "std::terminate()"} <= set(symbols(binaries[name], "--undefined-only"))


def test_library_exports_only_hocket(binaries: dict[str, Path]) -> None:
    exported = symbols(binaries["library"], "--defined-only")
    ours = re.compile(r"((typeinfo|typeinfo name|vtable) for )?hocket::")
    assert [name for name in exported if not ours.match(name)] == []
    assert "typeinfo for hocket::Error" in exported


def test_module_exports_only_its_entry(binaries: dict[str, Path]) -> None:
    assert symbols(binaries["module"], "--defined-only") == ["PyInit__native"]


@pytest.mark.parametrize("name", ["library", "program"])
@pytest.mark.parametrize("mark", [b".nv_fatbin", b"ncclCommInitRankConfig", b"PMIx_Fence_nb"])
def test_has_cuda_nccl_and_pmix(binaries: dict[str, Path], name: str, mark: bytes) -> None:
    assert mark in binaries[name].read_bytes()


def test_would_find_pips_nccl(installed: dict[str, str], package_folder: Path) -> None:
    nccl = package_folder.parent / "nvidia/nccl/lib"
    for binary in (package_folder / "lib" / LIBRARY, Path(installed["PATH"], "hocket")):
        search = ":".join(dynamic_entries(binary, "RUNPATH"))
        folders = search.replace("$ORIGIN", str(binary.parent)).split(":")
        assert str(nccl) in map(os.path.normpath, folders)


def test_module_runs_a_job(installed: dict[str, str]) -> None:
    program = "import hocket; world = hocket.init(); print(world.all_gather_object(world.rank))"
    output = run("hocket", "run", "-n", 2, "python", "-c", program, env=installed)
    assert output.splitlines() == ["[0, 1]"] * 2


def test_module_loads_the_libstdcxx_that_its_python_would(installed: dict[str, str]) -> None:
    def loaded_by(statement: str) -> set[str]:
        maps = run("python", "-c", f"{statement}; print(*open('/proc/self/maps'))", env=installed)
        return set(re.findall(r"\S+/libstdc\+\+\S+", maps))

    pythons_own = loaded_by("import ctypes; ctypes.CDLL('libstdc++.so.6')")
    assert len(pythons_own) == 1
    assert loaded_by("import hocket._native") == pythons_own


@pytest.mark.parametrize("channel", ["shm", "tcp", "rdma", "gloo"])
def test_command_runs_a_job(installed: dict[str, str], channel: str) -> None:
    installed = {**installed, "FI_PROVIDER": "tcp"}
    bench = f"hocket bench all_reduce --channel {channel} -b 8 -e 2M -f 512 --iters 3 --json"
    report = json.loads(run("hocket", "run", "-n", 2, *bench.split(), env=installed))
    assert report["ranks"] == 2
    assert [row["wrong"] for row in report["results"]] == [0, 0, 0]


@pytest.mark.parametrize(
    "operation",
    ["reduce", "broadcast", "gather", "scatter", "all_gather", "reduce_scatter", "all_to_all"],
)
def test_the_wheels_own_gloo_gives_right_results(installed: dict[str, str], operation: str) -> None:
    bench = f"hocket bench {operation} -n 3 --channel gloo -b 96 -e 384K -f 64 --iters 3 --json"
    report = json.loads(run(*bench.split(), env=installed))
    assert [row["wrong"] for row in report["results"]] == [0, 0, 0]


@pytest.fixture(scope="module")
def consumer(package_folder: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    build = tmp_path_factory.mktemp("consumer")
    run("cmake", "-S", HERE / "consumer", "-B", build, f"-DCMAKE_PREFIX_PATH={package_folder}")
    run("cmake", "--build", build)
    return build / "consumer"


@pytest.mark.parametrize("channel", ["shm", "tcp", "gloo"])
def test_cpp_consumer(installed: dict[str, str], consumer: Path, channel: str) -> None:
    output = run("hocket", "run", "-n", 2, consumer, env=installed | {"HOCKET_CHANNEL": channel})
    assert output.splitlines() == ["sum 3, caught mismatch, 0 in flight"] * 2


def test_the_race_with_mpi4py_runs_under_mpiexec() -> None:
    launcher = "mpiexec.openmpi --allow-run-as-root --oversubscribe --mca btl self,vader -n 2"
    race = [sys.executable, SOURCE / "benchmarks/python", "--rounds=1", "--turn=0.01"]
    output = run(*launcher.split(), *race, env={**os.environ, "MPI4PY_MPIABI": "openmpi"})
    assert "Geometric mean" in output


def test_mpi4py_gets_our_library_only_when_asked(installed: dict[str, str]) -> None:
    program = (
        "from mpi4py import MPI; print(MPI.Get_library_version()[:6], MPI.COMM_WORLD.allreduce(1))"
    )
    command = [sys.executable, "-c", program]
    assert run("hocket", "run", "-n", 3, "--mpi", *command, env=installed) == "hocket 3\n" * 3
    asking = "import hocket._native, mpi4py; mpi4py.rc.initialize = False; from mpi4py import MPI"
    assert "hocket" not in run(sys.executable, "-c", f"{asking}; print(MPI.Get_library_version())")
