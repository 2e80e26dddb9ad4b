"""Whole programs, started as a user starts them, outside the checkout."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from forking import die_with_parent

ROOT = Path(__file__).parents[2]
HOCKET_RUN = ["hocket", "run", "-n", "2", sys.executable]
TORCHRUN = ["torchrun", "--standalone", "--local-addr=127.0.0.1", "--nproc-per-node=2"]


def run(program, *arguments):
    ended = subprocess.run(
        [Path(sys.executable).with_name(program), *arguments],
        cwd="/",
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        timeout=120,
        preexec_fn=die_with_parent,
    )
    assert ended.returncode == 0, ended.stdout
    return ended.stdout


@pytest.mark.parametrize("launcher", [HOCKET_RUN, TORCHRUN], ids=["hocket", "torchrun"])
def test_the_example(launcher):
    output = run(*launcher, ROOT / "examples/pytorch/fashion_mnist.py", "--epochs", "1")
    assert float(re.search(r"epoch 1: test accuracy (.*)%", output)[1]) > 80


def test_the_healing_example_differs_in_six_lines_and_trains_alike():
    paths = [ROOT / f"examples/pytorch/fashion_mnist{form}.py" for form in ("", "_healing")]
    plain, healing = (path.read_text().split('"""')[2].splitlines() for path in paths)
    assert len([line for line in healing if line not in plain]) <= 6
    output = run(*HOCKET_RUN, paths[1], "--epochs", "1")
    assert float(re.search(r"epoch 1: test accuracy (.*)%", output)[1]) > 80


@pytest.mark.parametrize(
    "kind", ["plain", "hook", "static_graph", "find_unused_parameters", "gradient_as_bucket_view"]
)
def test_ddp_heals_and_takes_a_replacement(kind):
    program = Path(__file__).with_name("healing.py")
    output = run("hocket", "run", "-n", "3", "--restarts", "1", sys.executable, program, kind)
    assert output.count("right among 3") == 3, output


def test_torchrun_restarts_a_job():
    output = run(*TORCHRUN, "--max-restarts=1", Path(__file__).with_name("restarting.py"))
    assert re.findall(r"attempt \d: .*", output) == ["attempt 1: 3"] * 2


def test_the_benchmark_runs():
    arguments = ["--rounds=1", "--turn=0.01", "--sizes", "1 KiB"]
    output = run(*HOCKET_RUN, ROOT / "benchmarks/pytorch", *arguments)
    assert "all_reduce, 1 KiB" in output
    assert "DDP step" in output


def test_importing_torch_does_not_load_the_library():
    program = """
import sys, torch.distributed as dist
print("hocket" in dist.Backend.backend_list, "hocket._native" in sys.modules)"""
    assert run("python", "-c", program).splitlines()[-1] == "True False"


def test_being_installed_changes_nothing_for_gloo():
    program = """
import torch.distributed as dist
dist.init_process_group("cpu:gloo", store=dist.HashStore(), rank=0, world_size=1)
print(type(dist.group.WORLD) is dist.ProcessGroup, dist.group.WORLD.name())
dist.destroy_process_group()"""
    assert "True gloo" in run("python", "-c", program).splitlines()


def test_dynamo_may_be_imported_after_the_group_is_made():
    program = """
import sys, torch, torch.distributed as dist
dist.init_process_group("hocket", store=dist.HashStore(), rank=0, world_size=1)
group, was_loaded = dist.new_group(), "torch._dynamo" in sys.modules
add = torch.compile(lambda x: x + dist.get_world_size(group), backend="eager", fullgraph=True)
print(was_loaded, add(torch.ones(())).item())"""
    assert "False 2.0" in run("python", "-c", program).splitlines()
