"""Turning what a recorder holds into results."""

from __future__ import annotations

import math
import os
import time
from collections import Counter
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

import numpy as np

from runtimemeasure.backends.registry import HOST
from runtimemeasure.processes.identity import has_unsaved_workers, rank
from runtimemeasure.recording import machine, per_step, resetting
from runtimemeasure.recording.catching_up import catch_up
from runtimemeasure.recording.lanes import Frame
from runtimemeasure.recording.paths import Node, Timer
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Run
from runtimemeasure.recording.settings import checked_timeout
from runtimemeasure.recording.tally import Ledger
from runtimemeasure.results.measurement import RuntimeMeasurement, Sums, pool
from runtimemeasure.results.report import ReadOnly, Report, Tree
from runtimemeasure.results.statistics import Statistics


def read(
    recorder: Recorder,
    timeout: float | None,
    metadata: dict[str, Any],
    name: str | None = None,
    reset: bool = False,
) -> Report:
    """A report of every name, or of `name` alone."""
    book, steps = recorder.book, recorder.steps

    def chosen() -> list[Timer]:
        if name is None:
            return list(book.timers.values())
        return [book.timers[name]] if name in book.timers else []

    # Warnings come first, so that one raised as an error loses nothing to a reset.
    catch_up(recorder, chosen(), checked_timeout(timeout))
    undo = None
    try:
        with book.lock:
            steps.reading = True
            undo = resetting.prepare_undo(recorder) if reset else None
            report = _snapshot(recorder, chosen(), reset, whole=name is None)
        if name is None:
            report = replace(report, user_metadata=ReadOnly(metadata), machine=ReadOnly(machine.describe()))
    except BaseException:
        if undo is not None:
            undo()
        raise
    finally:
        steps.reading = False
    return report


def _snapshot(recorder: Recorder, timers: list[Timer], reset: bool, whole: bool) -> Report:
    book, steps = recorder.book, recorder.steps
    now = time.perf_counter()
    ended, measured, log, open_step = steps.count, steps.measured, steps.log, steps.current
    timeline = recorder.counter.slices
    if reset:
        resetting.begin_interval(recorder, now)
    frames: dict[Timer, list[Frame]] = {}
    for frame in recorder.lanes.open_frames():
        frames.setdefault(frame.node.timer, []).append(frame)
    in_loop = any(run.step is not None for timer in timers for run in timer.pending_runs())
    by_name: dict[Timer, RuntimeMeasurement] = {}
    by_node: dict[Node, RuntimeMeasurement] = {}
    for timer in timers:
        its_frames = frames.get(timer, [])
        settled = measured - per_step.settle(timer, ended, its_frames)
        by_name[timer] = _read_timer(timer, its_frames, settled, reset, by_node)
    shown = _with_parents(node for node, measurement in by_node.items() if _has_runs(measurement))
    for node in shown:
        if node not in by_node:
            by_node[node] = by_name[node.timer] = RuntimeMeasurement(node.timer.name, node.backend.name)
    names = {node.timer for node in shown}
    return Report(
        by_name=ReadOnly((timer.name, m) for timer, m in by_name.items() if timer in names or not whole),
        tree=Tree.in_order({node.path: by_node[node] for node in sorted(shown, key=lambda node: node.index)}),
        steps=log.durations.statistics(),
        steps_seen=log.seen,
        loop_steps=log.loop_steps,
        **log.phases(now, open_step, in_loop)._asdict(),
        was_enabled=log.origin is not None,
        has_unsaved_workers=has_unsaved_workers(),
        rank=rank(),
        pid=os.getpid(),
        timeline=timeline.read(book.nodes, log.origin or 0.0) if timeline and whole else None,
    )


def _has_runs(m: RuntimeMeasurement) -> bool:
    return bool(m.count or m.drop_causes or m.pending or m.open or m.warmup_count or m.per_step.total_ms)


def _with_parents(nodes: Iterable[Node]) -> set[Node]:
    found: set[Node] = set()
    for node in nodes:
        while node.parent is not None and node not in found:
            found.add(node)
            node = node.parent
    return found


def _read_timer(
    timer: Timer, frames: list[Frame], settled: int, reset: bool, by_node: dict[Node, RuntimeMeasurement]
) -> RuntimeMeasurement:
    """Return the name's measurement, and put each of its paths' in `by_node`."""
    steps, its_per_step, last_ms = settled - timer.steps_before, timer.per_step, timer.last_ms
    ledgers = (
        resetting.take_ledgers(timer, frames, settled) if reset else [node.ledger for node in timer.nodes]
    )
    # In this order, so that a run that stops meanwhile is in one or the other.
    open_runs = [frame.run for frame in frames if frame.run]
    pending = timer.pending_runs()
    pending_on = Counter(run.node for run in pending)
    # An unfinished numbered run keeps its place, unless a reset moves it to the next report.
    unfinished = [] if reset else open_runs + pending
    gaps = [run for run in unfinished if run.special and run.numbered and not run.warmup]
    for node, ledger in zip(timer.nodes, ledgers, strict=True):
        by_node[node] = _read_path(
            node,
            ledger,
            runs_ms=_numbered([ledger], [run for run in gaps if run.node is node]),
            per_step=per_step.statistics(timer, ledger.per_step, steps),
            pending=pending_on[node],
            open=sum(frame.node is node for frame in frames),
        )
    if not ledgers:
        backend = timer.backend or HOST
        return RuntimeMeasurement(timer.name, backend.name, timer.definition.family, timer.definition.unit)
    if its_per_step is None:
        return by_node[timer.nodes[0]]
    whole = pool([by_node[node] for node in timer.nodes])
    return replace(
        whole,
        first_ms=min(ledgers, key=lambda ledger: ledger.first_order).first_ms,
        last_ms=last_ms if whole.count else math.nan,
        runs_ms=_numbered(ledgers, gaps),
        per_step=per_step.statistics(timer, its_per_step, steps),
    )


def _read_path(node: Node, ledger: Ledger, **unfinished: Any) -> RuntimeMeasurement:
    outside, inside = ledger.outside_steps.statistics(), ledger.in_steps.statistics()
    in_steps = ledger.in_steps.sums(inside, node.backend is HOST)
    sums = Sums.add([ledger.outside_steps.sums(outside, node.backend is HOST), in_steps])
    return RuntimeMeasurement(
        name=node.timer.name,
        backend=node.backend.name,
        family=node.timer.definition.family,
        unit=node.timer.definition.unit,
        runs=Statistics.merge((outside, inside)),
        first_ms=ledger.first_ms,
        last_ms=ledger.last_ms,
        host_ms=sums.host_ms,
        self_ms=sums.self_ms,
        calls=sums.calls,
        quantity=sums.quantity,
        drop_causes=tuple(ledger.drops.items()),
        warmup_count=ledger.warmup_count,
        in_steps=in_steps,
        **unfinished,
    )


def _numbered(ledgers: list[Ledger], unfinished: list[Run]) -> tuple[float, ...]:
    if not any(ledger.numbered for ledger in ledgers):
        return ()
    pairs = np.concatenate([ledger.numbered[:] for ledger in ledgers]).reshape(-1, 2)
    last = pairs[:, 0].max()
    pairs = np.vstack([pairs, *((run.order, math.nan) for run in unfinished if run.order < last)])
    return tuple(pairs[pairs[:, 0].argsort(), 1].tolist())
