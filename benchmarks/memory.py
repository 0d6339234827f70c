"""Growth of resident memory over many runs that are never read."""

import importlib.util
import os
from pathlib import Path

from benchmarks.harness import enabled_manager, target
from benchmarks.opencl import kernel_of
from examples.opencl_device import profiling_queue


def resident_mb():
    return int(Path("/proc/self/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE") / 1e6


def growth(what, loop, count):
    loop(20_000)
    before = resident_mb()
    loop(count)
    target(f"MB over {count:,} {what}", resident_mb() - before, 10)


def device_runs(scope, kernel, finish):
    def loop(count):
        for index in range(count):
            with scope():
                kernel()
            if not index % 1000:
                finish()  # A CPU driver lets its own queue grow without limit.

    return loop


def main():
    manager, queue = enabled_manager(), profiling_queue()

    def host(items):
        for _ in items:
            with manager.regular_timer("host"):
                pass

    print("\nMemory")
    growth("host runs", lambda count: host(range(count)), 10**7)
    growth("steps", lambda count: host(manager.steps(range(count))), 10**6)
    opencl = device_runs(lambda: manager.cl_timer("opencl", queue), kernel_of(queue, 1), queue.finish)
    growth("OpenCL runs", opencl, 10**6)
    if importlib.util.find_spec("cupy"):
        from benchmarks import cuda

        growth(
            "CUDA runs",
            device_runs(lambda: manager.cuda_timer("cuda"), cuda.kernel_of(1), lambda: None),
            10**6,
        )
