"""A queue on the fake clock, whose work takes exactly as long as it is told to."""

import pytest

from runtimemeasure.backends.clock import Clock
from runtimemeasure.backends.registry import OPENCL
from runtimemeasure.labels import Track


class SimulatedQueue(Clock):
    """A mark is the time at which the queue reaches it."""

    def __init__(self, clock):
        super().__init__(id(self), Track("simulated", "opencl"))
        self._clock, self._free_at = clock, 0.0

    def work(self, ms):
        self._free_at = self.mark() + ms / 1e3

    def spend(self, manager, name, ms, **amounts):
        with manager.cl_timer(name, self, **amounts):
            self.work(ms)

    def finish(self):
        self._clock.advance((self.mark() - self._clock()) * 1e3)

    def mark(self):
        return max(self._free_at, self._clock())

    def between(self, start, stop):
        return (stop - start) * 1e3 if stop <= self._clock() + 1e-12 else None

    def host_time(self, start, stop, queued_at):
        return start


@pytest.fixture
def simulated(clock):
    """For as long as the test lasts, OpenCL timers take simulated queues."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(OPENCL.load(), "clock_for", lambda queue: queue)
        OPENCL.load()
        yield SimulatedQueue(clock)
    OPENCL.load()
