"""One run, for all the cases where a bare host duration is not enough."""

from __future__ import annotations

import itertools
from typing import Any

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.recording.paths import Node
from runtimemeasure.recording.tally import Tally

orders = itertools.count()


class Interval:
    """Host time, less its pauses."""

    __slots__ = ("paused_at", "paused_s", "started")

    started: float
    paused_at: float | None
    paused_s: float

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
    """A run from its start until it is counted or dropped. `clock` is None on the host."""

    __slots__ = (
        "calls",
        "cause",
        "clock",
        "covered_ms",
        "gaps",
        "host_ms",
        "node",
        "numbered",
        "nvtx_range",
        "open",
        "order",
        "parent",
        "quantity",
        "start",
        "step",
        "stop",
        "stop_order",
        "tally",
        "uncovered_ms",
        "warmup",
    )

    tally: Tally | None
    uncovered_ms: float

    def __init__(self, node: Node, clock: Clock | None, numbered: bool) -> None:
        self.node = node
        self.clock = clock
        self.numbered = numbered
        self.order = self.stop_order = next(orders)
        self.open = True
        self.warmup = False
        self.started = self.paused_s = self.host_ms = self.covered_ms = 0.0
        self.paused_at = self.tally = None
        self.calls: float = 1
        self.quantity: float = 0
        self.step: int | None = None
        # Why it will be dropped.
        self.cause: str | None = None
        self.start: Mark = None
        self.stop: Mark = None
        # The marks of each pause and resume, in turn.
        self.gaps: tuple[Mark, ...] = ()
        # The device run whose self time this one is taken from.
        self.parent: Run | None = None
        self.nvtx_range: Any = None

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

    def cover(self, ms: float) -> None:
        """Take a child's time out of this run's self time, even after this run has been counted."""
        if self.tally is None:
            self.covered_ms += ms
        elif (ms := min(ms, self.uncovered_ms)) > 0:
            self.uncovered_ms -= ms
            self.tally.covered_ms += ms

    def release(self) -> None:
        """Let go of the device."""
        clock, start, stop = self.clock, self.start, self.stop
        self.start = self.stop = self.clock = self.parent = None
        if clock is not None and clock.pools_marks:
            for mark in (start, stop, *self.gaps):
                if mark is not None:
                    clock.release(mark)

    def forget(self) -> None:
        self.open = False
        self.node.timer.pending.pop(self, None)
