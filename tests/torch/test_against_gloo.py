"""Every call in every form must give Gloo's results, and fail where a peer is dead.

HOCKET_TEST_SEED picks the arguments. HOCKET_TEST_SECONDS goes on with the next seeds for that long.
"""

import contextlib
import itertools
import os
import random
import time
from datetime import timedelta

import drawn_calls
import pytest
import torch
import torch.distributed as dist
from call_forms import FORMS
from drawn_calls import MESSAGES, Draw

from forking import await_file, fork_ranks, kill_self
from ranks import init

pytestmark = pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::UserWarning")

SEED = int(os.environ.get("HOCKET_TEST_SEED", "1"))
SECONDS = float(os.environ.get("HOCKET_TEST_SECONDS", "0"))


@contextlib.contextmanager
def named(seed, name, call):
    try:
        yield
    except BaseException as error:
        raise AssertionError(f"HOCKET_TEST_SEED={seed}, form {name}, {call.__name__}") from error


def takes_strides(name):
    """In torch 2.11, the functional collectives themselves refuse them."""
    return torch.__version__ >= "2.12" or not ("functional" in name or "compiled" in name)


def both_groups(rank, size, folder):
    init(rank, size, folder)
    gloo = dist.new_group(backend="gloo", timeout=timedelta(seconds=30))
    dist.barrier(gloo)
    dist.barrier()
    return dist.group.WORLD, gloo


def assert_same(ours, theirs):
    for mine, other in zip(*(draw.tensors + draw.results for draw in (ours, theirs)), strict=True):
        if isinstance(other, torch.Tensor):
            torch.testing.assert_close(mine.to_dense(), other.to_dense(), rtol=0, atol=0)
        else:
            assert mine == other
    ours.assert_gaps_are_untouched()


def check_healthy(seed, name):
    form, calls, gloos_form = FORMS[name]
    chance = random.Random(f"{seed} {name}")
    size = chance.choice([1, 2, 2, 2, 3, 3, 3, 4])
    calls = [call for call in calls if size > 1 or call not in MESSAGES]
    calls = chance.sample(calls, len(calls)) * (1 if "compiled" in name else 2)

    def body(rank, folder):
        world, gloo = both_groups(rank, size, folder)
        for index, call in enumerate(calls):
            with named(seed, name, call):
                key = f"{seed} {name} {index}"
                gloos_form(call, theirs := Draw(key, gloo, is_for_gloo=True))
                form(call, ours := Draw(key, world, False, has_strides=takes_strides(name)))
                assert_same(ours, theirs)
        dist.barrier()
        dist.destroy_process_group()

    fork_ranks(size, body)


def check_dead_peer(seed, name):
    """The victim dies while one call waits for it, and then every call is tried."""
    form, calls, gloos_form = FORMS[name]
    chance = random.Random(f"{seed} {name} dead")
    size = chance.choice([2, 2, 3])
    victim = chance.randrange(size)
    witness = (victim + 1) % size  # Every call that is drawn makes it need the victim's data.
    first, *later = chance.sample(calls, len(calls))

    def fails(form, call, group, reason):
        with named(seed, name, call), pytest.raises(RuntimeError, match=reason):
            is_for_gloo = group is not dist.group.WORLD
            form(call, Draw(f"{seed} {name}", group, is_for_gloo, victim, takes_strides(name)))

    def body(rank, folder):
        world, gloo = both_groups(rank, size, folder)
        (folder / f"ready-{rank}").touch()
        if rank == victim:
            for each in range(size):
                await_file(folder / f"ready-{each}")
            time.sleep(0.03)
            kill_self()
        blame = f"hocket: .*rank {victim}"
        if rank == witness:
            fails(form, first, world, blame)
            (folder / "failed").touch()
        await_file(folder / "failed")
        with pytest.raises(dist.DistBackendError):
            dist.barrier()
        for call in later:
            fails(form, call, world, blame)
        # Gloo's survivors would wait for each other, as would its receive from any source.
        if size == 2 and first is not drawn_calls.recv_from_any_source:
            fails(gloos_form, first, gloo, None)

    fork_ranks(size, body, killed=[victim])


@pytest.mark.parametrize("name", FORMS)
def test_healthy(name):
    check_healthy(SEED, name)


@pytest.mark.parametrize("name", FORMS)
def test_with_a_dead_peer(name):
    check_dead_peer(SEED, name)


@pytest.mark.skipif(not SECONDS, reason="HOCKET_TEST_SECONDS is not set")
def test_further_seeds():
    deadline = time.monotonic() + SECONDS
    for seed in itertools.count(SEED + 1):
        for name, check in itertools.product(FORMS, (check_healthy, check_dead_peer)):
            if time.monotonic() > deadline:
                print(f"seeds {SEED} to {seed - 1} passed")
                return
            check(seed, name)
