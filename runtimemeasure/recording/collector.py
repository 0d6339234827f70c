"""Taking stopped runs from the core, in batches, and counting each once its device is done with it."""

from __future__ import annotations

import functools
from collections.abc import Callable

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.core.spans import Span
from runtimemeasure.locking import Lock
from runtimemeasure.recording.backlogs import Backlogs
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.timeline import STEPS

PENDING_LIMIT = 100_000
TOO_MANY_PENDING = f"{PENDING_LIMIT:,} runs were already waiting for a device"

# A timer call collects once this much credit has been spent, or this much time has passed.
_CREDIT = 256
_EVERY_S = 0.01


class Collector:
    """Everything here belongs to the holder of `lock`. A timer call never waits for it."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.lock = Lock()
        self.book = Book(recorder.tree, StepLog(None), 0)
        self.backlogs = Backlogs(self._read)
        # Other sources of runs. Each counts all that it has, or a batch, and says whether more are waiting.
        self.sources: list[Callable[[bool], bool]] = []
        # The steps that some name's sum is held back in.
        self.held_steps: dict[Step, None] = {}
        # The serial of the latest step whose runs have all been taken, and how many up to it were measured.
        self.closed = self.measured = 0
        # Set inside a collection, which a finaliser or a signal handler must not enter again.
        self.busy = False
        recorder.collect = self.collect_some

    def collect_some(self, newest: Run | None) -> None:
        """A bounded amount of reading. `newest` was only just queued, so it is not asked about."""
        recorder = self.recorder
        recorder.credit = 0 if recorder.verbose else max(_CREDIT, len(recorder.lanes.all))
        recorder.due = native.now() + _EVERY_S
        self.lock.call(functools.partial(self._collect, False, newest), False)

    def collect_all(self) -> None:
        self.lock.call(functools.partial(self._collect, True, None))

    def _collect(self, everything: bool, newest: Run | None) -> None:
        if self.busy:
            return
        try:
            self.busy = True
            self._take_finished()
            behind = False
            for source in self.sources:
                behind |= source(everything)
            if self.backlogs.drain(everything, newest) or behind:
                self.recorder.due = 0.0
        finally:
            self.busy = False

    def _take_finished(self) -> None:
        """Look at the ended steps, then the open runs, then the stopped ones, so that none slips between."""
        recorder, finished = self.recorder, self.recorder.finished
        steps = recorder.ended_steps[:]
        if steps:
            for run in recorder.lanes.open_runs():
                self.hold(run)
            self.book.closed = steps[-1].serial
        runs = finished[:]
        if steps or self.closed:
            self._hold_out_of_order(runs)
        self.book.verbose = recorder.verbose
        for run in runs:
            if not run.taken:
                self._take(run)
        del finished[: len(runs)]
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
        if step is None or run.held or run.taken or not step.measured:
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
        span, parent = run.span, run.parent
        if span is not None and run.cause is None and not run.counted:
            if self.backlogs.size < PENDING_LIMIT:
                self._queue(run, span)
            else:
                run.cause = TOO_MANY_PENDING
        if not run.taken:
            self.book.count(run, run.host_ms)
            if self.recorder.timeline and span is None:
                self.book.place(run, run.lane.track, run.started, (run.stopped - run.started) * 1e3)
            run.taken = True
            if span is not None and span.clock.must_hold(span.stop):
                self._queue(run, span)
            else:
                self.finish(run)
        if parent is not None and parent.span is None and not parent.counted:
            # The children of a dropped run stand in for it.
            is_lost = span is None and run.cause is not None
            parent.covered_ms += run.covered_ms + run.overlap_ms if is_lost else run.host_ms

    def _queue(self, run: Run, span: Span) -> None:
        self.hold(run)
        self.backlogs.add(run, span.clock)
        run.taken = True
        if run.step is not None:
            run.step.pending += 1

    def _read(self, run: Run, ends_step: bool) -> bool:
        """Count or drop a run if its device is done with it, and say whether it was."""
        span, parent = run.span, run.parent
        if span is None:
            return True
        try:
            whole_ms = span.clock.between(span.start, span.stop)
            if whole_ms is None or (ms := span.without_gaps_ms(span.stop, whole_ms)) is None:
                return False
            if not run.counted:
                self._count_finished(run, span, ms, whole_ms, ends_step)
        except Unreadable as error:
            run.cause, ms = str(error), 0.0
            self.book.count(run, ms)
        run.parent = None
        if parent is not None and parent.span is not None and parent.span.clock is span.clock:
            parent.covered_ms += ms
        if run.step is not None:
            run.step.pending -= 1
        self.finish(run)
        return True

    def _count_finished(self, run: Run, span: Span, ms: float, whole_ms: float, ends_step: bool) -> None:
        if run.overlapping is not None:
            run.overlap_ms = 0.0
            for overlap in run.overlapping:
                overlap_ms = span.clock.between(overlap.start, span.stop) or 0.0
                run.overlap_ms += overlap.without_gaps_ms(span.stop, overlap_ms) or 0.0
        step, book = run.step, self.book
        ends_step = ends_step and step is not None
        began = span.began() if ends_step or self.recorder.timeline else 0.0
        book.count(run, ms)
        if self.recorder.timeline:
            book.place(run, span.clock.track, began, whole_ms)
        if ends_step and step is not None and not step.cancelled:
            step.device_ended = max(step.device_ended, began + whole_ms / 1e3)
            book.log.device_ended = max(book.log.device_ended, step.device_ended)

    def finish(self, run: Run) -> None:
        """Let go of all that a counted or forgotten run holds."""
        if run.held:
            self.let_go(run)
        span, overlaps = run.span, run.overlapping
        run.span = run.parent = run.frame = run.overlapping = None
        if span is not None:
            span.release()
            if overlaps is not None:
                for overlap in overlaps:
                    overlap.release()

    def _log(self, step: Step) -> None:
        book = self.book
        if not step.cancelled:
            book.log.add(step)
            self.measured += step.measured
        self.closed = step.serial
        if self.recorder.timeline and book.timeline is not None and step.measured and not step.cancelled:
            book.timeline.add(-1, STEPS, step.number, step.started, (step.stopped - step.started) * 1e3)

    def pending_runs(self) -> list[Run]:
        """The runs that have stopped and are still to be counted."""
        runs = [run for run in self.recorder.finished[:] if not run.taken]
        return [run for run in runs + self.backlogs.runs() if not run.counted]

    def __del__(self) -> None:
        # A private manager that is never read must still return its events to their pool.
        for run in self.recorder.finished + self.backlogs.runs():
            if run.span is not None:
                run.span.release()
