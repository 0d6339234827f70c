"""Which reports come from one process, and which of those a later checkpoint has replaced."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import replace
from datetime import datetime
from typing import NamedTuple

import numpy as np

from runtimemeasure.errors import TimerError
from runtimemeasure.results.intervals import add_up, united
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData, TimeSpan
from runtimemeasure.results.statistics import Statistics

# A report's date is cut to the second, and is read a little after its figures.
_DATE_SLACK_S = 2.0


def one_per_process(reports: Iterable[ReportData]) -> list[ReportData]:
    """Each process's intervals added up, with no run counted twice."""
    by_id: dict[str, list[ReportData]] = {}
    by_pid: dict[tuple[object, ...], list[_Dated]] = {}
    unknown = []
    for report in reports:
        if report.recorder_id is not None:
            by_id.setdefault(report.recorder_id, []).append(report)
        elif report.pid and (dated := _dated(report)):
            by_pid.setdefault((report.machine.get("hostname"), report.pid, report.rank), []).append(dated)
        else:
            unknown.append(report)
    guessed = [add_up(intervals) for group in by_pid.values() for intervals in _guess_processes(group)]
    return [*map(_whole_process, by_id.values()), *guessed, *unknown]


def _whole_process(reports: list[ReportData]) -> ReportData:
    if len(reports) == 1:
        return reports[0]
    whole = add_up(_without_repeats(reports))
    # Before torch.distributed is initialised, and after it is destroyed, a rank does not know its number.
    rank = next((report.rank for report in [whole, *reports] if report.rank is not None), None)
    return whole if rank == whole.rank else replace(whole, rank=rank)


def _without_repeats(reports: list[ReportData]) -> list[ReportData]:
    """In order of time, less those whose time others cover."""

    def earliest_then_fullest(report: ReportData) -> tuple[float, float, int]:
        start_s = report.spans[0].start_s if report.spans else math.inf
        return start_s, -_length_s(report.spans), -_runs(report)

    first, *others = sorted(reports, key=earliest_then_fullest)
    kept, covered = [first], united(first.spans)
    for report in others:
        if (wider := united(covered + report.spans)) == covered:
            continue
        if any(a.start_s < b.end_s and b.start_s < a.end_s for a in covered for b in report.spans):
            raise TimerError(
                f"Two reports of process {report.pid} overlap in part, so some runs would count twice. "
                "Merge one series of intervals at a time."
            )
        kept.append(report)
        covered = wider
    return kept


def _length_s(spans: Iterable[TimeSpan]) -> float:
    return sum(span.end_s - span.start_s for span in spans)


def _runs(report: ReportData) -> int:
    return sum(timer.count for timer in report.values())


# Reports from version 1 files have no id and no spans, so their dates and their runs must tell.


class _Dated(NamedTuple):
    report: ReportData
    start_s: float
    end_s: float


def _dated(report: ReportData) -> _Dated | None:
    try:
        end_s = datetime.fromisoformat(report.machine.get("date", "")).timestamp()
    except ValueError:
        return None
    return _Dated(report, end_s - report.wall_ms / 1e3, end_s)


def _guess_processes(reports: list[_Dated]) -> list[list[ReportData]]:
    """Of reports with one process id, those that follow each other without a gap are one process's."""
    longest_first = sorted(enumerate(reports), key=lambda item: -item[1].report.wall_ms)
    kept: dict[int, _Dated] = {}
    for index, dated in longest_first:
        if not any(_repeats(dated, longer) for longer in kept.values()):
            kept[index] = dated
    chains: list[list[_Dated]] = []
    for index in sorted(kept, key=lambda index: (kept[index].end_s, index)):
        dated = kept[index]
        if chains and abs(dated.start_s - chains[-1][-1].end_s) <= _DATE_SLACK_S:
            chains[-1].append(dated)
        else:
            chains.append([dated])
    return [[dated.report for dated in chain] for chain in chains]


def _repeats(part: _Dated, whole: _Dated) -> bool:
    return (
        part.start_s >= whole.start_s - _DATE_SLACK_S
        and part.end_s <= whole.end_s + _DATE_SLACK_S
        and _may_be_among(part.report.steps, whole.report.steps)
        and all(
            name in whole.report and _is_part_of(m, whole.report[name]) for name, m in part.report.items()
        )
    )


def _is_part_of(part: RuntimeMeasurement, whole: RuntimeMeasurement) -> bool:
    """Two real durations are seldom equal to the last bit, so equal ones are the same run."""
    if not part.count:
        return True
    # A device's clock is coarse enough to repeat itself, but the host's is not.
    if part.count == whole.count and part.host_ms != whole.host_ms:
        return False
    keep_each_run = all(isinstance(m.runs.distribution, np.ndarray) for m in (part, whole))
    return _may_be_among(part.runs, whole.runs) and (keep_each_run or part.first_ms == whole.first_ms)


def _may_be_among(part: Statistics, whole: Statistics) -> bool:
    if isinstance(part.distribution, np.ndarray) and isinstance(whole.distribution, np.ndarray):
        return part.count <= whole.count and bool(np.isin(part.distribution, whole.distribution).all())
    return part.count <= whole.count
