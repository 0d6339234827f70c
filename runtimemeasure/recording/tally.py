"""The figures that add up over runs, or over steps."""

from __future__ import annotations

from runtimemeasure.core.runs import Run
from runtimemeasure.results.measurement import Sums

# A named tuple's own constructor is Python code.
_new_tuple = tuple.__new__


class Tally:
    __slots__ = ("covered_ms", "extra_calls", "host_ms", "quantity", "spoilt", "total_ms")

    def __init__(self) -> None:
        self.clear()

    def clear(self) -> None:
        self.total_ms = self.host_ms = self.covered_ms = self.extra_calls = self.quantity = 0.0
        self.spoilt = False  # One of its runs was dropped, so the sums are unknown.

    def add_run(self, run: Run, extra_calls: float) -> None:
        covered_ms = run.covered_ms + run.overlap_ms
        self.total_ms += run.ms
        self.host_ms += run.host_ms
        self.covered_ms += covered_ms if covered_ms < run.ms else run.ms
        self.extra_calls += extra_calls
        self.quantity += run.quantity

    def add(self, other: Tally) -> Tally:
        self.total_ms += other.total_ms
        self.host_ms += other.host_ms
        self.covered_ms += other.covered_ms
        self.extra_calls += other.extra_calls
        self.quantity += other.quantity
        self.spoilt |= other.spoilt
        return self

    def sums(self, total_ms: float, runs: int, on_host: bool) -> Sums:
        """`total_ms` comes from the statistics, so that the two agree to the last digit."""
        host_ms, self_ms = total_ms if on_host else self.host_ms, max(0.0, total_ms - self.covered_ms)
        calls = _whole_if_it_is(max(0.0, runs + self.extra_calls))
        return _new_tuple(Sums, (total_ms, host_ms, self_ms, calls, _whole_if_it_is(self.quantity)))


def _whole_if_it_is(amount: float) -> float:
    return int(amount) if amount <= 2**53 and amount % 1 == 0 else amount
