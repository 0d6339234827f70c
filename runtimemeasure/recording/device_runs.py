"""Stopped runs on a queue or stream: each is read and counted once its device is done with it."""

from __future__ import annotations

from math import inf

from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.core.spans import Span
from runtimemeasure.native import IS_COMPILED
from runtimemeasure.recording.backlogs import Backlogs, RunReader
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.holds import Holds
from runtimemeasure.recording.pacing import Pace

PENDING_LIMIT = 100_000
TOO_MANY_PENDING = f"{PENDING_LIMIT:,} runs were already waiting for a device"

_MOST_SPENT = 128


class DeviceRuns(RunReader):
    """Only the holder of the collector's lock may touch it."""

    def __init__(self, recorder: Recorder, book: Book, holds: Holds, pace: Pace) -> None:
        self._recorder, self.book, self._holds, self._pace = recorder, book, holds, pace
        self.backlogs = Backlogs()
        # Late runs are in up to the move with this serial. A CUDA run waits for those inside it.
        self.settled = inf
        self.spent: list[Run] = []  # Done with, and fit to be used again.

    def take(self, run: Run) -> None:
        """Put a run in its device's backlog."""
        span, parent = run.span, run.parent
        if span is None:
            return
        self._holds.hold(run)
        run.host_ms = run.ms
        if run.step is None and (self._holds.closed or self._recorder.ended_steps):
            self._pace.between_steps.append(run.stopped)
        if parent is not None and (parent.span is None or parent.span.clock is not span.clock):
            run.parent = None
            parent.covered_ms += run.host_ms
            if warmup_ms := run.host_ms if run.warmup and parent.step is run.step else run.warmup_ms:
                parent.warmup_ms, parent.detailed = parent.warmup_ms + warmup_ms, True
        if run.cause is None and self.backlogs.size >= PENDING_LIMIT:
            run.cause = TOO_MANY_PENDING
        if run.cause is not None:
            self.book.count([run])
            if span.place is not None:
                self.book.miss(span.place)
        if run.counted and not span.clock.must_hold(span.stop):
            self.finish(run)
            return
        self.backlogs.add(run, span.clock)
        run.taken = True
        if run.step is not None:
            run.step.pending += 1

    def read(self, run: Run, ends_step: bool) -> bool:
        """Count or drop a run if its device is done with it, and say whether it was."""
        span, book = run.span, self.book
        if span is None:
            return True
        if run.last_move > self.settled and run.node.backend is CUDA and not run.counted:
            return False
        step = run.step
        if step is not None and (step.cancelled or 0 < step.run.stopped < run.stopped):
            step = None  # A run that outlasts its step does not lengthen it.
        bounds_step = step is not None and (ends_step or not step.device_began)
        try:
            whole_ms = span.whole_ms()
            if whole_ms is None or (ms := span.without_gaps_ms(span.stop, whole_ms)) is None:
                return False
            run.ms, run.covered_ms, run.overlap_ms = ms, span.covered_ms, span.overlap_ms()
            if (
                bounds_step or span.probed or span.place is not None or self._recorder.timeline
            ) and not run.counted:
                span.began_at = span.began()
        except Unreadable as error:
            run.cause, whole_ms, span.began_at = str(error), 0.0, 0.0
            if span.place is not None and not run.counted:
                book.miss(span.place)
        if run.cause is None and not span.is_passed_up:
            _pass_up(run, span, step)
        run.parent = None
        book.count([run])
        if span.began_at:
            self._place_in_time(run, span, span.began_at, whole_ms, step)
        self.finish(run)
        return True

    def _place_in_time(self, run: Run, span: Span, began: float, whole_ms: float, step: Step | None) -> None:
        book, ended = self.book, began + whole_ms / 1e3
        if self._recorder.timeline and not run.placed:
            book.place(run, span.clock.track, began, whole_ms)
        if span.place is not None:
            book.cover(span.place, began, ended)
        if span.probed and not run.warmup and run.cause is None:
            runs, span.probed = span.probed, 0
            book.probe(run, began - span.queued_at, ended - run.stopped, span.was_busy, whole_ms, runs)
        if step is not None:
            book.log.stretch(step, began, ended, span.queued_at)

    def finish(self, run: Run) -> None:
        """Let go of all that a device's run holds, once it is counted or forgotten."""
        self._holds.let_go(run)
        span = run.span
        if span is not None:
            run.span = run.parent = None
            if run.taken and run.step is not None:
                run.step.pending -= 1
            span.release()
            if IS_COMPILED and len(self.spent) < _MOST_SPENT:
                self.spent.append(run)

    def __del__(self) -> None:
        # A private manager that is never read must still return its events to their pool.
        for run in self._recorder.queued + self.backlogs.runs():
            if run.span is not None:
                run.span.release()


def _pass_up(run: Run, span: Span, step: Step | None) -> None:
    """Add a run's time to its step's, or take it and its warm-up from its parent's on the same clock."""
    parent, beyond_host_ms = run.parent, max(0.0, run.ms - run.host_ms)
    if step is not None and (parent is None or parent.step is not step):
        step.device_ms = by_clock = step.device_ms or {}
        by_clock[span.clock] = by_clock.get(span.clock, 0.0) + run.ms
    span.is_passed_up = True
    if parent is None or parent.span is None:
        return
    parent.span.covered_ms += run.ms
    if run.step is not None and run.step.warmup and run.step is not parent.step:
        parent.warmup_ms += beyond_host_ms  # It has the step's host time already.
    else:
        parent.warmup_ms += run.ms if run.warmup else run.warmup_ms
