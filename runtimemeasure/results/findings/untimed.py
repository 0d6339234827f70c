"""Time that no timer accounts for."""

from __future__ import annotations

from collections.abc import Mapping

from runtimemeasure.labels import Path
from runtimemeasure.results import shares
from runtimemeasure.results.findings.finding import LEAST_MS, LEAST_STEPS, Finding, in_each_process, typical
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.units import bare_duration, percent

_OF_A_STEP = 0.4
_OF_THE_PROGRAM = 0.5
# The loop and its timers can take this much of a step themselves.
_LEAST_STEP_MS = 0.1
# A start-up or finish that is shorter is not worth a timer.
_AROUND_THE_LOOP_MS = 1000.0


def untimed(report: ReportData) -> Finding | None:
    found = in_each_process(report, _in_process)
    # Not for a rank whose gap is its wait for another, nor for an idle worker.
    return typical(report, found) if len(found) > len(shares.processes(report)) / 2 else None


def _in_process(process: ReportData) -> Finding | None:
    if all(m.automatic for m in process.values()) or _has_unknown_time(process):
        return None
    return _in_the_loop(process) or _in_the_program(process)


def _has_unknown_time(process: ReportData) -> bool:
    return any(
        (m.dropped or m.pending) and not any(up.count for up in process.tree.above(path))
        for path, m in process.tree.items()
    )


def _in_the_loop(process: ReportData) -> Finding | None:
    steps, whole = shares.paced(process).steps, process.whole_steps
    if steps < LEAST_STEPS or not (times_ms := shares.step_times_ms(process)):
        return None
    step_ms = whole.mean_ms if whole.count else shares.inside_step_ms(process)
    gap_ms = step_ms - _most_covered_ms(process, times_ms)
    usual_gap_ms = gap_ms - _stall_ms(process) / max(1, whole.count)
    if usual_gap_ms < max(_OF_A_STEP * (step_ms - gap_ms + usual_gap_ms), _LEAST_STEP_MS, LEAST_MS / steps):
        return None
    text = (
        f"No timer covers {percent(gap_ms / step_ms)} of a step: "
        f"{bare_duration(gap_ms)} of its {bare_duration(step_ms)}."
    )
    return Finding("untimed", None, text, gap_ms * steps)


def _in_the_program(process: ReportData) -> Finding | None:
    # A file of version 1 does not say what its sample of the steps stands for.
    is_unscaled = process.paced is None and process.steps.count < process.loop_steps
    if is_unscaled or any(m.open for m in process.values()):
        return None
    steady = shares.Shares(process)
    gap_ms = steady.wall_ms - _most_covered_ms(process, steady.times_ms)
    least_ms = _AROUND_THE_LOOP_MS if process.steps_seen else LEAST_MS
    if gap_ms < _OF_THE_PROGRAM * steady.wall_ms or gap_ms - _stall_ms(process) < least_ms:
        return None
    text = (
        f"No timer covers {percent(gap_ms / steady.wall_ms)} of the wall time: "
        f"{bare_duration(gap_ms)} of {bare_duration(steady.wall_ms)}."
    )
    return Finding("untimed", None, text, gap_ms)


def _stall_ms(process: ReportData) -> float:
    """A single stall is a slow step, not a lack of timers."""
    steps = process.whole_steps
    return steps.max_ms - steps.median_ms if steps.count else 0.0


def _most_covered_ms(process: ReportData, times_ms: Mapping[Path, float]) -> float:
    """As if backends never overlapped, so that the rest is untimed for certain."""

    def longer_side_ms(path: Path) -> float:
        m = process.tree[path]
        return times_ms[path] * (m.host_ms / m.total_ms if 0 < m.total_ms < m.host_ms else 1.0)

    return sum(shares.outermost_ms(process.tree, {path: longer_side_ms(path) for path in times_ms}).values())
