"""Checking statistics that were read from a file."""

from __future__ import annotations

import math
from collections.abc import Sequence

import numpy as np

from runtimemeasure.results.statistics import BINS_PER_LOG, EXACT_LIMIT, Floats, Histogram, Statistics

# The relative error allowed in a sum of any number of floats.
_ROUNDING = 1e-6


def are_consistent(statistics: Sequence[Statistics]) -> bool:
    """Whether each one's figures agree with its distribution, as those read from a file may not."""
    exact = [(s, s.distribution) for s in statistics if isinstance(s.distribution, np.ndarray)]
    binned = [(s, s.distribution) for s in statistics if isinstance(s.distribution, Histogram)]
    return (
        all(_total_fits(s) for s in statistics)
        and (not exact or _values_fit(*zip(*exact, strict=True)))
        and all(_histogram_fits(*pair) for pair in binned)
    )


def _total_fits(s: Statistics) -> bool:
    return s.count * s.min_ms * (1 - _ROUNDING) <= s.total_ms <= s.count * s.max_ms * (1 + _ROUNDING)


def _values_fit(statistics: Sequence[Statistics], arrays: Sequence[Floats]) -> bool:
    counts = [s.count for s in statistics]
    if counts != list(map(len, arrays)) or not 0 < min(counts) <= max(counts) <= EXACT_LIMIT:
        return False
    values, firsts = np.concatenate(arrays), np.cumsum([0, *counts[:-1]])
    return bool(
        np.minimum.reduceat(values, firsts).tolist() == [s.min_ms for s in statistics]
        and np.maximum.reduceat(values, firsts).tolist() == [s.max_ms for s in statistics]
        and np.allclose(np.add.reduceat(values, firsts), [s.total_ms for s in statistics], _ROUNDING, 0)
    )


def _histogram_fits(s: Statistics, histogram: Histogram) -> bool:
    bins, counts = histogram.bins, histogram.counts
    if not s.count or len(bins) != len(counts):
        return False
    if not len(bins) or not s.max_ms:
        return not len(bins) and not s.max_ms
    zeros = s.count - counts.sum(dtype=np.float64)
    lowest = math.log(s.min_ms or math.ulp(0)) * BINS_PER_LOG
    return bool(
        (zeros == 0 if s.min_ms else zeros > 0)
        and counts.min() > 0
        and (bins[1:] > bins[:-1]).all()
        and int(bins[0]) > lowest - 2
        and abs(int(bins[-1]) - math.log(s.max_ms) * BINS_PER_LOG) < 2
    )
