import importlib.util
import os
import subprocess
import sys
from pathlib import Path

import fake_gpu


@fake_gpu.needs_doubles
def test_the_wheel_loads_the_nccl_that_pip_brought_even_without_torch():
    program = """
import sys, fake_gpu, hocket
with fake_gpu.doubled(0, 1, with_nccl=False), hocket.init(channel="nccl"):
    print(open("/proc/self/maps").read())
assert "torch" not in sys.modules
"""
    folder = Path(fake_gpu.__file__).parent
    maps = subprocess.check_output([sys.executable, "-c", program], cwd=folder, env={}, text=True)
    (package,) = importlib.util.find_spec("nvidia.nccl").submodule_search_locations
    loaded = {line.split()[-1] for line in maps.splitlines() if "libnccl" in line}
    assert loaded == {os.path.realpath(f"{package}/lib/libnccl.so.2")}
