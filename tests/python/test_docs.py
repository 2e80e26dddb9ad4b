import re
import subprocess
import sys
from pathlib import Path

import pytest

from forking import die_with_parent


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_code_in_the_docs(page, tmp_path):
    text = (Path(__file__).parents[2] / page).read_text()
    blocks = re.findall(r"```python\n(.*?)```", text, re.DOTALL)
    assert blocks
    launcher = [Path(sys.executable).with_name("hocket"), "run", "-n", "3"]
    command = [*launcher, sys.executable, "-c", "\n".join(blocks)]
    subprocess.run(command, cwd=tmp_path, check=True, timeout=60, preexec_fn=die_with_parent)
