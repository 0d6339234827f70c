"""Starting and stopping runs: the one mechanism behind every timer, and its hot path."""

from __future__ import annotations

import time
from typing import Any

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S, wait_for, wait_until_idle
from runtimemeasure.errors import TimerError
from runtimemeasure.recording import pairing
from runtimemeasure.recording.collector import PENDING_LIMIT, TOO_MANY_PENDING, Collector
from runtimemeasure.recording.counting import Counter, Replays
from runtimemeasure.recording.lanes import Frame, Lane, Lanes
from runtimemeasure.recording.paths import TOO_MANY_PATHS, Book, Node
from runtimemeasure.recording.runs import Run, orders
from runtimemeasure.recording.settings import Settings, checked_amount, checked_duration, checked_name
from runtimemeasure.recording.steps import Steps

RESTARTED = "it was started again before it was stopped"
INTERRUPTED = "an exception interrupted its stop"

# A mark that ends one stage and may begin the next.
Boundary = tuple[Clock, Mark]


class Recorder:
    __slots__ = (
        "__weakref__",
        "book",
        "collector",
        "counter",
        "enabled",
        "idle",
        "lanes",
        "on",
        "paused_in_parent",
        "replays",
        "settings",
        "skipped",
        "steps",
    )

    def __init__(self) -> None:
        self.settings = Settings()
        self.enabled = False
        # Enabled, and not in a step that is left out of a sample.
        self.on = False
        # Off, with no run that a stop could belong to: timer calls can return at once.
        self.idle = True
        # Whether any start was ever skipped, after which a stop with no match is no error.
        self.skipped = False
        self.paused_in_parent = False
        self.begin_empty()

    def begin_empty(self) -> None:
        self.steps = Steps(self)
        self.book = Book(self.steps.settle)
        self.lanes = Lanes(self.book.root, self.switch, self.abandon)
        self.counter = Counter(self.settings)
        self.collector = Collector(self.counter, self.steps.note_device_work)
        self.replays: dict[tuple[object, ...], Replays] = {}

    def set_enabled(self, enabled: bool) -> None:
        if enabled and self.steps.log.origin is None:
            self.steps.log.origin = time.perf_counter()
        self.enabled = enabled
        if not enabled and self.lanes.all:
            self.lanes.sweep()
            self.lanes.current()  # If another thread is the one timing, there are now two lanes.
        self.switch()

    def switch(self) -> None:
        """Derive `on` and `idle`."""
        self.on = self.enabled and not self.steps.sitting_out
        self.idle = False
        # With several lanes, each must remember its skipped starts, or their stops would close others' runs.
        if not self.on and len(self.lanes.all) <= 1 and all(f.scoped for f in self.lanes.open_frames()):
            for lane in list(self.lanes.all):
                lane.skipped.clear()
            self.idle = not self.on and len(self.lanes.all) <= 1

    # Starting

    def begin(
        self,
        name: str,
        backend: Backend,
        target: object,
        numbered: bool,
        scoped: bool,
        boundary: Boundary | None,
    ) -> Frame | None:
        lane = self.lanes.current()
        if not self.on or lane.pauses:
            self._skip(lane, name, backend, target, scoped)
            return None
        try:
            clock = None if backend is HOST else backend.clock_for(target)
        except TimerError as error:
            raise TimerError(f"Timer {name!r}: {error}") from None
        try:
            frame = lane.top.children[name]
            quick = frame.backend is backend and frame.scoped is scoped and not frame.node.careful
        except (KeyError, TypeError):
            quick = False
        if not quick:
            frame, run = self._admit(lane, name, backend, clock, numbered, scoped)
        elif clock is None and not numbered:
            run = None
        else:
            run = Run(frame.node, clock, numbered)
        if run is None:
            frame.started = time.perf_counter()
        else:
            if clock is not None and not frame.repeat:
                self._mark_start(run, clock, frame.parent, boundary)
            frame.started = run.started = time.perf_counter()
        frame.run = run  # Together.
        frame.covered_ms = 0.0
        frame.step = self.steps.begun_in = self.steps.measuring
        frame.open = True
        lane.top = frame
        return frame

    def _skip(self, lane: Lane, name: str, backend: Backend, target: object, scoped: bool) -> None:
        self.skipped = True
        if not scoped:
            lane.skipped.append(name)
            # Its stop would otherwise close the run that an exception left open.
            if lane.top is not lane.base or lane.strays:
                for frame in pairing.named(lane.open_frames(), name, backend):
                    if target is None or (frame.clock and frame.clock.source is target):
                        self.abandon(frame, RESTARTED)

    def _admit(
        self, lane: Lane, name: str, backend: Backend, clock: Clock | None, numbered: bool, scoped: bool
    ) -> tuple[Frame, Run]:
        """The start that checks everything. A frame that it caches lets later starts skip it."""
        timer = self.book.timers.get(checked_name(name))
        if timer is not None:
            timer.check_backend(backend)
        lane.tidy()
        # A scope repeats a run that is around it; a plain start replaces any run that this lane has open.
        namesakes = pairing.named(lane.stack() if scoped else lane.open_frames(), name, backend)
        twin = next((f for f in namesakes if clock is None or (f.clock and f.clock.key == clock.key)), None)
        repeat = twin is not None and scoped
        if timer is not None and (level := timer.definition.level) is not None and not repeat:
            stack = [frame for frame in lane.stack() if not frame.repeat]
            depth = len(stack) - (stack.index(twin) + 1 if twin in stack else 0)
            if depth != level:
                raise TimerError(
                    f"Timer {name!r} is defined at level {level} but was started at depth {depth}. "
                    "Start it at its level, or define it with another."
                )
        if twin is not None and not repeat:
            self.abandon(twin, RESTARTED)
        top = lane.top
        run = self._new_run(top, name, backend, clock, numbered, counted=not repeat)
        node = self.book.beyond_limit if run.cause else run.node
        frame = top.children.get(name)
        if frame is None or namesakes or frame.node is not node or frame.scoped is not scoped:
            frame = Frame(lane, node, name, backend, top)
            frame.scoped, frame.repeat = scoped, repeat
            frame.reusable = top.reusable and not namesakes and not run.cause
            if not scoped and not namesakes:
                frame.key = name
            if frame.reusable:
                top.children[name] = frame
        if self.settings.nvtx and not repeat:
            run.nvtx_range = self.settings.nvtx, self.settings.nvtx.start_range(ascii(name)[1:-1])
        return frame, run

    def _new_run(
        self, top: Frame, name: str, backend: Backend, clock: Clock | None, numbered: bool, counted: bool
    ) -> Run:
        node = self.book.place(top.node, name, backend)
        run = Run(node, clock, numbered)
        if node is self.book.beyond_limit:
            run.node, run.cause = self.book.stand_in(name), TOO_MANY_PATHS
        elif node.careful and counted:
            if clock is None or not clock.captures:
                self.counter.serve_warmup(run)
                run.warmup |= self.steps.warming
            node.careful = self._needs_care(node)
        return run

    def _needs_care(self, node: Node) -> bool:
        timer, settings = node.timer, self.settings
        special = timer.strays or timer.definition.level is not None or settings.verbose or settings.nvtx
        return bool(special or self.steps.warming or self.counter.owes_warmup(timer))

    def _mark_start(self, run: Run, clock: Clock, parent: Frame, boundary: Boundary | None) -> None:
        self._link(run, clock, parent)
        if run.cause:
            return
        try:
            if self.steps.current or self.counter.timeline:
                clock.align()
            if (
                boundary is not None
                and boundary[0].key == clock.key
                and boundary[0].captures is clock.captures
            ):
                clock.share(boundary[1])
                run.start = boundary[1]
                return
            if self.settings.fence and not clock.captures:
                wait_until_idle(clock, DEFAULT_TIMEOUT_S)
            run.start = clock.start_mark()
        except Unreadable as error:
            run.cause = str(error)

    def _link(self, run: Run, clock: Clock, parent: Frame) -> None:
        """Check that there is room for a device run, and find the run whose self time it is part of."""
        if self.collector.size >= PENDING_LIMIT and not clock.captures:
            run.cause = TOO_MANY_PENDING
        outer = parent.run
        if outer and outer.clock and outer.clock.key == clock.key and outer.clock.captures is clock.captures:
            run.parent = outer

    # Stopping

    def stop(self, name: str, backend: Backend, target: object, calls: float, quantity: float) -> None:
        frame: Any = (self.lanes.only or self.lanes.current()).top
        if (
            frame.key != name
            or frame.backend is not backend
            or (target is not None and target is not frame.run.clock.source)
        ) and (frame := self._match(name, backend, target)) is None:
            return
        self.end(frame, calls, quantity, False)
        if not self.on:
            self.switch()

    def _match(self, name: str, backend: Backend, target: object) -> Frame | None:
        lane = self.lanes.current()
        found = pairing.matching(lane.open_frames(), name, backend, target)
        if not found and name in lane.skipped:
            lane.skipped.remove(name)
            return None
        found = found or pairing.matching(self.lanes.open_frames(), name, backend, target)
        if len(found) == 1:
            if found[0].scoped or found[0].lane is not lane:
                found[0].retire()  # Its scope or its thread must not take a later run for this one.
                found[0].detail()
            return found[0]
        if not self.on or lane.pauses:
            return None
        if timer := self.book.timers.get(checked_name(name)):
            timer.check_backend(backend)
        if self.skipped and not (found and found[0].lane is lane):
            return None
        raise pairing.no_match(name, len(found), self.lanes.open_frames())

    def end(self, frame: Frame, calls: float, quantity: float, hand_on: bool) -> Boundary | None:
        """Stop a run. With `hand_on`, the caller gets a use of its stop mark, and must release it."""
        now = time.perf_counter()
        lane = frame.lane
        if frame.run is not None or lane.top is not frame or calls != 1 or quantity != 0 or not frame.open:
            return self._end_in_full(frame, now, calls, quantity, hand_on)
        ms = (now - frame.started) * 1e3
        try:
            frame.node.add(frame, ms)
        finally:
            if not frame.open:
                frame.parent.covered_ms += ms
                if lane.top is frame:
                    lane.top = frame.below
                else:
                    frame.retire()
        if self.counter.timeline is not None:
            self.counter.timeline.add(frame.node.index, lane.track, frame.step, frame.started, ms)
        if now >= self.collector.due:
            self.collector.collect_some()
        return None

    def _end_in_full(
        self, frame: Frame, now: float, calls: float, quantity: float, hand_on: bool
    ) -> Boundary | None:
        run = frame.run or frame.detail()
        if calls != 1 or quantity != 0:
            run.calls, run.quantity = (
                checked_amount(calls, "calls", frame.name),
                checked_amount(quantity, "quantity", frame.name),
            )
        boundary = None
        try:
            if not self._take(frame, run, now):
                return None
            clock = run.clock
            if run.cause is None and clock is not None:
                boundary = self._mark_stop(run, clock, hand_on)
                if self.settings.fence:
                    now = time.perf_counter()
            if clock is None or not clock.captures:
                run.host_ms = run.elapsed_ms(now)
                frame.parent.covered_ms += run.host_ms
            if not frame.reusable:
                frame.parent = frame.lane.base  # Or overlapping timers would chain up for ever.
            self._hand_over(run, clock, frame.lane, now)
        except BaseException:
            if not frame.open:
                run.node.leave_out(run, INTERRUPTED)
            raise
        if now >= self.collector.due:
            self.collector.collect_some(run)
        return boundary

    def _take(self, frame: Frame, run: Run, now: float) -> bool:
        """Take a frame off its lane. Return whether its run is ours to finish."""
        lane = frame.lane
        in_order = lane.top is frame and frame.reusable
        own = in_order or lane is self.lanes.current()
        if not in_order and frame.open:
            frame.retire()
            # A child that is still open has covered this run's time up to now.
            for child in lane.open_frames():
                if child.parent is frame:
                    frame.covered_ms += child.detail().elapsed_ms(now)
            if own and (frame.scoped or run.cause is RESTARTED):
                lane.strand_above(frame)
        if not frame.open:
            return False
        frame.open, frame.run = False, None  # Together: a run is always on a lane or pending.
        run.step = frame.step
        if run.clock is None:
            run.covered_ms = frame.covered_ms
        if not frame.repeat:
            run.node.timer.pending[run] = None
        if in_order and lane.top is frame:
            lane.top = frame.below
        elif own:
            lane.tidy()
        run.stop_order = next(orders)
        if run.nvtx_range is not None:
            run.nvtx_range[0].end_range(run.nvtx_range[1])
        return not frame.repeat

    def _mark_stop(self, run: Run, clock: Any, hand_on: bool) -> Boundary | None:
        try:
            if clock.captures:
                return self._capture(run, clock, hand_on)
            run.stop = clock.start_mark() if hand_on else clock.stop_mark()
            if self.settings.fence:
                wait_for(clock, run.stop, DEFAULT_TIMEOUT_S)
            elif hand_on:
                clock.share(run.stop)
                return clock, run.stop
        except Unreadable as error:
            run.cause = str(error)
        return None

    def _capture(self, run: Run, clock: Any, hand_on: bool) -> Boundary:
        kind = run.node.path, run.numbered, run.calls, run.quantity
        sink = self.replays.get(kind) or Replays(self.counter, self.book, run, clock.track)
        mark = clock.close(run.start, sink, run.parent and run.parent.start, hand_on)
        self.replays[kind] = sink
        run.node.timer.captured = True
        self.collector.watch(clock)
        run.forget()
        return clock, mark

    def _hand_over(self, run: Run, clock: Clock | None, lane: Lane, now: float) -> None:
        if run.cause is not None or not run.open:
            run.node.leave_out(run, run.cause)
            run.release()
        elif clock is not None:
            self.collector.add(run, clock, now)
        else:
            self.counter.count(run, run.host_ms)
            if self.counter.timeline is not None:
                self.counter.place(run, lane.track, run.started, (now - run.started) * 1e3)

    def abandon(self, frame: Frame, cause: str) -> None:
        run = frame.detail()
        run.cause = cause
        frame.retire()
        if self._take(frame, run, time.perf_counter()):
            frame.parent.covered_ms += frame.covered_ms
            frame.parent = frame.lane.base
            self._hand_over(run, run.clock, frame.lane, 0.0)

    # Runs that arrive whole

    def add_sample(self, name: str, duration_ms: float, quantity: float) -> None:
        lane = self.lanes.current()
        if self.on and not lane.pauses:
            ms = checked_duration(duration_ms, name)
            run = self._whole_run(self._top(lane), name, HOST, None, quantity)
            now = time.perf_counter()
            run.started, run.host_ms = now - ms / 1e3, ms
            self._hand_over(run, None, lane, now)

    def add_event(self, name: str, event: object, queue: object, quantity: float) -> None:
        now = time.perf_counter()
        lane = self.lanes.current()
        if not self.on or lane.pauses:
            return
        top = self._top(lane)
        parent = top.parent if top.repeat else top
        try:
            clock = OPENCL.module.clock_for_event(event, queue, parent.run and parent.run.clock)
        except TimerError as error:
            raise TimerError(f"Timer {name!r}: {error}") from None
        run = self._whole_run(top, name, OPENCL, clock, quantity)
        self._link(run, clock, parent)
        run.started, run.stop = now, event
        try:
            run.node.timer.pending[run] = None
            self._hand_over(run, clock, lane, now)
        except BaseException:
            run.node.leave_out(run, INTERRUPTED)
            raise
        if now >= self.collector.due:
            self.collector.collect_some(run)

    @staticmethod
    def _top(lane: Lane) -> Frame:
        return lane.top if lane.top.open else lane.tidy()

    def _whole_run(
        self, top: Frame, name: str, backend: Backend, clock: Clock | None, quantity: float
    ) -> Run:
        quantity = 0 if quantity == 0 else checked_amount(quantity, "quantity", name)
        run = self._new_run(top, name, backend, clock, False, True)
        run.quantity, run.step = quantity, self.steps.measuring
        self.steps.begun_in = run.step
        return run

    # Pauses

    def pause(self) -> None:
        lane = self.lanes.current()
        lane.pauses += 1
        if lane.pauses == 1:
            now = time.perf_counter()
            for interval in (*map(Frame.detail, lane.open_frames()), *self.steps.open_in(lane)):
                interval.pause(now)

    def resume(self) -> None:
        lane = self.lanes.current()
        if not lane.pauses:
            if self.enabled and not self.paused_in_parent:
                raise TimerError(
                    "resume() has no pause() to end in this thread or task. Use `with paused():`."
                )
            return
        lane.pauses -= 1
        if not lane.pauses:
            now = time.perf_counter()
            for interval in (*map(Frame.detail, lane.open_frames()), *self.steps.open_in(lane)):
                interval.resume(now)
