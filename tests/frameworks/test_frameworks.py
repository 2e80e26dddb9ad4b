"""Unchanged programs on two ranks: HOCKET_REPLACE_GLOO must give the very results of Gloo."""

import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
import torch

from forking import die_with_parent

PROGRAMS = Path(__file__).with_name("programs")
BIN = Path(sys.executable).parent
TORCHRUN = [BIN / "torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]
TORCHRUN.append("--no-python")
MAKERS = ("torch", "hocket")
NOTICE = "HOCKET_REPLACE_GLOO is set"


def run(command, replaces=False):
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1", "HF_HUB_OFFLINE": "1"}
    ended = subprocess.run(
        command,
        cwd=PROGRAMS,
        env={**os.environ, **settings, "HOCKET_REPLACE_GLOO": str(int(replaces))},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=300,
        preexec_fn=die_with_parent,
    )
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


@pytest.mark.parametrize(
    "name", ["trainer", "accelerate", "tp_plan", "lightning", "checkpoint_process"]
)
def test_results_equal_gloos(name, tmp_path):
    if name == "tp_plan":
        save = "import common; common.language_model().save_pretrained(common.FOLDER)"
        run([sys.executable, "-c", save, tmp_path / "model"])
    launcher = [] if name == "lightning" else TORCHRUN  # Lightning starts its own ranks.

    def run_on(maker):
        (folder := tmp_path / maker).mkdir()
        program = [sys.executable, f"with_{name}.py", folder, tmp_path / "model"]
        return run([*launcher, *program], replaces=maker == "hocket")

    with ThreadPoolExecutor() as pool:
        outputs = dict(zip(MAKERS, pool.map(run_on, MAKERS), strict=True))
    results, names = {}, set()
    for maker, output in outputs.items():
        folder = tmp_path / maker
        assert output.count(NOTICE) == int(maker == "hocket"), output
        reports = [torch.load(folder / f"rank-{rank}.pt", weights_only=False) for rank in (0, 1)]
        assert [about["maker"] for about, _ in reports] == [maker] * 2
        names.update(about["name"] for about, _ in reports)
        results[maker] = [result for _, result in reports]
    assert len(names) == 1
    torch.testing.assert_close(results["hocket"], results["torch"], rtol=0, atol=0)
