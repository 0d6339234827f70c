"""The time during which at least one of some commands was executing."""

from __future__ import annotations

import math
from array import array
from typing import Any

# One queue can lag behind another by as many commands as a driver lets wait.
_REMEMBERED = 2048


class Coverage:
    """A union of stretches of time, which come roughly in order."""

    def __init__(self) -> None:
        self.total_s = 0.0
        # Whether it has missed commands: those of unmeasured steps, or one that came too late to be placed.
        self.is_partial = False
        # The latest parts of the union, in order: start, end, start, end.
        self._bounds: Any = array("d", bytes(8 * 16))
        self._size = 0
        self._forgotten_until = -math.inf

    def add(self, start: float, end: float) -> None:
        if self._size + 2 > len(self._bounds):
            self._make_room()
        size = self._size
        if not size or start > self._bounds[size - 1]:
            self._bounds[size], self._bounds[size + 1] = start, end
            self._size, self.total_s = size + 2, self.total_s + (end - start)
        elif start < self._forgotten_until:
            self.is_partial = True
        else:
            self._unite(start, end)

    def _unite(self, start: float, end: float) -> None:
        """Replace the parts from `first` to `last`, which the new one touches."""
        bounds, size = self._bounds, self._size
        last = size
        while last and bounds[last - 2] > end:
            last -= 2
        first, known_s = last, 0.0
        while first and bounds[first - 1] >= start:
            first -= 2
            known_s += bounds[first + 1] - bounds[first]
        if first < last:
            start, end = min(start, bounds[first]), max(end, bounds[last - 1])
        if last < size:
            bounds[first + 2 : first + 2 + size - last] = bounds[last:size]
        bounds[first], bounds[first + 1] = start, end
        self._size, self.total_s = size + first + 2 - last, self.total_s + (end - start - known_s)

    def _make_room(self) -> None:
        forgotten = _REMEMBERED if self._size >= 3 * _REMEMBERED else 0
        if forgotten:
            self._forgotten_until = self._bounds[forgotten - 1]
        self._bounds, self._size = self._copied(forgotten), self._size - forgotten

    def _copied(self, first: int) -> Any:
        kept = memoryview(self._bounds)[first : self._size].tobytes()
        return array("d", kept + bytes(min(len(kept) + 8 * 16, 8 * _REMEMBERED)))

    def copy(self) -> Coverage:
        copy = Coverage()
        copy.total_s, copy.is_partial, copy._forgotten_until = (
            self.total_s,
            self.is_partial,
            self._forgotten_until,
        )
        copy._bounds, copy._size = self._copied(0), self._size
        return copy
