"""The arithmetic of benchmarks/across_hosts, and that it runs. Judges no speed."""

import os
import subprocess
import sys

import pytest

from driver.contenders import ROOT
from driver.network import Shape


def test_shapes_are_read_as_people_type_them():
    assert Shape.parse("3").host_of == (0, 1, 2)
    assert Shape.parse("2 X 2").host_of == (0, 0, 1, 1)
    assert Shape.parse("2x2-dealt").host_of == (0, 1, 0, 1)
    assert Shape.parse("2+1").host_of == (0, 0, 1)
    for text in ("1", "4x0", "999", "2+0", "eight"):
        with pytest.raises(ValueError, match="expected 2 to 250 hosts"):
            Shape.parse(text)


def test_the_limit_is_that_of_the_busiest_port():
    least = {"all_reduce": 8, "reduce": 6, "all_gather": 5, "reduce_scatter": 5, "all_to_all": 9}
    shape = Shape.parse("3+2+1")
    assert {call: shape.least_bytes(call, 6) for call in least} == pytest.approx(least)


@pytest.mark.skipif(os.geteuid() != 0 and os.environ.get("CI") != "true", reason="needs root")
def test_every_call_runs_and_checks_its_results():
    build = os.environ.get("HOCKET_TEST_BUILD", ROOT / "build")
    options = "--shapes 2+1+1 --size 128K --rounds 1 --congestion cubic --round-trip 1"
    command = [sys.executable, ROOT / "benchmarks/across_hosts", "--build", build, *options.split()]
    rows = [
        row for row in subprocess.check_output(command, text=True).splitlines() if "2+1+1" in row
    ]
    assert [row.count("% (") for row in rows] == [3] * 7
