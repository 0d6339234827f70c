"""Steps as the program lives them: each lasts until the devices, too, are done with it."""

from __future__ import annotations

import math
from collections import deque

from runtimemeasure.core.runs import Step
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.results.measurement import LAG_S

# A step whose command never finishes is passed once this many wait behind it.
_WAITING_LIMIT = 20_000


class Pace:
    """Passes the ended steps in order, each when its last run is in. That may be long after its end."""

    def __init__(self) -> None:
        self._waiting: deque[Step] = deque()
        # The serial of the latest step passed, and how many up to it were measured.
        self.closed = self.measured = 0
        # Steps up to this serial came before a reset.
        self.forgotten = 0
        # When the latest step was over, and what kind it was.
        self._reached = -math.inf
        self._in_loop = self._was_measured = self._uses_device = False
        # A device's share of unmeasured steps shows only in the next measured one.
        self._owed_steps = 0
        self._owed_s = self._owed_outside_s = 0.0

    def add(self, step: Step, log: StepLog, moves_settled: float) -> None:
        if self._waiting or step.pending or step.last_move > moves_settled:
            self._waiting.append(step)
        else:
            self._pass(step, log)

    def advance(self, log: StepLog, moves_settled: float) -> None:
        waiting = self._waiting
        while waiting:
            step = waiting[0]
            if (step.pending or step.last_move > moves_settled) and len(waiting) < _WAITING_LIMIT:
                return
            self._pass(step, log)
            waiting.popleft()

    def _pass(self, step: Step, log: StepLog) -> None:
        if step.serial <= self.closed:
            return
        self.closed, self.measured = step.serial, self.measured + (step.measured and not step.cancelled)
        if step.cancelled:
            return
        run, before = step.run, self._reached
        began = run.started - run.paused_s
        start = began if began > before else before
        outside_s = start - before if self._in_loop else 0.0
        since = before if self._in_loop else start
        if not self._was_measured and step.first_lag_s > LAG_S and step.device_began > start:
            start = step.device_began  # Until then, the device was at work on unmeasured steps.
            since = since if self._in_loop else start
        self._reached = step.reached = end = max(start, run.stopped, step.device_ended)
        # A pause costs nothing while the device still has earlier work.
        paused_s = max(0.0, min(run.paused_s, run.stopped - start))
        step.ms = (end - start - paused_s) * 1e3
        self._in_loop = not step.warmup and step.serial > self.forgotten
        self._was_measured = step.measured
        self._uses_device |= step.device_ended > 0
        if not self._in_loop:
            self._owed_steps, self._owed_s, self._owed_outside_s = 0, 0.0, 0.0
            return
        self._owed_steps += 1
        self._owed_s += end - since
        self._owed_outside_s += outside_s + paused_s
        if step.measured or not self._uses_device:
            step.paced_steps, step.paced_s = self._owed_steps, self._owed_s
            step.paced_outside_s = self._owed_outside_s
            self._owed_steps, self._owed_s, self._owed_outside_s = 0, 0.0, 0.0
        step.is_whole = step.measured and not step.pending
        log.add_passed(step, step)

    def is_waiting(self) -> bool:
        return bool(self._waiting)

    def forget_until(self, serial: int) -> None:
        self.forgotten, self._in_loop = serial, False
        self._owed_steps, self._owed_s, self._owed_outside_s = 0, 0.0, 0.0
