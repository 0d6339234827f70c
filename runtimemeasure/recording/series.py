"""Durations, folded into statistics a batch at a time."""

from __future__ import annotations

import itertools
from array import array
from typing import Any

import numpy as np

from runtimemeasure.native import real_time
from runtimemeasure.results.statistics import EXACT_LIMIT, Floats, Statistics

_FIRST_ROOM = 16
NEVER_FOLD = 1 << 40
# Cold, NumPy takes a fifth of a millisecond to summarise a batch, and as long to merge some summaries.
# To bound a timer call's cost, no series does either soon after another has. It grows instead.
_REST_S = 1.5e-4
_MOST_BATCHES = 3
_MOST_PARTS = 4
_rested_at = 0.0
_ZERO = array("d", [0.0])
_stagger = itertools.count(0, 397)


class Series:
    __slots__ = ("_parts", "room", "size", "values")
    values: Any
    _parts: tuple[Statistics, ...]  # Of the values that are folded.

    def __init__(self) -> None:
        self.room = 0
        self.clear()

    def clear(self) -> None:
        self._parts, self.size = (), 0

    def add(self, ms: float, batch: int) -> None:
        """`batch` is about how many values it may keep unfolded. An exception leaves it as it was."""
        if self.size == self.room:
            self.make_room(batch)
        self.values[self.size] = ms
        self.size += 1

    def make_room(self, batch: int) -> None:
        """Fold what there is, or grow."""
        global _rested_at
        is_overdue = self.size >= _MOST_BATCHES * batch
        if is_overdue or (self.size >= batch and real_time.perf_counter() > _rested_at):
            is_merging = len(self._parts) >= _MOST_PARTS
            if is_merging:
                self._parts = (Statistics.merge(self._parts),)
            if is_overdue or not is_merging:
                self._parts, self.size = (*self._parts, Statistics.of(self.unfolded())), 0
            _rested_at = real_time.perf_counter() + _REST_S
            if not self.size and self.room < batch + batch // 2:
                return
        size = self.size
        # Timers that run together must not all grow, or fill a batch, in the same call.
        room = 4 * self.room or _FIRST_ROOM + next(_stagger) % (3 * _FIRST_ROOM)
        room = room if room < batch else max(size, batch) + 1 + next(_stagger) % (batch // 4)
        self.values, self.room = _enlarged(self.values if size else None, size, room), room

    def unfolded(self) -> Floats:
        return np.frombuffer(self.values if self.size else b"", count=self.size)

    def statistics(self) -> Statistics:
        return Statistics.merge((*self._parts, Statistics.of(self.unfolded())))

    def copy(self) -> Series:
        copy = Series()
        copy._parts = (self.statistics(),)
        return copy


class Summaries:
    """The values of many series, end to end, to be summarised at once."""

    def __init__(self) -> None:
        self.values = Series()
        self._firsts: list[int] = []
        self._folded: list[tuple[Statistics, ...]] = []

    def begin(self, series: Series) -> None:
        """Begin the next summary, with what `series` has. What is added to `values` joins it."""
        first = self._reserve(series.size)
        self._firsts.append(first)
        self._folded.append(series._parts)
        if series.size:
            self.values.values[first : first + series.size] = series.values[: series.size]

    def pad(self, count: int) -> None:
        """Add zeros to the latest summary until it has `count` values."""
        folded = self._folded[-1]
        missing = count - sum([part.count for part in folded]) - (self.values.size - self._firsts[-1])
        if missing > EXACT_LIMIT:
            self._folded[-1] = (*folded, Statistics.zeros(missing))
        elif missing > 0:
            first = self._reserve(missing)
            for index in range(first, first + missing):
                self.values.values[index] = 0.0

    def _reserve(self, count: int) -> int:
        values = self.values
        while values.size + count > values.room:
            values.make_room(NEVER_FOLD)
        values.size += count
        return values.size - count

    def statistics(self) -> list[Statistics]:
        counts = [end - first for first, end in itertools.pairwise([*self._firsts, self.values.size])]
        parts = zip(self._folded, Statistics.of_each(self.values.unfolded(), counts), strict=True)
        return [Statistics.merge((*folded, rest)) if folded else rest for folded, rest in parts]


class Numbered:
    """The start and the duration of each numbered run."""

    __slots__ = ("_room", "_values", "size")
    _values: Any

    def __init__(self) -> None:
        self.size = self._room = 0

    def add(self, started: float, ms: float) -> None:
        size = self.size
        if size == self._room:
            room = max(_FIRST_ROOM, 2 * size)
            self._values, self._room = _enlarged(self._values if size else None, size, room), room
        self._values[size], self._values[size + 1] = started, ms
        self.size = size + 2

    def pairs(self) -> Floats:
        return np.frombuffer(self._values if self.size else b"", count=self.size).reshape(-1, 2)


def _enlarged(values: Any, size: int, room: int) -> Any:
    # NumPy is slower to make a small one, but leaves the pages of a large one untouched.
    enlarged: Any = memoryview(_ZERO * room) if room < 1024 else np.empty(room).data
    if size:
        enlarged[:size] = memoryview(values)[:size]
    return enlarged
