"""The time during which at least one of some commands was executing."""

from __future__ import annotations

import math
from bisect import bisect_left, bisect_right

# One queue can lag behind another by as many commands as a driver lets wait.
_REMEMBERED = 2048


class Coverage:
    """A union of stretches of time, which come roughly in order."""

    def __init__(self) -> None:
        self.total_s = 0.0
        # Whether it has missed commands: those of unmeasured steps, or one that came too late to be placed.
        self.is_partial = False
        # The latest parts of the union, in order: start, end, start, end.
        self._bounds: list[float] = []
        self._forgotten_until = -math.inf

    def add(self, start: float, end: float) -> None:
        bounds = self._bounds
        if not bounds or start > bounds[len(bounds) - 1]:
            bounds.append(start)
            bounds.append(end)
            self.total_s += end - start
        elif start < self._forgotten_until:
            self.is_partial = True
        else:
            first, last = bisect_left(bounds, start), bisect_right(bounds, end)
            if first % 2:
                first, start = first - 1, bounds[first - 1]
            if last % 2:
                last, end = last + 1, bounds[last]
            known_s = sum(bounds[first + 1 : last : 2]) - sum(bounds[first:last:2])
            bounds[first:last] = start, end
            self.total_s += end - start - known_s
        if len(bounds) > 3 * _REMEMBERED:
            self._forgotten_until = bounds[_REMEMBERED - 1]
            del bounds[:_REMEMBERED]

    def copy(self) -> Coverage:
        copy = Coverage()
        copy.total_s, copy.is_partial, copy._bounds = self.total_s, self.is_partial, self._bounds[:]
        copy._forgotten_until = self._forgotten_until
        return copy
