"""Steps as the program lives them: each lasts until the devices, too, are done with it."""

from __future__ import annotations

import math
from collections import deque

from runtimemeasure.core.runs import Step
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.results.measurement import LAG_S

# A step whose command never finishes is passed once this many wait behind it.
_WAITING_LIMIT = 20_000
# More than one collection takes.
_BETWEEN_LIMIT = 1024


class Pace:
    """Passes the ended steps in order, each when its last run is in. That may be long after its end."""

    def __init__(self) -> None:
        self.waiting: deque[Step] = deque()
        # When the latest device runs stopped that belong to no step.
        self.between_steps: deque[float] = deque(maxlen=_BETWEEN_LIMIT)
        # The serial of the latest step passed, and how many up to it were measured.
        self.closed = self.measured = 0
        # Steps up to this serial came before a reset.
        self.forgotten = 0
        # When the latest step was over, and what kind it was.
        self._reached = -math.inf
        self._in_loop = self._was_measured = self._uses_device = self._is_anchored = False
        # A device's share of unmeasured steps shows only in the next measured one.
        self._owed_steps = 0
        self._owed_s = self._owed_outside_s = 0.0

    def add(self, step: Step, log: StepLog, moves_settled: float) -> None:
        while self.between_steps and self.between_steps[0] <= step.run.began():
            step.follows_gap = True
            self.between_steps.popleft()
        if self.waiting or step.pending or step.last_move > moves_settled:
            self.waiting.append(step)
        else:
            self._pass(step, log)

    def advance(self, log: StepLog, moves_settled: float) -> None:
        waiting = self.waiting
        while waiting:
            step = waiting[0]
            if (step.pending or step.last_move > moves_settled) and len(waiting) < _WAITING_LIMIT:
                return
            self._pass(step, log)
            waiting.popleft()

    def _pass(self, step: Step, log: StepLog) -> None:
        """After Ctrl-C, it can be given the same step again."""
        if step.serial > self.closed:
            if not step.cancelled:
                self._measure(step)
            self.closed, self.measured = step.serial, self.measured + (step.measured and not step.cancelled)
        if not step.cancelled:
            log.add_passed(step, step)

    def _measure(self, step: Step) -> None:
        run, before, was_in_loop = step.run, self._reached, self._in_loop
        began = run.began()
        start = began if began > before else before
        outside_s = start - before if was_in_loop else 0.0
        if step.first_lag_s > LAG_S and step.device_began > start:
            # Until then, the device was at work on unmeasured steps, or on what is no step's.
            if not self._was_measured:
                start = step.device_began
            elif step.follows_gap:
                outside_s, start = outside_s + step.device_began - start, step.device_began
        since = before if was_in_loop else start
        end = max(start, run.stopped, step.device_ended)
        paused_s = _idle_pause_s(step, start, end) if run.paused_s else 0.0
        in_loop = not (step.warmup or step.forgotten) and step.serial > self.forgotten
        # Only a measured step tells the loop's device work from what was queued before the loop.
        was_anchored = self._is_anchored and was_in_loop
        steps, owed_s = self._owed_steps + 1, self._owed_s + (end - since)
        outside_s += self._owed_outside_s + paused_s
        if step.measured and not was_anchored and step.first_lag_s > LAG_S:
            steps, owed_s, outside_s = 1, end - start, paused_s

        # Nothing is changed before this point, and no call for Ctrl-C to land on comes after it.
        self._reached = step.reached = end
        step.ms, step.device_ms = (end - start - paused_s) * 1e3, None
        self._in_loop, self._is_anchored = in_loop, was_anchored or step.measured
        self._was_measured = step.measured and in_loop
        self._uses_device |= step.device_ended > 0
        step.is_whole = self._was_measured and not step.pending
        if in_loop and (step.measured or (was_anchored and not self._uses_device)):
            step.paced_steps, step.paced_s, step.paced_outside_s = steps, owed_s, outside_s
        if step.paced_steps or not in_loop:
            steps, owed_s, outside_s = 0, 0.0, 0.0
        self._owed_steps, self._owed_s, self._owed_outside_s = steps, owed_s, outside_s

    def forget_until(self, serial: int) -> None:
        self.forgotten, self._in_loop, self._was_measured = serial, False, False
        self._owed_steps, self._owed_s, self._owed_outside_s = 0, 0.0, 0.0


def _idle_pause_s(step: Step, start: float, end: float) -> float:
    """A pause costs nothing while a device still has work, of earlier steps or of this one."""
    working_s = min(max(step.device_ms.values()) / 1e3, step.device_ended - start) if step.device_ms else 0.0
    return max(0.0, min(step.run.paused_s, step.run.stopped - start, end - start - working_s))
