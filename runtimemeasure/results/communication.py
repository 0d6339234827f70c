"""What each rank spends on the communication family, and how much of that is waiting for other ranks."""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import divide, in_loop, loop_step_ms, self_step_ms
from runtimemeasure.results.units import BYTES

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
    waiting_share: Range = Range()


def communication(report: ReportData) -> dict[str, Communication]:
    """By backend, over the ranks that have a timer of the communication family."""
    transfer_ms = _transfer_ms(report)
    figures: dict[str, list[tuple[float, ...]]] = {}
    for own in report.ranks.values():
        timers = _timers(own)
        for backend in dict.fromkeys(m.backend for m in timers):
            on_backend = [m for m in timers if m.backend == backend]
            own_figures = *_traffic(own, on_backend), _waiting_share(on_backend, transfer_ms)
            figures.setdefault(backend, []).append(own_figures)
    return {
        backend: Communication(*map(Range.of, zip(*ranks, strict=True))) for backend, ranks in figures.items()
    }


def waiting_share(report: ReportData) -> float:
    """Of all ranks' communication time together."""
    return _waiting_share([m for own in report.ranks.values() for m in _timers(own)], _transfer_ms(report))


def _timers(process: ReportData) -> list[RuntimeMeasurement]:
    return [m for m in process.values() if m.family == COMMUNICATION and m.count]


def _transfer_ms(report: ReportData) -> dict[tuple[str, str], float]:
    """What a run takes on the rank where it is quickest. That rank comes last, so it does not wait."""
    by_timer: dict[tuple[str, str], list[float]] = {}
    for own in report.ranks.values():
        for m in _timers(own):
            by_timer.setdefault((m.name, m.backend), []).append(m.self_ms / m.count)
    return {key: min(ranks) for key, ranks in by_timer.items() if len(ranks) > 1}


def _waiting_share(timers: list[RuntimeMeasurement], transfer_ms: dict[tuple[str, str], float]) -> float:
    """NaN where a single rank has most of the time, and so nothing to be compared with."""
    shared = [m for m in timers if (m.name, m.backend) in transfer_ms]
    all_ms = sum(m.self_ms for m in timers)
    if sum(m.self_ms for m in shared) < all_ms / 2:
        return math.nan
    waiting_ms = sum(max(0.0, m.self_ms - m.count * transfer_ms[m.name, m.backend]) for m in shared)
    return divide(waiting_ms, all_ms)


def _traffic(process: ReportData, timers: list[RuntimeMeasurement]) -> tuple[float, float, float]:
    if not (looping := [m for m in timers if in_loop(m)]):
        sending = [m for m in timers if _moves_bytes(m)]
        bytes_per_ms = divide(sum(m.quantity for m in sending), sum(m.total_ms for m in sending))
        return math.nan, math.nan, bytes_per_ms * 1e3
    step_ms = sum(map(self_step_ms, looping))
    sending = [m for m in looping if _moves_bytes(m)]
    step_bytes = sum(m.in_steps.quantity / m.per_step.count for m in sending) if sending else math.nan
    bytes_per_ms = divide(step_bytes, sum(m.per_step.mean_ms for m in sending))
    return divide(step_ms, loop_step_ms(process)), step_bytes, bytes_per_ms * 1e3


def _moves_bytes(measurement: RuntimeMeasurement) -> bool:
    return measurement.unit == BYTES and bool(measurement.quantity)
