"""The one start and the one stop."""

from __future__ import annotations

import functools
import itertools
import math
import sys
from collections.abc import Callable
from typing import Any

from runtimemeasure import checks, native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.registry import CUDA, HOST, Backend
from runtimemeasure.core import frames, overlaps, pairing, spans
from runtimemeasure.core.lanes import Lane, Lanes
from runtimemeasure.core.pairing import BlindSkips
from runtimemeasure.core.paths import Node, Timer, Tree
from runtimemeasure.core.places import Place
from runtimemeasure.core.runs import INTERRUPTED, RESTARTED, Run, Step
from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable

DOUBTED = "two stops came from other threads or tasks, and one of them followed a start that was skipped"

# The defaults of `calls` and `quantity`. Anything else, even if equal, is checked before it is used.
ONE, ZERO = 1, 0
_MOST_SPARES = 512
_JAX, _modules = "jax._src.xla_bridge", sys.modules
_UNKNOWN_MOVE = 1 << 62
# How much sooner each run makes the next collection.
_HOST_COST_S, _DEVICE_COST_S = 2e-4, 6.4e-4


class Recorder:
    """Whether a manager is recording, and its open runs. Stopped runs wait in a list for `collect`."""

    def __init__(self, owner: Any) -> None:
        self.owner = owner
        self.enabled = False
        # In a step that is left out of a sample.
        self.sitting_out = False
        self.on = False
        # Recording is off, one lane at most exists, and only scopes are open: calls can return at once.
        self.quiet = True
        # Whether any start was ever skipped, after which a stop with no match may be no mistake.
        self.skipped = False
        self.blind_skips = BlindSkips()
        self.warmup_runs = self.warmup_steps = 0
        self.fence = self.verbose = self.timeline = False
        self.nvtx: Any = None
        self._nvtx_ranges: dict[Run, Callable[[], None]] = {}
        # Whether every start must look at the settings.
        self.has_rules = False
        # Counted runs to use again, linked by `below`.
        self._spare: Run | None = None
        # Every command has been seen between these two times.
        self.commands_seen_from = self.commands_seen_until = math.inf
        # Commands that were launched from this time on may still be counted.
        self.commands_waiting_from = math.inf
        # Sentences for the report, by topic.
        self.notices: dict[str, str] = {}
        self.tree = Tree({})
        self.empty()

    def empty(self) -> None:
        """Begin with no lanes and no runs."""
        self.lanes = Lanes(self._root, self.drop)
        self.step: Step | None = None
        self.finished: list[Run] = []
        self.queued: list[Run] = []  # Stopped, and waiting for a device.
        self.ended_steps: list[Step] = []
        # Called with the new Place, and the run if any, at each start, stop, pause, step or switch.
        self.followers: list[Callable[[Place, Run | None], None]] = []
        self._moves = itertools.count(1)
        self._reset_at: dict[str | None, int] = {}
        self.place_of_command: Place | None = None
        # Misuse that could not be raised, for the next read to warn of.
        self.doubts: dict[str, str] = {}
        # A stop calls `collect` once this time has come. `Records.begin` sets the two functions.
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

    def place_of(self, lane: Lane) -> Place:
        return Place().prepare(lane, lane.innermost(), self.step, self.on, next(self._moves))

    def forget_launches(self, name: str | None) -> None:
        """Have a reset also forget the work that was launched so far, and is learnt of only later."""
        if self.followers:
            serial = self.moved(self.lanes.current(), None)
            self._reset_at = {None: serial} if name is None else self._reset_at | {name: serial}

    def was_reset_since(self, place: Place, timer: Timer) -> bool:
        resets = self._reset_at
        return len(resets) > 0 and place.serial < max(resets.get(None, 0), resets.get(timer.name, 0))

    def moved(self, lane: Lane, run: Run | None) -> int:
        """Tell the followers where the lane's work belongs from now on. Return the move's serial."""
        place = self.place_of(lane)
        for follower in self.followers:
            follower(place, run)
        return place.serial

    def stop_seeing_commands(self) -> None:
        """From now on commands go unseen, so no run that ends later has a busy time."""
        self.commands_seen_until = min(self.commands_seen_until, native.now())

    def is_for_later(self, backend: Backend, target: object) -> bool:
        """Whether a start goes into a graph, whose replays may come after this pause or unmeasured step."""
        return self.enabled and backend is CUDA and backend.is_capturing(target)

    def new_run(self) -> Run:
        run = self._spare
        if run is None:
            return Run()
        self._spare = run.below
        return run

    def recycle(self, runs: list[Run]) -> None:
        """Keep the counted runs that only the list refers to."""
        self._spare = None
        if len(runs) > _MOST_SPARES:
            return
        for run in runs:
            if native.references(run) == 2 and run.is_reusable():
                run.clear()
                run.below, self._spare = self._spare, run  # type: ignore[assignment]

    def start(self, name: str, backend: Backend, target: object, numbered: bool, run: Run | None) -> None:
        """Start a run, or skip it. A scope passes its own, since Ctrl-C could lose a returned one."""
        if run is None and self.quiet and not self.on and not self.is_for_later(backend, target):
            self.skipped = True
            self.blind_skips.add(name)
            return
        lane = self.lanes.latest
        if lane.home is not native.context():
            lane = self.lanes.current()
        top = below = lane.top
        while not below.open:
            below = below.below
        parent = lane.innermost() if below.detailed else below
        is_off = not self.on or lane.pauses != 0 or (parent is not below and parent.lane.pauses != 0)
        if is_off and not self.is_for_later(backend, target):
            self._skip(lane, name, backend, target, run is not None)
            return
        if run is None:
            run = self.new_run() if self._spare is not None else Run()
            run.detailed = False
        run.lane = lane
        run.parent = parent
        if backend is not HOST:
            run.span, run.detailed = spans.span_on(name, backend, target, run.span), True
        # A loop starts the same timers in the same order.
        node: Any = top.node.successor
        if parent.detailed or node is None or node.timer.name is not name or node.parent is not parent.node:
            node = top.node.successor = self.node_for(parent, name, backend)
        elif node.backend is not backend or node.tree is not self.tree:
            node = self.node_for(parent, name, backend)
        run.node = node

        timer, namesake = node.timer, below
        while namesake.node.timer is not timer and namesake is not lane.base:
            namesake = namesake.below
        if timer.has_rules or self.has_rules or namesake is not lane.base:
            self._apply_rules(run, lane, namesake is not lane.base)
            if run.repeat:
                return
            while not below.open:
                below = below.below
        if numbered:
            run.numbered = run.detailed = True
        if backend is not HOST:
            self._mark_start(run)
        run.step, run.covered_ms, run.counted = self.step, 0.0, False
        run.started = native.now()
        # A finaliser or a signal handler may have started a run meanwhile.
        run.open, run.below, lane.top = True, below if lane.top is top else lane.top, run
        self.quiet = False
        if lane.is_task:
            run.detailed = True
            self.lanes.publish(lane)
        if self.followers:
            self.moved(lane, run)

    def node_for(self, parent: Run, name: str, backend: Backend) -> Node:
        above = parent.place_for_children() if parent.detailed else parent.node
        if type(name) is str and (node := above.children.get(name)) is not None:  # noqa: SIM102
            if node.backend is backend and node.tree is self.tree:
                return node
        return self.tree.place(above, name, backend)

    def _apply_rules(self, run: Run, lane: Lane, has_namesake: bool) -> None:
        """Recursion, a second start, levels, warm-up and NVTX."""
        timer = run.node.timer
        asks = not (run.scoped or lane.is_task) and (timer.in_generators or timer.unused or has_namesake)
        if asks and (frame := frames.holder(native.caller(3))) is not None:
            run.frame, run.detailed, timer.in_generators = frame, True, True
        twin = lane.twin(run) if has_namesake else None
        if twin is not None and run.scoped:
            self._repeat(run, lane)
            return
        if timer.level >= 0:
            timer.check_level(lane.depth(twin))
        if twin is not None:
            self.drop(twin, RESTARTED)
            run.parent = parent = lane.innermost()
            run.node = self.node_for(parent, timer.name, run.node.backend)
        if timer.unused and run.span is not None:
            # Finished runs cannot be read after a device fault, which new work is the likeliest to cause.
            self.collect(None)
        self.serve_warmup(run)
        if self.nvtx is not None:
            end = functools.partial(self.nvtx.end_range, self.nvtx.start_range(printable(timer.name)))
            run.detailed, self._nvtx_ranges[run] = True, end
        timer.unused = False
        timer.has_rules = timer.in_generators or timer.level >= 0 or timer.warmup_runs > 0

    def serve_warmup(self, run: Run) -> None:
        if run.node.timer.serve_warmup(self.warmup_runs):
            run.warmup = run.detailed = True

    def _repeat(self, run: Run, lane: Lane) -> None:
        parent: Any = run.parent
        if run.span is not None:
            run.span.release()
        run.span, run.repeat, run.open, run.detailed, parent.detailed = None, True, True, True, True
        run.below = lane.top
        run.detour, parent.detour = parent.detour, run
        if lane.is_task:
            self.lanes.publish(lane)
        if self.followers:
            self.moved(lane, run)

    def _mark_start(self, run: Run) -> None:
        span: Any = run.span
        span.probed = run.node.runs_to_probe_for()
        if span.target is None and _JAX in _modules:
            self.owner._prepare_for_jax(run)
        try:
            span.open(self.fence, self.step is not None or self.timeline)
        except Unreadable as error:
            run.cause = str(error)
        if run.warmup and span.clock.captures:
            run.node.timer.postpone_warmup()

    def _skip(self, lane: Lane, name: str, backend: Backend, target: object, scoped: bool) -> None:
        self.skipped = True
        if scoped or not isinstance(name, str):
            return
        lane.skipped.append(name)
        # Its stop would otherwise close a run that an exception left open.
        if stale := pairing.named(lane.open_runs(), name, backend):
            for run in pairing.on_target(pairing.not_suspended(stale), backend, target):
                self.drop(run, RESTARTED)

    def stop_named(self, name: str, backend: Backend, target: object, calls: float, quantity: float) -> None:
        """Stop the run that a stop call means: as a rule, the latest to start."""
        if self.quiet and not self.on and self.blind_skips.take(name):
            return
        # With one lane and no skipped start, a stop means the same whoever makes it.
        lane = self.lanes.current() if self.skipped or self.lanes.has_several else self.lanes.latest
        run: Any = lane.top
        while not run.open:
            run = run.below
        node = run.node
        if (
            (node.timer.name is not name and not (isinstance(name, str) and node.timer.name == name))
            or node.backend is not backend
            or run is lane.base
            or (run.detailed and (run.contested or not (target is None or target is run.span.target)))
        ):
            run = self._match(name, backend, target)
            if run is None:
                return
        if calls is not ONE or quantity is not ZERO:
            amount = checks.checked_amount(quantity, "quantity", name)
            run.extra_calls = 0.0 if calls is ONE else checks.checked_amount(calls, "calls", name) - 1.0
            run.quantity, run.detailed = amount, True
        self.stop(run, None)
        if not self.on:
            self.switch()

    def _match(self, name: str, backend: Backend, target: object) -> Run | None:
        """None if the stop is to be ignored."""
        lane = self.lanes.current()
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
                run.doubted = run.detailed = True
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

    def stop(self, run: Run, next_stage: Run | None) -> None:
        """Stop an open run, from any thread or task. `next_stage` may start on its stop mark."""
        run.stopped = now = native.now()
        run.ms = (now - run.started) * 1e3
        lane: Lane = run.lane
        waiting, cost_s = self.finished, _HOST_COST_S
        try:
            if run.detailed:
                if run.span is not None:
                    waiting, cost_s = self.queued, _DEVICE_COST_S
                self._close_details(run, next_stage)
            if lane.top is not run:
                overlaps.part_from_later_runs(run, lane, self.lanes)
            if self.followers:
                run.last_move = _UNKNOWN_MOVE
        except BaseException:
            run.cause, run.detailed = INTERRUPTED, True
            raise
        finally:
            # In this order, a reader that looks at the lanes first finds every run in one place or the other.
            try:
                waiting.append(run)
            finally:
                run.open = False
                if run.last_move:
                    self._note_move_after(run)
        if run.detailed:
            run.frame = None  # Or it would keep the generator's variables alive.
            if lane.is_task and lane is self.lanes.current():
                self.lanes.publish(lane)
        self.due -= cost_s
        if now >= self.due:
            self.collect(run)

    def _note_move_after(self, run: Run) -> None:
        serial = 0
        try:
            serial = self.moved(run.lane, run)
        finally:
            run.last_move = serial

    def drop(self, run: Run, cause: str) -> None:
        run.cause, run.detailed = cause, True
        self.stop(run, None)

    def _close_details(self, run: Run, next_stage: Run | None) -> None:
        span, ended = run.span, run.stopped
        if span is not None and span.target is None and _JAX in _modules:
            self.owner._prepare_for_jax(run)
        try:
            if span is None or run.cause is not None:
                run.counted = run.repeat
            elif span.clock.captures:
                ended = run.started
                self.capture(run)
            else:
                span.close(self.fence)
                if span.probed and not self.fence:
                    run.stopped = native.now()  # The time that marking takes is no lag.
                if self.fence:
                    ended = native.now()
                elif next_stage is not None:
                    next_stage.span = span.starting_at(span.stop, ended)
        except Unreadable as error:
            run.cause = str(error)
        run.ms = run.elapsed_ms(ended)
        if run.helped:
            overlaps.part_from_helpers(run, self.lanes)
        if self._nvtx_ranges and run in self._nvtx_ranges:
            self._nvtx_ranges.pop(run)()

    def hasten(self, stopped: Run) -> None:
        """Bring the next collection nearer by one more run or step, and make it if it is due."""
        self.due -= _HOST_COST_S if stopped.span is None else _DEVICE_COST_S
        if stopped.stopped >= self.due:
            self.collect(stopped)
