"""The rank that the others lose most time to."""

from __future__ import annotations

import math
import re
from statistics import median
from typing import NamedTuple

from runtimemeasure.labels import Path
from runtimemeasure.results import shares
from runtimemeasure.results.communication import COMMUNICATION, waiting_share
from runtimemeasure.results.findings.finding import LEAST_MS, Finding, innermost, named
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import HOST
from runtimemeasure.results.units import bare_duration, percent

_FACTOR = 1.4
_LEAST_SHARE = 0.1
# Leads within this fraction of the largest are taken for the same delay.
_ALIKE = 0.6
_WAITING = re.compile(
    r"(?<![a-z])(wait|barrier|sync|all_?(reduce|gather|to_?all)|bcast|broadcast|i?send|i?recv|mpi)", re.I
)


class _Lead(NamedTuple):
    """A call path's time on its slowest rank, and on a typical other one."""

    rank: int
    backend: str
    ms: float
    usual_ms: float

    @property
    def lost_ms(self) -> float:
        return self.ms - self.usual_ms


def is_waiting(m: RuntimeMeasurement) -> bool:
    """Whether its time may be another rank's doing."""
    return m.family == COMMUNICATION or (m.family is None and _WAITING.search(m.name) is not None)


def slow_rank(report: ReportData) -> Finding | None:
    # Workers and repeated runs have no ranks, and do not wait for each other.
    ranks = {key: own for key, own in report.ranks.items() if own.rank == key}
    if len(ranks) < 2 or not (leads := _leads(report, ranks)):
        return None
    most_ms = max(lead.lost_ms for lead in leads.values())
    alike = [path for path, lead in leads.items() if lead.lost_ms >= _ALIKE * most_ms]
    # A host may be waiting for a device, its own or another rank's.
    alike = [path for path in alike if leads[path].backend != HOST] or alike
    if len({leads[path].rank for path in alike}) > 1:
        return None  # One works while the other waits, or they have different jobs.
    path = max(innermost(alike), key=lambda path: leads[path].lost_ms)
    lead = leads[path]
    others = "the other rank" if len(ranks) == 2 else "a typical other rank"
    text = (
        f"Rank {lead.rank} is behind by {bare_duration(lead.lost_ms)} in {named(path)}, which takes "
        f"{bare_duration(lead.ms)} there and {bare_duration(lead.usual_ms)} on {others}"
    )
    if not math.isnan(waiting := waiting_share(report)):
        text += f"; {percent(waiting)} of the communication time is waiting"
    return Finding("slow_rank", path, text + ".", lead.lost_ms)


def _leads(report: ReportData, ranks: dict[int, ReportData]) -> dict[Path, _Lead]:
    work = {rank: _work_ms(own) for rank, own in ranks.items()}
    loop_ms = max(shares.paced(own).ms for own in ranks.values())
    leads = {}
    for path, m in report.tree.items():
        slowest = max(work, key=lambda rank: work[rank].get(path, 0.0))
        ms = work[slowest].get(path, 0.0)
        usual_ms = median(own.get(path, 0.0) for rank, own in work.items() if rank != slowest)
        least_ms = max(LEAST_MS, _LEAST_SHARE * (loop_ms if shares.in_loop(m) else report.wall_ms))
        is_whole = not (m.dropped or m.pending or m.open)
        if is_whole and ms > _FACTOR * usual_ms and ms - usual_ms >= least_ms:
            leads[path] = _Lead(slowest, m.backend, ms, usual_ms)
    return leads


def _work_ms(process: ReportData) -> dict[Path, float]:
    """Each path's time, less the waiting inside it."""
    work: dict[Path, float] = {}
    for path, m in process.tree.items():
        if path[1:] and path[:-1] not in work:
            continue
        if not is_waiting(m):
            work[path] = m.steady_ms
            continue
        for end in range(1, len(path)):
            is_alike = process.tree[path[:end]].backend == m.backend
            work[path[:end]] = max(0.0, work[path[:end]] - (m.steady_ms if is_alike else m.host_ms))
    return work
