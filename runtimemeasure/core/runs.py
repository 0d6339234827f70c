"""A run, from its start until it is counted; and a time step."""

from __future__ import annotations

from types import FrameType
from typing import Any

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.core.frames import is_coroutine, is_suspended
from runtimemeasure.core.paths import Node, Timer
from runtimemeasure.core.spans import Span
from runtimemeasure.labels import Path

INTERRUPTED = "an exception interrupted a timer call"
RESTARTED = "it was started again before it was stopped"


class Run:
    """Its lane's thread or task fills it in. From its stop on, it belongs to the collector."""

    node: Node
    lane: Any
    step: Step | None
    open: bool
    below: Run  # The run that started before it on its lane. Walks pass over closed ones.
    parent: Run | None  # The run whose self time it is taken from.
    scoped: bool
    started: float  # Moved on by each pause.
    stopped: float
    ms: float

    # Kept by the collector.
    covered_ms: float
    held: bool  # Whether its step's sum is waiting for it.
    taken: bool  # Into a device's backlog.
    stage: int  # How far counting it had come when Ctrl-C arrived.
    counted: bool
    placed: bool  # On the timeline.

    # Whoever sets one of the attributes below sets this too, so that most runs need not look at them.
    detailed: bool
    span: Span | None  # None on the host.
    host_ms: float  # Of a run on a device.
    extra_calls: float
    quantity: float
    numbered: bool
    warmup: bool
    cause: str | None  # Why it is dropped.
    paused_at: float
    paused_s: float
    overlap_ms: float  # The time until its stop of the children that went on beyond it.
    warmup_ms: float  # How much of it went to the warm-up of steps and timers inside it.
    last_move: int  # Of its stop, while the recorder has followers.
    frame: FrameType | None  # The generator or coroutine that started it.
    repeat: bool  # A scope inside a run of its own name. It is not recorded, and only changes the path.
    # The innermost recursive scope that is open directly in this run. In such a scope, the previous one.
    detour: Run | None
    stranded: bool  # Still open, but no longer anyone's parent.
    helped: bool  # It may have children on a lane that works for its own.
    contested: bool  # Its lane has had another run of its name open at the same time.
    doubted: bool  # A stop from elsewhere was ignored, and may have been meant for it.

    def clear(self) -> None:
        """Make a counted run as good as new, apart from what every start sets."""
        self.below = self.parent = self.step = None  # type: ignore[assignment]
        self.scoped = self.held = self.taken = self.detailed = self.numbered = self.warmup = False
        self.stranded = self.contested = self.doubted = self.repeat = self.helped = self.placed = False
        self.extra_calls = self.quantity = self.paused_at = self.paused_s = self.overlap_ms = (
            self.warmup_ms
        ) = 0.0
        self.host_ms, self.last_move, self.stage = 0.0, 0, 0

    def is_reusable(self) -> bool:
        return not self.detailed or (self.cause is None and self.frame is None and self.detour is None)

    def began(self) -> float:
        """When it started, since `started` is moved on by each pause."""
        return self.started - self.paused_s

    def elapsed_ms(self, now: float) -> float:
        return ((self.paused_at or now) - self.started) * 1e3

    def set_paused(self, paused: bool, now: float) -> None:
        if paused == bool(self.paused_at):
            return
        self.detailed = True
        try:
            if self.span is not None and not self.span.clock.captures and self.cause is None:
                self.span.mark_gap()
        except Unreadable as error:
            self.cause = str(error)
        except BaseException:
            self.cause = INTERRUPTED
            raise
        gap_s = 0.0 if paused else now - self.paused_at
        self.started, self.paused_s, self.paused_at = (
            self.started + gap_s,
            self.paused_s + gap_s,
            now * paused,
        )

    def place_for_children(self) -> Node:
        repeat = self.detour
        while repeat is not None and not repeat.open:
            self.detour = repeat = repeat.detour
        return self.node if repeat is None else repeat.node

    def overlap_with(self, child: Run) -> None:
        """Note how much of this stopped run is covered by a child that goes on."""
        span, other = self.span, child.span
        self.detailed, child.parent = True, None
        if span is None:
            self.overlap_ms += child.elapsed_ms(self.stopped)
        elif other is not None and other.clock is span.clock and other.start is not None:
            span.overlaps = [*(span.overlaps or ()), other.so_far()]

    def is_set_aside(self) -> bool:
        """Whether it is waiting in a coroutine, or in one of many generators, while other code runs."""
        frame = self.frame
        return (
            frame is not None and is_suspended(frame) and (self.node.timer.interleaves or is_coroutine(frame))
        )


class Step:
    """A step is measured, warm-up, or neither: left out of a sample, or begun in a pause."""

    run: Run  # Its host time, which is paused as a run's is.
    serial: int  # Its place among all steps, cancelled ones too.
    number: int  # The same without them.
    measured: bool
    warmup: bool
    weight: int  # How many steps it stands for in a sample.
    cancelled: bool  # Its loop turned out to be over.
    # Device work may have been queued, outside any step, since the previous step.
    follows_gap: bool
    last_move: int  # Of its end, while the recorder has followers.

    # Kept by the collector.
    holds: dict[Timer, int] | None  # How many unfinished runs each name's sum is waiting for.
    pending: int  # Its runs that are still on a device.
    # On the devices: when its first run began and how late that was, and when its last ended.
    device_began: float
    first_lag_s: float
    device_ended: float
    device_ms: dict[object, float] | None  # The time of its outermost runs, on each queue or stream.
    forgotten: bool  # A reset took runs from it that were still on a device.
    ms: float  # With the devices' work, once that is done.
    reached: float  # When that was.
    is_whole: bool  # Whether `ms` is known, and counts.
    # What passing it adds to the loop. That includes the unmeasured steps whose device work it waited for.
    paced_steps: int
    paced_s: float
    paced_outside_s: float
    is_ordinary: bool  # Known not to be among the slowest.
    times: dict[Path, float] | None


native.start_at_zero(Run)
native.start_at_zero(Step)
