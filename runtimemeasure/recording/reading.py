"""Turning what a collector holds into a report. The caller holds its lock, and nothing is changed."""

from __future__ import annotations

import math
import os
from dataclasses import replace

import numpy as np

from runtimemeasure.backends.registry import HOST
from runtimemeasure.core.paths import Timer
from runtimemeasure.core.runs import Run
from runtimemeasure.processes.identity import has_unsaved_workers, rank
from runtimemeasure.recording.book import Account, Ledger
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.coverage import Coverage
from runtimemeasure.recording.resetting import held_steps
from runtimemeasure.results.measurement import RuntimeMeasurement, pool
from runtimemeasure.results.report import Paced, ReadOnly, Report, SlowStep, Span, Tree


class Snapshot:
    """Of every name, or of `name` alone. With `ends_interval`, unfinished runs belong to the next report."""

    def __init__(self, collector: Collector, name: str | None, ends_interval: bool) -> None:
        self._collector, self._name, self._ends_interval = collector, name, ends_interval
        self._book = collector.book
        self._held = held_steps(collector)
        # In this order, so that a run that stops meanwhile is in one or the other.
        open_runs = collector.recorder.lanes.open_runs()
        self._pending = {run: None for run in collector.pending_runs() if name in (None, run.node.timer.name)}
        self._unfinished: dict[Ledger, list[Run]] = {}
        for run in dict.fromkeys((*open_runs, *self._pending)):
            if name in (None, run.node.timer.name) and not run.counted:
                self._unfinished.setdefault(self._book.ledger_of(run.node), []).append(run)
        self._by_ledger: dict[Ledger, RuntimeMeasurement] = {}

    def report(self, now: float) -> Report:
        book, name, log = self._book, self._name, self._book.log
        timers = list(book.accounts) if name is None else list(filter(None, [book.tree.timers.get(name)]))
        by_timer = {timer: self._read_name(timer, book.accounts.get(timer)) for timer in timers}
        shown = self._with_parents([ledger for ledger, m in self._by_ledger.items() if _has_runs(m)])
        for ledger in shown:
            if ledger not in self._by_ledger:
                empty = RuntimeMeasurement(ledger.node.timer.name, ledger.node.backend.name)
                self._by_ledger[ledger] = by_timer[ledger.node.timer] = empty
        named = dict.fromkeys([ledger.node.timer for ledger in shown] if name is None else by_timer)
        in_loop = any(run.step is not None and run.span is not None for run in self._pending)
        paths = [ledger.node.path for ledger in book.ledgers] if book.timeline and name is None else None
        # Reading the timers has filled in the slowest steps' times.
        return Report(
            by_name=ReadOnly((timer.name, by_timer[timer]) for timer in named),
            tree=Tree.in_order({ledger.node.path: self._by_ledger[ledger] for ledger in shown}),
            steps=log.durations.statistics(),
            steps_seen=log.seen,
            loop_steps=log.loop_steps,
            **log.phases(now, self._collector.recorder.step, in_loop)._asdict(),
            paced=Paced(log.paced_steps, log.paced_s * 1e3, log.paced_outside_s * 1e3),
            whole_steps=log.whole_steps.statistics(),
            slowest_steps=tuple(SlowStep(s.number, s.ms, ReadOnly(s.times or {})) for s in log.slowest),
            busy_ms=self._busy_ms(book.busy, min([e.first_started for e in book.ledgers], default=now), now),
            busy_in_steps_ms=self._busy_ms(book.busy_in_steps, log.loop_started, log.ended),
            notices=tuple(self._collector.recorder.notices.copy().values()),
            was_enabled=log.origin is not None,
            has_unsaved_workers=has_unsaved_workers(),
            rank=rank(),
            pid=os.getpid(),
            spans=() if log.origin is None else (Span(log.origin, now),),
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

    def _read_name(self, timer: Timer, account: Account | None) -> RuntimeMeasurement:
        if account is None or not account.ledgers:
            return RuntimeMeasurement(timer.name, (timer.backend or HOST).name, timer.family, timer.unit)
        ledgers = account.ledgers
        collector = self._collector
        closed = collector.pace.closed if timer.late else collector.closed
        steps = collector.pace.measured if timer.late else collector.measured - self._held[timer]
        steps -= account.steps_before
        parts = [self._read_path(ledger, closed, steps) for ledger in ledgers]
        self._by_ledger.update(zip(ledgers, parts, strict=True))
        if account.per_step is None:
            return parts[0]
        per_step, in_steps = account.per_step.read(closed, steps, timer.backend is HOST)
        whole = pool(parts)
        return replace(
            whole,
            busy_ms=whole.busy_ms if account.busy is None else min(whole.busy_ms, account.busy.total_s * 1e3),
            first_ms=min(ledgers, key=lambda ledger: ledger.first_started).first_ms,
            last_ms=max(ledgers, key=lambda ledger: ledger.last_stopped).last_ms,
            runs_ms=self._numbered(ledgers),
            per_step=per_step,
            in_steps=in_steps,
        )

    def _read_path(self, ledger: Ledger, closed: int, steps: int) -> RuntimeMeasurement:
        node, runs = ledger.node, ledger.series.statistics()
        sums = ledger.tally.sums(runs.total_ms, runs.count, node.backend is HOST)
        per_step, in_steps = ledger.per_step.read(closed, steps, node.backend is HOST)
        busy_ms = self._busy_ms(ledger.busy, ledger.first_started, ledger.last_stopped)
        unfinished = self._unfinished.get(ledger, ())
        pending = sum(run in self._pending for run in unfinished)
        return RuntimeMeasurement(
            name=node.timer.name,
            backend=node.backend.name,
            family=node.timer.family,
            unit=node.timer.unit,
            runs=runs,
            first_ms=ledger.first_ms,
            last_ms=ledger.last_ms,
            runs_ms=self._numbered([ledger]),
            host_ms=sums.host_ms,
            self_ms=sums.self_ms,
            calls=sums.calls,
            quantity=sums.quantity,
            drop_causes=tuple(ledger.drops.items()),
            pending=pending,
            open=len(unfinished) - pending,
            warmup_count=ledger.warmup_count,
            per_step=per_step,
            in_steps=in_steps,
            automatic=node.timer.automatic,
            busy_ms=math.nan if node.timer.automatic or node.timer.captured or not runs.count else busy_ms,
            lags=ledger.lags,
            unsteady_ms=ledger.unsteady_ms,
        )

    def _busy_ms(self, busy: Coverage | None, first: float, last: float) -> float:
        """NaN unless every command from `first` to `last` was seen."""
        recorder = self._collector.recorder
        if not recorder.commands_seen_from <= first <= last <= recorder.commands_seen_until:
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
            starts = [run.started - run.paused_s for run in runs if not run.warmup]
            parts += [np.array([[started, math.nan]]) for started in starts if started < last]
        starts, durations = (np.concatenate(parts) if len(parts) > 1 else parts[0]).T
        if (starts[1:] < starts[:-1]).any():
            durations = durations[starts.argsort(kind="stable")]
        return tuple(durations.tolist())


def _has_runs(m: RuntimeMeasurement) -> bool:
    return bool(m.count or m.drop_causes or m.pending or m.open or m.warmup_count or m.per_step.total_ms)
