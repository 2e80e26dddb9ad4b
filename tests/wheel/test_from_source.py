"""pip's build, on a machine that lacks the C++ libraries."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
NOTHING_INSTALLED = "-DCMAKE_IGNORE_PATH=/usr/include"


def configure(folder, *options, mirror):
    """In a network of its own, so that only the mirror can answer."""
    command = ["cmake", "-S", ROOT, "-B", folder / "build", "-DHOCKET_WITH_CUDA=OFF", *options]
    return subprocess.run(
        ["unshare", "--map-root-user", "--net", *command],
        env={**os.environ, "HOCKET_DEBIAN_MIRROR": mirror.as_uri()},
        capture_output=True,
        text=True,
    )


def test_pip_fetches_what_is_missing_and_needs_none_of_it_afterwards(tmp_path):
    def run(program, *arguments):
        options = [NOTHING_INSTALLED, "-DHOCKET_WITH_CUDA=OFF", "-DCMAKE_CXX_FLAGS_RELEASE=-O0"]
        options.append("-DOPENSSL_INCLUDE_DIR=/usr/include")  # That one is never fetched.
        variables = {"CMAKE_ARGS": " ".join(options), "PATH": f"{tmp_path}:{os.environ['PATH']}"}
        command = [tmp_path / "venv/bin" / program, *arguments]
        return subprocess.check_output(command, cwd=tmp_path, env=os.environ | variables, text=True)

    (tmp_path / "apt-get").write_text(f"#!/bin/sh\ntouch '{tmp_path}/ran-apt-get'\n")
    (tmp_path / "apt-get").chmod(0o755)
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    shutil.copytree(
        ROOT, tmp_path / "my source", ignore=shutil.ignore_patterns("build*", ".*", "dist")
    )
    run("pip", "install", "scikit-build-core")
    run("pip", "install", "--no-build-isolation", "./my source")
    assert len(list(tmp_path.glob("my source/build/*/hocket/downloads/*"))) == 7  # With nanobind.
    assert not (tmp_path / "ran-apt-get").exists()

    shutil.rmtree(tmp_path / "my source")
    program = "import hocket; world = hocket.init(); print(world.all_gather_object(world.rank))"
    output = run("hocket", "run", "-n", "2", tmp_path / "venv/bin/python", "-c", program)
    assert output.splitlines() == ["[0, 1]"] * 2


@pytest.mark.parametrize("may_download", ["ON", "OFF"])
def test_everything_that_is_missing_is_named_at_once(tmp_path, may_download):
    option = f"-DHOCKET_DOWNLOAD_DEPENDENCIES={may_download}"
    ended = configure(tmp_path, NOTHING_INSTALLED, option, mirror=tmp_path)
    assert ended.returncode != 0
    for package in ("asio", "cli11", "dlpack", "fmt", "hwy", "ssl"):
        assert f"lib{package}-dev" in ended.stderr
    assert ("downloading" in ended.stdout) == (may_download == "ON")


def test_a_file_with_another_hash_is_not_used(tmp_path):
    forged = tmp_path / "pool/main/h/highway/highway_1.2.0.orig.tar.gz"
    forged.parent.mkdir(parents=True)
    forged.write_text("something else")
    ended = configure(tmp_path, NOTHING_INSTALLED, mirror=tmp_path)
    assert ended.returncode != 0
    assert f"{forged.name} is not the pinned file" in ended.stderr
    assert list((tmp_path / "build/downloads").iterdir()) == []


def test_a_folder_that_lacks_its_header_is_refused(tmp_path):
    ended = configure(tmp_path, "-DHOCKET_FMT_INCLUDE_DIR=/typo", mirror=tmp_path)
    assert "HOCKET_FMT_INCLUDE_DIR is /typo, which has no fmt/format.h" in ended.stderr
