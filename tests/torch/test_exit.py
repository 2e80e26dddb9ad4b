"""None of these programs calls destroy_process_group."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest

from ranks import die_with_parent


@pytest.fixture
def run(tmp_path):
    def run_scenario(name):
        command = [sys.executable, Path(__file__).with_name("ending.py"), name, tmp_path]
        ended = subprocess.run(
            command, capture_output=True, text=True, timeout=60, preexec_fn=die_with_parent
        )
        print(ended.stderr)
        return [int(code) for code in ended.stdout.split()], ended.stderr

    return run_scenario


@pytest.mark.parametrize("name", ["plain", "forked_child"])
def test_exit_is_silent(run, name):
    assert run(name) == ([0, 0], "")


def test_pending_work_and_its_callbacks_finish(run, tmp_path):
    assert run("pending_work") == ([0, 0], "")
    assert [path.read_text() for path in tmp_path.glob("sum-*")] == ["2.0", "2.0"]


def test_a_failing_rank_does_not_wait_for_the_others(run):
    codes, errors = run("exception")
    assert codes == [1, 0]
    assert "ZeroDivisionError" in errors


def test_a_rank_that_leaves_early_is_named(run):
    codes, errors = run("exit_code")
    assert codes == [3, 1]
    assert "DistBackendError: hocket: rank 0" in errors


def test_ctrl_c_ends_the_program(run):
    assert run("ctrl_c")[0] == [-signal.SIGINT, 0]


def test_a_blocked_daemon_thread_does_not_spoil_the_exit(run):
    assert run("blocked_daemon")[0] == [0, 0]
