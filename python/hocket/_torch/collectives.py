"""The members of ProcessGroup that move data."""

import inspect
import math
import sys
import threading
import traceback
from typing import Any

import torch.distributed as dist
from torch._C._distributed_c10d import AllgatherOptions

from hocket._native import Verb, any_source
from hocket._torch import dispatching, profiling
from hocket._torch.base import GroupBase, Plan, collective
from hocket._torch.errors import torch_errors
from hocket._torch.options import Options, only, parts_of, shared
from hocket._torch.overlaps import check_coalesced, find_overwritten_sends
from hocket._torch.usual import usually
from hocket._torch.work import Work

_TORCHS_RECV = inspect.unwrap(dist.recv).__code__
_IN_PLACE = ("tensors",)
_APART = ("output_tensors", "input_tensors")


def _pairs(name: str, inputs: list[Any], outputs: list[Any]) -> list[tuple[Any, Any]]:
    if len(outputs) != len(inputs):
        raise ValueError(
            f"hocket: {name}: there are {len(outputs)} outputs, expected one for each of "
            f"{len(inputs)} inputs"
        )
    return list(zip(inputs, outputs, strict=True))


def _rows(name: str, tensor: Any, splits: list[int] | None, ranks: int) -> Any:
    """`tensor` cut along its first dimension into a part for each rank."""
    rows = len(tensor) if tensor.dim() else 1
    if not splits:
        if rows % ranks:
            raise ValueError(
                f"hocket: all_to_all_single: `{name}` has {rows} rows, expected an equal part for "
                f"each of {ranks} ranks"
            )
        return tensor
    if len(splits) != ranks or min(splits) < 0 or sum(splits) != rows:
        raise ValueError(
            f"hocket: all_to_all_single: `{name}_split_sizes` is {list(splits)}, expected {ranks} "
            f"sizes that add up to the {rows} rows of `{name}`"
        )
    whole = shared(tensor).detach()
    return list((whole if whole.dim() else whole.view(1)).split(list(splits)))


def _is_in_torchs_recv() -> bool:
    """For `_transfer`, which that reaches through `irecv` and a method, or else the dispatcher."""
    try:
        if not dispatching.is_in_kernel():
            return sys._getframe(4).f_code is _TORCHS_RECV
    except ValueError:
        return False
    return any(frame.f_code is _TORCHS_RECV for frame, _ in traceback.walk_stack(None))


def _check_apart(tensor: Any, is_send: bool, block: list[Work]) -> None:
    """The block's earlier transfers are under way, so it is too late for a copy."""
    # torch never ends a block that an exception has left, and those in it are waited for singly.
    block[:] = [work for work in block if work.carried is not None or not work.is_message]
    earlier = [work for work in block if work.is_message]
    tensors = [*(work.carried for work in earlier), tensor]
    if find_overwritten_sends(tensors, [*(bool(work.outputs) for work in earlier), not is_send]):
        raise ValueError(
            "hocket: a send and a receive of one coalesced block overlap, expected separate "
            "memory; batch_isend_irecv can swap in place"
        )


class Collectives(GroupBase):
    @usually(Verb.broadcast, dist.BroadcastOptions)
    @collective(Verb.broadcast, _IN_PLACE, ("root",))
    def broadcast(self, options: Options, tensors: Any) -> Plan:
        tensor = only(tensors)
        return [(tensor, None)], [tensor]

    @usually(Verb.all_reduce, dist.AllreduceOptions)
    @collective(Verb.all_reduce, _IN_PLACE, ("op",))
    def allreduce(self, options: Options, tensors: Any) -> Plan:
        tensor = options.scaled_in_place(only(tensors))
        return [(tensor, None)], [tensor]

    @collective(Verb.all_reduce, _IN_PLACE, ("op",))
    def allreduce_coalesced(self, options: Options, tensors: list[Any]) -> Plan:
        check_coalesced("all_reduce", [], tensors)
        return [(options.scaled_in_place(tensor), None) for tensor in tensors], list(tensors)

    @usually(Verb.reduce, dist.ReduceOptions)
    @collective(Verb.reduce, _IN_PLACE, ("root", "op"))
    def reduce(self, options: Options, tensors: Any) -> Plan:
        tensor = only(tensors)
        scale = options.scaled_in_place if options.root == self.own_rank else options.scaled
        return [(scale(tensor), None)], [tensor]

    @collective(Verb.all_gather, _APART)
    def allgather(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        parts = parts_of(outputs)
        return [(only(inputs), parts)], parts

    @usually(Verb.all_gather, AllgatherOptions)
    @collective(Verb.all_gather, ("output", "input"))
    def _allgather_base(self, options: Options, output: Any, source: Any) -> Plan:
        return [(source, output)], [output]

    @collective(Verb.all_gather, ("outputs", "inputs"))
    def allgather_into_tensor_coalesced(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        check_coalesced("all_gather", inputs, outputs)
        return _pairs("all_gather", inputs, outputs), list(outputs)

    @collective(Verb.all_gather, ("output_lists", "input_list"))
    def allgather_coalesced(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        for of_rank in outputs:  # There is a list for each rank, not for each input.
            _pairs("all_gather_coalesced", inputs, of_rank)
        calls = [
            (source, [of_rank[index] for of_rank in outputs]) for index, source in enumerate(inputs)
        ]
        check_coalesced("all_gather", inputs, [parts for _, parts in calls])
        return calls, [output for of_rank in outputs for output in of_rank]

    @collective(Verb.gather, _APART, ("root",))
    def gather(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        parts = parts_of(outputs)
        return [(only(inputs), parts)], parts

    @collective(Verb.gather, ("output", "input"), ("root",))
    def gather_single(self, options: Options, output: Any, source: Any) -> Plan:
        return [(source, output)], [output] if options.root == self.own_rank else []

    @collective(Verb.scatter, _APART, ("root",))
    def scatter(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        output = only(outputs)
        return [(parts_of(inputs), output)], [output]

    @collective(Verb.reduce_scatter, _APART, ("op",))
    def reduce_scatter(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        output = only(outputs)
        return [([options.scaled(part) for part in parts_of(inputs)], output)], [output]

    @usually(Verb.reduce_scatter, dist.ReduceScatterOptions)
    @collective(Verb.reduce_scatter, ("output", "input"), ("op",))
    def _reduce_scatter_base(self, options: Options, output: Any, source: Any) -> Plan:
        return [(options.scaled(source), output)], [output]

    @collective(Verb.reduce_scatter, ("outputs", "inputs"), ("op",))
    def reduce_scatter_tensor_coalesced(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        scaled = [options.scaled(source) for source in inputs]
        check_coalesced("reduce_scatter", scaled, outputs)
        return _pairs("reduce_scatter", scaled, outputs), list(outputs)

    @collective(Verb.all_to_all, _APART)
    def alltoall(self, options: Options, outputs: Any, inputs: Any) -> Plan:
        return [(list(inputs), list(outputs))], list(outputs)

    @collective(Verb.all_to_all, ("output", "input", "output_split_sizes", "input_split_sizes"))
    def alltoall_base(
        self, options: Options, output: Any, source: Any, output_splits: Any, input_splits: Any
    ) -> Plan:
        ranks = self.communicator.size
        outgoing = _rows("input", source, input_splits, ranks)
        return [(outgoing, _rows("output", output, output_splits, ranks))], [output]

    @collective(Verb.barrier, ())
    def barrier(self, options: Options) -> Plan:
        return [(None, None)], []

    # Newer versions of torch have these names.
    all_gather_single = _allgather_base
    all_gather_single_coalesced = allgather_into_tensor_coalesced
    all_to_all_single = alltoall_base
    allreduce_sparse = allreduce
    gather_into_tensor = gather_single
    reduce_scatter_single = _reduce_scatter_base
    reduce_scatter_single_coalesced = reduce_scatter_tensor_coalesced

    def send(self, tensors: list[Any], dstRank: int, tag: int) -> Any:
        if (work := self._pass_on("send", tensors, dstRank, tag)) is not None:
            return work
        return self._transfer("send", only(tensors), dstRank, tag)

    def recv(self, tensors: list[Any], srcRank: int, tag: int) -> Any:
        if (work := self._pass_on("recv", tensors, srcRank, tag)) is not None:
            return work
        if srcRank < 0:  # It would pass for any_source.
            raise ValueError(
                f"hocket: recv: `src` is {srcRank}, expected a rank from 0 to {self.size() - 1}"
            )
        return self._transfer("recv", only(tensors), srcRank, tag)

    def recv_anysource(self, tensors: list[Any], tag: int) -> Any:
        if (work := self._pass_on("recv_anysource", tensors, tag)) is not None:
            return work
        return self._transfer("recvAnySource", only(tensors), any_source, tag)

    recvAnysource = recv_anysource

    def _pass_on(self, method: str, tensors: list[Any], *numbers: int) -> Any:
        """The work, if the message is for another backend or for the dispatcher."""
        if self.others is not None and self.is_for_others(tensors):
            return getattr(self.others, method)(tensors, *numbers)
        if dispatching.is_needed(tensors):
            return dispatching.call(getattr(self.stand_in, method), tensors, *numbers)
        return None

    def _transfer(self, title: str, tensor: Any, peer: int, tag: int) -> Work:
        is_send = title == "send"
        if self.blocks and (block := self.blocks.get(threading.get_ident())):
            _check_apart(tensor, is_send, block)
        start = self.communicator.send_async if is_send else self.communicator.recv_async
        span = profiling.begin(title, [(tensor, None)]) if profiling.is_on() else None
        with torch_errors:
            request = start(carried := shared(tensor), peer, tag)
        work = Work(self, title, [request], [] if is_send else [tensor])
        work.is_message = True
        self.messages += 1
        if self.blocks or not is_send:
            work.carried = carried
        if tensor.is_cuda:
            work.gpu = tensor.device
        if not is_send and _is_in_torchs_recv():
            work.is_blocking_receive = True
        elif not is_send:
            work.is_standing = True
            request.set_timeout(math.inf)
        return self.started(work, span)
