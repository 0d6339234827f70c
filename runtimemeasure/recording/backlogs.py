"""The runs that are still on a device: for each queue or stream, in the order of their stops.

In that order a child comes before its parent, whose self time it is taken from.
"""

from __future__ import annotations

import contextlib
from collections import OrderedDict, deque
from collections.abc import Callable

from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.core.runs import Run

# A timer call reads at most this many runs, and gives up after this many queues that are unfinished.
_MOST_RUNS = 64
_MOST_MISSES = 4
# In a backlog this long, an unfinished command may be stuck in front of finished ones.
_SUSPECT_BACKLOG = 2048
_MOST_ABREAST = 256


class Backlogs:
    def __init__(self, read: Callable[[Run, bool], bool]) -> None:
        """`read` takes a run and whether it is its step's last here, and says whether it is done with it."""
        self._read = read
        self._by_clock: OrderedDict[Clock, deque[Run]] = OrderedDict()
        self.size = 0

    def add(self, run: Run, clock: Clock) -> None:
        backlog = self._by_clock.get(clock)
        if backlog is None:
            backlog = self._by_clock[clock] = deque()
        self.size += 1
        backlog.append(run)

    def runs(self) -> list[Run]:
        return [run for backlog in self._by_clock.values() for run in backlog]

    def drain(self, everything: bool, newest: Run | None) -> bool:
        """Read all the finished runs, or a bounded number. Return whether that bound was reached."""
        if not self._by_clock:
            return False
        if everything and self.size > _SUSPECT_BACKLOG and len(self._by_clock) <= _MOST_ABREAST:
            self._drain_abreast()
        allowance, misses = _MOST_RUNS, 0
        for clock, backlog in list(self._by_clock.items()):
            self._by_clock.move_to_end(clock)
            allowance = self._drain(
                clock, backlog, len(backlog) if everything else allowance, newest, everything
            )
            if backlog:
                misses += 1
            else:
                del self._by_clock[clock]
            if not everything and (not allowance or misses == _MOST_MISSES):
                return not allowance
        return False

    def _drain_abreast(self) -> None:
        """Read long backlogs roughly in their devices' order, since busy time remembers only so far back."""
        backlogs = dict(self._by_clock)
        while len(backlogs) > 1:
            clock = min(backlogs, key=_placed_until)
            if self._drain(clock, backlogs[clock], _MOST_RUNS, None, False):
                del backlogs[clock]

    def _drain(
        self, clock: Clock, backlog: deque[Run], allowance: int, newest: Run | None, thorough: bool
    ) -> int:
        """Return what is left of the allowance."""
        flushed = False
        while allowance and backlog:
            run = backlog[0]
            if run is newest:
                break
            allowance -= 1
            following = backlog[1] if run.step is not None and len(backlog) > 1 else None
            if self._read(run, following is None or following.step is not run.step):
                self.size -= 1
                backlog.popleft()
                continue
            if not flushed:
                flushed = True
                with contextlib.suppress(Unreadable):
                    clock.flush()
            if not (_can_be_overtaken(run) and (thorough or len(backlog) > _SUSPECT_BACKLOG)):
                break
            backlog.rotate(-1)
            if not thorough:
                break
        return allowance

    def remove(self, is_unwanted: Callable[[Run], bool]) -> None:
        for clock, backlog in list(self._by_clock.items()):
            kept = deque([run for run in backlog if not is_unwanted(run)])
            self._by_clock[clock], self.size = kept, self.size - len(backlog) + len(kept)
            if not kept:
                del self._by_clock[clock]


def _placed_until(clock: Clock) -> float:
    return getattr(clock, "placed_until", 0.0)


def _can_be_overtaken(run: Run) -> bool:
    """Only single commands can be, off an in-order queue. One must still stay ahead of a stopped parent."""
    span, parent = run.span, run.parent
    if span is None or span.start is not None or getattr(span.clock, "in_order", False):
        return False
    return parent is None or parent.span is None or parent.open
