"""Sentences about what a table's figures leave out, or should not be trusted for."""

from __future__ import annotations

from collections.abc import Collection

from runtimemeasure.formats import units
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import Report

MOST_LISTED = 8
# A first run is worth a note when it is this many times the median, and long enough to be a compile.
SLOW_FIRST_FACTOR = 10
SLOW_FIRST_MS = 1.0


def notes_on(timers: Collection[RuntimeMeasurement]) -> list[str]:
    groups = {
        "Still open, and not counted yet": [m.name for m in timers if m.open],
        "Pending on a device": [_with_runs(m.name, m.pending) for m in timers if m.pending],
        "Warm-up only": [
            _with_runs(m.name, m.warmup_count) for m in timers if m.warmup_count and not m.count
        ],
        "First run far above the median (a compile? configure(warmup_runs=1) leaves it out)": [
            f"{m.name} ({units.bare_duration(m.first_ms)})" for m in timers if _has_slow_first_run(m)
        ],
    }
    return _drops(timers) + [f"{what}: {listed(names)}." for what, names in groups.items() if names]


def notes_on_workers(report: Report) -> list[str]:
    note = (
        "This process started workers, and their runs are not in this report. "
        "Set RUNTIMEMEASURE_OUTPUT, or use 'runtimemeasure run -o', for a file from each."
    )
    return [note] if report.has_unsaved_workers else []


def listed(items: list[str]) -> str:
    more = len(items) - MOST_LISTED
    return ", ".join(items[:MOST_LISTED]) + (f" and {more:,} more" if more > 0 else "")


def _drops(timers: Collection[RuntimeMeasurement]) -> list[str]:
    by_cause: dict[str, list[str]] = {}
    for m in timers:
        for cause, count in m.drop_causes:
            by_cause.setdefault(cause, []).append(_with_runs(m.name, count))
    notes = [f"Dropped: {listed(names)}, because {cause.rstrip('.')}." for cause, names in by_cause.items()]
    more = len(notes) - MOST_LISTED
    return notes[:MOST_LISTED] + ([f"Further causes of dropped runs: {more:,}."] if more > 0 else [])


def _with_runs(name: str, count: int) -> str:
    return f"{name} ({count:,} run{'' if count == 1 else 's'})"


def _has_slow_first_run(m: RuntimeMeasurement) -> bool:
    # Not when it was left out of the figures, nor when much slower runs came later.
    sets_the_maximum = not m.warmup_count and m.max_ms / 2 < m.first_ms <= m.max_ms
    return sets_the_maximum and m.first_ms > SLOW_FIRST_MS and m.first_ms > SLOW_FIRST_FACTOR * m.median_ms
