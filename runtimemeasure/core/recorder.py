"""The one start and the one stop."""

from __future__ import annotations

import itertools
from collections.abc import Callable
from types import FrameType
from typing import Any

from runtimemeasure import checks, native
from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.core import frames, pairing
from runtimemeasure.core.lanes import Lane, Lanes
from runtimemeasure.core.pairing import BlindSkips
from runtimemeasure.core.paths import Node, Tree
from runtimemeasure.core.runs import INTERRUPTED, Run, Step
from runtimemeasure.core.spans import Span
from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable

RESTARTED = "it was started again before it was stopped"
DOUBTED = "two stops came from other threads or tasks, and one of them followed a start that was skipped"

# The defaults of `calls` and `quantity`. Anything else, even if equal, is checked before it is used.
ONE, ZERO = 1, 0
# Thirty thousand years. Anything longer is a mistake, and its square could overflow.
_LONGEST_MS = 1e15
# What a device run takes from the credit, where a host run takes 1.
_DEVICE_COST = 6


class Stage:
    """What a scope gives a start, and gets back from it. A Ctrl-C could lose a returned value."""

    __slots__ = ("frame", "run", "shared")

    run: Run | None
    frame: FrameType | None  # The generator or coroutine that holds the scope.
    shared: Span | None  # Starts on the stop mark of the stage before.


class Recorder:
    """Whether a manager is recording, and its open runs. Stopped runs wait in `finished` for `collect`."""

    def __init__(self) -> None:
        self.enabled = False
        # In a step that is left out of a sample.
        self.sitting_out = False
        self.on = False
        # While off: no plain run is open, and there is one lane at most, so calls need not ask who makes them.
        self.quiet = True
        # Whether any start was ever skipped, after which a stop with no match may be no mistake.
        self.skipped = False
        self.blind_skips = BlindSkips()
        self.warmup_runs = self.warmup_steps = 0
        self.fence = self.verbose = self.timeline = False
        self.nvtx: Any = None
        self.numbers = itertools.count(1)
        self.tree = Tree({})
        self.empty()

    def empty(self) -> None:
        """Begin with no lanes and no runs."""
        self.lanes = Lanes(self._root, self.drop)
        self.step: Step | None = None
        self.finished: list[Run] = []
        self.ended_steps: list[Step] = []
        # Misuse that could not be raised, for the next read to warn of.
        self.doubts: dict[str, str] = {}
        # A timer call collects once its credit is spent or its time has come. The collector sets all these.
        self.credit = 0
        self.due = 0.0
        self.collect: Callable[[Run | None], None]
        self.capture: Callable[[Run], None]

    def _root(self) -> Node:
        return self.tree.root

    def switch(self) -> None:
        """Derive `on` and `quiet`, again if another thread changed what they come from."""
        while self.on != (self.enabled and not self.sitting_out):
            self.on = self.enabled and not self.sitting_out
        # A start clears `quiet` after it has joined its lane, so one of the two looks sees it.
        self.quiet = not self.on and self._is_quiet()
        if self.quiet and not self._is_quiet():
            self.quiet = False

    def _is_quiet(self) -> bool:
        if len(self.lanes.all) > 1:
            return False
        for run in self.lanes.open_runs():  # noqa: SIM110
            if not run.scoped:
                return False
        return True

    def start(self, name: str, backend: Backend, target: object, numbered: bool, stage: Stage | None) -> None:
        """Start a run. That of a scope is left in its `stage`."""
        if self.quiet and not self.on:
            self.skipped = True
            if stage is None:
                self.blind_skips.add(name)
            return
        lane = self.lanes.current()
        parent = lane.innermost()
        if not self.on or lane.pauses or (lane.sponsor is not None and parent.lane.pauses):
            self._skip(lane, name, backend, target, stage is not None)
            return
        span = None if backend is HOST else _span_on(name, backend, target, stage)
        node = self.tree.place(parent.place_for_children(), name, backend)
        timer = node.timer
        namesake = lane.latest_of(timer)
        frame = None
        if stage is not None:
            frame = stage.frame
        elif (timer.in_generators or namesake is not None or node.unused) and not lane.is_task:
            frame = frames.holder(native.caller(2))
            timer.in_generators |= frame is not None
        twin = None if namesake is None else lane.twin(namesake, span, stage is not None, frame)
        repeat = twin is not None and stage is not None
        if timer.level >= 0 and not repeat:
            _check_level(name, timer.level, lane.depth(twin))
        if namesake is not None and not repeat:
            if twin is not None:
                self.drop(twin, RESTARTED)
            parent = lane.innermost()
            node = self.tree.place(parent.place_for_children(), name, backend)

        run = Run().prepare(lane, node, None, None if repeat else span)
        run.frame, run.parent, run.scoped = frame, parent, stage is not None
        if stage is not None:
            stage.run = run
        lane.starts += 1
        run.order = lane.starts
        if repeat:
            run.repeat = run.open = True
            run.detour, parent.detour = parent.detour, run
        else:
            run.contested = namesake is not None
            if numbered:
                run.number = next(self.numbers)
            if span is not None:
                self._mark_start(run, span, stage)
            if self.nvtx is not None:
                run.nvtx_range = self.nvtx, self.nvtx.start_range(printable(name))
            node.unused = False
            self._classify(run)
            run.started = native.now()
            run.open, run.below, lane.top = True, lane.top, run
            self.quiet = False
        if lane.is_task:
            self.lanes.publish(lane)

    def _classify(self, run: Run) -> None:
        """Give a run its step, and decide whether it is a warm-up. A captured one leaves both to its replays."""
        if run.span is not None and run.span.clock.captures:
            return
        run.step = step = self.step
        if self.warmup_runs or run.node.timer.warmup_runs > 0:
            run.warmup = run.node.timer.serve_warmup(self.warmup_runs)
        if step is not None and step.warmup:
            run.warmup = True

    def _mark_start(self, run: Run, span: Span, stage: Stage | None) -> None:
        if stage is not None and span is stage.shared:
            stage.shared = None
        elif run.node.unused:
            # Finished runs cannot be read once the device has faulted, and new work is the likeliest to fault.
            self.collect(None)
        try:
            span.open(self.fence, self.step is not None or self.timeline)
        except Unreadable as error:
            run.cause = str(error)

    def _skip(self, lane: Lane, name: str, backend: Backend, target: object, scoped: bool) -> None:
        self.skipped = True
        if scoped or not isinstance(name, str):
            return
        lane.skipped.append(name)
        timer = self.tree.timers.get(name)
        if timer is not None and lane.latest_of(timer) is not None:
            # Its stop would otherwise close a run that an exception left open.
            stale = pairing.not_suspended(pairing.named(lane.open_runs(), name, backend))
            for run in pairing.on_target(stale, backend, target):
                self.drop(run, RESTARTED)

    def stop_named(self, name: str, backend: Backend, target: object, calls: float, quantity: float) -> None:
        """Stop the run that a stop call means: as a rule, the latest to start."""
        if self.quiet and not self.on and self.blind_skips.take(name):
            return
        lane = self.lanes.current()
        run: Any = lane.top
        while not run.open:
            run = run.below
        own_name = run.node.timer.name
        if not (
            (own_name is name or (isinstance(name, str) and own_name == name))
            and run.node.backend is backend
            and run.order
            and not run.contested
            and (target is None or (run.span is not None and target is run.span.target))
        ):
            run = self._match(lane, name, backend, target)
            if run is None:
                return
        if calls is not ONE or quantity is not ZERO:
            amount = checks.checked_amount(quantity, "quantity", name)
            run.calls = checks.checked_amount(calls, "calls", name)
            run.quantity = amount
        self.stop(run, None)
        if not self.on:
            self.switch()

    def _match(self, lane: Lane, name: str, backend: Backend, target: object) -> Run | None:
        """None if the stop is to be ignored."""
        recording = self.on and not lane.pauses
        if not (recording or isinstance(name, str)):
            return None
        frame = frames.holder(native.caller(3))
        own = pairing.matching(lane.open_runs(), checks.checked_name(name), backend, target, frame)
        if not own and name in lane.skipped:
            lane.skipped.remove(name)
            return None
        found = own or pairing.matching(self.lanes.open_runs(), name, backend, target, frame)
        if not own and self.blind_skips.take(name):
            for run in found:
                run.doubted = True
            return None
        if len(found) == 1:
            if found[0].doubted and not own:
                found[0].cause = DOUBTED
            return found[0]
        if not recording:
            return None
        if (timer := self.tree.timers.get(name)) is not None:
            timer.check_backend(backend)
        if not own and any([name in other.skipped for other in self.lanes.all.copy().values()]):
            return None
        problem = pairing.no_match(name, len(found), self.lanes.open_runs())
        if own or not self.skipped:
            raise TimerError(problem)
        if len(self.doubts) < 8:
            self.doubts[name] = problem
        return None

    def stop(self, run: Run, next_stage: Stage | None) -> None:
        """Stop a run, from any thread or task. `next_stage` may start on its stop mark."""
        if not run.open:
            return
        lane: Lane = run.lane
        span = run.span
        run.stopped = now = native.now()
        try:
            if span is not None and run.cause is None:
                now = self._mark_stop(run, span, next_stage)
            if run.cause is None or span is not None:
                run.host_ms = run.elapsed_ms(now)
            if lane.top.order > run.order:
                self._part_from_later_runs(run, lane)
            if run.nvtx_range is not None:
                run.nvtx_range[0].end_range(run.nvtx_range[1])
        except BaseException:
            run.cause = INTERRUPTED
            raise
        finally:
            # In this order, a reader that looks at the lanes first finds every run in one place or the other.
            if not run.repeat:
                self.finished.append(run)
            run.open = False
        while not run.repeat and not run.below.open:
            run.below = run.below.below
        if lane.is_task and lane is self.lanes.current():
            self.lanes.publish(lane)
        self.spend(1 if span is None else _DEVICE_COST, now, run)

    def drop(self, run: Run, cause: str) -> None:
        run.cause = cause
        self.stop(run, None)

    def _mark_stop(self, run: Run, span: Span, next_stage: Stage | None) -> float:
        """Return the end of its host time."""
        try:
            if span.clock.captures:
                self.capture(run)
                return run.started
            span.close(self.fence)
            if self.fence:
                return native.now()
            if next_stage is not None:
                next_stage.shared = span.starting_at(span.stop, run.stopped)
        except Unreadable as error:
            run.cause = str(error)
        return run.stopped

    def _part_from_later_runs(self, run: Run, lane: Lane) -> None:
        """Deal with the runs that started after `run` and are still open."""
        later = lane.top
        while later.order > run.order:
            if later.open:
                if later.parent is run:
                    run.overlap_with(later)
                # What a suspended generator's consumer has started is not inside the generator's block.
                inside = run.frame is None or run.frame is later.frame or frames.is_coroutine(run.frame)
                ends_block = (run.scoped or run.cause is RESTARTED) and not run.stranded
                if ends_block and inside and lane is self.lanes.current():
                    later.stranded |= later.frame is run.frame or not later.is_set_aside()
            later = later.below

    def spend(self, cost: int, now: float, newest: Run | None) -> None:
        self.credit -= cost
        if self.credit <= 0 or now >= self.due:
            self.collect(newest)

    def add_sample(self, name: str, duration_ms: float, quantity: float) -> None:
        """Record a host run that was measured elsewhere."""
        parent = self._parent_of_whole_run()
        if parent is not None:
            ms = checks.checked_amount(duration_ms, "duration_ms", name, _LONGEST_MS)
            run = self._whole_run(parent, name, HOST, None, quantity)
            run.started, run.host_ms = run.stopped - ms / 1e3, ms
            self.finished.append(run)
            self.spend(1, run.stopped, run)

    def add_event(self, name: str, event: object, queue: object, quantity: float) -> Run | None:
        """Record a command by its own event. The run is the collector's, so it is only to be compared."""
        parent = self._parent_of_whole_run()
        if parent is None:
            return None
        around = parent.span
        try:
            clock: Clock = OPENCL.clock_for_event(event, queue, None if around is None else around.clock)
        except TimerError as error:
            raise TimerError(f"Timer {name!r}: {error}") from None
        span = Span().prepare(clock, None)
        run = self._whole_run(parent, name, OPENCL, span, quantity)
        span.stop, span.queued_at, run.parent = event, run.stopped, parent
        self.finished.append(run)
        self.spend(_DEVICE_COST, run.stopped, run)
        return run

    def _parent_of_whole_run(self) -> Run | None:
        if not self.on:
            return None
        lane = self.lanes.current()
        return None if lane.pauses else lane.innermost()

    def _whole_run(self, parent: Run, name: str, backend: Backend, span: Span | None, quantity: float) -> Run:
        amount = 0.0 if quantity is ZERO else checks.checked_amount(quantity, "quantity", name)
        run = Run().prepare(parent.lane, self.tree.place(parent.place_for_children(), name, backend), None, span)
        run.quantity = amount
        run.started = run.stopped = native.now()
        self._classify(run)
        return run


def _span_on(name: str, backend: Backend, target: object, stage: Stage | None) -> Span:
    try:
        clock: Clock = backend.clock_for(target)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    if stage is not None and stage.shared is not None and stage.shared.clock is clock:
        return stage.shared
    return Span().prepare(clock, target)


def _check_level(name: str, level: int, depth: int) -> None:
    if depth != level:
        raise TimerError(
            f"Timer {name!r} is defined at level {level} but was started at depth {depth}. "
            "Start it at its level, or define it with another."
        )
