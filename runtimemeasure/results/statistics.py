"""Statistics of any number of durations, in bounded memory."""

from __future__ import annotations

import itertools
import math
import operator
from collections.abc import Iterable, Sequence
from typing import Any

import numpy as np
from msgspec import Struct
from msgspec.structs import replace
from numpy.typing import ArrayLike, NDArray

from runtimemeasure.errors import TimerError

EXACT_LIMIT = 1000
# Bin k holds the values in [BIN_RATIO**k, BIN_RATIO**(k + 1)), so its middle is within 0.5% of each.
BIN_RATIO = 1.01
BINS_PER_LOG = 1 / math.log(BIN_RATIO)

Floats = NDArray[np.float64]
Integers = NDArray[np.int64]


class Histogram(Struct, frozen=True, eq=False, gc=False):
    """The occupied logarithmic bins, in rising order. Zeros have no bin."""

    bins: NDArray[np.signedinteger[Any]]
    counts: NDArray[np.signedinteger[Any]]

    @classmethod
    def of(cls, values: Floats, others: Iterable[Histogram] = ()) -> Histogram:
        """Bin `values`, and add the counts of `others`."""
        logs = np.log(values if values.min(initial=1) > 0 else values[values > 0])
        logs *= BINS_PER_LOG
        bins = np.floor(logs, out=logs).astype(np.int64)
        weights = None
        if others := list(others):
            weights = np.concatenate([np.ones(len(bins)), *(other.counts for other in others)])
            bins = np.concatenate([bins, *(other.bins for other in others)])
        lowest = bins.min() if len(bins) else 0
        counts = np.bincount(np.subtract(bins, lowest, out=bins), weights)
        occupied = counts.nonzero()[0]
        return cls((occupied + lowest).astype(np.int32), counts[occupied].astype(np.int64))


class Statistics(Struct, frozen=True, eq=False, gc=False):
    """Count, sum, spread and percentiles of some durations. With none, all but the first two are NaN."""

    count: int = 0
    total_ms: float = 0.0
    min_ms: float = math.nan
    max_ms: float = math.nan
    squared_deviations: float = 0.0
    # The values themselves up to EXACT_LIMIT of them, and a histogram beyond that or once `binned`.
    distribution: Floats | Histogram | None = None

    @classmethod
    def of(cls, durations_ms: ArrayLike) -> Statistics:
        """Summarise finite, non-negative durations."""
        values = np.asarray(durations_ms, dtype=np.float64)
        return cls.of_each(values, [len(values)])[0]

    @classmethod
    def of_each(cls, values: Floats, counts: Sequence[int]) -> list[Statistics]:
        """Summarise the first so many values, then the next, and so on, in one set of NumPy calls."""
        if not len(values):
            return [NO_VALUES] * len(counts)
        sizes = [count for count in counts if count]
        firsts = np.array([0, *itertools.accumulate(sizes[:-1])])
        totals = np.add.reduceat(values, firsts)
        deviations = np.array(list(map(operator.truediv, totals.tolist(), sizes))).repeat(sizes)
        np.square(np.subtract(values, deviations, out=deviations), out=deviations)
        figures = zip(
            totals.tolist(),
            np.minimum.reduceat(values, firsts).tolist(),
            np.maximum.reduceat(values, firsts).tolist(),
            np.add.reduceat(deviations, firsts).tolist(),
            strict=True,
        )
        # Each result keeps this alive, so it is a copy, and without the values that are binned.
        if max(sizes) <= EXACT_LIMIT:
            exact = deviations  # Its pages are at hand.
            exact[:] = values
        else:
            exact = values[np.less_equal(sizes, EXACT_LIMIT).repeat(sizes)] if len(sizes) > 1 else values[:0]
        exact.flags.writeable = False
        results, read, kept = [], 0, 0
        for count in counts:
            read += count
            if count > EXACT_LIMIT:
                results.append(cls(count, *next(figures), Histogram.of(values[read - count : read])))
            else:
                kept += count
                results.append(cls(count, *next(figures), exact[kept - count : kept]) if count else NO_VALUES)
        return results

    @classmethod
    def zeros(cls, count: int) -> Statistics:
        if count <= EXACT_LIMIT:
            return cls.of(np.zeros(count))
        return cls(count, 0.0, 0.0, 0.0, 0.0, Histogram.of(np.zeros(0)))

    @classmethod
    def merge(cls, parts: Iterable[Statistics]) -> Statistics:
        """The statistics of all the parts' values together."""
        parts = [part for part in parts if part.count]
        if len(parts) < 2:
            return parts[0] if parts else NO_VALUES
        count = sum([part.count for part in parts])
        total = math.fsum([part.total_ms for part in parts])
        mean = total / count
        distributions = [part.distribution for part in parts]
        values = np.concatenate([np.zeros(0), *(d for d in distributions if isinstance(d, np.ndarray))])
        values.flags.writeable = False
        histograms = (d for d in distributions if isinstance(d, Histogram))
        return cls(
            count,
            total,
            min([part.min_ms for part in parts]),
            max([part.max_ms for part in parts]),
            sum([p.squared_deviations + p.count * (p.total_ms / p.count - mean) ** 2 for p in parts]),
            values if len(values) == count <= EXACT_LIMIT else Histogram.of(values, histograms),
        )

    def binned(self) -> Statistics:
        """With a histogram, in the narrowest integers that hold it."""
        kept = self.distribution
        if kept is None:
            return self
        histogram = kept if isinstance(kept, Histogram) else Histogram.of(kept)
        return replace(self, distribution=Histogram(_narrowed(histogram.bins), _narrowed(histogram.counts)))

    @property
    def nbytes(self) -> int:
        """The room that its distribution takes."""
        kept = self.distribution
        if isinstance(kept, Histogram):
            return kept.bins.nbytes + kept.counts.nbytes
        return 0 if kept is None else kept.nbytes

    @property
    def mean_ms(self) -> float:
        return self.total_ms / self.count if self.count else math.nan

    @property
    def std_ms(self) -> float:
        """The population standard deviation."""
        return math.sqrt(self.squared_deviations / self.count) if self.count else math.nan

    @property
    def median_ms(self) -> float:
        return self.percentile_ms(50)

    def percentile_ms(self, p: float) -> float:
        """NumPy's default percentile: exact up to 1,000 values, and within 1% beyond."""
        if not 0 <= p <= 100:
            raise TimerError(f"A percentile lies between 0 and 100; got {p!r}.")
        if not self.count:
            return math.nan
        if p in (0, 100):
            return self.max_ms if p else self.min_ms
        position = (self.count - 1) * (p / 100)
        ranks = (math.floor(position), math.ceil(position))
        if isinstance(self.distribution, np.ndarray):
            below, above = np.sort(self.distribution).take(ranks).tolist()
        else:
            values, counts = self.weighted_values()
            below, above = values[counts.cumsum().searchsorted(ranks, side="right")].tolist()
        return float(below + (above - below) * (position - ranks[0]))

    def weighted_values(self) -> tuple[Floats, Integers]:
        """The values in rising order, with how many runs each stands for."""
        distribution = self.distribution
        if isinstance(distribution, Histogram):
            middles = (BIN_RATIO ** (distribution.bins.astype(float) + 0.5)).clip(self.min_ms, self.max_ms)
            zeros = self.count - distribution.counts.sum()
            if not zeros:
                return middles, distribution.counts.astype(np.int64)
            return np.append(0.0, middles), np.append(zeros, distribution.counts).astype(np.int64)
        return np.sort([] if distribution is None else distribution), np.ones(self.count, np.int64)

    def __repr__(self) -> str:
        return f"Statistics(count={self.count}, total_ms={self.total_ms:.6g}, mean_ms={self.mean_ms:.6g})"


NO_VALUES = Statistics()


def _narrowed(integers: NDArray[Any]) -> NDArray[Any]:
    return integers.astype(np.min_scalar_type(-1 - int(abs(integers).max(initial=0))))
