"""A flat row of figures per call path: what the CSV holds and what the tables are filled from."""

from __future__ import annotations

import math
from collections.abc import Mapping
from typing import Any

from runtimemeasure.labels import Path
from runtimemeasure.results import shares
from runtimemeasure.results.communication import COMMUNICATION, Communication, communication
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import divide
from runtimemeasure.results.statistics import NO_VALUES, Statistics

Row = dict[str, Any]

PATH_SEPARATOR = " / "


def to_rows(report: ReportData) -> list[Row]:
    """The rows in the order of `report.tree`. An absent figure is NaN."""
    steady = shares.Shares(report)
    return _rows(report, report.tree, {path: steady.of(path) for path in report.tree})


def rows_by_name(report: ReportData) -> list[Row]:
    """The same figures for each name, over all its call paths."""
    steady = shares.Shares(report)
    parts = shares.sums((path[-1:], steady.of(path)) for path, m in report.tree.items() if m.count)
    return _rows(report, {(name,): m for name, m in report.items()}, parts)


def _rows(
    report: ReportData, timers: Mapping[Path, RuntimeMeasurement], parts: dict[Path, float]
) -> list[Row]:
    step_ms = shares.loop_step_ms(report)
    rows = [
        {
            "path": PATH_SEPARATOR.join(path),
            "depth": len(path) - 1,
            **figures(m),
            "share": parts.get(path, math.nan),
            "loop_share": divide(_per_step(m).mean_ms, step_ms),
            "rank": report.rank,
        }
        for path, m in timers.items()
    ]
    if report.ranks:
        by_backend = communication(report)
        for row, m in zip(rows, timers.values(), strict=True):
            of_family = by_backend.get(m.backend) if m.family == COMMUNICATION else None
            row |= _rank_figures(m) | _communication_figures(of_family or Communication())
    return rows


def figures(m: RuntimeMeasurement) -> Row:
    """The part of a row that does not depend on the rest of the report."""
    per_step = _per_step(m)
    return {
        "name": m.name,
        "backend": m.backend,
        "family": m.family,
        "automatic": m.automatic,
        "count": m.count,
        "total_ms": m.total_ms,
        "self_ms": m.self_ms,
        "host_ms": m.host_ms,
        "busy_ms": m.busy_ms,
        "median_ms": m.median_ms,
        "mean_ms": m.mean_ms,
        "std_ms": m.std_ms,
        "min_ms": m.min_ms,
        "p95_ms": m.percentile_ms(95),
        "max_ms": m.max_ms,
        "first_ms": m.first_ms,
        "last_ms": m.last_ms,
        "calls": m.calls,
        "quantity": m.quantity,
        "unit": m.unit,
        "throughput": m.throughput,
        "dropped": m.dropped,
        "pending": m.pending,
        "open": m.open,
        "warmup_count": m.warmup_count,
        "step_mean_ms": per_step.mean_ms,
        "step_std_ms": per_step.std_ms,
        "step_max_ms": per_step.max_ms,
        "calls_per_step": divide(m.in_steps.calls, per_step.count),
        "quantity_per_step": divide(m.in_steps.quantity, per_step.count),
    }


def _per_step(m: RuntimeMeasurement) -> Statistics:
    """A timer with runs, none of them in a step, is around or beside the loop. That is not a time of 0."""
    return m.per_step if shares.in_loop(m) or not m.count else NO_VALUES


def _rank_figures(m: RuntimeMeasurement) -> Row:
    per_rank = m.per_rank
    return {
        "ranks": per_rank.count,
        "rank_min_ms": per_rank.min_ms,
        "rank_mean_ms": per_rank.mean_ms,
        "rank_max_ms": per_rank.max_ms,
        "slowest_rank": m.slowest_rank,
        "imbalance": m.imbalance,
    }


def _communication_figures(of_family: Communication) -> Row:
    return {
        f"communication_{figure}_{statistic}": value
        for figure, over_ranks in of_family._asdict().items()
        for statistic, value in over_ranks._asdict().items()
    }
