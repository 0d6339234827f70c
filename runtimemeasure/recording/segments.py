"""The device time of a run that pauses, however often."""

from __future__ import annotations

from collections import deque

from runtimemeasure.backends.clock import Clock, Mark, Unreadable

_MARK_LIMIT = 100_000


class Segments:
    """The marks of a run's start, pauses and resumes, in turn. Finished pairs are summed and let go."""

    __slots__ = ("_clock", "_marks", "_start", "_total_ms")

    def __init__(self, clock: Clock, start: Mark) -> None:
        self._clock = clock
        self._start = start
        self._marks = deque([start])
        self._total_ms = 0.0

    def mark(self) -> None:
        """Pause or resume."""
        if len(self._marks) >= _MARK_LIMIT:
            raise Unreadable("it was paused too often while its device made no progress")
        self._marks.append(self._clock.mark())
        # A pair is read at the earliest when the mark after it is queued, and at most two at a time.
        for _ in range(2):
            if len(self._marks) < 4 or not self._sum_first_pair():
                break

    def total_ms(self, stop: Mark) -> float | None:
        """The time outside pauses, once the device has passed `stop`."""
        while len(self._marks) >= 2:
            if not self._sum_first_pair():
                return None
        last_ms = self._clock.between(self._marks[0], stop) if self._marks else 0.0
        return None if last_ms is None else self._total_ms + last_ms

    def _sum_first_pair(self) -> bool:
        pair = self._marks[0], self._marks[1]
        if (ms := self._clock.between(*pair)) is None:
            self._clock.flush()
            return False
        self._total_ms += ms  # Together.
        del self._marks[0], self._marks[0]
        self._clock.release([mark for mark in pair if mark is not self._start])
        return True

    def release(self) -> None:
        marks, self._marks = self._marks, deque()
        self._clock.release([mark for mark in marks if mark is not self._start])
