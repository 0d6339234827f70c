"""One report from those of many processes."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from itertools import islice
from typing import Any

from msgspec import structs

from runtimemeasure.errors import TimerError
from runtimemeasure.results import shares
from runtimemeasure.results.measurement import RuntimeMeasurement, pool
from runtimemeasure.results.origins import one_per_process
from runtimemeasure.results.pooling import Parts, pool_fields, pool_timers
from runtimemeasure.results.report import ReadOnly, ReportData
from runtimemeasure.results.thinning import within_budget

# Pooling passes over its parts many times, so it is given no more than stay in the processor's cache.
_BATCH_SIZE = 128


def merge(reports: Iterable[ReportData]) -> ReportData:
    own_reports = list(within_budget(own for report in reports for own in _own_reports(report)))
    if not own_reports:
        raise TimerError("There is nothing to merge. Pass at least one report.")
    ranks = _by_rank(one_per_process(own_reports))
    processes = list(ranks.values())
    if len(processes) == 1 < len(own_reports):
        return processes[0]
    by_name, tree = pool_timers(ranks, _pool_ranks)
    return replace(
        max(processes, key=lambda report: report.wall_ms),
        by_name=by_name,
        tree=tree,
        **pool_fields(processes),
        user_metadata=ReadOnly(item for report in processes[::-1] for item in report.user_metadata.items()),
        machine=ReadOnly(_describe_machines(processes)),
        was_enabled=any(report.was_enabled for report in processes),
        has_unsaved_workers=any(report.has_unsaved_workers for report in processes),
        rank=None,
        recorder_id=None,
        spans=(),
        timeline=None,
        ranks=ReadOnly(ranks),
    )


def _own_reports(report: object) -> Iterable[ReportData]:
    if not isinstance(report, ReportData):
        raise TimerError("Pass a list of reports to merge. Report.load(path) makes one from a file.")
    return shares.processes(report)


def _by_rank(reports: list[ReportData]) -> dict[int, ReportData]:
    """Key by rank; by process id where there is none or ranks repeat; by position where those do too."""
    by_rank = {report.pid if report.rank is None else report.rank: report for report in reports}
    by_pid = {report.pid: report for report in reports}
    for keyed in (by_rank, by_pid):
        if len(keyed) == len(reports):
            return dict(sorted(keyed.items()))
    return dict(enumerate(reports))


def _pool_ranks(parts: Parts) -> RuntimeMeasurement:
    items = iter(parts.items())
    batches, totals = [], []
    while batch := dict(islice(items, _BATCH_SIZE)):
        batches.append(pool(list(batch.values())))
        totals += [(rank, part.runs.total_ms) for rank, part in batch.items() if part.runs.count]
    return structs.replace(pool(batches) if batches[1:] else batches[0], rank_totals=tuple(totals))


def _describe_machines(reports: list[ReportData]) -> dict[str, Any]:
    """The first process's machine, with everyone's devices and drivers."""
    machine = dict(reports[0].machine)
    for key in ("devices", "drivers"):
        machine[key] = list(dict.fromkeys(item for r in reports for item in r.machine.get(key, ())))
    return machine
