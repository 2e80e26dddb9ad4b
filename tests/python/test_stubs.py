import ast
import subprocess
import sys
from pathlib import Path

import hocket

PROGRAM = """
import hocket, numpy as np
with hocket.init(timeout=5) as world:
    world.all_reduce_async(np.ones(4), hocket.ReduceOp.avg).wait()
    source: int = world.recv(hocket.resized(np.int32), hocket.any_source).source
    world.broadcast(np.ones(4), root="first")
"""


CLASSES = (hocket.Communicator, hocket.Request, hocket.Tensor)


def public(names):
    return {name for name in names if not name.startswith("_")}


def test_a_type_checker_finds_only_the_mistake(tmp_path):
    command = [sys.executable, "-m", "mypy", "--strict", "-c", PROGRAM]
    lines = subprocess.run(
        command, cwd=tmp_path, capture_output=True, text=True
    ).stdout.splitlines()
    assert [line.split(":")[1] for line in lines if "error:" in line] == ["6"], lines


def test_the_stubs_name_the_members_that_there_are():
    stubs = ast.parse(Path(hocket.__file__).with_name("_native.pyi").read_text())
    classes = {each.name: each.body for each in stubs.body if isinstance(each, ast.ClassDef)}
    for kind in CLASSES:
        assert public(each.name for each in classes[kind.__name__]) == public(dir(kind))


def test_every_public_member_has_a_docstring():
    for kind in CLASSES:
        for name in public(dir(kind)):
            lines = (getattr(kind, name).__doc__ or "").splitlines()
            assert [line for line in lines if line and not line.startswith(f"{name}(")], name
