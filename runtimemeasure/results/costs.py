"""What a timer, or a whole step, costs one process: per step where there are steps, and otherwise in all."""

from __future__ import annotations

from typing import NamedTuple

from runtimemeasure.results import shares
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.statistics import Statistics


class Cost(NamedTuple):
    """A sum of durations times `scale`, with the figures that say how far to trust it on the same scale."""

    ms: float
    scale: float
    runs: float
    longest_ms: float
    # What the first run took beyond the median, as when it compiles.
    first_run_ms: float


def total_cost(timer: RuntimeMeasurement) -> Cost:
    """A dropped or pending run counts as an average one, so that losing runs is no gain."""
    scale = 1 + lost_runs(timer) / timer.count
    cost = _cost(timer.runs, scale, timer.count, timer.first_excess_ms)
    # The runs of a sample stand for those of the other steps too.
    runs = cost.runs * max(1.0, timer.steady_ms / timer.total_ms) if timer.total_ms else cost.runs
    return cost._replace(ms=timer.steady_ms * scale, runs=runs)


def cost_per_step(timer: RuntimeMeasurement) -> Cost:
    return _cost(timer.per_step, 1 / timer.per_step.count, timer.count, timer.first_excess_ms)


def cost_of_a_step(process: ReportData) -> Cost:
    """The loop's wall time per step, less pauses. It includes untimed work, and work on a device."""
    steps = process.whole_steps if process.whole_steps.count else process.steps
    # The first step is not kept apart, so the slowest stands in for it.
    first_run_ms = max([steps.max_ms - steps.median_ms, *(m.first_excess_ms for m in process.values())])
    # A stall on a device shows in its timer's steps, and not always in the host's.
    longest = max(
        [steps, *(m.per_step for m in process.values())], key=lambda each: each.count and each.max_ms
    )
    cost = _cost(longest, 1 / steps.count, steps.count, first_run_ms)
    return cost._replace(ms=shares.inside_step_ms(process))


def lost_runs(timer: RuntimeMeasurement) -> int:
    return timer.dropped + timer.pending


def _cost(values: Statistics, scale: float, runs: int, first_run_ms: float) -> Cost:
    return Cost(values.total_ms * scale, scale, runs * scale, values.max_ms * scale, first_run_ms * scale)
