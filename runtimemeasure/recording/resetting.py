"""Forgetting: a reset, and the start of a new interval. The caller holds the collector's lock."""

from __future__ import annotations

import numpy as np

from runtimemeasure import native
from runtimemeasure.core import paths
from runtimemeasure.core.paths import Timer, Tree
from runtimemeasure.core.runs import Run
from runtimemeasure.recording.book import FORGOTTEN, Account, Book
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.timeline import TimelineRecorder


def next_interval(collector: Collector, now: float) -> Book:
    """A book that starts at `now`, with the sums of the unsettled steps. Nothing is changed yet."""
    old = collector.book
    book = _empty_book(collector, now)
    book.warned, book.unwarned = old.warned, old.unwarned
    for timer, held in collector.holds.waiting_steps().items():
        book.accounts[timer] = Account(
            collector.pace.measured if timer.late else collector.holds.measured - held
        )
    for timer, account in old.accounts.items():
        closed = collector.pace.closed if timer.late else collector.holds.closed
        for ledger in account.ledgers:
            if (
                not ledger.per_step.is_empty()
                and not (rest := ledger.per_step.copy(closed, False)).is_empty()
            ):
                book.ledger_of(ledger.node).per_step = rest
        if (
            account.per_step is not None
            and timer in book.accounts
            and book.accounts[timer].per_step is not None
        ):
            book.accounts[timer].per_step = account.per_step.copy(closed, False)
    return book


def _empty_book(collector: Collector, now: float) -> Book:
    """Its tree has only the names with something worth keeping, so a program can go on making up new ones."""
    recorder, old = collector.recorder, collector.book
    timers = list(old.tree.timers.copy().values())
    warmed_up = [timer for timer in timers if timer.warmups_served][-paths.PATH_LIMIT :]
    kept = [timer for timer in timers if timer.definition or timer.captured] + warmed_up
    log = StepLog(now if recorder.enabled or old.log.origin is not None else None)
    book = Book(
        Tree({timer.name: timer for timer in kept}), log, collector.holds.measured, collector.pace.measured
    )
    book.closed, book.late_closed = old.closed, old.late_closed
    book.covers_from = now
    book.timeline = TimelineRecorder() if recorder.timeline else None
    return book


def turn_to(collector: Collector, book: Book) -> None:
    """Count in `book` from now on."""
    recorder = collector.recorder
    bases = [lane.base for lane in recorder.lanes.all.copy().values()]
    for run in (*bases, *recorder.lanes.open_runs(), *collector.pending_runs()):
        run.node = book.tree.current(run.node)
    for ledger in collector.book.ledgers:
        ledger.node.ledger = None
    for ledger in book.ledgers:
        ledger.node.ledger = ledger
    book.journals = collector.book.journals
    collector.count_in(book)


def reset_all(collector: Collector) -> None:
    _forget_unfinished(collector, None)
    book = _empty_book(collector, native.now())
    book.late_steps_before = collector.holds.measured
    collector.pace.forget_until(collector.holds.closed)
    for timer in collector.book.tree.timers.copy().values():
        timer.backend = timer.backend if timer.captured else None
    turn_to(collector, book)


def reset_name(collector: Collector, name: str) -> None:
    book = collector.book
    if (timer := book.tree.timers.get(name)) is None:
        return
    _forget_unfinished(collector, timer)
    account = book.accounts.setdefault(timer, Account(0))
    account.clear(collector.holds.measured)
    for step in book.log.slowest:
        step.times = {path: ms for path, ms in (step.times or {}).items() if path[-1] != name}
    book.unwarned = {key: who for key, who in book.unwarned.items() if who != name}
    book.warned = {key for key in book.warned if key[0] != name}
    if book.timeline is not None:
        indices = [ledger.index for ledger in account.ledgers]
        book.timeline.forget(lambda slices: np.isin(slices["path"], indices))


def _forget_unfinished(collector: Collector, timer: Timer | None) -> None:
    """Forget the pending runs of `timer`, or of all, and take the open ones out of the ended steps."""
    for run in collector.recorder.lanes.open_runs():
        if (
            timer in (None, run.node.timer)
            and run.step is not None
            and run.step.serial <= collector.holds.closed
        ):
            for journal in collector.book.journals:
                journal.note_parted(run.step, [run.node.timer])
            collector.holds.let_go(run)
            run.step = None
    for run in collector.pending_runs():
        if timer in (None, run.node.timer):
            run.counted = True
            if run.step is not None and run.span is not None:
                run.step.forgotten = True
            for journal in collector.book.journals:
                journal.note_dropped(run, FORGOTTEN)
            collector.holds.let_go(run)

    if collector.recorder.followers:
        _forget_late_runs(collector, timer)

    def discard(run: Run) -> bool:
        # A forgotten child still counts against its parent's self time.
        is_needed = run.parent is not None and run.parent.span is not None and not run.parent.counted
        if not run.counted or is_needed or (run.span is not None and run.span.clock.must_hold(run.span.stop)):
            return False
        collector.devices.finish(run)
        return True

    if not collector.busy:
        collector.devices.backlogs.remove(discard)


def _forget_late_runs(collector: Collector, timer: Timer | None) -> None:
    """Any step that is not passed may lose runs that no one has learnt of yet."""
    if late := [
        each for each in collector.book.tree.timers.copy().values() if each.late and timer in (None, each)
    ]:
        for step in filter(None, (*collector.pace.waiting, collector.recorder.step)):
            step.forgotten = True
            for journal in collector.book.journals:
                journal.note_parted(step, late)
