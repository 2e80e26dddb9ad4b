import os
import re
from pathlib import Path

import torch.distributed as dist

from forking import await_file, fork_ranks


def test_the_code_in_the_docs():
    page = (Path(__file__).parents[2] / "docs/pytorch.md").read_text()
    blocks = re.findall(r"```python\n(.*?)```", page, re.DOTALL)
    assert blocks

    def body(rank, folder):
        # As under torchrun, one store is already serving when the ranks start.
        if rank == 0:
            store = dist.TCPStore("127.0.0.1", 0, is_master=True, wait_for_workers=False)
            (folder / "draft").write_text(str(store.port))
            (folder / "draft").rename(folder / "port")
        await_file(folder / "port")
        os.environ.update(
            MASTER_ADDR="127.0.0.1",
            MASTER_PORT=(folder / "port").read_text(),
            RANK=str(rank),
            WORLD_SIZE="2",
            TORCHELASTIC_USE_AGENT_STORE="True",
            TORCHELASTIC_RESTART_COUNT="0",
        )
        exec("\n".join(blocks), {})

    fork_ranks(2, body)
