"""The step that stands out most, and what held it up."""

from __future__ import annotations

from runtimemeasure.labels import Path
from runtimemeasure.results.findings.finding import (
    LEAST_MS,
    LEAST_STEPS,
    Finding,
    in_each_process,
    innermost,
    named,
)
from runtimemeasure.results.findings.first_run import slow_first_runs
from runtimemeasure.results.findings.slow_rank import is_waiting
from runtimemeasure.results.report import ReportData, SlowStep
from runtimemeasure.results.shares import HOST, outermost_ms
from runtimemeasure.results.units import bare_duration

_FACTOR = 3
# A step matters if it adds this share of the loop, or this much time.
_LEAST_SHARE = 0.02
_ALWAYS_MS = 1000.0


def slow_step(report: ReportData) -> Finding | None:
    found = in_each_process(report, _in_process)
    # A stall on one rank holds up the others for as long, in their communication.
    alike = [each for each in found if each.cost_ms >= found[0].cost_ms / 2]

    def is_a_cause(each: Finding) -> bool:
        return each.path is not None and each.path in report.tree and not is_waiting(report.tree[each.path])

    return next(filter(is_a_cause, alike), alike[0] if alike else None)


def _in_process(process: ReportData) -> Finding | None:
    steps = process.whole_steps
    if steps.count < LEAST_STEPS:
        return None
    usual_ms = steps.median_ms
    least_ms = max(LEAST_MS, min(_LEAST_SHARE * steps.total_ms, _ALWAYS_MS))
    # Where one step in five is as slow, that is how the program works.
    limit_ms = max(_FACTOR * usual_ms, usual_ms + least_ms, 2 * steps.percentile_ms(80))
    if not (slow := [step for step in process.slowest_steps if step.ms > limit_ms]):
        return None
    if _holds_a_first_run(process, earliest := min(slow, key=lambda step: step.index), usual_ms):
        slow.remove(earliest)
    if not slow:
        return None
    step, *others = slow
    path, cause = _cause(process, step, step.ms - usual_ms)
    alike = [other for other in others if other.ms > step.ms / 2]
    text = f"Step {step.index} took {bare_duration(step.ms)} against a median of {bare_duration(usual_ms)}, "
    text += cause
    if alike:
        text += f"; step{'s' * (len(alike) > 1)} {', '.join(str(other.index) for other in alike[:3])}"
        text += f"{' and more' * (len(alike) > 3)} took over half as long"
    return Finding("slow_step", path, text + ".", sum(each.ms - usual_ms for each in (step, *alike)))


def _holds_a_first_run(process: ReportData, step: SlowStep, usual_ms: float) -> bool:
    """Whether a slow first run explains most of the step's delay; `first_run` then reports it."""
    return any(
        excess_ms > (step.ms - usual_ms) / 2 and step.times.get(path, 0.0) >= excess_ms
        for path, excess_ms in slow_first_runs(process).items()
    )


def _cause(process: ReportData, step: SlowStep, excess_ms: float) -> tuple[Path | None, str]:
    tree = process.tree
    added = {
        path: ms - (tree[path].per_step.median_ms if tree[path].per_step.count else 0.0)
        for path, ms in step.times.items()
        if path in tree
    }
    if holders := innermost([path for path, ms in added.items() if ms > excess_ms / 2]):
        # Where the host and a device were both held up, the host waited for the device.
        path = max(holders, key=lambda path: (tree[path].backend != HOST, added[path]))
        # A host timer may also have waited for the device's work on earlier steps.
        return path, f"and {bare_duration(min(step.times[path], step.ms))} of it was in {named(path)}"
    timed_ms = sum(outermost_ms(tree, {path: max(0.0, ms) for path, ms in added.items()}).values())
    if timed_ms > excess_ms / 2:
        return None, "and the delay is spread over several timers"
    if any(m.dropped for m in process.values()):
        return None, "and no run that was kept accounts for the delay"
    return None, f"and {bare_duration(excess_ms - timed_ms)} of the delay was in no timer"
