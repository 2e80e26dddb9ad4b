import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.mark.parametrize("way", ["folder", "git", "without isolation"])
def test_pip_builds_it(way, tmp_path, request):
    if not request.config.getoption("--from-source"):
        pytest.skip("compiles everything again; pass --from-source")

    def run(program, *arguments):
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, text=True, timeout=1200)

    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(["git", "clone", "--quiet", ROOT, tmp_path / "source"], check=True)
    if way == "without isolation":
        run("pip", "install", "scikit-build-core")
        run("pip", "install", "--no-build-isolation", "./source")
    else:
        run("pip", "install", "./source" if way == "folder" else f"git+{ROOT.as_uri()}")
    program = "import hocket; world = hocket.init(); print(world.all_gather_object(world.rank))"
    output = run("hocket", "run", "-n", "2", tmp_path / "venv/bin/python", "-c", program)
    assert output.splitlines() == ["[0, 1]"] * 2
