"""How far a figure may move between two runs of unchanged code."""

from __future__ import annotations

import math
from collections.abc import Sequence
from statistics import median

from runtimemeasure.results.costs import Cost
from runtimemeasure.results.statistics import Statistics

# Of normally distributed runs, the median's standard error is this times the interquartile range over √n.
_MEDIAN_ERROR = 0.93
_STANDARD_ERRORS = 3
# A minor stage whose runs vary is mostly caches and scheduling, which differ from process to process. It may
# move by this many interquartile ranges, as long as that costs no more than this share of its backend's time.
_MINOR_RANGES = 4
_MINOR_SHARE = 0.02
# A sum, or one rank's median, must move by this share of its backend's time.
_LEAST_SHARE = 0.05
# A busy machine can double a sum, or one rank's median, while the median of all runs stays put. So longer
# runs are put down to the machine until they add this many times the figure, and for a sum, this much time.
_STALLS_FACTOR = 2
_STALLS_MS = 500.0


def of_median_ms(base: Statistics, new: Statistics, backend_ms_per_run: float) -> float:
    """How far apart the medians must be for the middle halves of the runs to part, or if more, for the
    medians' standard error to be no explanation.

    The standard error alone would not do: it vanishes with many runs, while a busy machine's drift does not.
    """
    quick, slow = (base, new) if base.median_ms <= new.median_ms else (new, base)
    return max(
        _overlap_ms(quick, slow),
        _STANDARD_ERRORS * math.hypot(_median_error_ms(base), _median_error_ms(new)),
        min(_MINOR_RANGES * (_range_ms(base) + _range_ms(new)) / 2, _MINOR_SHARE * backend_ms_per_run),
    )


def of_slowest_median_ms(base: Statistics, new: Statistics, backend_ms_per_run: float, repeats: int) -> float:
    """More than for all runs together: the more ranks, the likelier that the machine disturbs one."""
    # Most runs of a wait are short on one rank and long on the other, and which is which can flip.
    usual_ms = min(max(runs.median_ms, runs.mean_ms) for runs in (base, new))
    stalls_ms = _STALLS_FACTOR * usual_ms / math.sqrt(repeats)
    return stalls_ms + max(of_median_ms(base, new, backend_ms_per_run), _LEAST_SHARE * backend_ms_per_run)


def of_cost_ms(base: Sequence[Cost], new: Sequence[Cost], backend_ms: float) -> float:
    """The noise in the middle cost of each side's repeats."""
    before, after = middle(base), middle(new)
    quick, slow = (base, new) if before.ms <= after.ms else (new, base)
    gap_ms = min(cost.ms for cost in slow) - max(cost.ms for cost in quick)
    stalls_ms = _stalls_ms(middle(quick), middle(slow), min(len(base), len(new)), backend_ms)
    return middle(slow).first_run_ms + max(
        abs(after.ms - before.ms) - gap_ms,  # What it takes for the two sides' repeats to part.
        stalls_ms + _LEAST_SHARE * backend_ms * before.scale,
    )


def _stalls_ms(quick: Cost, slow: Cost, repeats: int, backend_ms: float) -> float:
    """The part of the difference that comes from longer runs, not more of them, as far as it is excused."""
    longer_runs_ms = max(0.0, slow.ms - quick.ms * slow.runs / quick.runs)
    many_ms = max(_STALLS_FACTOR * quick.ms, _STALLS_MS * slow.scale) / math.sqrt(repeats)
    one_ms = min(slow.longest_ms, backend_ms * quick.scale)
    return min(longer_runs_ms, max(many_ms, one_ms))


def middle(repeats: Sequence[Cost]) -> Cost:
    return Cost(*map(median, zip(*repeats, strict=True)))


def _overlap_ms(quick: Statistics, slow: Statistics) -> float:
    return quick.percentile_ms(75) - quick.median_ms + slow.median_ms - slow.percentile_ms(25)


def _median_error_ms(runs: Statistics) -> float:
    return _MEDIAN_ERROR * _range_ms(runs) / math.sqrt(runs.count)


def _range_ms(runs: Statistics) -> float:
    return runs.percentile_ms(75) - runs.percentile_ms(25)
