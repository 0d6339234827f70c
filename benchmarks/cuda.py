"""CUDA regions and graphs, around a kernel that spins for a known time."""

import cupy
import numpy as np
from cuda.bindings import driver
from cupy.cuda import Event, Stream, get_current_stream, get_elapsed_time, runtime

from benchmarks.harness import compare, enabled_manager, read, target

_SPIN = cupy.RawKernel(
    r"""
__device__ long long now() { long long t; asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(t)); return t; }
extern "C" __global__ void spin(long long ns) { long long t = now(); while (now() - t < ns); }
""",
    "spin",
)
_EMPTY = cupy.RawKernel('extern "C" __global__ void empty() {}', "empty")


def kernel_of(us):
    arguments = (np.int64(us * 1000),)
    return lambda: _SPIN((1,), (1,), arguments)


def regions(us):
    manager, kernel, finish = enabled_manager(), kernel_of(us), runtime.deviceSynchronize
    pool = [runtime.eventCreate() for _ in range(20_000)]

    def untimed(count):
        for _ in range(count):
            kernel()
        finish()

    def synchronising(count):
        start, stop = Event(), Event()
        for _ in range(count):
            start.record()
            kernel()
            stop.record()
            stop.synchronize()
            get_elapsed_time(start, stop)

    def fresh(count):
        pairs = []
        for _ in range(count):
            start, stop = Event(), Event()
            start.record()
            kernel()
            stop.record()
            pairs.append((start, stop))
        finish()
        for pair in pairs:
            get_elapsed_time(*pair)

    def bare_events(each):
        def loop(count):
            for index in range(count):
                runtime.eventRecord(pool[index], 0)
                kernel()
                if each == 2:
                    runtime.eventRecord(pool[-index - 1], 0)
            finish()

        return loop

    def bare_calls(count):
        for index in range(count):
            stream = get_current_stream().ptr
            runtime.streamIsCapturing(stream)
            runtime.eventRecord(pool[index], stream)
            kernel()
            runtime.streamIsCapturing(stream)
            runtime.eventRecord(pool[-index - 1], stream)
        finish()
        for index in range(count):
            runtime.eventElapsedTime(pool[index], pool[-index - 1])

    def start_and_stop(count):
        for _ in range(count):
            manager.start_cuda_timer("x")
            kernel()
            manager.stop_cuda_timer("x")
        read(manager, "x", count)

    def stages(count):
        with manager.cuda_timer("x") as stage:
            for index in range(count):
                kernel()
                stage.next("x" if index % 2 else "y")
        read(manager, "y", count // 2)

    def sampled(count):
        for _ in manager.steps(range(count), every=16):
            with manager.cuda_timer("x"):
                kernel()
        finish()
        read(manager, "x", count // 16)

    methods = {
        "synchronise at each stop": synchronising,
        "fresh CuPy events, read at the end": fresh,
        "runtimemeasure, start and stop": start_and_stop,
        "runtimemeasure, next": stages,
        "runtimemeasure, every=16": sampled,
        "floor: the driver calls and reads alone": bare_calls,
        "floor: two events, never read": bare_events(2),
        "floor: one event, never read": bare_events(1),
    }
    added = compare(f"CUDA, {us} us kernel", untimed, methods, count=8000, rounds={2: 15, 20: 5, 100: 1}[us])
    synchronised, afresh, plain, staged, sample, *_ = added.values()
    if us == 2:
        target("start and stop / the better of the others", plain / min(synchronised, afresh), 1 / 2)
        target("start and stop / floor", plain / added["floor: the driver calls and reads alone"], 1.15)
    else:
        target("start and stop / synchronising", plain / synchronised, 1 / 3)
        target("start and stop / fresh events", plain / afresh, 1)
        target("next / fresh events", staged / afresh, 1 / 2)
        target("% slower with every=16", sample / added["untimed"] * 100, 3)
        kernel_of(20_000)()
        for _ in range(200):
            with manager.cuda_timer("known"):
                kernel()
        target(
            "us of error on a busy stream",
            abs(manager.get_timing("known").median_ms * 1e3 - us),
            5 + us / 100,
        )


def graphs(title, layers, apart):
    manager, kernel, stream = enabled_manager(), kernel_of(10), Stream(non_blocking=True)
    events = [runtime.eventCreate() for _ in range(2 * layers)]
    _EMPTY((1,), (1,), ())  # Compiled before any capture.

    def replaying(layer, after=lambda count: None):
        with stream:
            stream.begin_capture(runtime.streamCaptureModeGlobal)
            for index in range(layers):
                layer(index)
                if apart:
                    kernel()
            graph = stream.end_capture()

        def loop(count):
            for _ in range(count):
                graph.launch(stream)
            stream.synchronize()
            after(count)

        return loop

    def external(index):
        flag = driver.CUevent_record_flags.CU_EVENT_RECORD_EXTERNAL
        driver.cuEventRecordWithFlags(events[2 * index], stream.ptr, flag)
        kernel()
        driver.cuEventRecordWithFlags(events[2 * index + 1], stream.ptr, flag)

    def empty_kernels(index):
        if apart or not index:
            _EMPTY((1,), (1,), ())
        kernel()
        _EMPTY((1,), (1,), ())

    def timed(index):
        with manager.cuda_timer(f"layer {index}"):
            kernel()

    methods = {
        "external event nodes, last replay only": replaying(
            external, lambda _: runtime.eventElapsedTime(*events[:2])
        ),
        "runtimemeasure, every replay": replaying(timed, lambda count: read(manager, "layer 0", count)),
        "floor: as many empty kernels": replaying(empty_kernels),
    }
    untimed = replaying(lambda _: kernel())
    added = compare(f"CUDA graph, {title}", untimed, methods, count=4000, rounds=3, regions_each=layers)
    nodes, every_replay, _, _ = added.values()
    target("ours / external nodes", every_replay / nodes, 1 / 2)


def main():
    print(f"\n{runtime.getDeviceProperties(0)['name'].decode()}, CuPy {cupy.__version__}")
    for us in (2, 20, 100):
        regions(us)
    graphs("8 regions in a row", 8, apart=False)
    graphs("8 regions with untimed work between", 8, apart=True)
    graphs("one region", 1, apart=False)
