"""The package as a user gets it: installed in a new environment, and run outside the checkout."""

import os
import re
import shutil
import subprocess
import sys
import sysconfig
import venv
from pathlib import Path

import pytest

from ranks import die_with_parent

ROOT = Path(__file__).parents[2]
EXAMPLE = ROOT / "examples/pytorch/fashion_mnist.py"
TORCHRUN = ["-m", "torch.distributed.run", "--standalone", "--local-addr=127.0.0.1"]


class Environment:
    """A new virtual environment. It borrows this one's packages, but never hocket."""

    def __init__(self, folder, without=()):
        self.folder = folder
        venv.create(folder / "venv", symlinks=True)
        self.packages = Path(sysconfig.get_path("purelib", "venv", {"base": folder / "venv"}))
        for source in [path for path in sys.path if path.endswith("site-packages")]:
            for entry in Path(source).iterdir():
                link = self.packages / entry.name
                if not (
                    entry.name.startswith(("hocket", *without))
                    or entry.suffix == ".pth"
                    or link.exists()
                ):
                    link.symlink_to(entry)

    def run(self, *command, fails=False, seconds=120):
        path = f"{self.folder}/venv/bin:{os.environ['PATH']}"
        ended = subprocess.run(
            [self.folder / "venv/bin" / command[0], *command[1:]],
            cwd=self.folder,
            env={**os.environ, "PATH": path},
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            timeout=seconds,
            preexec_fn=die_with_parent,
        )
        assert (ended.returncode != 0) == fails, ended.stdout
        return ended.stdout

    def install(self, *arguments, **options):
        pip = ["python", "-m", "pip", "install", "--no-index", "--no-deps"]
        return self.run(*pip, *arguments, **options)

    def run_example(self, *launcher):
        output = self.run(*launcher, shutil.copy(EXAMPLE, self.folder), "--epochs", "1")
        assert float(re.search(r"epoch 1: test accuracy (.*)%", output)[1]) > 80


@pytest.fixture(scope="module")
def installed(tmp_path_factory):
    (wheel,) = Path(sys.prefix, "wheel").glob("hocket-*.whl")  # From scripts/test-torch.
    environment = Environment(tmp_path_factory.mktemp("installed"))
    environment.install(wheel)
    return environment


def test_the_example_under_hocket_run(installed):
    installed.run_example("hocket", "run", "-n", "2", "python")


def test_the_example_under_torchrun(installed):
    installed.run_example("python", *TORCHRUN, "--nproc-per-node=2")


def test_torchrun_restarts_a_job(installed):
    program = Path(__file__).with_name("restarting.py")
    output = installed.run("python", *TORCHRUN, "--nproc-per-node=2", "--max-restarts=1", program)
    assert re.findall(r"attempt \d: .*", output) == ["attempt 1: 3"] * 2


def test_the_benchmark_runs(installed):
    arguments = ["--rounds=1", "--turn=0.01", "--sizes", "1 KiB"]
    output = installed.run(
        "hocket", "run", "-n", "2", "python", ROOT / "benchmarks/pytorch", *arguments
    )
    assert "all_reduce, 1 KiB" in output
    assert "DDP step" in output


def test_import_is_light_and_another_torch_is_told_what_to_run(installed):
    program = """
import sys, torch.distributed as dist, torch
assert "hocket" in dist.Backend.backend_list and "hocket._native" not in sys.modules
torch.version.__version__ = "2.99.0"
dist.init_process_group("hocket", store=dist.HashStore(), rank=0, world_size=1)"""
    output = installed.run("python", "-c", program, fails=True)
    assert re.search(r"this is torch 2\.99\.0.*\n.* -m pip install --no-build-isolation", output)


def test_a_build_without_torch_is_told_what_to_run(tmp_path):
    build = f"--config-settings=build-dir={tmp_path}/build"
    bare = Environment(tmp_path, without=["torch"])
    output = bare.install("--no-build-isolation", build, ROOT, fails=True)
    assert 'pip install "torch>=2.11" scikit-build-core' in output


def test_installing_from_a_git_url(tmp_path, request):
    if not request.config.getoption("--from-git"):
        pytest.skip("compiles everything again; pass --from-git")
    environment = Environment(tmp_path)
    environment.install("--no-build-isolation", f"git+{ROOT.as_uri()}", seconds=900)
    environment.run_example("hocket", "run", "-n", "2", "python")
