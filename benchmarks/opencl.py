"""OpenCL regions, events and `run`, on the best device at hand."""

import time
import warnings

import numpy as np
import pyopencl as cl

from benchmarks.harness import compare, enabled_manager, read, target
from examples.opencl_device import profiling_queue
from runtimemeasure.cli import auto

_BUSY = """kernel void busy(global float* out, int rounds) {
    float x = out[0];
    for (int i = 0; i < rounds; i++) x = x * 0.99f + 1;
    out[0] = x;
}"""


def own_us(event):
    event.wait()
    return (event.profile.end - event.profile.start) / 1e3


def kernel_of(queue, us):
    """A function that launches about `us` of work."""
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        kernel = cl.Program(queue.context, _BUSY).build().busy
    kernel.set_scalar_arg_dtypes([None, np.int32])
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, "f4"))
    per_round = min(own_us(kernel(queue, (1,), None, buffer, 10**6)) for _ in range(5)) / 10**6
    rounds = int(us / per_round)
    return lambda: kernel(queue, (1,), None, buffer, rounds)


def regions(queue, us):
    manager, kernel = enabled_manager(), kernel_of(queue, us)

    def untimed(count):
        for _ in range(count):
            kernel()
        queue.finish()

    def finishing(count):
        total = 0
        for _ in range(count):
            start = cl.enqueue_marker(queue)
            queue.finish()
            kernel()
            stop = cl.enqueue_marker(queue)
            queue.finish()
            total += stop.profile.start - start.profile.start

    def host_clock(count):
        total = 0.0
        for _ in range(count):
            queue.finish()
            began = time.perf_counter()
            kernel()
            queue.finish()
            total += time.perf_counter() - began

    def bare_markers(count):
        for _ in range(count):
            cl.enqueue_marker(queue)
            kernel()
            cl.enqueue_marker(queue)
        queue.finish()

    def start_and_stop(count):
        for _ in range(count):
            manager.start_cl_timer("x", queue)
            kernel()
            manager.stop_cl_timer("x", queue)
        read(manager, "x", count)

    def stages(count):
        with manager.cl_timer("x", queue) as stage:
            for index in range(count):
                kernel()
                stage.next("x" if index % 2 else "y")
        read(manager, "y", count // 2)

    def own_event(count):
        for _ in range(count):
            manager.add_cl_event("x", kernel(), queue=queue)
        read(manager, "x", count)

    def automatic(count):
        with auto.install(manager):
            untimed(count)
        read(manager, "kernel:busy", count)

    methods = {
        "marker and finish() at both ends (FAST)": finishing,
        "runtimemeasure, start and stop": start_and_stop,
        "runtimemeasure, next": stages,
        "runtimemeasure, add_cl_event": own_event,
        "runtimemeasure run": automatic,
        "finish() at both ends, host clock": host_clock,
        "floor: two markers, never read": bare_markers,
    }
    added = compare(f"OpenCL, {us} us kernel", untimed, methods, count=2000, rounds=7)
    if "NVIDIA" not in queue.device.platform.name:
        return
    fast, plain, _, event, run, *_ = added.values()
    target("start and stop / FAST", plain / fast, 1 / 3 if us >= 50 else 1)
    target("add_cl_event / FAST", event / fast, 1 / 10)
    target("us for run", run, 3)
    long_kernel = kernel_of(queue, 20_000)  # Kept, since freeing its buffer would wait for it.
    long_kernel()
    for _ in range(31):
        with manager.cl_timer("known", queue):
            last = kernel()
    error = manager.get_timing("known").median_ms * 1e3 - own_us(last)
    target("us of error on a busy queue", abs(error), 5 + us / 100)


def main():
    queue = profiling_queue()
    print(f"\n{queue.device.name} ({queue.device.platform.name}), pyopencl {cl.VERSION_TEXT}")
    for us in (2, 20, 50, 100):
        regions(queue, us)
