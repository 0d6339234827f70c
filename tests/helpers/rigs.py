"""One way to drive every backend, so that one set of tests covers them all."""

import contextlib
import functools
import time
import warnings

import cuda_tools
import numpy as np
import pytest
from opencl_devices import PROFILING, cl

from runtimemeasure import RuntimeMeasurementsManager

# The least fraction of its work that a region may read.
SLACK = 0.98

_BUSY = """kernel void busy(global float* out, int rounds) {
    float x = out[0];
    for (int i = 0; i < rounds; i++) x = x * 0.99f + 1;
    out[0] = x;
}"""


def enabled_manager():
    manager = RuntimeMeasurementsManager.isolated()
    manager.enable()
    return manager


def own_ms(event):
    """A finished OpenCL command's time, by its own stamps."""
    return (event.profile.end - event.profile.start) / 1e6


class Rig:
    """`work()` queues about a millisecond, and returns a function that later says how much it was."""

    def start(self, manager, name, numbered=False):
        getattr(manager, f"start_{'numbered_' * numbered}{self.word}_timer")(name, *self.arguments)

    def stop(self, manager, name, numbered=False, **keywords):
        getattr(manager, f"stop_{'numbered_' * numbered}{self.word}_timer")(name, *self.arguments, **keywords)

    def scope(self, manager, name, **keywords):
        return getattr(manager, f"{self.word}_timer")(name, *self.arguments, **keywords)


class HostRig(Rig):
    word, backend, arguments = "regular", "host", ()

    def work(self, amount=1):
        started = time.perf_counter()
        time.sleep(amount / 1e3)
        ms = (time.perf_counter() - started) * 1e3
        return lambda: ms

    def finish(self):
        pass


@functools.cache
def _program(device):
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", cl.CompilerWarning)
        return (context := cl.Context([device])), cl.Program(context, _BUSY).build()


class OpenCLRig(Rig):
    word, backend = "cl", "opencl"

    def __init__(self, device, properties=PROFILING):
        self.device = device
        self.context, program = _program(device)
        self.queue = self.on = cl.CommandQueue(self.context, properties=properties)
        self.arguments = (self.queue,)
        # Oclgrind interprets kernels inside flush(), on the caller's thread.
        self.is_simulator = device.platform.name == "Oclgrind"
        self._kernel = cl.Kernel(program, "busy")
        self.buffer = cl.Buffer(self.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=np.zeros(1, "f4"))
        self.launch(0).wait()

    def another(self, properties=PROFILING):
        return OpenCLRig(self.device, properties)

    def launch(self, amount=1, wait_for=None):
        rounds = np.int32(amount * (1000 if self.is_simulator else 500_000))
        return self._kernel(self.queue, (1,), None, self.buffer, rounds, wait_for=wait_for)

    def work(self, amount=1):
        event = self.launch(amount)
        return lambda: own_ms(event)

    def finish(self):
        self.queue.finish()

    @contextlib.contextmanager
    def gate(self):
        if self.is_simulator:
            pytest.skip("Oclgrind cannot flush a queue that waits for a user event")
        gate = cl.UserEvent(self.context)
        self.launch(0, wait_for=[gate])
        try:
            yield gate
        finally:
            if gate.command_execution_status > 0:
                gate.set_status(cl.command_execution_status.COMPLETE)


class CudaRig(Rig):
    word, backend = "cuda", "cuda"

    def __init__(self):
        self.stream = self.on = cuda_tools.new_stream()
        self.arguments = (self.stream,)

    def another(self):
        return CudaRig()

    def work(self, amount=1):
        cuda_tools.spin(amount, self.stream)
        return lambda: amount

    def finish(self):
        self.stream.synchronize()

    def gate(self):
        return cuda_tools.gate(self.stream)
