"""Where finished runs pile up, in bounded memory.

Timer calls take no lock. CPython switches threads and delivers Ctrl-C only at a call or a loop's end,
so the statements between two calls happen together. Comments mark the places that rely on it.
"""

from __future__ import annotations

import itertools
import math
import struct

import numpy as np

from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.results.measurement import Sums
from runtimemeasure.results.statistics import NO_VALUES, Floats, Statistics

# A run's calls and quantity, where those are not the defaults.
Amounts = tuple[float, float] | None

BATCH = 2048
_FIRST_BATCH = 64
_stagger = itertools.count(0, 397)


def staggered(size: int) -> int:
    """Up to twice `size`, so that timers that run together do not all fill a batch in the same frame."""
    return size + next(_stagger) % size


class Series:
    """Durations, folded into statistics a batch at a time. A NaN is counted in `length` only."""

    __slots__ = ("_folded", "_folded_length", "batch", "values")

    def __init__(self) -> None:
        self.values: list[float] = []
        self.batch = staggered(_FIRST_BATCH)
        self._folded = NO_VALUES
        self._folded_length = 0

    @property
    def length(self) -> int:
        return self._folded_length + len(self.values)

    def _read(self) -> tuple[int, int, Statistics]:
        folded, length, values = self._folded, self._folded_length, self.values[:]
        if not values:
            return length, 0, folded
        # Three times as quick as np.array(values).
        batch = np.frombuffer(struct.Struct(f"{len(values)}d").pack(*values))
        return length, len(batch), Statistics.merge((folded, Statistics.of(batch[batch == batch])))

    def statistics(self) -> Statistics:
        return self._read()[2]

    def fold(self) -> None:
        length, count, folded = self._read()
        if self._folded_length == length:  # Together, and unless another thread has folded meanwhile.
            self._folded, self._folded_length = folded, length + count
            del self.values[:count]

    def fold_in(self, durations_ms: Floats) -> None:
        while True:
            folded = self._folded
            merged, count = Statistics.merge((folded, Statistics.of(durations_ms))), len(durations_ms)
            if self._folded is folded:  # Together.
                self._folded, self._folded_length = merged, self._folded_length + count
                return

    def copy(self) -> Series:
        copy = Series()
        copy._folded, copy._folded_length, copy.values = self._folded, self._folded_length, self.values[:]
        return copy


class Tally(Series):
    """A series of runs, with the sums that go with them."""

    __slots__ = ("covered_ms", "extra_calls", "host_ms", "quantity")

    def __init__(self) -> None:
        super().__init__()
        self.covered_ms = 0.0
        self.host_ms = 0.0
        self.extra_calls: float = 0
        self.quantity: float = 0

    @entered_quietly
    def add_amounts(self, calls: float, quantity: float, runs: int) -> None:
        self.extra_calls += (calls - 1) * runs
        self.quantity += quantity * runs

    def absorb(self, later: Tally) -> None:
        self.values += later.values
        self._folded = Statistics.merge((self._folded, later._folded))
        self._folded_length += later._folded_length
        for name in Tally.__slots__:
            setattr(self, name, getattr(self, name) + getattr(later, name))

    def sums(self, runs: Statistics, on_host: bool) -> Sums:
        return Sums(
            total_ms=runs.total_ms,
            host_ms=runs.total_ms if on_host else self.host_ms,
            self_ms=max(0.0, runs.total_ms - self.covered_ms),
            calls=runs.count + self.extra_calls,
            quantity=self.quantity,
        )


class Ledger:
    """What one call path has recorded since it was last reset."""

    __slots__ = (
        "by_step",
        "drops",
        "first_ms",
        "first_order",
        "in_steps",
        "last_ms",
        "last_stopped",
        "numbered",
        "outside_steps",
        "per_step",
        "warmup_count",
    )

    def __init__(self) -> None:
        self.outside_steps = Tally()
        self.in_steps = Tally()
        # Sums for the recent steps, which move to `per_step` once no run can add to them.
        self.by_step: dict[int, float] = {}
        self.per_step = Series()
        # Pairs of start order and duration.
        self.numbered: list[float] = []
        self.drops: dict[str, int] = {}
        self.warmup_count = 0
        self.first_order = math.inf
        self.last_stopped = -math.inf
        self.first_ms = self.last_ms = math.nan

    def absorb(self, later: Ledger) -> None:
        """Take over the runs of the ledger that briefly replaced this one."""
        self.outside_steps.absorb(later.outside_steps)
        self.in_steps.absorb(later.in_steps)
        self.numbered += later.numbered
        self.warmup_count += later.warmup_count
        for cause, count in later.drops.items():
            self.drops[cause] = self.drops.get(cause, 0) + count
