"""Each call of torch.distributed, on random arguments.

A call draws its arguments and returns `start(async_op)`, which gives a Work, a list of them or
None.
"""

import random

import torch
import torch.distributed as dist
import torch.distributed._functional_collectives as functional
from torch.distributed import ReduceOp

FLOATS = [torch.float16, torch.bfloat16, torch.float32, torch.float64]
INTEGERS = [torch.int8, torch.uint8, torch.int32, torch.int64]
GAP = 77


class Draw:
    """Two with one seed draw the same values. Gloo gets strides wrong, so its tensors have none."""

    def __init__(self, seed, group, is_for_gloo, victim=None, has_strides=True):
        self.group, self.rank, self.size = group, group.rank(), group.size()
        self.is_for_gloo, self.victim = is_for_gloo, victim
        self.has_strides = has_strides and not is_for_gloo
        self.may_be_empty = victim is None  # There must be something to wait for.
        self.shared = random.Random(seed)  # The same on every rank.
        self._layouts = random.Random(f"{seed} {self.rank}")
        self._values = torch.Generator().manual_seed(self._layouts.getrandbits(32))
        self.dtype = self.shared.choice(FLOATS + INTEGERS)
        self.tensors, self.backings, self.results = [], [], []

    def shape(self, least_dims=0):
        if self.shared.random() < 0.12:  # Past the limits of small calls and of eager sends.
            return [self.shared.randint(5_000, 40_000), self.shared.randint(1, 3)]
        return [self.count() for _ in range(self.shared.randint(least_dims, 3))]

    def count(self):
        return self.shared.choice([0, 1, 1, 2, 3, 3, 4, 5, 7][not self.may_be_empty :])

    def op(self):
        names = ["SUM", "SUM", "PRODUCT", "MIN", "MAX"]
        return self.shared.choice(names + ["BAND", "BOR", "BXOR"] * (self.dtype in INTEGERS))

    def giver(self):
        return self.shared.randrange(self.size) if self.victim is None else self.victim

    def taker(self):
        return (self.giver() + 1) % self.size

    def tensor(self, shape):
        """Its values are so small that every reduction is exact, in any order."""
        values = torch.randint(0, 4, shape, generator=self._values).to(self.dtype)
        self.tensors.append(self._laid_out(values) if self.has_strides else values)
        return self.tensors[-1]

    def parts(self, shape):
        return [self.tensor(shape) for _ in range(self.size)]

    def _laid_out(self, values):
        if self._layouts.random() < 0.5:
            return values
        order = self._layouts.sample(range(values.dim()), values.dim())
        steps = [self._layouts.choice([1, 1, 2]) for _ in order]
        sizes = [values.shape[dim] * step + 1 for dim, step in zip(order, steps, strict=True)]
        backing = torch.full(sizes, GAP, dtype=self.dtype)
        view = backing[tuple(slice(1, None, step) for step in steps)]
        view = view.permute([order.index(dim) for dim in range(len(order))]).copy_(values)
        self.backings.append((backing, view))
        return view

    def assert_gaps_are_untouched(self):
        for backing, view in self.backings:
            view.fill_(GAP)
            assert backing.eq(GAP).all()


def all_reduce(draw):
    data, op = draw.tensor(draw.shape()), getattr(ReduceOp, draw.op())
    return lambda async_op: dist.all_reduce(data, op, draw.group, async_op)


def all_reduce_of_complex(draw):
    draw.dtype = draw.shared.choice([torch.complex64, torch.complex128])
    data = draw.tensor(draw.shape()).mul_(1 + 2j)
    return lambda async_op: dist.all_reduce(data, ReduceOp.SUM, draw.group, async_op)


def all_reduce_of_sparse(draw):
    draw.dtype = torch.float32
    data = draw.tensor([draw.count() + 1, 3]).to_sparse(draw.shared.randint(1, 2))
    draw.tensors.append(data)
    return lambda async_op: dist.all_reduce(data, ReduceOp.SUM, draw.group, async_op)


def all_reduce_coalesced(draw):
    data, op = [draw.tensor(draw.shape()) for _ in range(3)], getattr(ReduceOp, draw.op())
    options = dist.AllreduceCoalescedOptions()
    options.reduceOp = op
    return lambda async_op: draw.group.allreduce_coalesced(data, options)


def broadcast(draw):
    data, root = draw.tensor(draw.shape()), draw.giver()
    return lambda async_op: dist.broadcast(data, root, draw.group, async_op)


def reduce(draw):
    data, op, root = draw.tensor(draw.shape()), getattr(ReduceOp, draw.op()), draw.taker()
    if draw.is_for_gloo and draw.rank != root:
        data = data.clone()  # It leaves partial results there.
    return lambda async_op: dist.reduce(data, root, op, draw.group, async_op)


def all_gather(draw):
    data, parts = draw.tensor(shape := draw.shape()), draw.parts(shape)
    return lambda async_op: dist.all_gather(parts, data, draw.group, async_op)


def part_and_whole(draw):
    rows, *rest = draw.shape(least_dims=1)
    return draw.tensor([rows, *rest]), draw.tensor([rows * draw.size, *rest])


def all_gather_into_tensor(draw):
    part, whole = part_and_whole(draw)
    return lambda async_op: dist.all_gather_into_tensor(whole, part, draw.group, async_op)


def all_gather_coalesced(draw):
    shapes = [draw.shape(least_dims=1) for _ in range(2)]
    data, *lists = ([draw.tensor(shape) for shape in shapes] for _ in range(draw.size + 1))
    return lambda async_op: draw.group.allgather_coalesced(lists, data)


def gather(draw):
    data, root = draw.tensor(shape := draw.shape()), draw.taker()
    parts = draw.parts(shape) if draw.rank == root else None
    return lambda async_op: dist.gather(data, parts, root, draw.group, async_op)


def scatter(draw):
    data, root = draw.tensor(shape := draw.shape()), draw.giver()
    parts = draw.parts(shape) if draw.rank == root else None
    return lambda async_op: dist.scatter(data, parts, root, draw.group, async_op)


def reduce_scatter(draw):
    data, op = draw.tensor(shape := draw.shape()), getattr(ReduceOp, draw.op())
    parts = draw.parts(shape)
    return lambda async_op: dist.reduce_scatter(data, parts, op, draw.group, async_op)


def reduce_scatter_tensor(draw):
    (part, whole), op = part_and_whole(draw), getattr(ReduceOp, draw.op())
    return lambda async_op: dist.reduce_scatter_tensor(part, whole, op, draw.group, async_op)


def all_to_all(draw):
    outputs, inputs = draw.parts(shape := draw.shape()), draw.parts(shape)
    if not draw.is_for_gloo:
        return lambda async_op: dist.all_to_all(outputs, inputs, draw.group, async_op)

    def by_scattering(async_op):  # Only newer versions of Gloo have it.
        for root, output in enumerate(outputs):
            dist.scatter(output, inputs if root == draw.rank else None, root, draw.group)

    return by_scattering


def splits_and_tensors(draw):
    """The rows that this rank takes and gives, and tensors for both."""
    rest = draw.shape()
    if draw.shared.random() < 0.4:
        rows = draw.size * draw.count()
        return None, None, draw.tensor([rows, *rest]), draw.tensor([rows, *rest])
    table = [[draw.count() for _ in range(draw.size)] for _ in range(draw.size)]
    taken, given = [row[draw.rank] for row in table], table[draw.rank]
    return taken, given, draw.tensor([sum(taken), *rest]), draw.tensor([sum(given), *rest])


def all_to_all_single(draw):
    taken, given, output, data = splits_and_tensors(draw)
    return lambda async_op: dist.all_to_all_single(output, data, taken, given, draw.group, async_op)


def barrier(draw):
    return lambda async_op: dist.barrier(draw.group, async_op)


def ring(draw):
    """What goes to the next rank, that rank, and the same for what comes from the last."""
    outgoing, incoming = draw.tensor(shape := draw.shape()), draw.tensor(shape)
    return outgoing, (draw.rank + 1) % draw.size, incoming, (draw.rank - 1) % draw.size


def send_and_recv(draw):
    (outgoing, after, incoming, before), tag = ring(draw), draw.shared.randrange(1000)

    def start(async_op):
        if async_op:
            received = dist.irecv(incoming, before, draw.group, tag)
            return [received, dist.isend(outgoing, after, draw.group, tag)]
        if draw.rank == 0:
            dist.send(outgoing, after, draw.group, tag)
        draw.results.append(dist.recv(incoming, before, draw.group, tag))
        return dist.send(outgoing, after, draw.group, tag) if draw.rank else None

    return start


def recv_from_any_source(draw):
    draw.may_be_empty = False  # Gloo refuses that here.
    (outgoing, after, incoming, _), tag = ring(draw), draw.shared.randrange(1000, 1 << 20)

    def start(async_op):
        sent = dist.isend(outgoing, after, draw.group, tag)
        draw.results.append(dist.recv(incoming, None, draw.group, tag))
        return sent

    return start


def batch_isend_irecv(draw):
    batch = []
    for tag in range(draw.shared.randint(1, 3)):
        outgoing, after, incoming, before = ring(draw)
        batch.append(dist.P2POp(dist.irecv, incoming, before, draw.group, tag))
        batch.append(dist.P2POp(dist.isend, outgoing, after, draw.group, tag))
    return lambda async_op: dist.batch_isend_irecv(batch)


def monitored_barrier(draw):
    return lambda async_op: dist.monitored_barrier(draw.group)


def objects(draw):
    mine = {"rank": draw.rank, "text": "x" * draw.shared.choice([0, 9, 70_000]) * draw.rank}
    giver, taker, group = draw.giver(), draw.taker(), draw.group

    def start(async_op):
        dist.all_gather_object(everyones := [None] * draw.size, mine, group)
        dist.broadcast_object_list(told := [mine, draw.rank], giver, group)
        gathered = [None] * draw.size if draw.rank == taker else None
        dist.gather_object(mine, gathered, taker, group)
        dist.scatter_object_list(dealt := [None], everyones[::-1], giver, group)
        passed = [mine]
        if draw.rank == giver != taker:
            dist.send_object_list(passed, taker, group)
        elif draw.rank == taker != giver:
            dist.recv_object_list(passed, giver, group)
        draw.results += [everyones, told, gathered, dealt, passed]

    return start


COALESCING = [all_reduce, all_gather_into_tensor, reduce_scatter_tensor]
TRACEABLE = [*COALESCING, all_gather, all_to_all_single]
MESSAGES = [send_and_recv, recv_from_any_source, batch_isend_irecv]
COLLECTIVES = [
    *TRACEABLE, all_reduce_of_complex, all_reduce_of_sparse, all_reduce_coalesced, broadcast,
    reduce, all_gather_coalesced, gather, scatter, reduce_scatter, all_to_all, barrier,
]  # fmt: skip
EVERY_CALL = [*COLLECTIVES, *MESSAGES, monitored_barrier, objects]


# The functional ones return `compute()`, which gives a list of tensors.


def functional_all_reduce(draw):
    data, op = draw.tensor(draw.shape()), draw.op().lower()
    return lambda: [functional.all_reduce(data, op, draw.group)]


def functional_all_reduce_coalesced(draw):
    data, op = [draw.tensor(draw.shape()) for _ in range(2)], draw.op().lower()
    return lambda: functional.all_reduce_coalesced(data, op, draw.group)


def functional_broadcast(draw):
    data, root = draw.tensor(draw.shape()), draw.giver()
    return lambda: [functional.broadcast(data, root, draw.group)]


def functional_all_gather(draw):
    data = draw.tensor(draw.shape(least_dims=1))
    return lambda: [functional.all_gather_tensor(data, 0, draw.group)]


def functional_all_gather_coalesced(draw):
    data = [draw.tensor(draw.shape(least_dims=1)) for _ in range(2)]
    return lambda: functional.all_gather_into_tensor_coalesced(data, draw.group)


def functional_reduce_scatter(draw):
    (_, data), op = part_and_whole(draw), draw.op().lower()
    return lambda: [functional.reduce_scatter_tensor(data, op, 0, draw.group)]


def functional_reduce_scatter_coalesced(draw):
    data, op = [part_and_whole(draw)[1] for _ in range(2)], draw.op().lower()
    return lambda: functional.reduce_scatter_tensor_coalesced(data, op, [0, 0], draw.group)


def functional_all_to_all(draw):
    taken, given, _, data = splits_and_tensors(draw)
    return lambda: [functional.all_to_all_single(data, taken, given, draw.group)]


FUNCTIONAL = [
    functional_all_reduce, functional_all_reduce_coalesced, functional_broadcast,
    functional_all_gather, functional_all_gather_coalesced, functional_reduce_scatter,
    functional_reduce_scatter_coalesced, functional_all_to_all,
]  # fmt: skip
