"""Taking stopped runs from the core, in batches, and counting each once its device is done with it."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.core.spans import Span
from runtimemeasure.locking import Lock
from runtimemeasure.native import IS_COMPILED
from runtimemeasure.recording.backlogs import Backlogs, Reader
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.listener import Listener
from runtimemeasure.recording.pacing import Pace
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.timeline import STEPS

PENDING_LIMIT = 100_000
TOO_MANY_PENDING = f"{PENDING_LIMIT:,} runs were already waiting for a device"

# A timer call collects after this long, or sooner as runs add up.
_EVERY_S = 0.04
# A collection may look at every lane, so with more than this many it comes less often.
_MANY_LANES = 256
_SHARE_AFTER_NEW_PATHS = 0.125
_MOST_SPENT = 128


class Source(Protocol):
    """Runs that are learnt of only after a device has done them."""

    # All that was launched before the move with this serial has been counted.
    settled: float

    def collect(self, everything: bool) -> bool:
        """Count all that it has, or a batch. Say whether more is waiting."""


class Collector(Reader):
    """Everything here belongs to the holder of `lock`. A timer call never waits for it."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.lock = Lock()
        self.book = Book(recorder.tree, StepLog(None), 0, 0)
        self.pace = Pace()
        self.backlogs = Backlogs()
        self.sources: list[Source] = []
        self.listeners: list[Listener] = []
        # Each is called when a timer's stop has collected, and let go of the lock.
        self.after_stop: tuple[Callable[[], object], ...] = ()
        self._settled = inf
        self._spent: list[Run] = []  # Device runs that are done with.
        # The steps that some name's sum is held back in.
        self.held_steps: dict[Step, None] = {}
        # The serial of the latest step whose runs have all been taken, and how many up to it were measured.
        self.closed = self.measured = 0
        # Set inside a collection, which a finaliser or a signal handler must not enter again.
        self.busy = False
        self._period_s = _EVERY_S

    def collect_some(self, newest: Run | None) -> None:
        """A bounded amount of reading. `newest` was only just queued, so it is not asked about."""
        recorder = self.recorder
        period_s = (
            0.0 if recorder.verbose else self._period_s * max(1.0, len(recorder.lanes.all) / _MANY_LANES)
        )
        recorder.due = native.now() + period_s
        paths = len(self.book.ledgers)
        self.lock.call(partial(self._collect, False, newest), False)
        if len(self.book.ledgers) > paths:  # A path's first run is slow to count, and more may follow.
            recorder.due -= period_s * (1 - _SHARE_AFTER_NEW_PATHS)
        # A run that is dropped may be in the middle of another's start, and a step's run has no node.
        if self.after_stop and newest is not None and newest.node is not None and newest.cause is None:
            for call in self.after_stop:
                call()

    def collect_all(self) -> None:
        self.lock.call(partial(self._collect, True, None))

    def _collect(self, everything: bool, newest: Run | None) -> None:
        if self.busy:
            return
        try:
            self.busy = True
            self._take_finished()
            behind, settled = False, inf
            for source in self.sources:
                behind |= source.collect(everything)
                settled = min(settled, source.settled)
            self._settled = settled
            if self.backlogs.drain(self, everything, newest) or behind:
                self.recorder.due = 0.0
            self.pace.advance(self.book.log, settled)
            self.book.late_closed = self.pace.closed
            for listener in self.listeners:
                listener.passed = self.pace.closed
                listener.advance()
                if not listener.is_wanted:
                    self.set_listeners([other for other in self.listeners if other is not listener])
        finally:
            self.busy = False

    def set_listeners(self, listeners: list[Listener]) -> None:
        self.listeners, self.book.journals = listeners, [listener.journal for listener in listeners]
        self._period_s = min(_EVERY_S, min([each.seconds for each in listeners], default=inf) / 4)
        self.recorder.due = 0.0

    def _take_finished(self) -> None:
        """Look at the ended steps, then the open runs, then the stopped ones, so that none slips between."""
        recorder, finished = self.recorder, self.recorder.finished
        steps = recorder.ended_steps[:]
        if steps:
            for run in recorder.lanes.open_runs():
                self.hold(run)
            self.book.closed = steps[-1].serial
            for journal in self.book.journals:
                journal.note_ended(steps)
        runs, queued = finished[:], recorder.queued[:]
        if steps or self.closed:
            self._hold_out_of_order(runs)
        self.book.verbose = recorder.verbose
        for run in queued:
            if not run.taken:
                self._take(run)
        del recorder.queued[: len(queued)]
        # A step that has to wait may be passed after a reset, and be among the slowest then.
        is_over = not self.pace.waiting
        for step in steps:
            is_over = is_over and not (step.pending or step.last_move or step.device_ended)
            step.is_ordinary = is_over and step.run.elapsed_ms(step.run.stopped) <= self.book.log.slow_from_ms
        self.book.count(runs)
        if self.held_steps:
            for run in runs:
                self.let_go(run)
        del finished[: len(runs)]
        if recorder.timeline:
            for run in runs:
                began = run.began()
                self.book.place(run, run.lane.track, began, (run.stopped - began) * 1e3)
        if IS_COMPILED:
            runs += self._spent
            self._spent = []
            recorder.recycle(runs)
        for step in steps:
            if step.serial > self.closed:
                self._log(step)
        del recorder.ended_steps[: len(steps)]

    def _hold_out_of_order(self, runs: list[Run]) -> None:
        latest = 0
        for run in runs:
            if run.step is not None:
                if run.step.serial < latest or run.step.serial <= self.closed:
                    self.hold(run)
                else:
                    latest = run.step.serial

    def hold(self, run: Run) -> None:
        """Keep its name's sum for its step open until it is counted."""
        step = run.step
        if step is None or run.held or run.counted or not step.measured:
            return
        if step.serial <= self.closed:
            run.step = None  # It started in the very moment in which another thread ended the step.
            return
        if step.holds is None:
            step.holds = {}
            self.held_steps[step] = None
        step.holds[run.node.timer] = step.holds.get(run.node.timer, 0) + 1
        run.held = True

    def let_go(self, run: Run) -> None:
        step = run.step
        if not run.held or step is None or step.holds is None:
            return
        run.held = False
        timer = run.node.timer
        if step.holds.get(timer, 0) > 1:
            step.holds[timer] -= 1
            return
        step.holds.pop(timer, None)
        if not step.holds:
            step.holds = None
            self.held_steps.pop(step, None)

    def _take(self, run: Run) -> None:
        """Put a device's run in its backlog."""
        span, parent = run.span, run.parent
        if span is None:
            return
        self.hold(run)
        run.host_ms = run.ms
        if run.step is None and (self.closed or self.recorder.ended_steps):
            self.pace.between_steps.append(run.stopped)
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
        span, parent, book = run.span, run.parent, self.book
        if span is None:
            return True
        if run.last_move > self._settled and run.node.backend is CUDA and not run.counted:
            return False
        step = run.step
        if step is not None and (step.cancelled or 0 < step.run.stopped < run.stopped):
            step = None  # A run that outlasts its step does not lengthen it.
        bounds_step = step is not None and (ends_step or not step.device_began)
        began = 0.0
        try:
            whole_ms = span.whole_ms()
            if whole_ms is None or (ms := span.without_gaps_ms(span.stop, whole_ms)) is None:
                return False
            run.ms, run.covered_ms, run.overlap_ms = ms, span.covered_ms, span.overlap_ms()
            if (
                bounds_step or span.probed or span.place is not None or self.recorder.timeline
            ) and not run.counted:
                began = span.began()
        except Unreadable as error:
            run.cause, whole_ms = str(error), 0.0
            if span.place is not None and not run.counted:
                book.miss(span.place)
        if parent is not None and parent.span is not None and run.cause is None:
            _count_in_parent(run, parent, parent.span)
        if step is not None and run.cause is None and (parent is None or parent.step is not step):
            step.device_ms = by_clock = step.device_ms or {}
            by_clock[span.clock] = by_clock.get(span.clock, 0.0) + run.ms
        run.parent = None
        book.count([run])
        if began:
            self._place_in_time(run, span, began, whole_ms, step)
        self.finish(run)
        return True

    def _place_in_time(self, run: Run, span: Span, began: float, whole_ms: float, step: Step | None) -> None:
        book, ended = self.book, began + whole_ms / 1e3
        if self.recorder.timeline:
            book.place(run, span.clock.track, began, whole_ms)
        if span.place is not None:
            book.cover(span.place, began, ended)
        if span.probed and not run.warmup and run.cause is None:
            book.probe(run, began - span.queued_at, ended - run.stopped, span.was_busy, whole_ms, span.probed)
        if step is not None:
            self.stretch(step, began, ended, span.queued_at)

    def stretch(self, step: Step, began: float, ended: float, queued_at: float) -> None:
        """Let a step last for some work that it gave a device."""
        if not step.device_began or began < step.device_began:
            step.device_began, step.first_lag_s = began, began - queued_at
        step.device_ended = max(step.device_ended, ended)
        self.book.log.device_ended = max(self.book.log.device_ended, ended)

    def finish(self, run: Run) -> None:
        """Let go of all that a device's run holds, once it is counted or forgotten."""
        self.let_go(run)
        span = run.span
        if span is not None:
            run.span = run.parent = None
            if run.taken and run.step is not None:
                run.step.pending -= 1
            span.release()
            if IS_COMPILED and len(self._spent) < _MOST_SPENT:
                self._spent.append(run)

    def _log(self, step: Step) -> None:
        book = self.book
        if not step.cancelled:
            book.log.add(step)
            self.measured += step.measured
        self.closed = step.serial
        self.pace.add(step, book.log, 0.0 if self.recorder.followers else inf)
        if self.recorder.timeline and book.timeline is not None and step.measured and not step.cancelled:
            began = step.run.began()
            book.timeline.add(-1, STEPS, step.number, began, (step.run.stopped - began) * 1e3)

    def pending_runs(self) -> list[Run]:
        """The runs that have stopped and are still to be counted."""
        runs = self.recorder.finished + [run for run in self.recorder.queued[:] if not run.taken]
        return [run for run in runs + self.backlogs.runs() if not run.counted]

    def __del__(self) -> None:
        # A private manager that is never read must still return its events to their pool.
        for run in self.recorder.queued + self.backlogs.runs():
            if run.span is not None:
                run.span.release()


def _count_in_parent(run: Run, parent: Run, around: Span) -> None:
    """Take a run's time from the self time of its parent on the same clock, and its warm-up too."""
    around.covered_ms += run.ms
    if run.step is not None and run.step.warmup and run.step is not parent.step:
        parent.warmup_ms += max(0.0, run.ms - run.host_ms)  # It has the step's host time already.
    else:
        parent.warmup_ms += run.ms if run.warmup else run.warmup_ms
