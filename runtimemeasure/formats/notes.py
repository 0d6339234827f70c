"""Sentences about what a table's figures leave out, or should not be trusted for."""

from __future__ import annotations

from collections.abc import Collection

from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData

MOST_LISTED = 8


def notes_on(timers: Collection[RuntimeMeasurement]) -> list[str]:
    groups = {
        "Still open, and not counted yet": [m.name for m in timers if m.open],
        "Pending on a device": [_with_runs(m.name, m.pending) for m in timers if m.pending],
        "Warm-up only": [
            _with_runs(m.name, m.warmup_count) for m in timers if m.warmup_count and not m.count
        ],
    }
    return _drops(timers) + [f"{what}: {listed(names)}." for what, names in groups.items() if names]


def notices(report: ReportData) -> list[str]:
    """What the report as a whole lacks."""
    on_workers = (
        "This process started workers, and their runs are not in this report. "
        "Set RUNTIMEMEASURE_OUTPUT, or use 'runtimemeasure run -o', for a file from each."
    )
    return [*report.notices, *([on_workers] if report.has_unsaved_workers else [])]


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
