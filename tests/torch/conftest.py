import gc
import os

# Ranks are forked from this process, so it must start no pool of threads.
os.environ["OMP_NUM_THREADS"] = "1"
os.environ["GLOO_SOCKET_IFNAME"] = "lo"

# Or else every rank would spend seconds importing it.
import torch._dynamo  # noqa: F401


def pytest_collection_finish():
    gc.freeze()  # Or else every rank's first collection would copy all of torch's pages.


def pytest_addoption(parser):
    parser.addoption(
        "--suite-backend",
        default="hocket",
        help="the backend that PyTorch's own suite is run on, such as gloo for comparison",
    )
