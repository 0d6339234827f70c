"""What part of the whole a timer or a family is. Host and device times overlap, so backends stay apart."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable
from typing import NamedTuple, TypeVar

from runtimemeasure.formats.units import BYTES
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import Report, Tree
from runtimemeasure.results.timeline import Path

K = TypeVar("K")

COMMUNICATION = "communication"


class Range(NamedTuple):
    """A figure over the ranks that have it."""

    min: float = math.nan
    mean: float = math.nan
    max: float = math.nan

    @classmethod
    def of(cls, values: Iterable[float]) -> Range:
        known = [value for value in values if not math.isnan(value)]
        return cls(min(known), sum(known) / len(known), max(known)) if known else cls()


class Communication(NamedTuple):
    loop_share: Range = Range()
    bytes_per_step: Range = Range()
    bytes_per_s: Range = Range()


def divide(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def processes(report: Report) -> list[Report]:
    return list(report.ranks.values()) or [report]


def in_loop(measurement: RuntimeMeasurement) -> bool:
    return bool(measurement.per_step.count and any(measurement.in_steps))


def loop_step_ms(report: Report) -> float:
    """The loop's wall time per step, device work included; the mean over all processes' steps."""
    return divide(sum(own.loop_ms for own in processes(report) if own.loop_steps), report.loop_steps)


def outside_step_ms(report: Report) -> float:
    """The part of `loop_step_ms` that the host spent paused or between steps."""
    return divide(sum(own.outside_steps_ms for own in processes(report)), report.loop_steps)


def backend_totals_ms(report: Report) -> dict[str, float]:
    """All the time measured on each backend: what a share is a share of."""
    return _sum_outermost(report.tree, lambda m: m.total_ms)


def family_step_ms(report: Report) -> dict[tuple[str, str], float]:
    """Self time per step, by (family, backend)."""
    return _mean_over_steps(report, _own_family_step_ms)


def covered_step_ms(report: Report) -> dict[str, float]:
    """The time per step that each backend's timers account for."""
    return _mean_over_steps(
        report, lambda own: _sum_outermost(own.tree, lambda m: m.per_step.mean_ms if in_loop(m) else 0.0)
    )


def communication(report: Report) -> dict[str, Communication]:
    """By backend, over the ranks that have a timer of the communication family."""
    figures: dict[str, list[tuple[float, float, float]]] = {}
    for own in report.ranks.values():
        timers = [m for m in own.values() if m.family == COMMUNICATION and m.count]
        for backend in dict.fromkeys(m.backend for m in timers):
            on_backend = [m for m in timers if m.backend == backend]
            figures.setdefault(backend, []).append(_own_communication(own, on_backend))
    return {
        backend: Communication(*map(Range.of, zip(*ranks, strict=True))) for backend, ranks in figures.items()
    }


def _own_communication(report: Report, timers: list[RuntimeMeasurement]) -> tuple[float, float, float]:
    if not (looping := [m for m in timers if in_loop(m)]):
        sending = [m for m in timers if _moves_bytes(m)]
        bytes_per_ms = divide(sum(m.quantity for m in sending), sum(m.total_ms for m in sending))
        return math.nan, math.nan, bytes_per_ms * 1e3
    step_ms = sum(map(_self_step_ms, looping))
    sending = [m for m in looping if _moves_bytes(m)]
    step_bytes = sum(m.in_steps.quantity / m.per_step.count for m in sending) if sending else math.nan
    bytes_per_ms = divide(step_bytes, sum(m.per_step.mean_ms for m in sending))
    return divide(step_ms, loop_step_ms(report)), step_bytes, bytes_per_ms * 1e3


def _moves_bytes(measurement: RuntimeMeasurement) -> bool:
    return measurement.unit == BYTES and bool(measurement.quantity)


def _self_step_ms(measurement: RuntimeMeasurement) -> float:
    return measurement.in_steps.self_ms / measurement.per_step.count


def _own_family_step_ms(report: Report) -> dict[tuple[str, str], float]:
    sums: dict[tuple[str, str], float] = {}
    for m in report.values():
        if m.family is not None and in_loop(m):
            sums[m.family, m.backend] = sums.get((m.family, m.backend), 0.0) + _self_step_ms(m)
    return sums


def _mean_over_steps(report: Report, per_step: Callable[[Report], dict[K, float]]) -> dict[K, float]:
    """Weigh each process by its steps, as `loop_step_ms` does, so that the parts add up to it."""
    means: dict[K, float] = {}
    for own in processes(report):
        if own.loop_steps:
            for key, ms in per_step(own).items():
                means[key] = means.get(key, 0.0) + ms * own.loop_steps / report.loop_steps
    return means


def _sum_outermost(tree: Tree, time_ms: Callable[[RuntimeMeasurement], float]) -> dict[str, float]:
    """By backend, over the rows whose time is not already part of an ancestor's."""
    sums: dict[str, float] = {}
    counted: dict[Path, tuple[str, ...]] = {(): ()}
    for path, measurement in tree.items():
        backends = counted[path[:-1]]
        if measurement.backend not in backends and (ms := time_ms(measurement)):
            sums[measurement.backend] = sums.get(measurement.backend, 0.0) + ms
            backends += (measurement.backend,)
        counted[path] = backends
    return sums
