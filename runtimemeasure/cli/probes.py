"""Finding devices, and holding each one's timer against the host's clock."""

from __future__ import annotations

import functools
import warnings
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from runtimemeasure import cpu_driver, native
from runtimemeasure.backends.registry import OPENCL
from runtimemeasure.errors import without_warnings
from runtimemeasure.manager import RuntimeMeasurementsManager
from runtimemeasure.optional import require
from runtimemeasure.report import Report
from runtimemeasure.results.units import bare_duration

# Long enough for the cost of launching and waiting not to count.
LONG_ENOUGH_MS = 20.0
TOLERANCE = 0.1
# A busy host is late to see a command end, so one attempt that agrees is enough.
ATTEMPTS = 10
_ROUNDS = [4**power for power in range(4, 15)]
# Work for one thread that no compiler can shorten.
_SPIN = """{
    unsigned x = 1;
    for (unsigned i = 0; i < rounds; i++) { x ^= x << 13; x ^= x >> 17; x ^= x << 5; }
    *out = x;
}"""

# Times a command of so many rounds in each way that the backend offers, and waits for it.
Command = Callable[[RuntimeMeasurementsManager, int], None]


class FoundDevice(NamedTuple):
    name: str
    driver: str
    # Gives the verdict on its timer, as a sentence. It is picklable.
    check: Callable[[], str]


def opencl_devices() -> list[FoundDevice | str]:
    """Each device, or what is wrong with a platform that has none."""
    cpu_driver.expose()
    cl = require(OPENCL.package, "This check", OPENCL.package)
    from runtimemeasure.backends.opencl_device import describe

    found: list[FoundDevice | str] = []
    for p, platform in enumerate(cl.get_platforms()):
        try:
            found += [
                FoundDevice(*describe(device), functools.partial(_check_opencl, p, d))
                for d, device in enumerate(platform.get_devices())
            ] or [f"{platform.name} has no device."]
        except cl.Error as error:
            found.append(f"Platform {p} cannot list its devices: {error}")
    return found


def cuda_devices() -> list[FoundDevice | str]:
    from runtimemeasure.backends.cuda.contexts import describe
    from runtimemeasure.backends.cuda.driver import initialise, make

    initialise()
    return [
        FoundDevice(*describe(index), functools.partial(_check_cuda, index))
        for index in range(make("cuDeviceGetCount"))
    ]


def _check_opencl(platform: int, device: int) -> str:
    cpu_driver.expose()
    import pyopencl as cl

    context = cl.Context([cl.get_platforms()[platform].get_devices()[device]])
    queue = cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)
    out = cl.Buffer(context, cl.mem_flags.WRITE_ONLY, 4)
    with warnings.catch_warnings(action="ignore", category=cl.CompilerWarning):
        spin = (
            cl.Program(context, f"kernel void spin(global unsigned *out, unsigned rounds) {_SPIN}")
            .build()
            .spin
        )

    def command(manager: RuntimeMeasurementsManager, rounds: int) -> None:
        with manager.cl_timer("timer", queue):
            event = spin(queue, (1,), (1,), out, np.uint32(rounds))
        manager.add_cl_event("event", event, queue=queue)
        queue.finish()

    return judge(command)


def _check_cuda(index: int) -> str:
    from runtimemeasure.backends.cuda import contexts, driver, kernels

    driver.initialise()
    driver.call("cuCtxPushCurrent_v2", contexts.primary(index).handle)
    spin = kernels.load()["spin"]

    def command(manager: RuntimeMeasurementsManager, rounds: int) -> None:
        with manager.cuda_timer("timer", 0):
            kernels.launch(spin, 0, kernels.pack(rounds))
        driver.call("cuStreamSynchronize", 0)

    return judge(command)


def judge(command: Command) -> str:
    _attempt(command, 1)  # The first launch compiles.
    rounds = next((n for n in _ROUNDS if _takes_long_enough(command, n)), _ROUNDS[-1])
    for _ in range(ATTEMPTS):
        host_ms, report = _attempt(command, rounds)
        if causes := [cause for timer in report.values() for cause, _ in timer.drop_causes]:
            return f"CANNOT BE TRUSTED: its runs are dropped because {causes[0]}."
        device_ms = max((timer.total_ms for timer in report.values()), key=lambda ms: abs(ms - host_ms))
        reading = f"it read {bare_duration(device_ms)} where the host's clock read {bare_duration(host_ms)}."
        if abs(device_ms - host_ms) <= TOLERANCE * host_ms:
            return f"Trusted: {reading}"
    return f"CANNOT BE TRUSTED: {reading}"


def _takes_long_enough(command: Command, rounds: int) -> bool:
    return all(_attempt(command, rounds)[0] >= LONG_ENOUGH_MS for _ in range(3))


def _attempt(command: Command, rounds: int) -> tuple[float, Report]:
    manager = RuntimeMeasurementsManager.isolated()
    manager.enable()
    began = native.now()
    command(manager, rounds)
    host_ms = (native.now() - began) * 1e3
    with without_warnings():
        return host_ms, manager.report()
