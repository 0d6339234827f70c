"""The steps that have ended, and the phases that they divide a program into."""

from __future__ import annotations

import math
from operator import attrgetter

from runtimemeasure.core.runs import Step
from runtimemeasure.recording.series import Series
from runtimemeasure.results.report import SLOWEST_STEPS, Phases

_BATCH = 4096
_ms_of = attrgetter("ms")


class StepLog:
    """The steps that have ended since `origin`: the first `enable`, or the last reset."""

    def __init__(self, origin: float | None) -> None:
        self.origin = origin
        self.durations = Series()
        self.seen = self.measured = self.loop_steps = 0
        self.outside_s = 0.0
        self.first_started = self.loop_started = math.inf
        self.ended = self.device_ended = -math.inf
        # The same with the devices' work, for the steps that they are done with.
        self.whole_steps = Series()
        self.paced_steps = 0
        self.paced_s = self.paced_outside_s = 0.0
        self.slowest: list[Step] = []
        self.slow_from_ms = -1.0
        # The serials of the latest step added and passed. After Ctrl-C, either may be given again.
        self._added = self._passed = 0

    def add_passed(self, step: Step, own: Step) -> None:
        """`own` is the step that this log's book counts runs in: `step`, or a listener's stand-in."""
        if step.serial <= self._passed:
            return
        if step.is_whole:
            self._add_whole(own)
        self._passed = step.serial
        self.paced_steps += step.paced_steps
        self.paced_s += step.paced_s
        self.paced_outside_s += step.paced_outside_s

    def _add_whole(self, step: Step) -> None:
        if step.is_ordinary or step.ms <= self.slow_from_ms:
            step.is_ordinary, step.times = True, None
            self.whole_steps.add(step.ms, _BATCH)
            return
        slowest = sorted([*self.slowest, step], key=_ms_of, reverse=True)[:SLOWEST_STEPS]
        slow_from_ms = slowest[-1].ms if len(slowest) == SLOWEST_STEPS else self.slow_from_ms
        self.whole_steps.add(step.ms, _BATCH)
        self.slowest, self.slow_from_ms = slowest, slow_from_ms

    def add(self, step: Step) -> None:
        if step.serial <= self._added:
            return
        run = step.run
        started = run.began()
        if step.measured:
            self.durations.add(run.elapsed_ms(run.stopped), _BATCH)
            self.measured += 1
        self._added = step.serial
        if not self.seen:
            self.first_started = started
        self.seen += 1
        if not step.warmup:
            if not self.loop_steps:
                self.loop_started = self.ended = started
            self.outside_s += run.started - self.ended
            self.loop_steps += 1
        self.ended = run.stopped

    def stretch(self, step: Step, began: float, ended: float, queued_at: float) -> None:
        """Let a step last for some work that it gave a device."""
        if not step.device_began or began < step.device_began:
            step.device_began, step.first_lag_s = began, began - queued_at
        step.device_ended = max(step.device_ended, ended)
        self.device_ended = max(self.device_ended, ended)

    def phases(self, now: float, open_step: Step | None, device_is_busy: bool) -> Phases:
        if self.origin is None:
            return Phases()
        first, loop = self.first_started, self.loop_started
        if open_step is not None:
            started = open_step.run.began()
            first, loop = min(first, started), loop if open_step.warmup else min(loop, started)
        ended = max(self.ended, self.device_ended) if self.seen and not (open_step or device_is_busy) else now
        bounds = [self.origin, first, loop, ended, now]
        for index in (3, 2, 1):
            bounds[index] = max(self.origin, min(bounds[index], bounds[index + 1]))
        startup, warmup, loop, finish = [(bounds[index + 1] - bounds[index]) * 1e3 for index in range(4)]
        return Phases(startup, warmup, loop, finish, max(0.0, min(self.outside_s * 1e3, loop)))
