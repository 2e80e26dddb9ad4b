"""A small array library on the doubles of CUDA and NCCL, which follows DLPack's rules for streams.

A missing wait between streams fails the test whichever of them happens to run first.
"""

import contextlib
import ctypes
import os
import threading
from ctypes import c_bool, c_char_p, c_int, c_int64, c_uint32, c_void_p, py_object
from pathlib import Path
from types import SimpleNamespace

import numpy as np
import pytest

import hocket

MODULE = Path(__file__).parents[2] / "build/lib/libdoubles_for_python.so"
DL_CUDA = 2
CAPSULE = b"dltensor_versioned"
USED_CAPSULE = b"used_dltensor_versioned"
EXCHANGE_CAPSULE = b"dlpack_exchange_api"

needs_doubles = pytest.mark.skipif(
    not MODULE.exists() and os.environ.get("CI") != "true",
    reason="needs the doubles, which scripts/test builds if it finds CUDA and NCCL",
)
state = SimpleNamespace(module=None, device=0, stream=None)


def call(name, *arguments, result=c_void_p):
    """Pointers go in and come out as `c_void_p`, which ctypes would otherwise cut to an int."""
    function = state.module[name]
    function.restype = result
    value = function(*arguments)
    return c_void_p(value) if result is c_void_p else value


def capsule_api(name, result, *arguments):
    return ctypes.PYFUNCTYPE(result, *arguments)((f"PyCapsule_{name}", ctypes.pythonapi))


new_capsule = capsule_api("New", py_object, c_void_p, c_char_p, c_void_p)
open_capsule = capsule_api("GetPointer", c_void_p, py_object, c_char_p)
rename_capsule = capsule_api("SetName", c_int, py_object, c_char_p)


@contextlib.contextmanager
def doubled(rank, size, with_nccl=True):
    """Arrays go on GPU 1 while GPU 0 stays current, so work that strays there makes a context."""
    os.environ["HOCKET_TEST_DOUBLES"] = "1"
    state.module, state.device = ctypes.CDLL(str(MODULE)), 1
    call("start", 2 * rank + 1, 2 * size)  # Odd ranks start on their second GPU.
    call("set_device", 0)
    library = ctypes.CDLL(str(next(Path(hocket.__file__).parent.glob("lib/libhocket*.so"))))
    library["_ZN6hocket6detail20replace_cuda_runtimeEPNS0_11CudaRuntimeE"](call("fake_cuda"))
    if with_nccl:
        library["_ZN6hocket6detail12replace_ncclEPKNS0_10LoadedNcclE"](call("fake_nccl"))
    state.stream = Stream()
    yield
    assert not call("has_context", 0, result=c_bool), "something made a context on GPU 0"
    assert call("finish", result=c_bool), "the doubles have printed what went wrong"


def count_kernels():
    return call("count_kernels", result=c_int)


class Stream:
    """A new one, or else the one at `address`, where 0 is the default stream."""

    def __init__(self, address=None):
        self.cuda_stream = call("create_stream", state.device).value if address is None else address
        self.handle = call("wrap_stream", c_void_p(self.cuda_stream), state.device)

    def record(self):
        return call("record", self.handle)

    def wait(self, event):
        call("wait_for_event", self.handle, event)

    def is_completed(self):
        return call("is_completed", self.handle, result=c_bool)

    @contextlib.contextmanager
    def current(self):
        previous, state.stream = state.stream, self
        yield
        state.stream = previous

    @contextlib.contextmanager
    def held_up(self, seconds=None):
        """Nothing queued from now on runs before the block ends, or `seconds` have passed."""
        gate = call("close_gate", self.handle)
        timer = threading.Timer(seconds, call, ("open_gate", gate))
        if seconds is not None:
            timer.start()
        try:
            yield
        finally:
            call("open_gate", gate)
            if seconds is not None:
                timer.join()

    @contextlib.contextmanager
    def captured(self):
        call("capture", c_void_p(self.cuda_stream))
        yield
        call("capture", None)


class Array:
    """Works on the current stream and offers only `__dlpack__`, as CuPy's do."""

    def __init__(self, values):
        values = np.asarray(values)
        self.shape, self.dtype = values.shape, values.dtype
        sizes = (c_int64 * values.ndim)(*values.shape)
        self.handle = call("allocate", sizes, values.ndim, values.dtype.name.encode(), state.device)
        self.write(values)

    @classmethod
    def from_dlpack(cls, tensor, copy=None, stream=None):
        array = cls.__new__(cls)
        array.shape, array.dtype = tensor.shape, np.dtype(tensor.dtype)
        stream = stream or state.stream.cuda_stream or 1
        capsule = tensor.__dlpack__(stream=stream, max_version=(1, 1), copy=copy)
        array.handle = call("import_tensor", c_void_p(open_capsule(capsule, CAPSULE)))
        rename_capsule(capsule, USED_CAPSULE)
        return array

    def write(self, values):
        values = np.broadcast_to(values, self.shape).astype(self.dtype, order="C")
        call("upload", self.handle, c_void_p(values.ctypes.data), state.stream.handle)

    def read(self):
        values = np.empty(self.shape, self.dtype)
        call("download", self.handle, c_void_p(values.ctypes.data), state.stream.handle)
        return values.tolist()

    def count_exports(self):
        """How many consumers keep its memory from being reused."""
        return call("count_exports", self.handle, result=c_int)

    def __dlpack_device__(self):
        return DL_CUDA, state.device

    def __dlpack__(self, *, stream=None, max_version=None):
        assert stream != 0, "DLPack forbids 0, as it is ambiguous"
        if stream != -1:
            Stream(0 if stream in (None, 1) else stream).wait(state.stream.record())
        return new_capsule(call("export_tensor", self.handle), CAPSULE, None)


@ctypes.PYFUNCTYPE(c_int, py_object, ctypes.POINTER(c_void_p))
def export_without_waiting(array, result):
    result[0] = call("export_tensor", array.handle)
    return 0


@ctypes.PYFUNCTYPE(c_int, c_int, c_int, ctypes.POINTER(c_void_p))
def tell_current_stream(device_type, device, result):
    result[0] = state.stream.cuda_stream
    return 0


class ExchangeApi(ctypes.Structure):
    _fields_ = (
        ("version", c_uint32 * 2),
        ("unused", c_void_p * 2),
        ("from_object", type(export_without_waiting)),
        ("also_unused", c_void_p * 2),
        ("current_stream", type(tell_current_stream)),
    )


EXCHANGE_API = ExchangeApi((1, 3), (), export_without_waiting, (), tell_current_stream)


class ExchangedArray(Array):
    """Offers DLPack's table of C functions, as torch's do. The consumer must use its stream."""

    __dlpack_c_exchange_api__ = new_capsule(ctypes.addressof(EXCHANGE_API), EXCHANGE_CAPSULE, None)
