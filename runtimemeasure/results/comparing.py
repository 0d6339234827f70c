"""Whether each name became slower between two reports."""

from __future__ import annotations

import math
from dataclasses import dataclass
from enum import StrEnum

from runtimemeasure.errors import TimerError
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import Report
from runtimemeasure.results.statistics import NO_VALUES, Statistics

# Medians move between processes by an amount that no single process's runs reveal; the limit covers it.
DEFAULT_LIMIT_PERCENT = 20.0
MIN_RUNS = 5
MIN_CHANGE_MS = 0.005

# Of normally distributed runs, the median's standard error is this times the interquartile range over √n.
_MEDIAN_ERROR = 0.93
_STANDARD_ERRORS = 3
# A minor stage whose runs vary is mostly caches and scheduling, which differ from process to process. It may
# move by this many interquartile ranges, as long as that costs no more than this share of its backend's time.
_MINOR_RANGES = 4
_MINOR_SHARE = 0.02


class Verdict(StrEnum):
    """In the order in which they are tried. Only SLOWER fails."""

    ONLY_IN_BASE = "only in base"
    ONLY_IN_NEW = "only in new"
    BACKEND_CHANGED = "backend changed"
    TOO_FEW_RUNS = f"under {MIN_RUNS} runs"
    TOO_SMALL = f"moved under {MIN_CHANGE_MS * 1e3:g} µs"
    WITHIN_LIMIT = "within limit"
    WITHIN_NOISE = "within noise"
    FASTER = "faster"
    SLOWER = "slower"


@dataclass(frozen=True, slots=True)
class Comparison:
    """One name's medians. A figure that needs a side with no runs is NaN."""

    name: str
    base_count: int
    new_count: int
    base_ms: float
    new_ms: float
    noise_ms: float
    verdict: Verdict

    @property
    def change_ms(self) -> float:
        return self.new_ms - self.base_ms

    @property
    def change_percent(self) -> float:
        return _percent(self.change_ms, self.base_ms)

    @property
    def noise_percent(self) -> float:
        return _percent(self.noise_ms, self.base_ms)

    @property
    def fails(self) -> bool:
        return self.verdict is Verdict.SLOWER


def compare(base: Report, new: Report, limit_percent: float = DEFAULT_LIMIT_PERCENT) -> list[Comparison]:
    """Every name of either report, those of `base` first."""
    if not limit_percent >= 0:
        raise TimerError(f"The limit is a percentage of 0 or more; got {limit_percent!r}.")
    totals_ms: dict[str, float] = {}
    for m in base.values():
        totals_ms[m.backend] = totals_ms.get(m.backend, 0.0) + m.self_ms
    return [
        _compare(name, base.get(name), new.get(name), limit_percent, totals_ms) for name in {**base, **new}
    ]


def _compare(
    name: str,
    base: RuntimeMeasurement | None,
    new: RuntimeMeasurement | None,
    limit_percent: float,
    totals_ms: dict[str, float],
) -> Comparison:
    before, after = base.runs if base else NO_VALUES, new.runs if new else NO_VALUES
    base_ms, new_ms = before.median_ms, after.median_ms
    moved_ms = abs(new_ms - base_ms)
    noise_ms = _noise_ms(before, after) if base_ms <= new_ms else _noise_ms(after, before)
    if base and base.count and after.count:
        spread_ms = (_range_ms(before) + _range_ms(after)) / 2
        noise_ms = max(
            noise_ms, min(_MINOR_RANGES * spread_ms, _MINOR_SHARE * totals_ms[base.backend] / base.count)
        )
    if not base or not new:
        verdict = Verdict.ONLY_IN_BASE if base else Verdict.ONLY_IN_NEW
    elif base.backend != new.backend:
        verdict = Verdict.BACKEND_CHANGED
    elif min(base.count, new.count) < MIN_RUNS:
        verdict = Verdict.TOO_FEW_RUNS
    elif moved_ms < MIN_CHANGE_MS:
        verdict = Verdict.TOO_SMALL
    elif _percent(moved_ms, base_ms) <= limit_percent:
        verdict = Verdict.WITHIN_LIMIT
    elif moved_ms <= noise_ms:
        verdict = Verdict.WITHIN_NOISE
    else:
        verdict = Verdict.SLOWER if new_ms > base_ms else Verdict.FASTER
    return Comparison(name, before.count, after.count, base_ms, new_ms, noise_ms, verdict)


def _noise_ms(quick: Statistics, slow: Statistics) -> float:
    """How far apart the medians must be for the middle halves of the runs to part, or if more, for the
    medians' standard error to be no explanation.

    The standard error alone would not do: it vanishes with many runs, while a busy machine's drift does not.
    """
    if not quick.count or not slow.count:
        return math.nan
    overlap_ms = quick.percentile_ms(75) - quick.median_ms + slow.median_ms - slow.percentile_ms(25)
    return max(overlap_ms, _STANDARD_ERRORS * math.hypot(_median_error_ms(quick), _median_error_ms(slow)))


def _median_error_ms(runs: Statistics) -> float:
    return _MEDIAN_ERROR * _range_ms(runs) / math.sqrt(runs.count)


def _range_ms(runs: Statistics) -> float:
    return runs.percentile_ms(75) - runs.percentile_ms(25)


def _percent(part_ms: float, whole_ms: float) -> float:
    if whole_ms == 0:
        return part_ms * math.inf if part_ms else 0.0
    return part_ms / whole_ms * 100
