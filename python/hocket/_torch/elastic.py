"""Makes torch's default group the world of an elastic job."""

import gc
import math
import os
from datetime import timedelta
from typing import Any

import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel
from torch.utils.data import DistributedSampler

import hocket
from hocket._errors import Error
from hocket._native import Communicator, invites_to_elastic_job
from hocket._torch.adaptations import ddp_models
from hocket._torch.changing import ChangingGroup
from hocket._torch.group import Group


def _start_afresh(model: DistributedDataParallel) -> None:
    """A reducer holds a broken step's leavings, and has learnt a layout that newcomers lack."""
    own: Any = model
    own.reducer._remove_autograd_hooks()
    own._has_rebuilt_buckets = own._static_graph_delay_allreduce_enqueued = False
    own.require_forward_param_sync = own.require_backward_grad_sync = True
    parameters, are_sparse = own._build_params_for_reducer()
    names = own._build_debug_param_to_name_mapping(parameters)
    own._ddp_init_helper(parameters, are_sparse, names, own.static_graph)
    if own.static_graph:
        own.reducer._set_static_graph()
        own.logger._set_static_graph()
    for hook, state in own._comm_hooks:
        dist._register_comm_hook(own.reducer, state, hook)


def _deal_again(sampler: "DistributedSampler[Any]", rank: int, size: int) -> None:
    share = len(sampler.dataset) / size
    sampler.rank, sampler.num_replicas = rank, size
    sampler.num_samples = math.floor(share) if sampler.drop_last else math.ceil(share)
    sampler.total_size = sampler.num_samples * size


def _drop_leavings(item: Any) -> None:
    if isinstance(item, torch.nn.Module | torch.optim.Optimizer):
        item.zero_grad(set_to_none=True)
    elif isinstance(item, torch.Tensor) and item.is_leaf:
        item.grad = None
    elif isinstance(item, torch.amp.GradScaler):
        getattr(item, "_per_optimizer_states", {}).clear()


class DefaultWorld:
    def __init__(self, group: Group, timeout: float | timedelta | None) -> None:
        if group.others is not None or type(group) not in (Group, ChangingGroup):
            raise ValueError(
                "hocket: Elastic can heal only a default group that has no other backend, and was "
                "made without `enable_reconfigure`"
            )
        if timeout is not None:
            group.set_timeout(
                timeout if isinstance(timeout, timedelta) else timedelta(seconds=timeout)
            )
        group.__class__ = ChangingGroup
        self._group: Any = group
        self.communicator = self._adapted_to = group.communicator
        if invites_to_elastic_job(os.environ.get("HOCKET_INIT_METHOD", "")):
            self.communicator = hocket.init(timeout=group.timeout)

    def move_to(self, communicator: Communicator) -> None:
        self.communicator = communicator
        if communicator is not self._group.communicator:
            self._group.leave_communicators()
            self._group.adopt(communicator)

    def adapt(self, objects: list[Any]) -> None:
        """Fits what the program has made to the group as it is now."""
        group = self._group
        for model in list(ddp_models):
            if model.process_group is group and self._adapted_to is not self.communicator:
                _start_afresh(model)
            elif model.process_group is not group and any(each is model for each in objects):
                raise ValueError("hocket: Elastic can heal DDP only on the default group")
        if (before := self._adapted_to) is self.communicator:
            return
        self._adapted_to = self.communicator
        for item in objects:
            _drop_leavings(item)
        for item in gc.get_objects():  # One that is not in the state would skip data in silence.
            if issubclass(type(item), DistributedSampler) and (item.rank, item.num_replicas) == (
                before.rank,
                before.size,
            ):
                _deal_again(item, group.rank(), group.size())

    def explain(self, error: Exception) -> Exception:
        """What DDP raises for a failure in a hook's call says nothing of its kind."""
        try:
            if self._group.twin:
                self._group.twin._check_healthy()
        except Error as cause:
            return cause
        return error

    def leave(self, is_failing: bool) -> None:
        """After success the group stays, for the program to use and destroy."""
        if is_failing:
            self.communicator._close(True)


def default_world(options: dict[str, Any]) -> DefaultWorld | None:
    if not isinstance(group := dist.group.WORLD, Group):
        return None
    if others := sorted(options.keys() - {"timeout"}):
        raise ValueError(
            f"hocket: Elastic heals torch's default group, which has met already, so it cannot "
            f"take `{others[0]}`; use the HOCKET_ variable"
        )
    return DefaultWorld(group, options.get("timeout"))
