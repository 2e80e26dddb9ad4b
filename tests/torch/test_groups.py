import os
import socket
import time
from datetime import timedelta
from types import SimpleNamespace
from unittest import mock

import pytest
import torch
import torch.distributed as dist
from torch.nn.parallel import DistributedDataParallel

from forking import await_file, fork_ranks, kill_self
from ranks import init, on_ranks


def members(group=None):
    """The process ids of the ranks that `group` really joins, in its order."""
    pids = [torch.tensor(0) for _ in range(dist.get_world_size(group))]
    dist.all_gather(pids, torch.tensor(os.getpid()), group)
    return [int(pid) for pid in pids]


@on_ranks(1)
def test_a_world_of_one():
    assert dist.get_backend() == "hocket"
    assert members() == [os.getpid()]


@on_ranks(4)
def test_new_groups():
    rank, world = dist.get_rank(), members()
    for ranks in ([0, 2], [1, 2, 3], [0, 2], [3]):
        group = dist.new_group(ranks)
        if rank in ranks:
            assert members(group) == [world[each] for each in ranks]


@on_ranks(4)
def test_a_group_made_by_its_members_alone():
    rank, world = dist.get_rank(), members()
    if rank in (1, 3):
        group = dist.new_group([1, 3], use_local_synchronization=True)
        assert members(group) == [world[1], world[3]]


@on_ranks(4)
def test_the_split_method():
    rank, world = dist.get_rank(), members()
    ranks = [0, 3] if rank in (0, 3) else [1, 2]
    assert members(dist.group.WORLD.split_group(ranks)) == [world[each] for each in ranks]


@pytest.mark.skipif(torch.__version__ < "2.16", reason="this torch splits only groups on GPUs")
@on_ranks(4, device_id=torch.device("cpu", 0))
def test_split():
    rank, world = dist.get_rank(), members()
    group = dist.split_group(split_ranks=[[0, 3], [1, 2]])
    assert members(group) == [world[each] for each in ([0, 3] if rank in (0, 3) else [1, 2])]
    assert group.bound_device_id == dist.group.WORLD.bound_device_id == torch.device("cpu", 0)
    group = dist.split_group(split_ranks=[[1, 3]])
    if rank in (1, 3):
        assert members(group) == [world[1], world[3]]
    group = dist.new_group([0, 1])  # With a device, torch tells the other ranks' backends too.
    if rank < 2:
        assert members(group) == world[:2]


def test_split_where_torch_sees_a_gpu():
    """Older versions ask for a bound device. No tensor here is on it."""

    def body(rank, folder):
        gpu = torch.device("cuda", 0)
        with mock.patch.object(torch.cuda, "device_count", lambda: 1):
            init(rank, 2, folder, "cpu:hocket,cuda:hocket", device_id=gpu)
        assert dist.group.WORLD.bound_device_id == gpu
        assert members(dist.split_group(split_ranks=[[0], [1]])) == [os.getpid()]
        assert members(dist.new_group())[rank] == os.getpid()

    fork_ranks(2, body)


@on_ranks(3, backend="gloo")
def test_a_group_in_a_world_of_another_backend():
    world = members()
    group = dist.new_group([0, 2], backend="hocket")
    if dist.get_rank() != 1:
        assert members(group) == [world[0], world[2]]


@on_ranks(2, backend="cpu:hocket")
def test_the_backend_may_be_named_for_one_device():
    assert members(dist.new_group())[dist.get_rank()] == os.getpid()
    assert dist.group.WORLD._get_backend(torch.device("cpu")).name() == "hocket"


def test_starting_again_ignores_what_the_store_still_holds():
    def body(rank, folder):
        store = dist.FileStore(f"{folder}/store", -1)
        for _ in range(5):
            dist.init_process_group("hocket", store=store, rank=rank, world_size=2)
            found = members(dist.new_group())
            dist.destroy_process_group()
            assert found[rank] == os.getpid()

    fork_ranks(2, body)


def test_torchs_debug_wrapper():
    def body(rank, folder):
        dist.set_debug_level(dist.DebugLevel.DETAIL)
        init(rank, 2, folder)
        assert members(dist.new_group())[rank] == os.getpid()
        dist.destroy_process_group()

    fork_ranks(2, body)


@on_ranks(4, killed=[1])
def test_survivors_shrink():
    world = members()
    if dist.get_rank() == 1:
        kill_self()
    with pytest.raises(dist.DistBackendError, match="rank 1"):
        dist.barrier()
    dist.shrink_group([1])
    assert members() == [world[0], world[2], world[3]]
    assert members(dist.new_group()) == members()


@on_ranks(5, killed=[0, 3])
def test_shrinking_copes_with_more_deaths_than_it_was_told_of():
    world = members()
    if (rank := dist.get_rank()) in (0, 3):
        kill_self()
    with pytest.raises(dist.DistBackendError) as caught:
        dist.barrier()
    assert caught.value.ranks in ([0], [3], [0, 3])
    dist.shrink_group([0 if rank == 1 else 3])
    assert members() == members(dist.new_group()) == [world[1], world[2], world[4]]


def test_shrinking_needs_neither_rank_zero_nor_its_store():
    def body(rank, folder):
        if rank == 0:
            store = dist.TCPStore("127.0.0.1", 0, 3, is_master=True, wait_for_workers=False)
            (folder / str(store.port)).with_suffix(".port").touch()
            (folder / "serving").touch()
        else:
            await_file(folder / "serving")
            store = dist.TCPStore("127.0.0.1", int(next(folder.glob("*.port")).stem), 3)
        dist.init_process_group("hocket", store=store, rank=rank, world_size=3)
        world = members()
        if rank == 0:
            kill_self()
        with pytest.raises(dist.DistBackendError, match="rank 0"):
            dist.barrier()
        dist.shrink_group([0])
        assert members() == members(dist.new_group()) == world[1:]
        dist.destroy_process_group()

    fork_ranks(3, body, killed=[0])


@on_ranks(3)
def test_shrinking_leaves_a_stuck_rank_behind(tmp_path):
    world = members()
    if dist.get_rank() == 0:
        await_file(tmp_path / "shrunk")
        return
    dist.shrink_group([0])
    assert members() == world[1:]
    (tmp_path / "shrunk").touch()


@on_ranks(2)
def test_groups_fail_apart(tmp_path):
    group = dist.new_group(timeout=timedelta(milliseconds=300))
    if dist.get_rank() == 0:
        with pytest.raises(dist.DistBackendError, match="rank 1"):
            dist.barrier(group)
    assert len(set(members())) == 2


@pytest.mark.parametrize("backend", ["cpu:hocket,cuda:gloo", "cuda:gloo,cpu:hocket"])
def test_a_group_shared_with_another_backend(backend):
    def body(rank, folder):
        init(rank, 2, folder, backend)
        for group in (dist.group.WORLD, dist.new_group()):
            names = [group._get_backend(torch.device(each)).name() for each in ("cpu", "cuda")]
            assert names == ["hocket", "gloo"]
            assert dist.get_backend(group) == dist.get_backend_config(group) == backend
            with pytest.raises(ValueError, match="hocket: "):
                dist.all_reduce(torch.ones(1).expand(2), group=group)
            assert members(group)[rank] == os.getpid()
        dist.destroy_process_group()

    fork_ranks(2, body)


@on_ranks(2, backend="cuda:hocket,cpu:gloo")
def test_the_other_backend_gets_its_own_devices_calls():
    rank, world = dist.get_rank(), members()
    model = DistributedDataParallel(torch.nn.Linear(1, 1))
    model(torch.tensor([float(rank)])).backward()
    assert model.module.weight.grad == 0.5
    dist.all_gather_into_tensor(pids := torch.zeros(2), torch.tensor([float(os.getpid())]))
    assert pids.tolist() == world
    dist.send(pids, 1) if rank == 0 else dist.recv(pids)
    dist.barrier()
    assert dist.group.WORLD._get_sequence_number_for_group() == 0


@on_ranks(1)
def test_cuda_is_claimed_only_with_a_gpu():
    devices = {device.type for device in dist.group.WORLD._device_types}
    assert devices == ({"cpu", "cuda"} if torch.cuda.device_count() else {"cpu"})


@pytest.mark.parametrize("pause", [0, 2.5])
def test_starting_again_on_one_port_while_rank_0_is_slow(pause):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{probe.getsockname()[1]}"

    def body(rank, folder):
        for last in (False, True):
            dist.init_process_group("hocket", address, timedelta(seconds=20), 2, rank)
            assert members()[rank] == os.getpid()
            time.sleep(0.5 * (rank == 0))
            dist.destroy_process_group()
            time.sleep(pause * (rank == 0 and not last))

    fork_ranks(2, body)


@on_ranks(3, backend="cuda:hocket,cpu:gloo")
def test_a_shared_group_of_some_ranks():
    world, group = members(), dist.new_group([0, 2])
    if dist.get_rank() != 1:
        assert members(group) == [world[0], world[2]]
        dist.destroy_process_group(group)
    assert list(dist.distributed_c10d._world.pg_map) == [dist.group.WORLD]


@on_ranks(1, backend="cuda:hocket,cpu:gloo")
def test_a_batch_reaches_a_backend_that_coalesces_as_one_block():
    others = dist.group.WORLD.others = mock.Mock(_device_types=[torch.device("cpu")])
    others._get_backend.return_value = SimpleNamespace(supports_coalescing=True)  # As NCCL's does.
    batch = [dist.P2POp(op, torch.ones(1), 1) for op in (dist.isend, dist.irecv)]
    with mock.patch.object(dist.distributed_c10d, "get_group_rank", lambda group, rank: rank):
        assert dist.batch_isend_irecv(batch) == [others._end_coalescing.return_value]
    made = [name for name, _, _ in others.method_calls if name != "_get_backend"]
    assert made == ["_start_coalescing", "send", "recv", "_end_coalescing"]


@on_ranks(1)
def test_symmetric_memory_finds_the_store_or_is_refused():
    group, memory = dist.new_group(), torch._C._distributed_c10d._SymmetricMemory
    group.get_group_store().set("key", "value")
    if (in_cpp := dist.ProcessGroup.get_group_store(group)) is not None:
        assert in_cpp.get("key") == b"value"
    else:
        assert torch.__version__ < "2.16"
        with pytest.raises(NotImplementedError, match="symmetric memory"):
            memory.rendezvous(torch.ones(1), group.group_name)


@on_ranks(1)
def test_the_backend_answers_each_of_torchs_questions_in_torchs_way():
    backend, theirs = dist.group.WORLD._get_backend("cpu"), torch._C._distributed_c10d.Backend
    for name in filter(lambda name: "supports_" in name, dir(theirs)):
        answer = getattr(backend, name)
        is_property = isinstance(getattr(theirs, name), property)
        assert isinstance(answer if is_property else answer(torch.device("cpu")), bool)


def test_an_old_torch_is_named():
    def body(rank, folder):
        torch.__version__ = "2.8.0+cpu"
        with pytest.raises(RuntimeError, match=r"torch 2\.8\.0\+cpu is not supported.* 2\.11"):
            init(rank, 1, folder)

    fork_ranks(1, body)
