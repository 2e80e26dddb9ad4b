"""None of these programs calls destroy_process_group."""

import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from forking import die_with_parent

PROGRAMS = [
    "plain", "forked_child", "pending_work", "exception", "exit_code", "ctrl_c", "blocked_daemon",
]  # fmt: skip


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    path = tmp_path_factory.mktemp("endings")
    command = [sys.executable, Path(__file__).with_name("ending.py"), *PROGRAMS]
    env = {**os.environ, "PYTHONPATH": str(Path(__file__).parents[1] / "support")}
    subprocess.run(command, cwd=path, env=env, check=True, timeout=120, preexec_fn=die_with_parent)
    return path


def ending(folder):
    codes = [int((folder / f"ended-{rank}").read_text()) for rank in range(2)]
    return codes, (folder / "stderr").read_text()


@pytest.mark.parametrize("name", ["plain", "forked_child"])
def test_exit_is_silent(folder, name):
    assert ending(folder / name) == ([0, 0], "")


def test_pending_work_and_its_callbacks_finish(folder):
    assert ending(folder / "pending_work") == ([0, 0], "")
    assert [path.read_text() for path in folder.glob("pending_work/sum-*")] == ["2.0", "2.0"]


def test_a_failing_rank_does_not_wait_for_the_others(folder):
    codes, errors = ending(folder / "exception")
    assert codes == [1, 0]
    assert "ZeroDivisionError" in errors


def test_a_rank_that_leaves_early_is_named(folder):
    codes, errors = ending(folder / "exit_code")
    assert codes == [3, 1]
    assert "DistBackendError: hocket: rank 0" in errors


def test_ctrl_c_ends_the_program(folder):
    assert ending(folder / "ctrl_c")[0] == [-signal.SIGINT, 0]


def test_a_blocked_daemon_thread_does_not_spoil_the_exit(folder):
    assert ending(folder / "blocked_daemon")[0] == [0, 0]
