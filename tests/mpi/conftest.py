import os
import subprocess
from pathlib import Path

import pytest

SOURCE = Path(__file__).resolve().parents[2]
BIN = Path(os.environ.get("HOCKET_TEST_BUILD", SOURCE / "build")).resolve() / "bin"


class Jobs:
    source = SOURCE
    bin = BIN

    @staticmethod
    def run(*words, status=0, cwd=None, seconds=300, **variables):
        """The output of a command, which must end with `status`."""
        command = ["timeout", "--kill-after=5", str(seconds), *map(str, words)]
        env = {**os.environ, "HOCKET_TIMEOUT": "60", **variables}
        done = subprocess.run(command, capture_output=True, text=True, cwd=cwd, env=env)
        assert done.returncode == status, done.stdout[-5000:] + done.stderr[-5000:]
        return done.stdout + done.stderr

    def on_hocket(self, ranks, *words, **settings):
        return self.run(BIN / "hocket", "run", "-n", ranks, "--mpi", *words, **settings)

    def on_mpich(self, ranks, *words, **settings):
        launcher = ["mpiexec.mpich", "-hosts", "127.0.0.1", "-n", ranks]
        return self.run(*launcher, *words, UCX_TLS="self,sm", **settings)


@pytest.fixture(scope="session")
def jobs():
    return Jobs()


@pytest.fixture(scope="session")
def clients(jobs):
    """The programs of an environment with mpi4py, mpi4jax, and Intel MPI and its benchmarks."""
    jobs.run(SOURCE / "scripts/venv", "mpi", seconds=600)
    return SOURCE / "build/venv-mpi/bin"
