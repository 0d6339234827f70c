"""When to collect, and taking the stopped runs and ended steps from the core in batches."""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from math import inf
from typing import Protocol

from runtimemeasure import native
from runtimemeasure.core.places import Place
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.locking import Lock
from runtimemeasure.native import IS_COMPILED
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.device_runs import DeviceRuns
from runtimemeasure.recording.holds import Holds
from runtimemeasure.recording.listener import Listener
from runtimemeasure.recording.pacing import Pace
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.timeline import STEPS

# A timer call collects after this long, or sooner as runs add up.
_EVERY_S = 0.04
# A collection may look at every lane, so with more than this many it comes less often.
_MANY_LANES = 256
_SHARE_AFTER_NEW_PATHS = 0.125


class Source(Protocol):
    """Runs that are learnt of only after a device has done them."""

    # All that was launched before the move with this serial has been counted.
    settled: float

    def collect(self, everything: bool) -> bool:
        """Count all that it has, or a batch. Say whether more is waiting."""


class Collector:
    """Everything here belongs to the holder of `lock`. A timer call never waits for it."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        self.lock = Lock()
        self.book = Book(recorder.tree, StepLog(None), 0, 0)
        self.pace = Pace()
        self.holds = Holds()
        self.devices = DeviceRuns(recorder, self.book, self.holds, self.pace)
        self.sources: list[Source] = []
        self.listeners: list[Listener] = []
        # Each is called when a timer's stop has collected, and let go of the lock.
        self.after_stop: tuple[Callable[[], object], ...] = ()
        # Set inside a collection, which a finaliser or a signal handler must not enter again.
        self.busy = False
        self._period_s = _EVERY_S
        self._late_run = [Run()]  # Saves making a list for every kernel.

    def count_in(self, book: Book) -> None:
        self.book, self.devices.book, self.recorder.tree = book, book, book.tree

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
            self.devices.settled = settled
            if self.devices.backlogs.drain(self.devices, everything, newest) or behind:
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
                self.holds.hold(run)
            self.book.closed = steps[-1].serial
            for journal in self.book.journals:
                journal.note_ended(steps)
        runs, queued = finished[:], recorder.queued[:]
        if steps or self.holds.closed:
            self.holds.hold_out_of_order(runs)
        self.book.verbose = recorder.verbose
        for run in queued:
            if not run.taken:
                self.devices.take(run)
        del recorder.queued[: len(queued)]
        # A step that has to wait may be passed after a reset, and be among the slowest then.
        is_over = not self.pace.waiting
        for step in steps:
            is_over = is_over and not (step.pending or step.last_move or step.device_ended)
            step.is_ordinary = is_over and step.run.elapsed_ms(step.run.stopped) <= self.book.log.slow_from_ms
        self.book.count(runs)
        if not self.holds.is_empty():
            for run in runs:
                self.holds.let_go(run)
        if recorder.timeline:
            for run in runs:
                if not run.placed:
                    began = run.began()
                    self.book.place(run, run.lane.track, began, (run.stopped - began) * 1e3)
        del finished[: len(runs)]
        if IS_COMPILED:
            runs += self.devices.spent
            self.devices.spent = []
            recorder.recycle(runs)
        for step in steps:
            if step.serial > self.holds.closed:
                self._log(step)
        del recorder.ended_steps[: len(steps)]

    def _log(self, step: Step) -> None:
        """After Ctrl-C, it can be given the same step again."""
        book, run = self.book, step.run
        if not step.cancelled:
            book.log.add(step)
            if self.recorder.timeline and book.timeline is not None and step.measured and not run.placed:
                began = run.began()
                book.timeline.add(-1, STEPS, step.number, began, (run.stopped - began) * 1e3)
                run.placed = True
        self.pace.add(step, book.log, 0.0 if self.recorder.followers else inf)
        self.holds.close(step)

    def count_late(self, run: Run, place: Place) -> bool:
        """Count a source's run in the step of its launch. False if a reset since has forgotten it."""
        timer = run.node.timer
        if self.recorder.was_reset_since(place, timer):
            self.book.forget(run.node)
            return False
        run.step, run.counted = place.step, False
        run.warmup = timer.serve_warmup(self.recorder.warmup_runs)
        self._late_run[0] = run
        try:
            self.book.count(self._late_run)
        except BaseException:
            self.book.count(self._late_run)  # Its source will not give it again.
            raise
        return True

    def pending_runs(self) -> list[Run]:
        """The runs that have stopped and are still to be counted."""
        runs = self.recorder.finished + [run for run in self.recorder.queued[:] if not run.taken]
        return [run for run in runs + self.devices.backlogs.runs() if not run.counted]
