"""One run, for all the cases where a bare duration is not enough."""

from __future__ import annotations

import itertools
from typing import Any

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.paths import Node
from runtimemeasure.recording.segments import Segments
from runtimemeasure.recording.tally import Amounts, Tally

_orders = itertools.count()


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
    """A run from its start until it is counted or dropped. Made by `plain_run` or `special_run`."""

    __slots__ = (
        *("amounts", "clock", "covered_ms", "host_ms", "node", "open", "parent", "queued_at", "source"),
        *("special", "start", "step", "stop", "stopped", "tally", "uncovered_ms"),
        *("cause", "numbered", "nvtx_range", "order", "segments", "warmup"),
    )  # fmt: skip

    node: Node
    clock: Clock | None  # None on the host.
    source: object  # The queue or stream that the user named, which must outlive the run.
    start: Mark
    stop: Mark
    open: bool
    special: bool
    covered_ms: float
    parent: Run | None  # The device run whose self time this one is taken from.
    queued_at: float | None  # A host time just before the start mark was queued, where it may be needed.

    # Set when it stops.
    step: int | None
    stopped: float
    host_ms: float
    amounts: Amounts

    # Set when it is closed: where it was counted, and how much of it a late child can still take.
    tally: Tally | None
    uncovered_ms: float

    def make_special(self) -> None:
        """Add the attributes that most runs do without."""
        order = next(_orders)
        if self.special:  # Together from here, as another thread may be at it too.
            return
        self.order = order
        self.numbered = self.warmup = False
        self.paused_at, self.paused_s = None, 0.0
        self.cause: str | None = None  # Why it will be dropped.
        self.segments: Segments | None = None
        self.nvtx_range: Any = None
        self.special = True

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
            self.segments = self.segments or Segments(self.clock, self.start)
            self.segments.mark()
        except Unreadable as error:
            self.cause = str(error)

    def began(self, clock: Clock) -> float:
        """When a finished run began on its device, by the host's clock."""
        return clock.host_time(
            self.start, self.stop, self.started if self.queued_at is None else self.queued_at
        )

    @entered_quietly
    def cover(self, ms: float) -> None:
        """Take a child's time out of this run's self time, even after this run has been counted."""
        if self.open:
            self.covered_ms += ms
        elif self.tally is not None and self.uncovered_ms > 0:
            ms = ms if ms < self.uncovered_ms else self.uncovered_ms  # Together with the caller.
            self.uncovered_ms -= ms
            self.tally.covered_ms += ms

    def release(self) -> None:
        """Let go of the device."""
        clock, start, stop = self.clock, self.start, self.stop
        marks = ((start,) if start is not None else ()) + ((stop,) if stop is not None else ())
        self.start = self.stop = self.clock = self.source = self.parent = None
        if clock is not None:
            clock.release(marks)
            if self.special and self.segments is not None:
                self.segments.release()
                self.segments = None

    def forget(self) -> None:
        self.open, self.tally = False, None
        self.node.timer.pending.pop(self, None)


# How a plain device run began: its clock, source, start, queued_at and parent, as in Run.
Opening = tuple[Clock, object, Mark, float | None, Run | None]
_UNOPENED: Any = None, None, None, None, None


def plain_run(node: Node, opening: Opening | None = None) -> Run:
    run = Run()
    run.node = node
    run.clock, run.source, run.start, run.queued_at, run.parent = opening or _UNOPENED
    run.stop = run.amounts = None
    run.open = True
    run.special = False
    run.covered_ms = 0.0
    return run


def special_run(node: Node, clock: Clock | None, numbered: bool) -> Run:
    run = plain_run(node)
    run.make_special()
    run.clock, run.numbered, run.step = clock, numbered, None
    run.started = run.stopped = run.host_ms = 0.0
    return run
