"""The race's arithmetic, and that every case runs against the system's peers. Judges no speed."""

import json
import os
import subprocess
import sys
import tempfile
import unittest
from dataclasses import replace
from pathlib import Path
from xml.etree import ElementTree

from driver.cases import CASES
from driver.contenders import ROOT
from driver.results import Result

CASE = {case.name: case for case in CASES}


def race(*arguments):
    build = os.environ.get("HOCKET_TEST_BUILD", ROOT / "build")
    command = [sys.executable, "-B", ROOT / "benchmarks/race", "--build", build]
    return subprocess.run([*command, "--no-conda", *arguments], capture_output=True, text=True)


class Arithmetic(unittest.TestCase):
    def test_ratios_are_taken_within_a_round_against_the_fastest_peer(self):
        times = {
            "hocket": [[1, 10, 2], [4, 4, 4]],
            "one": [[8, 90, 2], [2, 2, 2]],
            "other": [[9, 80, 50], [3, 3, 3]],
        }
        result = Result(replace(CASE["all_reduce"], sizes=(8, 1024)), 2, times)
        self.assertEqual(result.ratios(), [8, 0.5])
        self.assertEqual(
            result.summary(), "mean 2.00 (target 1.8), lowest 0.50 (target 1.3) MISSED"
        )

    def test_different_sizes_are_compared_per_byte(self):
        result = Result(CASE["huge"], 2, {"hocket": [[200]], "plain": [[10]]})
        self.assertEqual(result.ratios(), [0.5])

    def test_async_is_judged_by_the_difference(self):
        result = Result(CASE["async"], 2, {"hocket": [[1.75]], "plain": [[0.25]]})
        self.assertEqual(result.summary(), "1.50 µs extra (target 1 or less) MISSED")


class Command(unittest.TestCase):
    def test_every_case_runs_and_checks_its_results(self):
        names = [case.name for case in CASES if case.ranks <= 3 or case.busy_loops]
        with tempfile.TemporaryDirectory() as folder:
            svg, saved = Path(folder, "chart.svg"), Path(folder, "times.json")
            options = ["--cases", ",".join(names), "--sizes", "8K", "--rounds", "1"]
            done = race(*options, "--svg", svg, "--json", saved)
            self.assertEqual(done.returncode, 0, done.stderr)
            times = json.loads(saved.read_text())
            self.assertEqual(list(times), names)
            labels = set(ElementTree.parse(svg).getroot().itertext())
            self.assertLessEqual({"8 KiB", "hocket", "Gloo", *times["all_reduce"]["us"]}, labels)

    def test_an_unknown_case_is_refused_with_the_choices(self):
        done = race("--cases", "scan")
        self.assertEqual(done.returncode, 2)
        self.assertIn('got "scan", expected some of all_reduce', done.stderr)
