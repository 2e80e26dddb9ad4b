import subprocess
import sys

import hocket

PROGRAM = """
import hocket, numpy as np
with hocket.init(timeout=5) as world:
    world.all_reduce_async(np.ones(4), hocket.ReduceOp.avg).wait()
    source: int = world.recv(hocket.resized(np.int32), hocket.any_source).source
    world.broadcast(np.ones(4), root="first")
"""


def run_module(*arguments, folder):
    command = [sys.executable, "-m", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=120)


def test_a_type_checker_finds_only_the_mistake(tmp_path):
    lines = run_module("mypy", "--strict", "-c", PROGRAM, folder=tmp_path).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if "error:" in line] == ["6"], lines


def test_the_stubs_describe_the_module(tmp_path):
    ended = run_module("mypy.stubtest", "--concise", "hocket._native", folder=tmp_path)
    assert ended.returncode == 0, ended.stdout + ended.stderr


def test_every_public_member_has_a_docstring():
    for kind in (hocket.Communicator, hocket.Request, hocket.Tensor):
        for name in (each for each in dir(kind) if not each.startswith("_")):
            lines = (getattr(kind, name).__doc__ or "").splitlines()
            assert [line for line in lines if line and not line.startswith(f"{name}(")], name
