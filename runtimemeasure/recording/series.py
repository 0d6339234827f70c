"""Durations, folded into statistics a batch at a time."""

from __future__ import annotations

import itertools
from array import array

import numpy as np

from runtimemeasure.results.statistics import NO_VALUES, Statistics

_FIRST_ROOM = 16
_stagger = itertools.count(0, 397)


class Series:
    __slots__ = ("_folded", "room", "size", "values")

    def __init__(self) -> None:
        self._folded = NO_VALUES
        self.size = self.room = 0

    def add(self, ms: float, batch: int) -> None:
        """`batch` is about how many values it may keep unfolded. An exception leaves it as it was."""
        if self.size == self.room:
            self.make_room(batch)
        self.values[self.size] = ms
        self.size += 1

    def make_room(self, batch: int) -> None:
        """Grow, or fold what there is."""
        size = self.size
        if size >= batch:
            self._folded, self.size = self.statistics(), 0
            size = 0
        # Timers that run together must not all fill a batch in the same call.
        room = max(_FIRST_ROOM, 4 * self.room)
        room = room if room < batch else batch + next(_stagger) % batch
        values = array("d", bytes(8 * room))
        if size:
            memoryview(values)[:size] = memoryview(self.values)[:size]
        self.values, self.room = values, room

    def statistics(self) -> Statistics:
        if not self.size:
            return self._folded
        return Statistics.merge((self._folded, Statistics.of(np.frombuffer(self.values, count=self.size))))

    def copy(self) -> Series:
        copy = Series()
        copy._folded = self.statistics()
        return copy
