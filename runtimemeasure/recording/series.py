"""Durations, folded into statistics a batch at a time."""

from __future__ import annotations

import itertools
from array import array

import numpy as np

from runtimemeasure.results.statistics import NO_VALUES, Statistics

_FIRST_ROOM = 16
_stagger = itertools.count(0, 397)


class Series:
    __slots__ = ("_folded", "_room", "_size", "_values")

    def __init__(self) -> None:
        self._folded = NO_VALUES
        self._size = self._room = 0

    def add(self, ms: float, batch: int) -> None:
        """`batch` is about how many values it may keep unfolded. An exception leaves it as it was."""
        if self._size == self._room:
            self._make_room(batch)
        self._values[self._size] = ms
        self._size += 1

    def _make_room(self, batch: int) -> None:
        size = self._size
        if size >= batch:
            self._folded, self._size = self.statistics(), 0
            size = 0
        # Timers that run together must not all fill a batch in the same call.
        room = max(_FIRST_ROOM, 4 * self._room)
        room = room if room < batch else batch + next(_stagger) % batch
        values = array("d", bytes(8 * room))
        if size:
            memoryview(values)[:size] = memoryview(self._values)[:size]
        self._values, self._room = values, room

    def statistics(self) -> Statistics:
        if not self._size:
            return self._folded
        return Statistics.merge((self._folded, Statistics.of(np.frombuffer(self._values, count=self._size))))

    def copy(self) -> Series:
        copy = Series()
        copy._folded = self.statistics()
        return copy
