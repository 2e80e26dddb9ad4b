"""PyTorch's own tests of a backend, from the installed torch.

They choose by the backend's name what to skip, so they are told "gloo", or "mpi" for all_to_all,
while every group is ours.
"""

import functools
import importlib.util
import os
import re
import sys
import unittest
from unittest import mock

import pytest
import torch.distributed as dist
from torch.testing._internal.common_distributed import TEST_SKIPS

from forking import fork_ranks
from ranks import init

# These ask for the backend's name, which is how torch keeps monitored_barrier to Gloo.
LEFT_OUT = re.compile(r"monitored_barrier|test_get_backend|test_ddp_logging_data_cpu")
NEEDS_GPU = re.compile(r"cuda|nccl|multigpu")
# A test may skip itself only for want of a GPU or torchvision, or if PyTorch has turned it off.
EXCUSE = re.compile(r"(?i)accelerator|cuda|gpu|nccl|torchvision|github\.com|flakiness|failing")
SKIP_REASONS = {skip.exit_code: reason for reason, skip in TEST_SKIPS.items()}


def settings(told, size):
    return {"BACKEND": told, "WORLD_SIZE": str(size), "INIT_METHOD": "file://"}


@functools.cache
def load_suite(told, size):
    """A copy of the module for each setting, since it reads them as it is imported."""
    spec = importlib.util.find_spec("torch.testing._internal.distributed.distributed_test")
    suite = importlib.util.module_from_spec(spec)
    with mock.patch.dict(os.environ, settings(told, size)):
        spec.loader.exec_module(suite)
    suite.PROFILING_SUPPORTED_BACKENDS.append("hocket")
    suite.SEND_RECV_PROFILING_SUPPORTED_BACKENDS.append("hocket")
    suite.Case = type("Case", (suite.TestDistBackend, suite.DistributedTest._DistTestBase), {})
    return suite


def substitute(function, backend):
    """`function`, with `backend` for whichever one the caller names."""
    return lambda *args, **options: function(*args, **{**options, "backend": backend})


def run_case(name, told, size, backend):
    """Why the test skipped itself, or None if it passed."""
    suite = load_suite(told, size)
    test = getattr(suite.Case, name)
    if getattr(test, "__unittest_skip__", False):
        return test.__unittest_skip_why__
    if reason := getattr(test, "_skipped_reason", None):
        return reason

    def body(rank, folder):
        sys.modules[suite.__name__] = suite  # Its classes are pickled.
        os.environ.update(settings(told, size), TEMP_DIR=str(folder))
        for each in ("barrier", "test_dir"):
            (folder / each).mkdir(exist_ok=True)
        suite.INIT_METHOD = f"file://{folder}/second-store"
        case = suite.Case(name)
        case.rank = rank
        init(rank, size, folder, backend, seconds=60)
        dist.init_process_group = substitute(dist.init_process_group, backend)
        dist.new_group = substitute(dist.new_group, backend)
        case._barrier()
        try:
            getattr(case, name)()
        except unittest.SkipTest as skip:
            return str(skip)
        except SystemExit as end:
            return SKIP_REASONS[end.code]
        case._barrier()
        dist.destroy_process_group()

    return next(filter(None, fork_ranks(size, body)), None)


NAMES = [
    name
    for name in dir(load_suite("gloo", 3).Case)
    if name.startswith("test_") and not LEFT_OUT.search(name) and not NEEDS_GPU.search(name)
]


def test_the_suite_was_found():
    assert len(NAMES) > 200


@pytest.mark.parametrize("name", NAMES)
def test_suite(name, request):
    backend = request.config.getoption("--suite-backend")
    told = "mpi" if "all_to_all" in name else "gloo"
    for size in (3, 8, 4):  # Some tests ask for more ranks, and one for exactly four.
        if not (reason := run_case(name, told, size, backend)):
            return
        if EXCUSE.search(reason):
            pytest.skip(reason)
    pytest.fail(f"it skipped itself: {reason}")
