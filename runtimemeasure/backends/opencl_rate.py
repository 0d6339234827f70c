"""How long a tick of an OpenCL device's stamps is. It should be 1 ns, but Apple's is reported to be 125/3.

Markers on a queue of our own are held against the host's clock. Two that are queued at the device's first
use clear a sound clock at once. Any other clock is judged by bounds that no delay can make false.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import pyopencl as cl

from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.lifetimes import keep_forever
from runtimemeasure.locking import Lock
from runtimemeasure.native import real_time

_QUEUED, _SUBMIT, _END = cl.profiling_info.QUEUED, cl.profiling_info.SUBMIT, cl.profiling_info.END
_KNOWN_TICKS_NS = (1.0, 125 / 3)
# How far a tick may be from a known one, and how closely it is measured before a verdict.
_TOLERANCE, _PRECISION = 1.02, 1.1
# How closely the first two markers must pin it down.
_ROUGHLY = 1.25
_SPACING_NS = 500_000
# A call that took longer was held up, and says little about when its marker was stamped.
_PROMPT_NS = 60_000
_TRIES = 4
# For coarse stamps, and for a driver's own conversion between clocks.
_SLACK_NS = 50_000
_MOST_READINGS = 500
_PATIENCE_NS = 2 * 10**9


class Reading(NamedTuple):
    """A stamp, and two host times that it lies between."""

    stamp: int
    earliest_ns: int
    latest_ns: int


class _Probe(NamedTuple):
    event: Any
    before_ns: int
    after_ns: int


def queued_stamp(event: Any) -> int:
    # Intel's CPU runtime leaves a marker's QUEUED at 0.
    stamp: int = event.get_profiling_info(_QUEUED) or event.get_profiling_info(_SUBMIT)
    return stamp


def tick_bounds(first: Reading, second: Reading, slack_ns: int) -> tuple[float, float]:
    """The shortest and the longest tick that two readings allow."""
    ticks = second.stamp - first.stamp
    if ticks <= 0:
        return 0.0, math.inf
    return (
        (second.earliest_ns - first.latest_ns - slack_ns) / ticks,
        (second.latest_ns - first.earliest_ns + slack_ns) / ticks,
    )


def _allows(shortest: float, longest: float, tick_ns: float) -> bool:
    return shortest / _TOLERANCE <= tick_ns <= longest * _TOLERANCE


class RateCheck:
    def __init__(
        self,
        member: Any,
        device: cl.Device,
        mark: Callable[[cl.CommandQueue], cl.Event],
    ) -> None:
        """`member` is a queue or an event, whose context is used."""
        # When the first two markers were queued, if they bore each other out.
        self.anchors: tuple[Reading, ...] = ()
        self._mark = mark
        self._is_suspect = device.platform.name == "Apple"
        self._lock = Lock()
        self._tick_ns = 0.0
        self._fault: str | None = None
        self._readings: list[Reading] = []
        self._shortest, self._longest = 0.0, math.inf
        self._missed_at_ns = 0
        self._probes: list[_Probe] = []
        try:
            self._queue = cl.CommandQueue(
                member.context, device, cl.command_queue_properties.PROFILING_ENABLE
            )
            first = self._prompt_probe()
            real_time.sleep(_SPACING_NS / 1e9)
            self._probes = [first, self._prompt_probe()]
            real_time.sleep(_SPACING_NS / 2e9)  # As a rule, it has then finished before any read.
        except cl.Error:
            self._give_up()

    def tick_ns(self) -> float:
        """Zero until it is known; asking takes the check a step further. Unreadable if the clock is wrong."""
        self._lock.call(self._advance, False)
        if self._fault is not None:
            raise Unreadable(self._fault)
        return self._tick_ns

    def _probe(self) -> _Probe:
        before_ns = real_time.perf_counter_ns()
        probe = _Probe(self._mark(self._queue), before_ns, real_time.perf_counter_ns())
        self._queue.flush()
        return probe

    def _prompt_probe(self) -> _Probe:
        for _ in range(_TRIES):
            probe = self._probe()
            if probe.after_ns - probe.before_ns < _PROMPT_NS:
                break
        return probe

    def _advance(self) -> None:
        if self._tick_ns or self._fault:
            return
        try:
            if not self._probes:
                if real_time.perf_counter_ns() - self._readings[-1].latest_ns > _SPACING_NS:
                    self._probes = [self._probe()]
            elif all(probe.event.command_execution_status <= 0 for probe in self._probes):
                self._read(self._probes, real_time.perf_counter_ns())
            elif not self._missed_at_ns:
                self._missed_at_ns = real_time.perf_counter_ns()
            elif real_time.perf_counter_ns() - self._missed_at_ns > _PATIENCE_NS:
                keep_forever((self._queue, self._probes))  # Freeing a stuck queue can block.
                self._give_up()
        except cl.Error:
            self._give_up()

    def _read(self, probes: list[_Probe], seen_ns: int) -> None:
        if len(probes) == 2:
            first, second = (Reading(queued_stamp(p.event), p.before_ns, p.after_ns) for p in probes)
            shortest, longest = tick_bounds(first, second, 0)
            # A driver may stamp after the call has returned, so this can clear a clock but not condemn it.
            if longest < _ROUGHLY * shortest and _allows(shortest, longest, 1.0):
                self.anchors = first, second
                self._settle(1.0)
                return
        reading = Reading(probes[-1].event.get_profiling_info(_END), probes[-1].before_ns, seen_ns)
        for earlier in self._readings:
            shortest, longest = tick_bounds(earlier, reading, _SLACK_NS)
            self._shortest, self._longest = max(self._shortest, shortest), min(self._longest, longest)
        stands_still = bool(self._readings) and reading.stamp <= self._readings[-1].stamp
        self._readings.append(reading)
        self._probes, self._missed_at_ns = [], 0
        if self._shortest > self._longest * _TOLERANCE or (stands_still and not self._shortest):
            self._give_up()
        elif self._longest <= self._shortest * _PRECISION or len(self._readings) >= _MOST_READINGS:
            self._judge(self._shortest, self._longest)

    def _judge(self, shortest: float, longest: float) -> None:
        known = [tick_ns for tick_ns in _KNOWN_TICKS_NS if _allows(shortest, longest, tick_ns)]
        if len(known) > 1:
            self._give_up()
        elif known:
            self._settle(known[0])
        else:
            self._refuse(f"the device's clock runs at {2 / (shortest + longest):.2g} times the host's rate")

    def _give_up(self) -> None:
        """With no evidence, go by the standard, unless the driver is reported not to."""
        if self._is_suspect:
            self._refuse("the rate of the device's clock could not be checked")
        else:
            self._settle(1.0)

    def _refuse(self, fault: str) -> None:
        self._fault = fault
        self._settle(0.0)

    def _settle(self, tick_ns: float) -> None:
        self._tick_ns = tick_ns
        # They would keep the program's context alive.
        self._probes, self._readings = [], []
        vars(self).pop("_queue", None)
