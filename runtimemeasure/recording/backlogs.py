"""The runs that are still on a device: for each queue or stream, in the order of their stops.

In that order a child comes before its parent, whose self time it is taken from.
"""

from __future__ import annotations

from collections.abc import Callable
from math import inf

from runtimemeasure import native
from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.core.runs import Run

# A timer call reads at most this many runs or for this long, and gives up after this many unfinished queues.
_MOST_RUNS = 64
_LONGEST_S = 1e-4
_MOST_MISSES = 4
# In a backlog this long, an unfinished command may be stuck in front of finished ones.
_SUSPECT_BACKLOG = 2048
_MOST_ABREAST = 256


class RunReader:
    def read(self, run: Run, ends_step: bool) -> bool:
        """Say whether it is done with a run, which may be the last here of its step."""
        raise NotImplementedError


class Backlog:
    """A queue. Compiled code is several times quicker with a list than with a deque."""

    def __init__(self, clock: Clock) -> None:
        self.clock = clock
        self.runs: list[Run] = []
        self.first = 0

    def size(self) -> int:
        return len(self.runs) - self.first

    def trim(self) -> None:
        if self.first * 4 >= len(self.runs):
            self.runs, self.first = self.runs[self.first :], 0


class Backlogs:
    def __init__(self) -> None:
        # The one that was read longest ago comes first.
        self._by_clock: dict[Clock, Backlog] = {}
        self.size = 0
        self._deadline = inf

    def add(self, run: Run, clock: Clock) -> None:
        backlog = self._by_clock.get(clock)
        if backlog is None:
            backlog = self._by_clock[clock] = Backlog(clock)
        self.size += 1
        backlog.runs.append(run)

    def runs(self) -> list[Run]:
        return [run for backlog in self._by_clock.values() for run in backlog.runs[backlog.first :]]

    def drain(self, reader: RunReader, everything: bool, newest: Run | None) -> bool:
        """Read all the finished runs, or a bounded number. Return whether that bound was reached."""
        if not self._by_clock:
            return False
        self._deadline = inf if everything else native.now() + _LONGEST_S
        if everything and self.size > _SUSPECT_BACKLOG and len(self._by_clock) <= _MOST_ABREAST:
            self._drain_abreast(reader)
        allowance, misses = _MOST_RUNS, 0
        for backlog in list(self._by_clock.values()):
            allowance = self._drain(
                reader, backlog, backlog.size() if everything else allowance, newest, everything
            )
            backlog.trim()
            try:
                del self._by_clock[backlog.clock]
            finally:
                if backlog.runs:
                    self._by_clock[backlog.clock], misses = backlog, misses + 1
            if not everything and (not allowance or misses == _MOST_MISSES):
                return not allowance
        return False

    def _drain_abreast(self, reader: RunReader) -> None:
        """Read long backlogs roughly in their devices' order, since busy time remembers only so far back."""
        backlogs = list(self._by_clock.values())
        while len(backlogs) > 1:
            backlog = min(backlogs, key=_placed_until)
            if self._drain(reader, backlog, _MOST_RUNS, None, False):
                backlogs.remove(backlog)

    def _drain(
        self, reader: RunReader, backlog: Backlog, allowance: int, newest: Run | None, thorough: bool
    ) -> int:
        """Return what is left of the allowance."""
        flushed, runs = False, backlog.runs
        while allowance and backlog.first < len(runs):
            run = runs[backlog.first]
            if run is newest:
                break
            allowance -= 1
            following = runs[backlog.first + 1] if backlog.first + 1 < len(runs) else None
            if reader.read(run, following is None or following.step is not run.step):
                self.size, backlog.first = self.size - 1, backlog.first + 1
                if allowance % 8 == 0 and native.now() > self._deadline:
                    return 0
                continue
            if not flushed:
                flushed = True
                try:  # noqa: SIM105
                    backlog.clock.flush()
                except Unreadable:
                    pass
            if not (_can_be_overtaken(run) and (thorough or backlog.size() > _SUSPECT_BACKLOG)):
                break
            backlog.first += 1
            runs.append(run)
            if not thorough:
                break
        return allowance

    def remove(self, is_unwanted: Callable[[Run], bool]) -> None:
        for backlog in list(self._by_clock.values()):
            kept = [run for run in backlog.runs[backlog.first :] if not is_unwanted(run)]
            self.size, backlog.runs, backlog.first = self.size - backlog.size() + len(kept), kept, 0
            if not kept:
                del self._by_clock[backlog.clock]


def _placed_until(backlog: Backlog) -> float:
    return getattr(backlog.clock, "placed_until", 0.0)


def _can_be_overtaken(run: Run) -> bool:
    """Whether later runs may be read first: a lone event off an in-order queue, with no stopped parent."""
    span, parent = run.span, run.parent
    if span is None or span.start is not None or getattr(span.clock, "in_order", False):
        return False
    return parent is None or parent.span is None or parent.open
