"""Checks that the native module fits the torch that is running."""

import json
import shlex
import sys
from importlib import metadata
from pathlib import Path


def require_torch_version(running: str) -> None:
    """torch's C++ interface changes from one version to the next."""
    built_for = Path(__file__).with_name("torch_version.txt").read_text().strip()
    if running != built_for:
        raise ImportError(
            f"hocket was built for torch {built_for}, but this is torch {running}. Rebuild it:\n"
            f"  {shlex.quote(sys.executable)} -m pip install --no-build-isolation --no-deps "
            f"--no-cache-dir --force-reinstall {_source()}"
        )


def _source() -> str:
    """Where pip got the package, as pip would be told it again."""
    origin = json.loads(metadata.distribution("hocket").read_text("direct_url.json") or "{}")
    if vcs := origin.get("vcs_info"):
        return shlex.quote(f"{vcs['vcs']}+{origin['url']}@{vcs['commit_id']}")
    if "dir_info" in origin:
        return shlex.quote(origin["url"])
    return "SOURCE\nwhere SOURCE is hocket's source folder or git URL."
