import collections
import dataclasses
import os
import random
import time

import numpy as np
import pytest

import hocket
from forking import assert_interrupted, await_file, fork_ranks, kill_self


def elastic(state, rank, size, folder, **options):
    place = {"init_method": f"file://{folder}/meeting", "rank": rank, "world_size": size}
    return hocket.Elastic(state, **{"timeout": 20, **place, **options})


def invite(job, folder):
    (folder / f"draft-{os.getpid()}").write_text(job.world.invitation())
    (folder / f"draft-{os.getpid()}").rename(folder / "invitation")


def as_newcomer(state, folder):
    await_file(folder / "invitation")
    return hocket.Elastic(state, init_method=(folder / "invitation").read_text(), timeout=20)


@pytest.mark.parametrize("keep_every", [1, 4])
@pytest.mark.parametrize("fatal_step", [0, 5, 9])
def test_a_step_happens_whole_or_not_at_all(fatal_step, keep_every):
    def body(rank, folder):
        weights = np.full(1000, rank)
        state = {"step": 0, "weights": weights}
        with elastic(state, rank, 3, folder, keep_every=keep_every) as job:
            while state["step"] < 10:
                with job.step() as world:
                    weights[:500] += 1
                    if rank == 0 and state["step"] == fatal_step:
                        kill_self()
                    world.barrier()
                    weights[500:] += 1
                    state["step"] += 1
        assert state["weights"] is weights
        return set(weights), job.world.size

    assert fork_ranks(3, body, killed=[0]) == [({10}, 2)] * 2


@dataclasses.dataclass(slots=True)
class Progress:
    losses: list
    best: float = 9.0


class Counter:
    def __init__(self):
        self.counts = np.zeros(2)
        self.unpicklable = lambda: None

    def state_dict(self):
        return {"counts": self.counts}

    def load_state_dict(self, state):
        self.counts = state["counts"]


def test_all_kinds_of_state_are_restored_in_place_and_reach_a_newcomer():
    def start():
        shared = np.zeros(2)
        return {
            "previous": shared,
            "present": shared,
            "pair": [np.zeros(1)] * 2,
            "step": 0,
            "strided": np.zeros((4, 4))[::2, ::-1],
            "nested": {"layers": [np.zeros(3), (np.zeros(2), Counter())]},
            "counter": Counter(),
            "progress": Progress([]),
            "draws": np.random.default_rng(1),
            "dice": random.Random(2),
            "seen": set(),
            "recent": collections.deque(maxlen=2),
            "front": np.zeros(2),
            "back": np.ones(2),
            "grown": np.zeros(0),
        }

    def advance(state, names):
        names["strided"] += names["draws"].random() + names["dice"].random()
        first, (second, counter) = names["nested"]["layers"]
        for each in (first, second, counter.counts, names["counter"].counts):
            each += 1
        names["progress"].losses.append(state["step"])
        names["progress"].best /= 2
        names["seen"].add(state["step"])
        names["recent"].append(state["step"])
        state["front"], state["back"] = state["back"], state["front"]
        state["front"] += state["back"]
        state["grown"] = np.append(state["grown"], 1)
        state[f"late {state['step']}"] = state.pop(f"late {state['step'] - 1}", 0) + 1
        state["previous"] = names["present"].copy()
        names["present"] += state["previous"] + 1
        state["pair"][:] = [state["pair"][0] + 1, state["pair"][1] + 2]
        state.setdefault("twin", state["progress"].losses).append(-1)
        state["step"] += 1

    def describe(state):
        first, (second, counter) = state["nested"]["layers"]
        plain = {
            key: value
            for key, value in state.items()
            if key not in ("nested", "counter", "draws", "dice")
        }
        return repr([plain, first, second, counter.counts, state["counter"].counts])

    def body(rank, folder):
        names = dict(state := start())
        with as_newcomer(state, folder) if rank == 2 else elastic(state, rank, 2, folder) as job:
            invite(job, folder) if rank == 0 else None
            while state["step"] < 6:
                with job.step() as world:
                    while state["step"] == 1 and not world.newcomers():
                        time.sleep(0.01)
                    advance(state, names)
                    if rank == 0 and state["step"] == 4:
                        kill_self()
        return describe(state)

    names = dict(alone := start())
    for _ in range(6):
        advance(alone, names)
    assert fork_ranks(3, body, killed=[0]) == [describe(alone)] * 2


def test_a_newcomer_never_starts_afresh_in_silence():
    def body(rank, folder):
        if rank == 0:
            world = hocket.init()
            (folder / "draft").write_text(world.invitation())
            (folder / "draft").rename(folder / "invitation")
            while not world.newcomers():
                time.sleep(0.01)
            grown = world.grow()
            await_file(folder / "never") if grown.size < 2 else kill_self()
        with pytest.raises(hocket.Error, match="state is lost"), as_newcomer({"step": 0}, folder):
            pass

    fork_ranks(2, body, killed=[0])


def test_a_step_that_always_times_out_is_an_error_and_no_hang():
    def body(rank, folder):
        with pytest.raises(hocket.Error) as caught, elastic({}, rank, 2, folder) as job:
            job.world.set_timeout(0.2)
            while job.world.size == 2:
                with job.step() as world:
                    world.recv(np.zeros(1), 1 - rank)
        assert caught.value.code == "timeout"

    fork_ranks(2, body)


def test_a_loop_that_ends_though_its_last_step_was_undone_is_an_error():
    def body(rank, folder):
        with pytest.raises(hocket.Error, match="undid"), elastic({}, rank, 2, folder) as job:
            job.world.barrier()
            while True:
                with job.step():
                    kill_self() if rank == 1 else None
                    break

    fork_ranks(2, body, killed=[1])


@pytest.mark.parametrize("is_slow", [False, True])
def test_work_after_the_last_step_is_not_lost_in_silence(is_slow):
    def body(rank, folder):
        with pytest.raises(hocket.Error if rank else OSError), elastic({}, rank, 3, folder) as job:
            job.world.barrier()
            job.world.set_timeout(0.5 if is_slow else 20)
            if rank == 0:
                await_file(folder / "ended-1") if is_slow else None
                await_file(folder / "ended-2") if is_slow else None
                raise OSError("cannot save")
        (folder / f"ended-{rank}").touch()

    fork_ranks(3, body)


def test_other_errors_are_not_swallowed():
    def body(rank, folder):
        with (
            pytest.raises(hocket.Error, match="disagree"),
            elastic({}, rank, 2, folder) as job,
            job.step() as world,
        ):
            world.all_reduce(np.zeros(1 + rank))

    fork_ranks(2, body)


def test_misuse_is_named():
    with pytest.raises(TypeError, match="expected a dict"):
        hocket.Elastic([1])
    with pytest.raises(ValueError, match="keep_every"):
        hocket.Elastic({}, keep_every=0)
    with pytest.raises(ValueError, match="not been entered"), hocket.Elastic({}).step():
        pass
    with pytest.raises(TypeError, match="cannot be copied"), hocket.Elastic({"f": lambda: 0}):
        pass
    with pytest.raises(ValueError, match="may be torn"), hocket.Elastic({}) as job:
        with pytest.raises(ZeroDivisionError), job.step():
            print(1 / 0)
        with pytest.raises(ValueError, match="raised an error"), job.step():
            pass


def test_ctrl_c_ends_a_healing():
    def body(rank, folder):
        def fail_and_heal():
            with elastic({}, rank, 2, folder) as job, job.step():
                raise hocket.Error("as from a subgroup", "peer_failed")

        if rank == 0:
            assert_interrupted(fail_and_heal)
            (folder / "done").touch()
            return
        with elastic({}, rank, 2, folder):
            await_file(folder / "done")
            kill_self()

    fork_ranks(2, body, killed=[1])
