"""Every feature at once, with threads, tasks and Ctrl-C, for a long time: is memory flat, is every run there?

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

import prometheus_client
import pyopencl.array

from benchmarks.memory import resident_mb
from examples.opencl_device import profiling_queue
from runtimemeasure import RuntimeMeasurementsManager, TimerWarning
from runtimemeasure.prometheus import Collector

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


def pytorch_work():
    import torch

    from runtimemeasure.pytorch import watch

    torch.set_num_threads(1)
    model, batch = torch.nn.Sequential(torch.nn.Linear(4, 4), torch.nn.ReLU()), torch.ones(4)
    watch(model, manager=manager)
    return lambda: model(batch).sum().backward()


def live_figures():
    """Return the call that scrapes, and what the intervals have counted."""
    registry, heard = prometheus_client.CollectorRegistry(), Counter()
    registry.register(Collector(manager))

    def log(report):
        heard.update(intervals=1, runs=report["host"].count if "host" in report else 0)
        report.to_scalars()

    manager.on_interval(log, steps=100, seconds=1)
    return lambda: prometheus_client.generate_latest(registry), heard


async def request():
    tried["task"] += 1
    with manager.regular_timer("task") as stage:
        started["task"] += 1
        await asyncio.sleep(0)
        start(stage.next, "task stage")


async def serve():
    await asyncio.gather(*(request() for _ in range(20)))


def short_lived_threads_and_tasks(done, scrape):
    while not done.wait(0.005):
        worker = threading.Thread(target=host_work, args=("thread",))
        worker.start()
        asyncio.run(serve())
        worker.join()
        scrape()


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
            ctrl_c.run(lambda: manager.report(timeout=0).findings)
            manager.get_timing("opencl", timeout=1)  # Or the host would outrun the device.
        memory.append(resident_mb())
        runs = sum(list(started.values()))
        print(f"{time.monotonic() - began:8.0f} {runs:13,} {ctrl_c.count:9,} {memory[-1]:12.1f}", flush=True)
    return memory


def every_run_is_there():
    report, right = manager.report(timeout=5), True
    columns = "started", "tried", "counted", "dropped", "pending", "open"
    print(f"\n{'':12}", *(f"{column:>11}" for column in columns))
    for name in started:
        timing = report[name]
        outcomes = timing.count, timing.dropped, timing.pending, timing.open
        # The devices are idle by now, so a run that is still pending would be so for ever.
        fits = started[name] <= sum(outcomes) <= tried[name] and not timing.pending
        counts = started[name], tried[name], *outcomes
        print(f"{name:12}", *(f"{count:11,}" for count in counts), "" if fits else "WRONG")
        right &= fits
    print(
        "Also counted:", ", ".join(f"{name} {m.count:,}" for name, m in report.items() if name not in started)
    )
    return right


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=10)
    seconds = parser.parse_args().minutes * 60
    manager.configure(kernels=True)
    optional = {"cupy": cuda_work, "torch": pytorch_work}
    device_work = [
        opencl_work(),
        *(make() for name, make in optional.items() if importlib.util.find_spec(name)),
    ]
    warnings.simplefilter("ignore", TimerWarning)
    manager.enable()
    (scrape, heard), done = live_figures(), threading.Event()
    background = threading.Thread(target=short_lived_threads_and_tasks, args=(done, scrape))
    background.start()
    try:
        memory = soak(seconds, device_work)
    finally:
        done.set()
        background.join()
    right = every_run_is_there()
    print(f"{heard['intervals']:,} intervals had {heard['runs']:,} of the runs of 'host'.")
    growth = memory[-1] - memory[SAMPLES // 10]
    print(f"\nMemory grew by {growth:.1f} MB after start-up; the limit is {MOST_GROWTH_MB} MB.")
    return 0 if right and growth < MOST_GROWTH_MB else 1


if __name__ == "__main__":
    sys.exit(main())
