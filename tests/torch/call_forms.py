"""The ways to make a call and await it. Each `form(call, draw)` returns once it has ended."""

import functools
import time
from datetime import timedelta

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as funcol
from drawn_calls import COALESCING, COLLECTIVES, EVERY_CALL, FUNCTIONAL, MESSAGES, TRACEABLE
from torch.utils._python_dispatch import TorchDispatchMode


def works_of(started):
    works = [] if started is None else started if isinstance(started, list) else [started]
    assert all(isinstance(work, dist.Work) for work in works)
    return works


def blocking(call, draw):
    for work in works_of(call(draw)(False)):
        work.wait()


def waited(call, draw):
    for work in works_of(call(draw)(True)):
        assert work.wait()


def waited_within_a_limit(call, draw):
    for work in works_of(call(draw)(True)):
        assert work.wait(timedelta(seconds=60))


def polled(call, draw):
    for work in works_of(call(draw)(True)):
        while not work.is_completed():
            time.sleep(0.0005)
        if error := work.exception():
            raise error


def by_future(call, draw):
    for work in works_of(call(draw)(True)):
        work.get_future().then(lambda done: done.value()).wait()


def by_all_futures(call, draw):
    torch.futures.wait_all([work.get_future() for work in works_of(call(draw)(True))])


def in_a_callback(call, draw):
    start = call(draw)
    first = dist.barrier(draw.group, async_op=True).get_future()
    first.then(lambda _: [work.wait() for work in works_of(start(True))]).wait()


def boxed(call, draw):
    """As C++ holds it, with nothing left in Python."""
    for box in [work.boxed() for work in works_of(call(draw)(True))]:
        work = dist.Work.unbox(box)
        work.wait() if draw.shared.random() < 0.5 else work.get_future().wait()


def in_flight(call, draw):
    start = call(draw)
    with funcol.allow_inflight_collective_as_graph_input_ctx():
        start(True)
        for tensor in draw.tensors:
            torch.ops._c10d_functional.wait_tensor(tensor)


def three_of(call, draw):
    """torch gives a whole block the op of its first call."""
    op = draw.op()
    draw.op = lambda: op
    starts = [call(draw) for _ in range(1 if call in MESSAGES else 3)]
    return lambda async_op: [work for start in starts for work in works_of(start(async_op))]


def coalesced(call, draw):
    start, is_async = three_of(call, draw), draw.shared.random() < 0.5
    device = torch.device("cpu") if call not in COALESCING or draw.shared.random() < 0.5 else None
    with dist._coalescing_manager(draw.group, device, is_async) as block:
        start(True)
    block.wait()


def one_by_one(call, draw):
    for work in three_of(call, draw)(True):
        work.wait()


def functional(call, draw):
    draw.results += [result + 0 for result in call(draw)()]


def compile_anew(function):
    torch._dynamo.reset()
    return torch.compile(function, backend="aot_eager", fullgraph=True)


def compiled(call, draw):
    compile_anew(call(draw))(False)


def compiled_functional(call, draw):
    draw.results += [result + 0 for result in compile_anew(call(draw))()]


class Passing(TorchDispatchMode):
    def __torch_dispatch__(self, operator, types, args=(), kwargs=None):
        return operator(*args, **kwargs or {})


def under_a_mode(form):
    @functools.wraps(form)
    def run(call, draw):
        with Passing():
            form(call, draw)

    return run


# Gloo's sends and receives have no futures, and torch does not register sparse tensors or barriers.
DENSE = [
    call for call in COLLECTIVES if "sparse" not in call.__name__ and call.__name__ != "barrier"
]

# The form, its calls, and the form in which Gloo gives the right results.
FORMS = {
    "blocking": (blocking, EVERY_CALL, blocking),
    "async": (waited, EVERY_CALL, waited),
    "limited": (waited_within_a_limit, EVERY_CALL, waited),
    "polled": (polled, EVERY_CALL, waited),
    "future": (by_future, EVERY_CALL, waited),
    "wait_all": (by_all_futures, EVERY_CALL, waited),
    "callback": (in_a_callback, EVERY_CALL, waited),
    "boxed": (boxed, COLLECTIVES, waited),
    "in_flight": (in_flight, DENSE, waited),
    "coalesced": (coalesced, [*COLLECTIVES, *MESSAGES], one_by_one),
    "functional": (functional, FUNCTIONAL, functional),
    "mode_blocking": (under_a_mode(blocking), EVERY_CALL, under_a_mode(blocking)),
    "mode_async": (under_a_mode(waited), EVERY_CALL, under_a_mode(waited)),
    "mode_limited": (under_a_mode(waited_within_a_limit), EVERY_CALL, waited),
    "mode_polled": (under_a_mode(polled), EVERY_CALL, waited),
    "mode_future": (under_a_mode(by_future), EVERY_CALL, waited),
    "mode_coalesced": (under_a_mode(coalesced), [*COLLECTIVES, *MESSAGES], one_by_one),
    "mode_functional": (under_a_mode(functional), FUNCTIONAL, under_a_mode(functional)),
    "compiled": (compiled, TRACEABLE, blocking),
    "compiled_functional": (compiled_functional, FUNCTIONAL, functional),
}
