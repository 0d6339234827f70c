"""One report from those of many processes."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from dataclasses import replace
from itertools import islice
from typing import Any, TypeVar

from runtimemeasure.errors import TimerError
from runtimemeasure.results.measurement import RuntimeMeasurement, pool
from runtimemeasure.results.report import ReadOnly, Report, Tree
from runtimemeasure.results.statistics import Statistics

K = TypeVar("K")
ByRank = dict[int, RuntimeMeasurement]

# Pooling passes over its parts many times, so it is given no more than stay in the processor's cache.
_BATCH_SIZE = 128


def merge(reports: Iterable[Report]) -> Report:
    reports = list(reports)
    if not all(isinstance(report, Report) for report in reports):
        raise TimerError("Pass a list of reports to merge. Report.load(path) makes one from a file.")
    ranks = _by_rank([own for report in reports for own in report.ranks.values() or [report]])
    if not ranks:
        raise TimerError("There is nothing to merge. Pass at least one report.")
    comparable = _with_one_backend_per_name(ranks)
    names = _group({rank: report.by_name for rank, report in comparable.items()})
    paths = _group({rank: report.tree for rank, report in comparable.items()})
    by_name = {name: _pool_ranks(parts) for name, parts in names.items()}
    tree = {
        path: by_name[path[-1]] if parts == names[path[-1]] else _pool_ranks(parts)
        for path, parts in paths.items()
    }
    processes = list(ranks.values())
    return replace(
        max(processes, key=lambda report: report.wall_ms),
        by_name=ReadOnly(by_name),
        tree=Tree.in_order(tree),
        steps=Statistics.merge(report.steps for report in processes),
        steps_seen=sum(report.steps_seen for report in processes),
        loop_steps=sum(report.loop_steps for report in processes),
        user_metadata=ReadOnly(item for report in processes[::-1] for item in report.user_metadata.items()),
        machine=ReadOnly(_describe_machines(processes)),
        was_enabled=any(report.was_enabled for report in processes),
        rank=None,
        timeline=None,
        ranks=ReadOnly(ranks),
    )


def _by_rank(reports: list[Report]) -> dict[int, Report]:
    """Key by rank; by process id where there is none or ranks repeat; by position where those do too."""
    by_rank = {report.pid if report.rank is None else report.rank: report for report in reports}
    by_pid = {report.pid: report for report in reports}
    for keyed in (by_rank, by_pid):
        if len(keyed) == len(reports):
            return dict(sorted(keyed.items()))
    return dict(enumerate(reports))


def _with_one_backend_per_name(ranks: dict[int, Report]) -> dict[int, Report]:
    """Host and device times must not be pooled, so a name that ranks time differently is split."""
    backends: dict[str, str] = {}
    result = {}
    for rank, report in ranks.items():
        renamed = {
            name: f"{name} [{measurement.backend}]"
            for name, measurement in report.by_name.items()
            if backends.setdefault(name, measurement.backend) != measurement.backend
        }
        result[rank] = _rename(report, renamed) if renamed else report
    return result


def _rename(report: Report, renamed: dict[str, str]) -> Report:
    def new(name: str) -> str:
        return renamed.get(name, name)

    return replace(
        report,
        by_name={new(name): replace(m, name=new(name)) for name, m in report.items()},
        tree=Tree((tuple(map(new, path)), replace(m, name=new(m.name))) for path, m in report.tree.items()),
    )


def _group(ranks: Mapping[int, Mapping[K, RuntimeMeasurement]]) -> dict[K, ByRank]:
    groups: dict[K, ByRank] = {}
    for rank, measurements in ranks.items():
        for key, measurement in measurements.items():
            groups.setdefault(key, {})[rank] = measurement
    return groups


def _pool_ranks(parts: ByRank) -> RuntimeMeasurement:
    items = iter(parts.items())
    batches, totals = [], []
    while batch := dict(islice(items, _BATCH_SIZE)):
        batches.append(pool(list(batch.values())))
        totals += [(rank, part.runs.total_ms) for rank, part in batch.items() if part.runs.count]
    return replace(pool(batches) if batches[1:] else batches[0], rank_totals=tuple(totals))


def _describe_machines(reports: list[Report]) -> dict[str, Any]:
    """The first process's machine, with everyone's devices and drivers."""
    machine = dict(reports[0].machine)
    for key in ("devices", "drivers"):
        machine[key] = list(dict.fromkeys(item for r in reports for item in r.machine.get(key, ())))
    return machine
