"""Calling the program back with each interval's report."""

from __future__ import annotations

import atexit
import functools
import math
import numbers
import os
from collections.abc import Callable
from typing import Any, Self

from runtimemeasure import native
from runtimemeasure.checks import MOST, checked_count
from runtimemeasure.core.runs import Run
from runtimemeasure.core.steps import Steps
from runtimemeasure.errors import TimerError, warn
from runtimemeasure.locking import Lock
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.journal import Journal
from runtimemeasure.recording.listener import Listener
from runtimemeasure.recording.reading import Reading
from runtimemeasure.results.report import ReportData


class Interval:
    """What `on_interval` returns. `remove()`, or the end of a `with` block, makes the last call."""

    def __init__(
        self,
        collector: Collector,
        with_header: Callable[[ReportData], Any],
        callback: Callable[[Any], object],
        steps: int | None,
        seconds: float | None,
    ) -> None:
        if not callable(callback):
            raise TimerError(f"on_interval needs a function that takes a report; got {callback!r:.80}.")
        if steps is None and seconds is None:
            raise TimerError("on_interval needs to know how often to call. Pass steps, seconds or both.")
        if seconds is not None and not (isinstance(seconds, numbers.Real) and seconds > 0):
            raise TimerError(f"seconds must be a number above 0; got {seconds!r:.80}.")
        self._length = MOST if steps is None else checked_count(steps, "steps", least=1)
        self._seconds = math.inf if seconds is None else float(seconds)
        self._collector, self._with_header, self._callback = collector, with_header, callback
        self._steps: Steps = collector.recorder.owner._steps
        self._pid = os.getpid()
        # The threads that may be called back from a timer: this one, and the latest to end a step.
        self._own_thread = self._stepping_thread = native.thread_id()
        self._calling, self._is_calling = Lock(), False
        self._has_warned = False
        # From its removal until its last call: the runs that were still on a device.
        self._left_pending: list[Run] | None = None
        self._is_removed = False
        collector.lock.call(self._attach)
        atexit.register(self.remove)

    def _attach(self) -> None:
        collector, recorder = self._collector, self._collector.recorder
        collector.collect_all()
        # The open step may have had runs already, so it is no whole step.
        step = recorder.step
        journal = Journal(collector.holds.closed if step is None else step.serial, True)
        self._listener = Listener(journal, native.now(), self._length, self._seconds)
        self._listener.next_number = self._steps.count if step is None else step.number + 1
        collector.set_listeners([*collector.listeners, self._listener])
        collector.after_stop += (self._after_stop,)
        self._steps.after_end += (self._after_step,)

    def remove(self) -> None:
        """Call back with what has finished since the last call, and never again."""
        atexit.unregister(self.remove)
        if os.getpid() == self._pid:
            self._collector.lock.call(self._detach)
            self._calling.call(functools.partial(self._deliver, True))

    def _detach(self) -> None:
        collector = self._collector
        if self._is_removed:
            return
        collector.collect_all()
        self._left_pending, self._is_removed = collector.pending_runs(), True
        collector.set_listeners([other for other in collector.listeners if other is not self._listener])
        self._unhook()

    def _unhook(self) -> None:
        collector, steps = self._collector, self._steps
        collector.after_stop = tuple(call for call in collector.after_stop if call != self._after_stop)
        steps.after_end = tuple(call for call in steps.after_end if call != self._after_step)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *details: object) -> None:
        self.remove()

    def _after_step(self, count: int) -> bool:
        listener = self._listener
        self._stepping_thread = native.thread_id()
        # Without this collection, a full interval would wait for the next one that is due.
        if listener.ready is None and not listener.ends_a_book(count):
            return False
        if os.getpid() != self._pid:  # A forked child has none of its parent's intervals.
            self._unhook()
            return False
        self._collector.collect_some(None)
        return bool(self._calling.call(functools.partial(self._deliver, False), False))

    def _after_stop(self) -> None:
        is_programs_thread = native.thread_id() in (self._own_thread, self._stepping_thread)
        if is_programs_thread and self._collector.recorder.step is None:
            self._calling.call(functools.partial(self._deliver, False), False)

    def _deliver(self, wait: bool) -> bool:
        """Make the calls that are due, and say whether there were any. A callback is never entered twice."""
        if self._is_calling:
            return False
        has_called = False
        try:
            self._is_calling = True
            while taken := self._collector.lock.call(
                functools.partial(self._take, not has_called), wait or self._is_removed
            ):
                has_called = True
                self._call(*taken)
        finally:
            self._is_calling = False
        return has_called

    def _take(self, may_cut: bool) -> tuple[Reading, float] | None:
        """The next finished interval and its end. `may_cut` is false after a call, which may outlast
        `seconds`: the program would otherwise never go on.
        """
        listener, recorder = self._listener, self._collector.recorder
        if self._collector.busy and not self._is_removed:
            return None
        listener.advance()
        if (ready := listener.ready) is not None:
            listener.ready = None
            return self._reading(ready[0]), ready[1]
        now = native.now()
        if (pending := self._left_pending) is not None:
            self._left_pending = None
            listener.count_the_rest()
            reading = self._reading(listener.book)
            for run in pending:
                reading.add_pending(run, listener.book.ledger_of(listener.own(run.node)))
            return reading, listener.cut(now)[1]
        is_due = may_cut and not self._is_removed and now - listener.origin >= self._seconds
        if is_due and recorder.step is None and not recorder.ended_steps and listener.is_between_steps():
            book, end = listener.cut(now)
            return self._reading(book), end
        return None

    def _reading(self, book: Book) -> Reading:
        return Reading(self._collector.recorder, book)

    def _call(self, reading: Reading, end: float) -> None:
        report = reading.report(end)
        self._listener.take_back(reading.book)
        if not (report or report.steps_seen):
            return
        try:
            self._callback(self._with_header(report))
        except Exception as error:
            if not self._has_warned:
                self._has_warned = True
                warn(f"An on_interval callback raised {error!r}. Its later errors get no warning.")
