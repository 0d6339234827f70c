"""Keeping a merge of many reports small. Past a budget, they hold histograms in place of single values."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import TypeVar

from msgspec import structs

from runtimemeasure.results.report import CallTree, ReadOnly, ReportData, measurements_in
from runtimemeasure.results.statistics import Statistics

R = TypeVar("R", bound=ReportData)

BUDGET_BYTES = 80_000_000
# A distribution of this size gains little from being binned.
_SMALL_BYTES = 1200


def bulk_of(report: ReportData) -> int:
    """The bytes of its distributions that could be smaller."""
    timers = measurements_in(report)
    return sum([each.nbytes for m in timers for each in (m.runs, m.per_step) if _is_bulky(each)])


def within_budget(reports: Iterable[R]) -> Iterator[R]:
    """Each is thinned before the next is asked for, so a generator never has many whole at once."""
    bulk, is_late = 0, {}
    for report in reports:
        # One process's intervals and checkpoints become a single report, so they are charged once.
        process = report.recorder_id, report.machine.get("hostname"), report.pid, report.rank
        if process not in is_late or not report.pid:
            bulk += bulk_of(report)
            is_late[process] = bulk > BUDGET_BYTES
        yield thinned(report) if is_late[process] else report


def thinned(report: R) -> R:
    thin = {
        m: structs.replace(m, runs=_binned(m.runs), per_step=_binned(m.per_step))
        for m in measurements_in(report)
        if _is_bulky(m.runs) or _is_bulky(m.per_step)
    }
    if not thin:
        return report
    return replace(
        report,
        by_name=ReadOnly((name, thin.get(m, m)) for name, m in report.items()),
        tree=CallTree((path, thin.get(m, m)) for path, m in report.tree.items()),
    )


def _is_bulky(statistics: Statistics) -> bool:
    return statistics.nbytes > _SMALL_BYTES


def _binned(statistics: Statistics) -> Statistics:
    return statistics.binned() if _is_bulky(statistics) else statistics
