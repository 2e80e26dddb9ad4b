"""Reads the arguments of ProcessGroup's methods, which each take a struct or its members."""

from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist

from hocket._native import Tensor

_OPS = dist.ReduceOp.RedOpType
# A ReduceOp's hash is its kind, and is the quickest way to that.
OP_NAMES = {
    hash(dist.ReduceOp(_OPS.SUM)): "sum",
    hash(dist.ReduceOp(_OPS.AVG)): "avg",
    hash(dist.ReduceOp(_OPS.PRODUCT)): "product",
    hash(dist.ReduceOp(_OPS.MIN)): "min",
    hash(dist.ReduceOp(_OPS.MAX)): "max",
    hash(dist.ReduceOp(_OPS.BAND)): "bit_and",
    hash(dist.ReduceOp(_OPS.BOR)): "bit_or",
    hash(dist.ReduceOp(_OPS.BXOR)): "bit_xor",
}
NO_TIME = timedelta()
HAS_CONFIG = hasattr(dist.AllreduceOptions, "config")


class Options:
    root: int | None = None
    op: str | None = None
    factor: Any = None  # Of PREMUL_SUM.
    timeout = NO_TIME
    is_async = True

    def __init__(
        self, members: tuple[str, ...], values: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        """`members` names what the method takes before `timeout`, in place of a struct."""
        struct: Any = named.get("opts") if named and not values else values[0] if values else None
        is_async = getattr(struct, "asyncOp", None)
        if is_async is None:
            self._read_members(members, values, named)
            return
        self.is_async = is_async
        if (timeout := struct.timeout) > NO_TIME:
            self.timeout = timeout
        if "op" in members:
            self._read_op(struct.reduceOp)
        if "root" in members:
            self.root = struct.rootRank
            if getattr(struct, "rootTensor", 0):
                raise ValueError(f"hocket: `rootTensor` is {struct.rootTensor}, expected 0")
        if HAS_CONFIG and getattr(struct, "config", None) is not None:
            raise NotImplementedError(f"hocket: `config` is {struct.config!r}, expected None")

    def _read_members(
        self, members: tuple[str, ...], values: tuple[Any, ...], named: dict[str, Any]
    ) -> None:
        names = (*members, "timeout")
        given = {**dict(zip(names, values, strict=False)), **named}
        if len(values) > len(names) or given.keys() - {*names, "opts"}:
            raise TypeError(f"hocket: expected `opts`, or {', '.join(names)}")
        if "op" in members:
            self._read_op(given.get("op", _OPS.SUM))
        if "root" in members:
            self.root = given.get("root", 0)
        self.timeout = max(given.get("timeout") or NO_TIME, NO_TIME)

    def _read_op(self, op: Any) -> None:
        self.op = OP_NAMES.get(hash(op))
        if self.op is None and type(op) is dist.ReduceOp and op == _OPS.PREMUL_SUM:
            self.op, self.factor = "sum", op.__getstate__()[1]
        elif self.op is None:
            raise ValueError(f"hocket: `op` is {op}, expected a ReduceOp such as ReduceOp.SUM")

    def scaled(self, tensor: Any) -> Any:
        if self.factor is None:
            return tensor
        return self.scaled_in_place(tensor.detach().clone(memory_format=torch.contiguous_format))

    def scaled_in_place(self, tensor: Any) -> Any:
        if self.factor is None:
            return tensor
        if not (tensor.is_floating_point() or tensor.is_complex()):
            raise ValueError(
                f"hocket: `op` is PREMUL_SUM on a tensor of {tensor.dtype}, expected floating point"
            )
        factor = self.factor
        if isinstance(factor, torch.Tensor):
            factor = factor.detach().reshape(()).to(tensor.device)
        (tensor._values() if tensor.is_sparse else tensor.data).mul_(factor)
        return tensor


def only(items: Any) -> Any:
    """The one item of an argument that torch passes as a list for historical reasons."""
    if isinstance(items, torch.Tensor):
        return items
    if len(items) != 1:
        raise ValueError(
            f"hocket: the call has {len(items)} tensors or lists of tensors, expected one"
        )
    return items[0]


def parts_of(lists: Any) -> list[Any]:
    """The same for a list with a tensor for each rank, which ranks but the root may leave out."""
    return list(lists if not lists or isinstance(lists[0], torch.Tensor) else only(lists))


def shared(tensor: Any) -> Any:
    """A tensor, or a list of them, as the Python API takes it."""
    if tensor is None or (type(tensor) is torch.Tensor and tensor.layout is torch.strided):
        return tensor
    if isinstance(tensor, list):
        return [shared(each) for each in tensor]
    if tensor.is_sparse:
        return Tensor.sparse_coo(tensor._indices(), tensor._values(), tensor.shape)
    if tensor.layout is not torch.strided:
        raise NotImplementedError(
            f"hocket: the tensor's layout is {tensor.layout}, expected strided or sparse_coo"
        )
    # The result of a functional collective is a promise of a tensor.
    return tensor.trigger_wait() if hasattr(tensor, "trigger_wait") else tensor


def assign_sparse(target: Any, source: Tensor, is_coalesced: bool) -> None:
    indices, values = torch.from_dlpack(source.indices()), torch.from_dlpack(source.values())
    with torch.inference_mode(target.is_inference()), torch.no_grad():
        target.copy_(
            torch.sparse_coo_tensor(
                indices, values, target.shape, is_coalesced=is_coalesced, check_invariants=False
            )
        )
    if target.is_cuda:
        torch.cuda.current_stream(target.device).synchronize()  # The waiter may be on another.
