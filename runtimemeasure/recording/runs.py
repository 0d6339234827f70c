"""One run, for all the cases where a bare host duration is not enough."""

from __future__ import annotations

import itertools
from typing import Any

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.recording.paths import Node
from runtimemeasure.recording.tally import Tally

_orders = itertools.count()


class Interval:
    """Host time, less its pauses."""

    started = paused_s = 0.0
    paused_at: float | None = None

    def pause(self, now: float) -> None:
        self.paused_at = now

    def resume(self, now: float) -> None:
        if self.paused_at is not None:
            self.paused_s += now - self.paused_at
            self.paused_at = None

    def elapsed_ms(self, now: float) -> float:
        ms = ((now if self.paused_at is None else self.paused_at) - self.started - self.paused_s) * 1e3
        return ms if ms > 0 else 0.0


class Run(Interval):
    """A run from its start until it is counted or dropped. Its defaults live on the class, to be free."""

    node: Node
    # None on the host.
    clock: Clock | None = None
    start: Mark = None
    stop: Mark = None
    # The device run whose self time this one is taken from.
    parent: Run | None = None
    step: int | None = None
    open = True
    stopped = host_ms = covered_ms = 0.0
    # A host time just before the start mark was queued, where the run may need placing in time.
    queued_at: float | None = None
    # Where it was counted, and how much of it a late child can still take.
    tally: Tally | None = None
    uncovered_ms = 0.0

    # The attributes below are looked at only in a special run.
    special = numbered = warmup = False
    order = 0
    calls: float = 1
    quantity: float = 0
    # Why it will be dropped.
    cause: str | None = None
    # The marks of each pause and resume, in turn.
    gaps: tuple[Mark, ...] = ()
    nvtx_range: Any = None

    @classmethod
    def new_special(cls, node: Node, clock: Clock | None, numbered: bool) -> Run:
        run = cls()
        run.node, run.clock, run.numbered = node, clock, numbered
        run.special, run.order = True, next(_orders)
        return run

    def make_special(self) -> None:
        if not self.special:
            self.special, self.order = True, next(_orders)

    def pause(self, now: float) -> None:
        super().pause(now)
        self._mark_gap()

    def resume(self, now: float) -> None:
        if self.paused_at is not None:
            self._mark_gap()
        super().resume(now)

    def _mark_gap(self) -> None:
        if self.clock is None or self.clock.captures or self.cause:
            return
        try:
            self.gaps += (self.clock.start_mark() if len(self.gaps) % 2 else self.clock.stop_mark(),)
        except Unreadable as error:
            self.cause = str(error)

    def without_gaps(self, clock: Clock) -> float | None:
        """The device time of a paused run."""
        marks = self.start, *self.gaps, self.stop
        total = 0.0
        for start, stop in zip(marks[::2], marks[1::2], strict=False):
            if (ms := clock.between(start, stop)) is None:
                return None
            total += ms
        return total

    def began(self, clock: Clock) -> float:
        """When a finished run began on its device, by the host's clock."""
        return clock.host_time(
            self.start, self.stop, self.started if self.queued_at is None else self.queued_at
        )

    def cover(self, ms: float) -> None:
        """Take a child's time out of this run's self time, even after this run has been counted."""
        if self.tally is None:
            self.covered_ms += ms
        elif (ms := min(ms, self.uncovered_ms)) > 0:
            self.uncovered_ms -= ms
            self.tally.covered_ms += ms

    def release(self) -> None:
        """Let go of the device."""
        clock, marks = self.clock, (self.start, self.stop, *self.gaps)
        self.start = self.stop = self.clock = self.parent = None
        if clock is not None:
            clock.release(marks)

    def forget(self) -> None:
        self.open = False
        self.node.timer.pending.pop(self, None)
