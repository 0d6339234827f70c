"""Turning a book into a report. Nothing counts in it meanwhile, and nothing is changed."""

from __future__ import annotations

import math
import os
from collections.abc import Iterator

import numpy as np
from msgspec.structs import replace

from runtimemeasure.backends.registry import HOST
from runtimemeasure.core.paths import Timer
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.identity import has_unsaved_workers, rank
from runtimemeasure.labels import Path
from runtimemeasure.recording.book import Account, Book, Ledger
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.coverage import Coverage
from runtimemeasure.recording.series import Summaries
from runtimemeasure.recording.tally import Tally
from runtimemeasure.results.measurement import RuntimeMeasurement, pool
from runtimemeasure.results.report import CallTree, Paced, ReadOnly, ReportData, SlowStep, TimeSpan
from runtimemeasure.results.statistics import NO_VALUES, Statistics


class Reading:
    """Of every name in a book, or of `name` alone."""

    def __init__(self, recorder: Recorder, book: Book, name: str | None = None) -> None:
        self._recorder, self.book, self._name = recorder, book, name
        self._open_step: Step | None = None
        self._ends_interval = True
        self._pending: dict[Run, None] = {}
        self._unfinished: dict[Ledger, list[Run]] = {}
        self._by_ledger: dict[Ledger, RuntimeMeasurement] = {}
        # Commands that are still to be counted: the paths around them, and since when CUPTI's may be.
        self._awaiting_commands: set[Path] = set()
        self._commands_from = math.inf

    def add_pending(self, run: Run, ledger: Ledger) -> None:
        self._pending[run] = None
        self._unfinished.setdefault(ledger, []).append(run)

    def _settled_steps(self, timer: Timer) -> tuple[int, int]:
        """The serial of the latest step whose runs of `timer` are in or held, and how many are whole."""
        return self.book.closed, self.book.log.measured

    def report(self, now: float) -> ReportData:
        book, name, log = self.book, self._name, self.book.log
        timers = list(book.accounts) if name is None else list(filter(None, [book.tree.timers.get(name)]))
        accounts = {timer: book.accounts.get(timer) or Account(0) for timer in timers}
        summaries = Summaries()
        tallies = iter(
            [each for timer in timers for each in self._summarise(timer, accounts[timer], summaries)]
        )
        summaries.begin(log.durations)
        summaries.begin(log.whole_steps)
        statistics = iter(summaries.statistics())
        by_timer = {timer: self._read_name(timer, accounts[timer], statistics, tallies) for timer in timers}
        shown = self._with_parents([ledger for ledger, m in self._by_ledger.items() if _has_runs(m)])
        for ledger in shown:
            if ledger not in self._by_ledger:
                empty = RuntimeMeasurement(ledger.node.timer.name, ledger.node.backend.name)
                self._by_ledger[ledger] = by_timer[ledger.node.timer] = empty
        named = dict.fromkeys([ledger.node.timer for ledger in shown] if name is None else by_timer)
        in_loop = any(run.step is not None and run.span is not None for run in self._pending)
        paths = [ledger.node.path for ledger in book.ledgers] if book.timeline and name is None else None
        first_started = min([ledger.first_started for ledger in shown], default=now)
        # Reading the timers has filled in the slowest steps' times.
        return ReportData(
            by_name=ReadOnly((timer.name, by_timer[timer]) for timer in named),
            tree=CallTree.in_order({ledger.node.path: self._by_ledger[ledger] for ledger in shown}),
            steps=next(statistics),
            steps_seen=log.seen,
            loop_steps=log.loop_steps,
            **log.phases(now, self._open_step, in_loop)._asdict(),
            paced=Paced(log.paced_steps, log.paced_s * 1e3, log.paced_outside_s * 1e3),
            whole_steps=next(statistics),
            slowest_steps=tuple(SlowStep(s.number, s.ms, ReadOnly(s.times or {})) for s in log.slowest),
            busy_ms=self._all_busy_ms(book.busy, first_started, now),
            busy_in_steps_ms=self._all_busy_ms(book.busy_in_steps, log.loop_started, log.ended),
            notices=tuple(self._recorder.notices.copy().values()),
            was_enabled=log.origin is not None,
            has_unsaved_workers=has_unsaved_workers(),
            rank=rank(),
            pid=os.getpid(),
            spans=() if log.origin is None else (TimeSpan(log.origin, now),),
            timeline=book.timeline.read(paths, log.origin or 0.0)
            if book.timeline and paths is not None
            else None,
        )

    def _with_parents(self, ledgers: list[Ledger]) -> list[Ledger]:
        """In the order in which their paths were first used."""
        found: set[Ledger] = set()
        for ledger in ledgers:
            node = ledger.node
            while node.parent is not None and node.ledger not in found:
                found.add(node.ledger)
                node = node.parent
        return sorted(found, key=lambda ledger: ledger.node.index)

    def _summarise(self, timer: Timer, account: Account, summaries: Summaries) -> list[Tally]:
        """Begin a name's summaries and return its sums over steps, in the order of `_read_name`."""
        closed, steps = self._settled_steps(timer)
        steps -= account.steps_before
        tallies = []
        for ledger in account.ledgers:
            summaries.begin(ledger.series)
            tallies.append(ledger.per_step.read(closed, steps, summaries))
        if account.per_step is not None:
            tallies.append(account.per_step.read(closed, steps, summaries))
        return tallies

    def _read_name(
        self, timer: Timer, account: Account, statistics: Iterator[Statistics], tallies: Iterator[Tally]
    ) -> RuntimeMeasurement:
        if not (ledgers := account.ledgers):
            return RuntimeMeasurement(timer.name, (timer.backend or HOST).name, timer.family, timer.unit)
        for ledger in ledgers:
            self._by_ledger[ledger] = self._read_path(
                ledger, next(statistics), next(statistics), next(tallies)
            )
        if account.per_step is None:
            return self._by_ledger[ledgers[0]]
        per_step = next(statistics)
        in_steps = next(tallies).sums(per_step.total_ms, 0, timer.backend is HOST)
        whole = pool([self._by_ledger[ledger] for ledger in ledgers])
        busy, busy_ms = account.busy, whole.busy_ms
        if busy is not None:
            busy_ms = math.nan if busy.is_partial else min(busy_ms, busy.total_s * 1e3)
        return replace(
            whole,
            busy_ms=busy_ms,
            first_ms=min(ledgers, key=lambda ledger: ledger.first_started).first_ms,
            last_ms=max(ledgers, key=lambda ledger: ledger.last_stopped).last_ms,
            runs_ms=self._numbered(ledgers),
            per_step=NO_VALUES if timer.is_stepless else per_step,
            in_steps=in_steps,
        )

    def _read_path(
        self, ledger: Ledger, runs: Statistics, per_step: Statistics, in_steps: Tally
    ) -> RuntimeMeasurement:
        timer, backend = ledger.node.timer, ledger.node.backend
        sums = ledger.tally.sums(runs.total_ms, runs.count, backend is HOST)
        unfinished = self._unfinished.get(ledger, ())
        pending = len(self._pending.keys() & unfinished) if unfinished else 0
        # Python builds a dict for a call with this many keywords, so the first fields go by position.
        return RuntimeMeasurement(
            timer.name,
            backend.name,
            timer.family,
            timer.unit,
            runs,
            ledger.first_ms,
            ledger.last_ms,
            self._numbered([ledger]) if ledger.numbered.size else (),
            sums.host_ms,
            sums.self_ms,
            sums.calls,
            sums.quantity,
            drop_causes=tuple(ledger.drops.items()),
            pending=pending,
            open=len(unfinished) - pending,
            warmup_count=ledger.warmup_count,
            per_step=NO_VALUES if timer.is_stepless else per_step,
            in_steps=in_steps.sums(per_step.total_ms, 0, backend is HOST),
            automatic=timer.automatic,
            busy_ms=self._path_busy_ms(ledger) if runs.count else math.nan,
            lags=ledger.lags,
            unsteady_ms=ledger.unsteady_ms,
        )

    def _all_busy_ms(self, busy: Coverage, first: float, last: float) -> float:
        return math.nan if self._awaiting_commands else self._busy_ms(busy, first, last)

    def _path_busy_ms(self, ledger: Ledger) -> float:
        """NaN unless it covers the same runs as the path's total."""
        timer = ledger.node.timer
        if (
            timer.automatic
            or timer.captured
            or timer.added
            or ledger in self._unfinished
            or ledger.node.path in self._awaiting_commands
            or ledger.first_started < self.book.covers_from
        ):
            return math.nan
        return self._busy_ms(ledger.busy, ledger.first_started, ledger.last_stopped)

    def _busy_ms(self, busy: Coverage | None, first: float, last: float) -> float:
        """NaN unless every command from `first` to `last` was seen."""
        recorder = self._recorder
        was_watching = recorder.commands_seen_from <= first <= last <= recorder.commands_seen_until
        if self.book.missed_commands or not was_watching or last > self._commands_from:
            return math.nan
        return 0.0 if busy is None else math.nan if busy.is_partial else busy.total_s * 1e3

    def _numbered(self, ledgers: list[Ledger]) -> tuple[float, ...]:
        """An unfinished run keeps its place among the finished ones."""
        if not any(ledger.numbered.size for ledger in ledgers):
            return ()
        parts = [ledger.numbered.pairs() for ledger in ledgers]
        runs = [run for ledger in ledgers for run in self._unfinished.get(ledger, ()) if run.numbered]
        if runs and not self._ends_interval:
            last = max(part[:, 0].max(initial=-math.inf) for part in parts)
            starts = [run.began() for run in runs if not run.warmup]
            parts += [np.array([[started, math.nan]]) for started in starts if started < last]
        starts, durations = (np.concatenate(parts) if len(parts) > 1 else parts[0]).T
        if (starts[1:] < starts[:-1]).any():
            durations = durations[starts.argsort(kind="stable")]
        return tuple(durations.tolist())


class Snapshot(Reading):
    """Of the manager's book. With `ends_interval`, unfinished runs belong to the next report."""

    def __init__(self, collector: Collector, name: str | None, ends_interval: bool) -> None:
        super().__init__(collector.recorder, collector.book, name)
        self._collector, self._ends_interval = collector, ends_interval
        self._open_step = collector.recorder.step
        self._held = collector.holds.waiting_steps()
        # In this order, so that a run that stops meanwhile is in one or the other.
        open_runs = collector.recorder.lanes.open_runs()
        self._pending = {run: None for run in collector.pending_runs() if name in (None, run.node.timer.name)}
        for run in dict.fromkeys((*open_runs, *self._pending)):
            if name in (None, run.node.timer.name) and not run.counted:
                self._unfinished.setdefault(self.book.ledger_of(run.node), []).append(run)

        for place in {run.span.place for run in collector.pending_runs() if run.span and run.span.place}:
            self._awaiting_commands |= {(), *(run.node.path for run in place.runs)}
        self._commands_from = collector.recorder.commands_waiting_from

    def _settled_steps(self, timer: Timer) -> tuple[int, int]:
        collector = self._collector
        if timer.late:
            return collector.pace.closed, collector.pace.measured
        return collector.holds.closed, collector.holds.measured - self._held.get(timer, 0)


def _has_runs(m: RuntimeMeasurement) -> bool:
    return bool(m.count or m.drop_causes or m.pending or m.open or m.warmup_count or m.per_step.total_ms)
