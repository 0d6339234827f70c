"""Mixed timers, threads, tasks, steps, reads and Ctrl-C for a long time: is memory flat, is every run there?

Usage: python -m benchmarks.soak [--minutes 10]. Linux only; exits with 1 if a check fails.
"""

import argparse
import asyncio
import contextlib
import importlib.util
import random
import signal
import sys
import threading
import time
import warnings
from collections import Counter

import pyopencl.array

from benchmarks.memory import resident_mb
from examples.opencl_device import profiling_queue
from runtimemeasure import RuntimeMeasurementsManager, TimerWarning

SAMPLES = 20
MOST_GROWTH_MB = 10

manager = RuntimeMeasurementsManager.isolated()
# A start that Ctrl-C interrupts may or may not have begun a run, so the truth lies between these two.
tried, started = Counter(), Counter()


def start(method, name, *arguments):
    tried[name] += 1
    method(name, *arguments)
    started[name] += 1


def host_work(name):
    start(manager.start_regular_timer, name)
    with manager.paused() if name == "thread" else contextlib.nullcontext():
        sum(range(50))
    manager.stop_regular_timer(name, quantity=50)


def opencl_work():
    queue = profiling_queue()
    values = pyopencl.array.zeros(queue, 4096, "float32")
    print(f"OpenCL: {queue.device.name}")

    def work():
        start(manager.start_cl_timer, "opencl", queue)
        event = pyopencl.enqueue_fill_buffer(queue, values.data, values.dtype.type(1), 0, values.nbytes)
        start(manager.add_cl_event, "opencl event", event)
        manager.stop_cl_timer("opencl")

    return work


def cuda_work():
    import cupy

    values = cupy.zeros(4096, "float32")
    values.fill(1)
    print(f"CUDA: device {values.device.id}")

    def work():
        start(manager.start_cuda_timer, "cuda")
        values.fill(1)
        manager.stop_cuda_timer("cuda")

    return work


async def request():
    tried["task"] += 1
    with manager.regular_timer("task") as stage:
        started["task"] += 1
        await asyncio.sleep(0)
        start(stage.next, "task stage")


async def serve():
    await asyncio.gather(*(request() for _ in range(20)))


def short_lived_threads_and_tasks(done):
    while not done.wait(0.005):
        worker = threading.Thread(target=host_work, args=("thread",))
        worker.start()
        asyncio.run(serve())
        worker.join()


def frames(device_work):
    for _ in manager.steps(range(50)):
        start(manager.start_regular_timer, "frame")
        for work in device_work:
            work()
        for _ in range(10):
            host_work("host")
        manager.stop_regular_timer("frame")


class CtrlC:
    """Raises KeyboardInterrupt at a random moment of `run`, half of the time."""

    def __init__(self):
        self.chance, self.armed, self.count = random.Random(0), False, 0
        signal.signal(signal.SIGALRM, self._handle)

    def _handle(self, *_):
        if self.armed:
            raise KeyboardInterrupt

    def run(self, work, *arguments, **options):
        try:
            self.armed = self.chance.random() < 0.5
            signal.setitimer(signal.ITIMER_REAL, self.chance.uniform(1e-6, 5e-3))
            work(*arguments, **options)
            self.armed = False
        except KeyboardInterrupt:
            self.armed = False
            self.count += 1


def soak(seconds, device_work):
    """Return the resident memory at regular times."""
    ctrl_c, began, memory = CtrlC(), time.monotonic(), []
    print(f"{'seconds':>8} {'runs':>13} {'Ctrl-C':>9} {'resident MB':>12}")
    for sample in range(1, SAMPLES + 1):
        while time.monotonic() < began + seconds * sample / SAMPLES:
            ctrl_c.run(frames, device_work)
            ctrl_c.run(manager.report, timeout=0)
            manager.get_timing("opencl", timeout=1)  # Or the host would outrun the device.
        memory.append(resident_mb())
        runs = sum(list(started.values()))
        print(f"{time.monotonic() - began:8.0f} {runs:13,} {ctrl_c.count:9,} {memory[-1]:12.1f}", flush=True)
    return memory


def every_run_is_there():
    report, right = manager.report(timeout=5), True
    columns = "started", "tried", "counted", "dropped", "pending", "open"
    print(f"\n{'':12}", *(f"{column:>11}" for column in columns))
    for name, timing in report.items():
        outcomes = timing.count, timing.dropped, timing.pending, timing.open
        # The devices are idle by now, so a run that is still pending would be so for ever.
        fits = started[name] <= sum(outcomes) <= tried[name] and not timing.pending
        counts = started[name], tried[name], *outcomes
        print(f"{name:12}", *(f"{count:11,}" for count in counts), "" if fits else "WRONG")
        right &= fits
    return right and set(report) == set(started)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    seconds = parser.parse_args().minutes * 60
    device_work = [opencl_work(), *([cuda_work()] if importlib.util.find_spec("cupy") else [])]
    warnings.simplefilter("ignore", TimerWarning)
    manager.enable()
    background = threading.Thread(target=short_lived_threads_and_tasks, args=(done := threading.Event(),))
    background.start()
    try:
        memory = soak(seconds, device_work)
    finally:
        done.set()
        background.join()
    right = every_run_is_there()
    growth = memory[-1] - memory[SAMPLES // 10]
    print(f"\nMemory grew by {growth:.1f} MB after start-up; the limit is {MOST_GROWTH_MB} MB.")
    return 0 if right and growth < MOST_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())
