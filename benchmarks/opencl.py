"""OpenCL regions, events and `run`, on the best device at hand.

Each of our four ways stands beside a floor: a bare loop that makes the same driver calls and reads.
"""

import contextlib
import time
import warnings
from collections import deque

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from benchmarks.harness import compare, enabled_manager, read, seconds, target
from examples.opencl_device import profiling_queue

BUSY = """kernel void busy(global float* out, int rounds) {
    float x = out[0];
    for (int i = 0; i < rounds; i++) x = x * 0.99f + 1;
    out[0] = x;
}"""
_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_marker = _cl._enqueue_marker_with_wait_list
# About as often as the manager reads.
_READ_EVERY = 40
_SECONDS_PER_KERNEL, _ROUNDS = 9, 15

FAST = "marker and finish() at both ends (FAST)"
WAYS = PAIR, NEXT, EVENT, RUN = "start and stop", "next", "add_cl_event", "run"


def own_us(event):
    event.wait()
    return (event.profile.end - event.profile.start) / 1e3


def kernel_of(queue, us):
    """A function that launches about `us` of work."""
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        kernel = cl.Program(queue.context, BUSY).build().busy
    kernel.set_scalar_arg_dtypes([None, np.int32])
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, "f4"))
    per_round = min(own_us(kernel(queue, (1,), None, buffer, 10**6)) for _ in range(5)) / 10**6
    rounds = int(us / per_round)
    return lambda: kernel(queue, (1,), None, buffer, rounds)


def batches(count):
    return [range(min(_READ_EVERY, count - done)) for done in range(0, count, _READ_EVERY)]


def read_marks(queue, pending):
    """Sum and free the finished pairs, and flush for the rest."""
    total = 0
    while pending and not pending[0][1].get_info(_STATUS):
        start, stop = pending.popleft()
        total += stop.get_profiling_info(_END) - start.get_profiling_info(_END)
    if pending:
        queue.flush()
    return total


def read_commands(queue, pending):
    total = 0
    while pending and not pending[0].get_info(_STATUS):
        event = pending.popleft()
        total += event.get_profiling_info(_END) - event.get_profiling_info(_START)
    if pending:
        queue.flush()
    return total


def floors(queue, kernel):
    def pair(count):
        pending = deque()
        for batch in batches(count):
            for _ in batch:
                start = _marker(queue, None)
                kernel()
                pending.append((start, _marker(queue, None)))
            read_marks(queue, pending)
        queue.finish()
        read_marks(queue, pending)

    def stages(count):
        pending, stop = deque(), _marker(queue, None)
        for batch in batches(count):
            for _ in batch:
                kernel()
                pending.append((stop, stop := _marker(queue, None)))
            read_marks(queue, pending)
        queue.finish()
        read_marks(queue, pending)

    def own_event(count):
        pending = deque()
        for batch in batches(count):
            for _ in batch:
                pending.append(kernel())
            read_commands(queue, pending)
        queue.finish()
        read_commands(queue, pending)

    # `run` also reads one command's QUEUED stamp each millisecond, which is too little to show.
    return {PAIR: pair, NEXT: stages, EVENT: own_event, RUN: own_event}


@contextlib.contextmanager
def timing_kernels(manager):
    manager.configure(kernels=True)
    try:
        yield
    finally:
        manager.configure(kernels=False)


def ours(manager, queue, kernel):
    def pair(count):
        for _ in range(count):
            manager.start_cl_timer("x", queue)
            kernel()
            manager.stop_cl_timer("x", queue)
        read(manager, "x", count)

    def stages(count):
        with manager.cl_timer("x", queue) as stage:
            for _ in range(count // 2):
                kernel()
                stage.next("y")
                kernel()
                stage.next("x")
        read(manager, "y", count // 2)

    def own_event(count):
        for _ in range(count):
            manager.add_cl_event("x", kernel(), queue=queue)
        read(manager, "x", count)

    def automatic(count):
        for _ in range(count):
            kernel()
        queue.finish()
        read(manager, "kernel:busy", count)

    return {PAIR: pair, NEXT: stages, EVENT: own_event, RUN: automatic}


def peers(queue, kernel):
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

    return {FAST: finishing, "finish() at both ends, host clock": host_clock}


def regions(queue, us):
    manager, kernel = enabled_manager(), kernel_of(queue, us)

    def untimed(count):
        for _ in range(count):
            kernel()
        queue.finish()

    methods, bare = peers(queue, kernel), floors(queue, kernel)
    for way, method in ours(manager, queue, kernel).items():
        methods |= {f"runtimemeasure, {way}": method, f"floor: {way}": bare[way]}
    settings = {f"runtimemeasure, {RUN}": lambda: timing_kernels(manager)}
    # The second trial is warm. It sizes the turns, so that any device takes about as long.
    others = [method for name, method in methods.items() if name not in settings]
    trials = [sum(seconds(method, 200) for method in (untimed, untimed, *others)) for _ in range(2)]
    count = 2 * max(50, int(100 * _SECONDS_PER_KERNEL / (_ROUNDS + 1) / trials[1]))
    added = compare(
        f"OpenCL, {us} us kernel", untimed, methods, count=count, rounds=_ROUNDS, settings=settings
    )
    own, floor = ({way: added[f"{kind}{way}"] for way in WAYS} for kind in ("runtimemeasure, ", "floor: "))
    loops = [f"{way} {(added['untimed'] + own[way]) / (added['untimed'] + floor[way]):.2f}" for way in WAYS]
    print(f"  whole loop / its floor's, in turns of {count}: {', '.join(loops)}")
    if "NVIDIA" not in queue.device.platform.name:
        return
    for way in WAYS if us <= 20 else ():
        target(f"us for {way}, against 1.15 times its floor", own[way], 1.15 * floor[way])
    target("start and stop / FAST", own[PAIR] / added[FAST], 1 / 3 if us >= 50 else 1)
    target("add_cl_event / FAST", own[EVENT] / added[FAST], 1 / 10)
    target("us for run", own[RUN], 3)
    target("us of error on a busy queue", abs(error_us(manager, queue, kernel)), 5 + us / 100)


def error_us(manager, queue, kernel):
    long_kernel = kernel_of(queue, 20_000)  # Kept, since freeing its buffer would wait for it.
    long_kernel()
    for _ in range(31):
        with manager.cl_timer("known", queue):
            last = kernel()
    return manager.get_timing("known").median_ms * 1e3 - own_us(last)


def host_cost(queue):
    """With one finished event for every command, no noise of the driver's is left."""
    manager, event = enabled_manager(), kernel_of(queue, 2)()
    event.wait()

    def kernel():
        return event

    def untimed(count):
        for _ in range(count):
            kernel()

    methods = {
        f"runtimemeasure, {EVENT}": ours(manager, queue, kernel)[EVENT],
        f"floor: {EVENT}": floors(queue, kernel)[EVENT],
    }
    compare("OpenCL, the host's cost alone", untimed, methods, count=20_000)


def main():
    queue = profiling_queue()
    print(f"\n{queue.device.name} ({queue.device.platform.name}), pyopencl {cl.VERSION_TEXT}")
    host_cost(queue)
    for us in (2, 20, 50, 100):
        regions(queue, us)
