"""A run, from its start until it is counted; and a time step."""

from __future__ import annotations

from types import FrameType
from typing import Any

from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.core.frames import is_coroutine, is_suspended
from runtimemeasure.core.paths import Node, Timer
from runtimemeasure.core.spans import Span

INTERRUPTED = "an exception interrupted a timer call"


class Interval:
    """A stretch of one lane's host time, less its pauses."""

    __slots__ = ("lane", "paused_at", "paused_s", "started", "stopped")

    lane: Any
    started: float
    stopped: float
    paused_at: float  # 0 while it is not paused.
    paused_s: float

    def set_paused(self, paused: bool, now: float) -> None:
        if paused and not self.paused_at:
            self.paused_at = now
        elif self.paused_at and not paused:
            self.paused_s, self.paused_at = self.paused_s + now - self.paused_at, 0.0

    def elapsed_ms(self, now: float) -> float:
        ms = ((self.paused_at or now) - self.started - self.paused_s) * 1e3
        return ms if ms > 0.0 else 0.0


class Step(Interval):
    """A step is measured, warm-up, or neither: left out of a sample, or begun in a pause."""

    __slots__ = (
        *("cancelled", "device_ended", "holds", "measured", "number", "pending", "serial", "warmup", "weight"),
    )  # fmt: skip

    serial: int  # Its place among all steps, cancelled ones too.
    number: int  # The same without them.
    measured: bool
    warmup: bool
    weight: int  # How many steps it stands for in a sample.
    cancelled: bool  # Its loop turned out to be over.
    # Kept by the collector.
    holds: dict[Timer, int] | None  # How many unfinished runs each name's sum is waiting for.
    pending: int  # Its runs that are still on a device, and when the others ended there.
    device_ended: float

    def prepare(self, lane: object, serial: int, number: int, now: float) -> Step:
        self.lane, self.serial, self.number = lane, serial, number
        self.started = self.stopped = now
        self.paused_at = self.paused_s = self.device_ended = 0.0
        self.measured = self.warmup = self.cancelled = False
        self.holds, self.pending, self.weight = None, 0, 1
        return self


class Run(Interval):
    """Its lane's thread or task fills it in. From its stop on, it belongs to the collector."""

    __slots__ = (
        *("below", "calls", "cause", "contested", "counted", "covered_ms", "detour", "doubted", "frame", "held"),
        *("host_ms", "node", "number", "nvtx_range", "open", "order", "overlap_ms", "overlapping", "parent"),
        *("quantity", "repeat", "scoped", "span", "step", "stranded", "taken", "warmup"),
    )  # fmt: skip

    node: Node
    step: Step | None
    span: Span | None  # None on the host.
    number: int  # Its place among all numbered runs, or 0.
    calls: float
    quantity: float
    host_ms: float
    warmup: bool
    cause: str | None  # Why it is dropped.
    nvtx_range: Any

    # Its place on its lane.
    open: bool
    order: int  # 0 for the lane's base, which is never stopped.
    below: Run  # The run that started before it. Closed ones are passed over.
    parent: Run | None  # The run whose self time it is taken from.
    scoped: bool
    frame: FrameType | None  # The generator or coroutine that started it.
    repeat: bool  # A scope inside a run of its own name. It is not recorded, and only changes the path.
    detour: Run | None  # The innermost repeat directly inside it.
    stranded: bool  # Still open, but no longer anyone's parent.
    contested: bool  # Its lane has had another run of its name open at the same time.
    doubted: bool  # A stop from elsewhere was ignored, and may have been meant for it.
    # The children that were still open at its stop: their time until then, or on a device their spans.
    overlap_ms: float
    overlapping: list[Span] | None

    # Kept by the collector.
    taken: bool
    held: bool  # Whether its step's sum is waiting for it.
    counted: bool
    covered_ms: float

    def prepare(self, lane: object, node: Node, step: Step | None, span: Span | None) -> Run:
        self.lane, self.node, self.step = lane, node, step
        self.span = span
        self.cause = self.nvtx_range = self.parent = self.frame = self.detour = self.overlapping = None
        self.started = self.stopped = self.paused_at = self.paused_s = 0.0
        self.quantity = self.host_ms = self.overlap_ms = self.covered_ms = 0.0
        self.open = self.scoped = self.repeat = self.stranded = self.contested = self.doubted = False
        self.warmup = self.taken = self.held = self.counted = False
        self.number = self.order = 0
        self.calls = 1.0
        return self

    def place_for_children(self) -> Node:
        repeat = self.detour
        while repeat is not None and not repeat.open:
            self.detour = repeat = repeat.detour
        return self.node if repeat is None else repeat.node

    def overlap_with(self, child: Run) -> None:
        """Note how much of this stopped run is covered by a child that goes on."""
        span, other = self.span, child.span
        if span is None:
            self.overlap_ms += child.elapsed_ms(self.stopped)
        elif other is not None and other.clock is span.clock and other.start is not None:
            self.overlapping = [*(self.overlapping or ()), other.so_far()]

    def is_set_aside(self) -> bool:
        """Whether it is waiting in a coroutine, or in one of many generators, while other code runs."""
        frame = self.frame
        return frame is not None and is_suspended(frame) and (self.node.timer.interleaves or is_coroutine(frame))

    def set_paused(self, paused: bool, now: float) -> None:
        span = self.span
        if paused == bool(self.paused_at):
            return
        try:
            if span is not None and not span.clock.captures and self.cause is None:
                span.mark_gap()
            Interval.set_paused(self, paused, now)
        except BaseException as error:
            self.cause = self.cause or (str(error) if isinstance(error, Unreadable) else INTERRUPTED)
            if not isinstance(error, Unreadable):
                raise
            Interval.set_paused(self, paused, now)
