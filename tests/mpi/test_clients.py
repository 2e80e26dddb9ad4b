"""Other people's programs, as they were released."""

import re

import pytest

REQUIRED = """cco_buf cco_vec cco_obj cco_nb_buf cco_nb_vec p2p_buf p2p_obj p2p_buf_matched
    p2p_obj_matched comm comm_topo group op datatype request status attributes errhandler environ
    msgzero threads util_pkl5"""
FURTHER = "cco_pr_buf cco_pr_vec pack info errorcode address mpimem handle"
OUT = re.compile(r"hocket: MPI_(File|Intercomm|Session|Win)_\w+: this call is outside hocket's")


@pytest.fixture(scope="module")
def mpi4py_sources(jobs, clients, tmp_path_factory):
    folder = tmp_path_factory.mktemp("mpi4py")
    version = jobs.run(clients / "python", "-c", "import mpi4py; print(mpi4py.__version__)").strip()
    pip = jobs.source / "build/uv/bin/pip"
    jobs.run(pip, "download", "--no-deps", "--no-binary=mpi4py", f"mpi4py=={version}", cwd=folder)
    jobs.run("tar", "--extract", "--strip-components=1", "--file", *folder.iterdir(), cwd=folder)
    return folder


@pytest.mark.parametrize(
    ("ranks", "modules", "least"),
    [(2, REQUIRED, 921), (3, REQUIRED, 921), (3, FURTHER, 150)],
    ids=["two", "three", "further"],
)
def test_mpi4py_fails_only_in_calls_that_are_out(
    jobs, clients, mpi4py_sources, ranks, modules, least
):
    suite = ["test/main.py", "--no-builddir", *(f"test_{name}" for name in modules.split())]
    logged = ["sh", "-c", '"$@" >"log.$RANK" 2>&1; true', "sh", clients / "python"]
    jobs.on_hocket(ranks, *logged, *suite, cwd=mpi4py_sources)
    for rank in range(ranks):
        log = (mpi4py_sources / f"log.{rank}").read_text()
        failures = re.split(r"^={70}\n", log, flags=re.MULTILINE)[1:]
        assert [text for text in failures if not OUT.search(text)] == []
        ran = re.search(
            r"^Ran (\d+) tests.*?(?:skipped=(\d+)\))?\s*\Z", log, re.MULTILINE | re.DOTALL
        )
        assert ran, log[-3000:]
        assert int(ran[1]) - int(ran[2] or 0) - len(failures) >= least


@pytest.mark.parametrize(("program", "benchmarks"), [("IMB-MPI1", 19), ("IMB-NBC", 13)])
def test_intels_benchmarks(jobs, clients, program, benchmarks):
    output = jobs.on_hocket(2, clients / program, "-msglog", "16:17", "-iter", 20)
    assert "hocket: " not in output
    assert len(re.findall("^# Benchmarking", output, re.MULTILINE)) == benchmarks
    assert "All processes entering MPI_Finalize" in output


def test_mpi4jax(jobs, clients):
    program = jobs.source / "tests/mpi/with_jax.py"
    output = jobs.on_hocket(3, clients / "python", program, MPI4JAX_NO_WARN_JAX_VERSION="1")
    assert output.count("right on hocket") == 3, output
