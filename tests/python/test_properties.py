"""Any call gives NumPy's result and changes no other byte, or an error wherever one is due.

HOCKET_TEST_SEED picks the cases. HOCKET_TEST_SECONDS goes on with the next seeds for that long.
"""

import dataclasses
import itertools
import math
import os
import sys
import time
import traceback

import numpy as np
import pytest
from drawn_arrays import rarely
from drawn_steps import calls, near, result_of, sources_of, steps
from hypothesis import HealthCheck, Phase, given, seed, settings
from hypothesis import strategies as st
from numpy.testing import assert_equal

import hocket
from forking import fork_ranks, kill_self
from worlds import meet

SEED = int(os.environ.get("HOCKET_TEST_SEED", "1"))
SECONDS = float(os.environ.get("HOCKET_TEST_SECONDS", "0"))
sizes = st.sampled_from([2, 2, 3, 3, 4, 1])
channels = st.sampled_from(["shm", "shm", "tcp"])


@dataclasses.dataclass
class Job:
    size: int
    channel: str
    rounds: list  # Of each rank's step.
    mishap: tuple | None  # Which rank, before which round, and whether it dies or only leaves.


@st.composite
def jobs(draw):
    size, rounds = draw(sizes), []
    for call in draw(st.lists(calls(size), min_size=1, max_size=4)):
        made = [call] * size
        if draw(rarely(5)):
            made[draw(st.integers(0, size - 1))] = draw(near(call, size))
        rounds.append([draw(steps(each, rank, size)) for rank, each in enumerate(made)])
    mishap = st.tuples(st.integers(0, size - 1), st.integers(0, len(rounds)), st.booleans())
    return Job(size, draw(channels), rounds, draw(mishap) if draw(rarely(6)) else None)


def outcome_of(action, *arguments):
    try:
        action(*arguments)
    except (ValueError, TypeError) as error:
        return f"refused: {error}"
    except hocket.Error as error:
        return f"{error.code}: {error}"
    return None


def play(job, rank, folder):
    """For each round and then for a barrier: what went wrong if anything, and the memory."""
    outcomes = []
    world = meet(rank, job.size, folder, channel=job.channel)
    for number, step in enumerate([*(each[rank] for each in job.rounds), None]):
        if job.mishap and job.mishap[:2] == (rank, number):
            kill_self() if job.mishap[2] else outcome_of(world.close)
            return outcomes
        memory = step and step.memory()
        trouble = outcome_of(step.make, world, memory) if step else outcome_of(world.barrier)
        outcomes.append((trouble, memory))
        if step and step.call.verb == "batch" and step.must_be_refused():
            world.abort()  # Messages have no numbers, so the others would wait for a second try.
    outcome_of(world.close)
    return outcomes


def fit(one, other, size):
    plain = [
        dataclasses.replace(each.call, shape=math.prod(each.call.shape)) for each in (one, other)
    ]
    shapes = {one.compared_shape(size), other.compared_shape(size)} - {None}
    return (
        plain[0] == plain[1]
        and len(shapes) < 2
        and not one.must_be_refused()
        and not other.must_be_refused()
    )


def is_sound(round, size):
    if all(step.must_be_refused() for step in round):
        return round[0].call.verb != "batch"
    return all(fit(*pair, size) for pair in itertools.product(round, repeat=2))


def check_step(round, rank, trouble, memory):
    step, size = round[rank], len(round)
    assert step.must_be_refused() == bool(trouble and trouble.startswith("refused")), trouble
    expected = step.memory()
    if step.outputs and not step.must_be_refused():
        if trouble:
            result = memory.reshape(-1, step.call.dtype.itemsize)[step.written()]
        else:
            sources = [round[each] for each in sources_of(step.call, rank, size)]
            assert all(fit(step, source, size) for source in sources), "data from an unlike call"
            result = result_of(step, rank, size, sources)
        expected = step.memory_with(result)
    assert_equal(memory, expected)


def check_arrays(job):
    killed = [job.mishap[0]] if job.mishap and job.mishap[2] else []
    results = fork_ranks(job.size, lambda rank, folder: (rank, play(job, rank, folder)), killed)
    is_healthy = not job.mishap and all(is_sound(round, job.size) for round in job.rounds)
    for rank, outcomes in results:
        for round, (trouble, memory) in zip(job.rounds, outcomes, strict=False):
            check_step(round, rank, trouble, memory)
        failures = [each for each, _ in outcomes if each and not each.startswith("refused")]
        assert not any(each.startswith(("timeout", "system")) for each in failures), failures
        if len(outcomes) > len(job.rounds) or is_healthy:
            assert bool(failures) != is_healthy, (rank, failures)


OBJECT_CALLS = ["broadcast", "gather", "scatter", "all_gather", "recv"]


def parcel(number, rank, lengths):
    return [number, rank, *(np.full(length, number + rank, np.uint8) for length in lengths)]


def interrupt_at(line):
    """Raises Ctrl-C's exception at that line, counting those run within an object call."""
    lines = itertools.count()

    def trace(frame, event, argument):
        if event == "line" and next(lines) == line:
            raise KeyboardInterrupt
        return trace

    def enter(frame, event, argument):
        names = {each.f_code.co_name for each, _ in traceback.walk_stack(frame)}
        is_ours = frame.f_globals["__name__"].startswith("hocket")
        return trace if is_ours and names & {"steps", "recv_object"} else None

    sys.settrace(enter)


def make_object_call(world, verb, number, root, lengths):
    """What the call returned, and what it should have."""
    rank, everyones = world.rank, [parcel(number, each, lengths) for each in range(world.size)]
    if verb == "broadcast":
        return world.broadcast_object(everyones[rank], root), everyones[root]
    if verb == "gather":
        return world.gather_object(everyones[rank], root), everyones if rank == root else None
    if verb == "scatter":
        return world.scatter_object(everyones, root), everyones[rank]
    if verb == "all_gather":
        return world.all_gather_object(everyones[rank]), everyones
    if rank != root:
        return world.recv_object(root), everyones[rank]
    for other in set(range(world.size)) - {root}:
        world.send_object(everyones[other], other)
    return None, None


def check_objects(size, channel, verb, root, lengths, victim, line):
    def body(rank, folder):
        world, failures, is_interrupted = meet(rank, size, folder, channel=channel), [], False
        number = 0
        while number < 3:
            if (rank, number, is_interrupted) == (victim % size, 1, False):
                interrupt_at(line)
            try:
                result = make_object_call(world, verb, number, root % size, lengths)
                sys.settrace(None)
                assert_equal(*result)
            except KeyboardInterrupt:
                is_interrupted = True
                number -= verb == "recv"  # Its message must still be there.
            except hocket.Error as error:
                sys.settrace(None)
                failures.append(error.code)
            number += 1
        return is_interrupted, failures, outcome_of(world.barrier)

    interrupted, failures, last = zip(*fork_ranks(size, body), strict=True)
    if not any(interrupted) or verb == "recv":
        assert not any(failures) and not any(last)
    assert set(itertools.chain(*failures)) <= {"aborted", "mismatch"}
    assert all(last) or not any(failures), last


def take_one(world, way, source, tag):
    """Receives the oldest such message, of a size that is not known."""
    if way == "cancel":
        never = world.recv_async(np.empty(1), source, tag=99)
        assert never.cancel()
    if way == "try_probe":
        while not (status := world.try_probe(source, tag)):
            os.sched_yield()
    elif way == "probe":
        status = world.probe(source, tag)
    else:
        requests = [world.recv_async(np.empty(1), source, tag=99)]
        requests.append(world.recv_async(out := hocket.resized(np.int32), source, tag))
        assert hocket.wait_any(requests) == 1 and requests[0].cancel()
        return requests[1].wait(), out.value
    out = np.empty(status.size, np.int32)
    assert world.recv(out, *status) == status
    return status, out


def check_messages(size, channel, messages):
    """However rank 0 asks, it gets the oldest that fits from whoever it is said to be from."""

    def body(rank, folder):
        world = meet(rank, size, folder, channel=channel)
        left = [
            (source % size, tag, length, n) for n, (source, tag, length, *_) in enumerate(messages)
        ]
        sends = [
            world.send_async(np.full(length, number, np.int32), 0, tag)
            for source, tag, length, number in left
            if source == rank
        ]
        for *_, way, is_any_source, is_any_tag, choice in messages if rank == 0 else []:
            source, tag, *_ = left[choice % len(left)]
            status, values = take_one(
                world,
                way,
                hocket.any_source if is_any_source else source,
                hocket.any_tag if is_any_tag else tag,
            )
            assert is_any_source or status.source == source
            due = next(m for m in left if m[0] == status.source and (is_any_tag or m[1] == tag))
            left.remove(due)
            assert (status.tag, status.size) == due[1:3]
            assert_equal(values, np.full(due[2], due[3]))
        hocket.wait_all(sends)
        assert world.try_probe(tag=hocket.any_tag) is None
        world.close()

    fork_ranks(size, body)


messages = st.tuples(
    *(st.integers(0, 3), st.integers(0, 2), st.sampled_from([0, 1, 16_000, 100_000])),
    st.sampled_from(["probe", "try_probe", "wait_any", "cancel"]),
    *(st.booleans(), st.booleans(), st.integers(0, 99)),
)

PROPERTIES = {
    check_messages: (30, [sizes, channels, st.lists(messages, min_size=1, max_size=60)]),
    check_arrays: (120, [jobs()]),
    check_objects: (
        40,
        [
            *(sizes, channels, st.sampled_from(OBJECT_CALLS), st.integers(0, 3)),
            *(st.lists(st.sampled_from([10, 4096, 200_000]), max_size=3), st.integers(0, 3)),
            st.integers(0, 60),
        ],
    ),
}


def try_seed(check, number):
    examples, strategies = PROPERTIES[check]

    @seed(number)
    @settings(
        max_examples=examples,
        deadline=None,
        database=None,
        suppress_health_check=list(HealthCheck),
        phases=[Phase.generate],
    )
    @given(st.tuples(*strategies))
    def run(arguments):
        check(*arguments)

    run()


@pytest.mark.parametrize("check", PROPERTIES)
def test_property(check):
    deadline = time.monotonic() + SECONDS / len(PROPERTIES)
    for number in itertools.count(SEED):
        print(f"HOCKET_TEST_SEED={number}")
        try_seed(check, number)
        if time.monotonic() >= deadline:
            break
