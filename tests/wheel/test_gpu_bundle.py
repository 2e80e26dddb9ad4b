"""How the GPU bundle's script treats the wheel and the cases that it is given."""

import os
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest


@pytest.fixture
def bundle(tmp_path):
    shutil.copy(Path(__file__).parents[1] / "gpu/run-bundle", tmp_path / "run")
    for folder in "bin", "torch", "packages/torch":
        (tmp_path / folder).mkdir(parents=True)
    return tmp_path


def run_bundle(bundle, *arguments):
    path = f"{Path(sys.executable).parent}:{os.environ['PATH']}"
    variables = {"PATH": path, "PYTHONPATH": str(bundle / "packages")}
    command = [bundle / "run", "--doubles", "--logs", bundle / "logs", *arguments]
    return subprocess.run(command, env=variables, capture_output=True, text=True, timeout=60)


@pytest.mark.parametrize("tags", ["cp39-cp39", "cp399-abi3"])
def test_a_wheel_for_another_python_is_refused(bundle, tags):
    zipfile.ZipFile(bundle / f"torch/hocket-1-{tags}-manylinux_2_28_x86_64.whl", "w").close()
    ended = run_bundle(bundle, "torch")
    assert ended.returncode != 0
    assert f"the wheel is for {tags}" in ended.stdout


@pytest.mark.parametrize(("stages", "cases"), [([], 6 + 2 + 2), (["nccl"], 6 + 6 + 6)])
def test_a_whole_run_thins_out_the_cases_of_nccl(bundle, stages, cases):
    for name in "gpu", "conformance", "sparse":
        program = bundle / f"bin/{name}_test"
        program.write_text(f"#!/bin/sh\necho {name}.; printf '  %s/nccl\\n' a b c d e f\n")
        program.chmod(0o755)
    run_bundle(bundle, *stages)
    verdicts = (bundle / "logs/verdicts.tsv").read_text().splitlines()
    assert sum(line.startswith("nccl\tpassed") for line in verdicts) == cases
