"""The figures that add up over runs, or over steps."""

from __future__ import annotations

from runtimemeasure.recording.series import Series
from runtimemeasure.results.measurement import Sums
from runtimemeasure.results.statistics import NO_VALUES, Statistics


class Tally:
    """With a series, it keeps the statistics of the durations too."""

    __slots__ = ("calls", "covered_ms", "host_ms", "quantity", "series", "spoilt", "total_ms")

    def __init__(self, series: Series | None) -> None:
        self.series = series
        self.clear()

    def clear(self) -> None:
        self.total_ms = self.host_ms = self.covered_ms = self.calls = self.quantity = 0.0
        self.spoilt = False  # One of its runs was dropped, so the sums are unknown.

    def add(self, ms: float, host_ms: float, covered_ms: float, calls: float, quantity: float, batch: int) -> None:
        if self.series is not None:
            self.series.add(ms, batch)  # First, since it alone can raise.
        self.total_ms += ms
        self.host_ms += host_ms
        self.covered_ms += covered_ms
        self.calls += calls
        self.quantity += quantity

    def copy(self) -> Tally:
        copy = Tally(None)
        copy.add(self.total_ms, self.host_ms, self.covered_ms, self.calls, self.quantity, 0)
        copy.series, copy.spoilt = None if self.series is None else self.series.copy(), self.spoilt
        return copy

    def read(self, on_host: bool) -> tuple[Statistics, Sums]:
        """The sums take their total from the statistics, so that the two agree to the last digit."""
        statistics = NO_VALUES if self.series is None else self.series.statistics()
        return statistics, Sums(
            total_ms=statistics.total_ms,
            host_ms=statistics.total_ms if on_host else self.host_ms,
            self_ms=max(0.0, statistics.total_ms - self.covered_ms),
            calls=_whole_if_it_is(self.calls),
            quantity=_whole_if_it_is(self.quantity),
        )


def _whole_if_it_is(amount: float) -> float:
    return int(amount) if amount.is_integer() and amount <= 2**53 else amount
