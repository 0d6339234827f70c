"""CUDA for the tests: real CuPy where it is installed, else the fake in fake_cuda/."""

import contextlib
import ctypes
import functools
import importlib.util
import sys
from pathlib import Path

import numpy as np

if importlib.util.find_spec("cupy") is None:
    sys.path.append(str(Path(__file__).with_name("fake_cuda")))

import cupy
from cupy.cuda import Stream, runtime

IS_FAKE = cupy.__version__ == "fake"

_SOURCE = r"""
__device__ long long now() { long long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
extern "C" __global__ void spin(long long ns) { long long t = now(); while (now() - t < ns); }
extern "C" __global__ void gate(volatile long long* flag) {
    long long t = now();
    while (!*flag && now() - t < 20000000000ll);
}
extern "C" __global__ void crash() { *(volatile int*)8 = 1; }
"""


@functools.cache
def _kernels(device):
    module = cupy.RawModule(code=_SOURCE)
    return {name: module.get_function(name) for name in ("spin", "gate", "crash")}


def launch(name, stream, *arguments):
    with stream or contextlib.nullcontext():
        _kernels(runtime.getDevice())[name]((1,), (1,), tuple(map(np.int64, arguments)))


def spin(ms, stream=None):
    """Keep a stream busy for a known time."""
    launch("spin", stream, ms * 1e6)


def new_stream(non_blocking=True):
    stream = Stream(non_blocking=non_blocking)
    spin(0, stream)  # Loading a kernel waits for the device, so it must not come behind a gate.
    stream.synchronize()
    return stream


@contextlib.contextmanager
def gate(stream):
    """Hold a stream still for the length of the block."""
    address = runtime.hostAlloc(8, runtime.hostAllocMapped)
    flag = ctypes.c_int64.from_address(address)
    flag.value = 0
    launch("gate", stream, address)
    try:
        yield
    finally:
        flag.value = 1


@contextlib.contextmanager
def capture(stream):
    """Capture in global mode, as PyTorch does. The list holds the graph after the block."""
    graphs = []
    with stream:
        stream.begin_capture(runtime.streamCaptureModeGlobal)
        try:
            yield graphs
        finally:
            graphs.append(stream.end_capture())


def captured_nodes(stream):
    from runtimemeasure.backends.cuda.driver import call

    status, capture, graph, nodes, count = (ctypes.c_size_t() for _ in range(5))
    call("cuStreamGetCaptureInfo_v2", stream.ptr, *map(ctypes.byref, (status, capture, graph, nodes, count)))
    call("cuGraphGetNodes", graph.value, 0, ctypes.byref(count))
    return count.value


def replay(graphs, stream, times=1):
    for _ in range(times):
        graphs[0].launch(stream)
    stream.synchronize()
