"""What a call may write, and what it keeps."""

import ctypes
import weakref

import ml_dtypes
import numpy as np
import pytest
import torch

import hocket
from forking import await_file, fork_ranks
from worlds import in_world, meet

CAN_PIN = hasattr(torch.UntypedStorage, "_swap_data_ptr_")


@in_world(2)
def test_a_batch_swaps_in_place_at_any_size(world, folder):
    other = 1 - world.rank
    for count in (10, 3_000_000):
        data = np.arange(count) + world.rank
        world.batch([hocket.Send(data, other), hocket.Recv(data[::-1], other)])
        assert (data[::-1] == np.arange(count) + other).all()
    with pytest.raises(ValueError, match="transfers 0 and 1 overlap"):
        world.batch([hocket.Recv(data[:5], other), hocket.Recv(data[8::-2], other)])


@in_world(2)
def test_pending_calls_on_one_view_see_each_others_results(world, folder):
    data = np.ones(10)
    if world.rank == 0:
        await_file(folder / "started")
    requests = [world.all_reduce_async(data[::-2]) for _ in range(3)]
    (folder / "started").touch()
    requests[-1].wait()
    assert data.tolist() == [1, 8] * 5


@in_world(2)
def test_a_view_of_some_fields_leaves_the_others_alone(world, folder):
    for wrap in (np.asarray, memoryview):
        table = np.full(4, world.rank + 1, [("x", "f8"), ("y", "f8"), ("z", "f8")])
        world.broadcast(wrap(table[["x", "z"]]), 0)
        assert table.tolist() == [(1, world.rank + 1, 1)] * 4


class Frozen:
    """As JAX's arrays: DLPack from before its read-only flag, and no assignment."""

    def __init__(self, array):
        self.array = array

    def __getitem__(self, index):
        return self.array[index]

    def __dlpack__(self, stream=None):
        return self.array.__dlpack__()

    def __dlpack_device__(self):
        return self.array.__dlpack_device__()


class Thawed(Frozen):
    def __setitem__(self, index, value):
        self.array[index] = value


@in_world(2)
def test_an_immutable_array_is_only_read(world, folder):
    frozen, thawed = Frozen(np.ones(3)), Thawed(np.zeros(3))
    with pytest.raises(ValueError, match="`data` is read-only"):
        world.all_reduce(frozen)
    world.all_reduce(frozen, out=thawed)
    assert (frozen.array.tolist(), thawed.array.tolist()) == ([1] * 3, [2] * 3)


@in_world(2)
def test_ml_dtypes_are_torchs_own(world, folder):
    halves = np.ones(3, ml_dtypes.bfloat16) if world.rank else torch.ones(3, dtype=torch.bfloat16)
    world.all_reduce(halves)
    world.all_gather(halves, arrived := hocket.resized(ml_dtypes.bfloat16))
    assert arrived.value.dtype == ml_dtypes.bfloat16 and arrived.value.tolist() == [2] * 6
    for name in ("float8_e4m3fn", "float8_e4m3fnuz", "float8_e5m2fnuz", "float8_e8m0fnu"):
        ours, theirs = np.ones(3, getattr(ml_dtypes, name)), torch.full([3], 4.0)
        world.broadcast(ours if world.rank else theirs.to(getattr(torch, name)), 0)
        assert world.rank == 0 or ours.tolist() == [4] * 3


class Ints(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int32), ("b", ctypes.c_int32))


class Mixed(ctypes.Structure):
    _fields_ = (("a", ctypes.c_int32), ("b", ctypes.c_float))


def packed(*fields):
    return type(
        "Packed", (ctypes.Structure,), {"_pack_": 1, "_layout_": "ms", "_fields_": fields}
    )()


@in_world(1)
def test_a_packed_struct_is_no_number(world, folder):
    with pytest.raises(ValueError, match="struct"):
        world.all_reduce(packed(*Mixed._fields_))


@pytest.mark.parametrize(
    ("pair", "words"),
    [
        ((np.ones((2, 3)), np.ones((3, 2))), r"in shape \[3, 2\]"),
        ((np.ones(1, "i8,f8"), np.ones(1, "f8,i8")), "16-byte struct of layout"),
        ((np.ones(3, "S400"), np.ones(4, "S300")), "400-byte struct"),
        ((Ints(), Mixed()), "8-byte struct of layout"),
        ((packed(*Ints._fields_), packed(*Mixed._fields_)), "8-byte struct of layout"),
        (
            [torch.empty(2, dtype=each) for each in (torch.float8_e4m3fn, torch.float8_e5m2fnuz)],
            "float8_e5m2fnuz",
        ),
    ],
)
def test_arrays_that_only_look_alike_are_a_mismatch(pair, words):
    def body(rank, folder):
        with pytest.raises(hocket.Error, match=words), meet(rank, 2, folder) as world:
            world.broadcast(pair[rank], 0)
            world.barrier()

    fork_ranks(2, body)


@in_world(1)
def test_a_pending_call_owns_its_resized_output(world, folder):
    out = hocket.resized(np.int64)
    request = world.recv_async(out, 0)
    for misuse in (lambda: world.recv(out, 0), lambda: out.value, lambda: world.broadcast(out, 0)):
        with pytest.raises(ValueError, match="resized"):
            misuse()
    world.send(np.arange(3), 0)
    request.wait()
    assert out.value.tolist() == [0, 1, 2]
    with pytest.raises(ValueError, match="yet to fill"):
        world.batch([hocket.Recv(out, 0), hocket.Recv(out, 0)])


@in_world(1)
def test_a_pending_call_owns_its_storage(world, folder):
    tensor = torch.zeros(100)
    storage, request = weakref.ref(tensor.untyped_storage()), world.recv_async(tensor, 0)
    tensor.set_(torch.zeros(7))
    assert storage() is not None
    world.send(torch.ones(100), 0)
    request.wait()
    assert storage() is None and not tensor.any()


@in_world(1)
def test_storage_that_has_been_resized_is_an_error(world, folder):
    for size in (0, 40):
        view = torch.ones(100)[5:20]
        view.untyped_storage().resize_(size)
        with pytest.raises(ValueError, match=f"needs 80 bytes of storage, .* to {size}"):
            world.all_reduce(view)


@pytest.mark.skipif(not CAN_PIN, reason="this torch cannot keep a storage from resizing")
@in_world(1)
def test_a_pending_calls_memory_cannot_be_resized(world, folder):
    array, tensor = np.zeros(100, np.float32), torch.zeros(200)
    storage, outputs = tensor.untyped_storage(), (array[:], tensor[:100], tensor[100:])
    requests = [world.recv_async(out, 0) for out in outputs]
    with pytest.raises(ValueError, match="cannot resize"):
        array.resize(1000, refcheck=False)
    for request in requests:
        with pytest.raises(RuntimeError, match="not resizable"):
            storage.resize_(0)
        world.send(torch.ones(100), 0)
        request.wait()
    assert array.all() and tensor.all()
    array.resize(1000, refcheck=False)
    assert storage.resize_(8).nbytes() == 8


@in_world(1)
def test_storage_that_moves_under_a_pending_call_is_an_error(world, folder):
    request = world.recv_async(tensor := torch.zeros(10_000_000), 0)
    steps = [tensor.share_memory_, lambda: world.send(torch.ones(len(tensor)), 0)]
    for step in steps if CAN_PIN else reversed(steps):  # So as to free no memory in use.
        step()
    with pytest.raises(hocket.Error, match="storage of `out` was moved"):
        request.wait()
    with pytest.raises(hocket.Error, match="storage of `out` was moved"):
        world.barrier()


@in_world(2)
def test_a_function_of_tensors_loses_no_digits_in_plain_numbers(world, folder):
    value = torch.tensor(world.rank + 0.1, dtype=torch.float64)
    world.all_reduce(value, lambda a, b: max(a.item(), b.item()))
    assert value.item() == 1.1
    square = torch.tensor([[0, 1], [2, 3]])
    world.all_reduce(square, lambda a, b: b.T)
    assert square.tolist() == [[0, 2], [1, 3]]
