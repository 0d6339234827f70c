"""Every way in, on inputs that nothing was tuned to: the host's mean cost of a run, and its longest.

A run's cost is the host time of its timer calls, collecting included. The longest is the smallest of three
rounds' longest, since any single round may be held up by the operating system.
"""

import asyncio
import functools
import importlib.util
import itertools
import threading
import time

import numpy as np
import pyopencl as cl

from benchmarks import opencl
from benchmarks.harness import enabled_manager
from examples.opencl_device import profiling_queue

COUNT = 20_000


def show(title, make_run, *, count=COUNT, between=lambda: None, finish=lambda: None, runs_each=1, warm=1):
    means, longest = [], []
    for _ in range(3):
        manager = enabled_manager()
        run, took = make_run(manager), np.empty(count)
        for _ in range(warm):
            run()
        for index in range(count):
            between()
            began = time.perf_counter()
            run()
            took[index] = time.perf_counter() - began
        finish()
        manager.report()
        means.append(took.mean() / runs_each)
        longest.append(took.max())
    print(f"  {title:<46}{min(means) * 1e6:>9.2f}{min(longest) * 1e6:>12.0f}", flush=True)


def pair(word, *targets, names=1, numbered=False, **keywords):
    def make(manager):
        start, stop = (
            getattr(manager, f"{verb}_{'numbered_' * numbered}{word}_timer") for verb in ("start", "stop")
        )
        labels, arguments = (
            itertools.cycle(map(str, range(names))),
            itertools.cycle([(t,) for t in targets] or [()]),
        )

        def run():
            start(name := next(labels), *next(arguments))
            stop(name, **keywords)

        return run

    return make


def scope(word, *target, depth=1):
    def make(manager):
        timer, names = getattr(manager, f"{word}_timer"), [str(level) for level in range(depth)]

        def run(level=0):
            with timer(names[level], *target):
                if level + 1 < depth:
                    run(level + 1)

        return run

    return make


def every_form(word, *target, **options):
    def stages(manager):
        return functools.partial(getattr(manager, f"{word}_timer")("x", *target).__enter__().next, "x")

    forms = {
        "start and stop": pair(word, *target),
        "with a quantity": pair(word, *target, quantity=8),
        "numbered": pair(word, *target, numbered=True),
        "scope": scope(word, *target),
        "decorator": lambda manager: getattr(manager, f"{word}_timer")("x", *target)(lambda: None),
        "next": stages,
    }
    for title, make in forms.items():
        show(title, make, **options)
    show("10,000 names, first use", pair(word, *target, names=10_000), count=9999, **options)
    show(
        "10,000 names, later",
        pair(word, *target, names=10_000),
        count=10**6 if word == "regular" else 30_000,
        warm=10_000,
        **options,
    )
    show("depth 50 (longest: all 50)", scope(word, *target, depth=50), count=1000, runs_each=50, **options)


def in_steps(make):
    def stepped(manager):
        run = make(manager)
        return lambda: (manager.start_step(), run())

    return stepped


def crowd(title, runs, launch, is_ours=True):
    """Wall time per run. A single call's time would show the scheduler, not the timer."""
    manager = enabled_manager()
    began = time.perf_counter()
    launch(manager)
    print(f"  {title:<46}{(time.perf_counter() - began) / runs * 1e6:>9.2f}")
    assert manager.get_timing("0").count == runs * is_ours


def threads(make, each, title="16 threads", is_ours=True):
    def launch(manager):
        workers = [
            threading.Thread(target=lambda: [run() for run in [make(manager)] * each]) for _ in range(16)
        ]
        for worker in workers:
            worker.start()
        for worker in workers:
            worker.join()

    crowd(title, 16 * each, launch, is_ours)


def tasks(each):
    async def task(manager):
        for _ in range(each):
            with manager.regular_timer("0"):
                await asyncio.sleep(0)

    async def gather(manager):
        await asyncio.gather(*(task(manager) for _ in range(1000)))

    crowd(
        f"1,000 tasks of {each} runs, with their awaits",
        1000 * each,
        lambda manager: asyncio.run(gather(manager)),
    )


def device(word, targets, kernel_of, finish):
    every_form(word, targets[0], finish=finish)
    show("in steps", in_steps(pair(word, targets[0])), finish=finish)
    show("32 queues or streams", pair(word, *targets), finish=finish)
    show("an empty queue", pair(word, targets[0]), between=finish, count=5000)
    for us, count in ((2, COUNT), (10_000, 100)):
        show(
            f"behind {us:,} us kernels",
            pair(word, targets[0]),
            between=kernel_of(us),
            count=count,
            finish=finish,
        )
    threads(scope(word, targets[0]), 2000)


def backlog(queue):
    gates = []

    def make(manager):
        gates.append(cl.UserEvent(queue.context))
        cl.enqueue_marker(queue, wait_for=gates[-1:])
        run, calls = pair("cl", queue)(manager), itertools.count()

        def open_half_way():
            if next(calls) == COUNT // 2:
                threading.Thread(target=gates[-1].set_status, args=(0,)).start()
            run()

        return open_half_way

    show("a backlog of 10,000, then released", make, finish=queue.finish)


def heading(title):
    print(f"\n{title:<48}{'mean us':>9}{'longest us':>12}")


def main():
    heading("Host")
    show("(this harness alone)", lambda manager: lambda: None)
    every_form("regular")
    show("add_sample", lambda manager: lambda: manager.add_sample("x", 1.0))
    show("in steps", in_steps(pair("regular")))
    show("1,000 names, each in its own step", in_steps(pair("regular", names=1000)), count=600_000)
    threads(scope("regular"), COUNT)
    tasks(1)
    tasks(100)

    queue = profiling_queue()
    heading(f"OpenCL, {queue.device.platform.name}")
    queues = [queue, *(cl.CommandQueue(queue.context, properties=queue.properties) for _ in range(31))]
    device("cl", queues, functools.partial(opencl.kernel_of, queue), queue.finish)
    (event := opencl.kernel_of(queue, 2)()).wait()
    show("add_cl_event", lambda manager: lambda: manager.add_cl_event("x", event, queue=queue))
    if "NVIDIA" not in queue.device.platform.name:  # Its driver blocks the host long before.
        backlog(queue)

    if importlib.util.find_spec("cupy"):
        on_cuda()


def on_cuda():
    from benchmarks import cuda
    from runtimemeasure.backends.cuda import driver

    def two_events(_):
        """Each call lets go of the interpreter's lock, as it must in case the stream is full."""
        start, stop = (cuda.runtime.eventCreate() for _ in range(2))
        return lambda: (record(start, streams[0].ptr), record(stop, streams[0].ptr))

    def with_a_kernel(run):
        return lambda: (run(), kernel())

    kernel = cuda.kernel_of(2)
    record = driver.Function("cuEventRecord", 2).call
    heading("CUDA")
    streams = [cuda.Stream(non_blocking=True) for _ in range(32)]
    with streams[0]:
        device("cuda", streams, cuda.kernel_of, cuda.runtime.deviceSynchronize)
    threads(
        lambda manager: with_a_kernel(scope("cuda", streams[0])(manager)),
        2000,
        "16 threads, a kernel each time",
    )
    threads(
        lambda _: with_a_kernel(lambda: None), 2000, "floor: 16 threads of that kernel alone", is_ours=False
    )
    threads(two_events, 2000, "floor: 16 threads of two bare events", is_ours=False)
