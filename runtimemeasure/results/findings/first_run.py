"""A first run that stands far above the others."""

from __future__ import annotations

from runtimemeasure.labels import Path
from runtimemeasure.results.findings.finding import LEAST_MS, Finding, in_each_process, innermost, named
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import HOST
from runtimemeasure.results.units import bare_duration

_FACTOR = 5
_LEAST_RUNS = 3
_LEAST_SHARE = 0.02


def first_run(report: ReportData) -> Finding | None:
    return next(iter(in_each_process(report, _in_process)), None)


def slow_first_runs(process: ReportData) -> dict[Path, float]:
    """By how much each exceeds its median."""
    least_ms = max(LEAST_MS, _LEAST_SHARE * process.wall_ms)
    return {path: m.first_excess_ms for path, m in process.tree.items() if _stands_out(m, least_ms)}


def _stands_out(m: RuntimeMeasurement, least_ms: float) -> bool:
    if m.automatic or m.count < _LEAST_RUNS or not m.first_ms > least_ms or m.first_excess_ms < least_ms:
        return False
    # Setting up takes the host's time. Without that, the device simply had more to do, unless it is an
    # OpenCL queue between two marks, where PoCL builds kernels.
    if m.backend != HOST and m.host_ms < m.first_excess_ms / 2 and not (m.backend == "opencl" and m.host_ms):
        return False
    second_slowest_ms = m.percentile_ms(100 * (m.count - 2) / (m.count - 1))
    return m.first_ms > _FACTOR * m.median_ms and m.first_ms > 2 * second_slowest_ms


def _in_process(process: ReportData) -> Finding | None:
    if not (slow := slow_first_runs(process)):
        return None
    most_ms = max(slow.values())
    path = max(innermost([path for path, ms in slow.items() if ms >= most_ms / 2]), key=slow.__getitem__)
    m = process.tree[path]
    # Only a compile that was seen is called one.
    compiling_ms = sum(
        row.total_ms
        for below, row in process.tree.items()
        if row.automatic and below[: len(path)] == path and row.name.startswith("compile:")
    )
    cause = f", and compiling took {bare_duration(compiling_ms)}" if compiling_ms > slow[path] / 2 else ""
    text = (
        f"The first run of {named(path)} took {bare_duration(m.first_ms)} against a median of "
        f"{bare_duration(m.median_ms)}{cause}; configure(warmup_runs=1) leaves it out."
    )
    return Finding("first_run", path, text, slow[path])
