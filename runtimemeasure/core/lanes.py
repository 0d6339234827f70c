"""The timers that each thread of control has open."""

from __future__ import annotations

from collections import deque
from collections.abc import Callable
from contextvars import ContextVar

from runtimemeasure import native
from runtimemeasure.core import owners
from runtimemeasure.core.frames import is_suspended
from runtimemeasure.core.owners import Owner
from runtimemeasure.core.paths import Node
from runtimemeasure.core.runs import Run
from runtimemeasure.core.spans import Span
from runtimemeasure.labels import Track

# Ended threads and tasks whose open timers can still be stopped from elsewhere.
ORPHAN_LIMIT = 1000


class Lane:
    """A chain of runs, from the latest to start down to `base`.

    Only its owner adds to it. A stop, from anywhere, just marks its run as closed, and walks pass over it.
    """

    def __init__(self, owner: Owner, node: Node) -> None:
        self.owner = owner
        self.is_task = owner.is_task
        self.track = Track(owner.label, "host")
        self.base = self.top = self.published = base = Run()
        base.lane, base.node, base.open, base.counted, base.detailed = self, node, True, True, False
        self.pauses = 0
        # The latest skipped starts, whose stops must not close another lane's run.
        self.skipped: deque[str] = deque(maxlen=32)
        # On a helper thread, such as autograd's: gives the lane it serves, whose timer is around its runs.
        self.sponsor: Callable[[], Lane | None] | None = None
        # The owner's Context, set only on `Lanes.latest`, so that a start finds its lane with one `is`.
        self.home: object = None

    def innermost(self) -> Run:
        """The parent of a run that starts now."""
        run = self.top
        while not run.open or run.stranded or (run.frame is not None and run.is_set_aside()):
            run = run.below
        if self.sponsor is not None and run is self.base and (other := self.sponsor()) is not None:
            run = other.innermost()
            if run is not other.base:
                run.helped = run.detailed = True
        return run

    def twin(self, start: Run) -> Run | None:
        """The open run that `start` repeats or replaces: of its name, and on its queue or stream."""
        timer = start.node.timer
        run = self.top
        while run is not self.base:
            if run.node.timer is timer and run.open:
                if run.frame is not None and run.frame is not start.frame and is_suspended(run.frame):
                    timer.interleaves = True
                elif _share_a_clock(run.span, start.span) and not (start.scoped and run.stranded):
                    return run
                run.detailed = start.detailed = run.contested = start.contested = True
            run = run.below
        return None

    def open_runs(self) -> list[Run]:
        """The latest first."""
        runs = []
        run = self.top
        while run is not self.base:
            if run.open:
                runs.append(run)
            run = run.below
        return runs

    def depth(self, below: Run | None = None) -> int:
        """How many timers are around this point, or were around the start of `below`."""
        runs = self.open_runs()
        runs = runs[runs.index(below) + 1 :] if below in runs else runs
        depth = len([run for run in runs if not (run.stranded or run.is_set_aside())])
        other = self.sponsor and self.sponsor()
        return depth + other.depth() if other else depth


def _share_a_clock(first: Span | None, second: Span | None) -> bool:
    return second is None or (first is not None and first.clock.key == second.clock.key)


class Lanes:
    """One manager's lanes. `drop` ends a run whose owner is long gone."""

    def __init__(self, root: Callable[[], Node], drop: Callable[[Run, str], None]) -> None:
        self._root = root
        self._drop = drop
        self.all: dict[Owner, Lane] = {}
        # The thread's lane that was used last. It is the caller's if its `home` is the current Context.
        self.latest = Lane(Owner("", self, False), root())
        self._by_thread: dict[int, Lane] = {}
        self.has_several = False
        # A task's innermost run, which the tasks that it creates inherit.
        self._published: ContextVar[Run] = ContextVar("runtimemeasure_open_run")
        self._sweep_at = 16

    def current(self) -> Lane:
        lane = self.latest
        if lane.home is native.context():
            return lane
        # Threads that take turns at every call would spend most of their time finding their owner.
        lane = self._by_thread.get(native.thread_id()) or lane
        if lane.owner.home() is not native.context():
            owner = owners.current()
            lane = self.all.get(owner) or self._add(owner)
            if lane.is_task:
                return lane
            if not owner.is_foreign:  # That may work for someone else next time.
                self._by_thread[native.thread_id()] = lane
        self.latest.home = None  # Or it would keep an ended thread's context variables alive.
        lane.home, self.latest = lane.owner.home(), lane
        return lane

    def publish(self, lane: Lane) -> None:
        """Put the lane's innermost run in a ContextVar, so that tasks created from now on nest under it."""
        lane.published = lane.innermost()
        native.set_in_context(self._published, lane.published)

    def _add(self, owner: Owner) -> Lane:
        lane = Lane(owner, self._inherited_place() if owner.is_task else self._root())
        for rule in () if owner.is_task else owners.sponsor_rules:
            if (sponsor := rule()) is not None:
                lane.sponsor, lane.base.detailed = _Sponsor(self.all, sponsor), True
        lane = self.all.setdefault(owner, lane)
        if lane.is_task or len(self.all) > 1:  # Not `|=`, which could undo another thread's.
            self.has_several = True
        if len(self.all) >= self._sweep_at:
            self.sweep()
        return lane

    def _inherited_place(self) -> Node:
        run = self._published.get(None)
        if run is None:
            thread = self.all.get(owners.of_thread())
            return self._root() if thread is None else thread.innermost().place_for_children()
        if not run.open and run.lane.published is run:  # It was stopped from elsewhere.
            run = run.lane.innermost()
        return run.place_for_children()

    def sweep(self) -> None:
        """Let go of ended threads and tasks."""
        self._sweep_at = 2 * len(self.all) + 16  # Sweeping may add the caller's lane.
        ended = [lane for lane in self.all.copy().values() if lane.owner.has_ended()]
        # A notebook's cell has ended too, and the next one takes up its timers and its pause.
        kept = [lane for lane in ended if lane.open_runs() or lane.pauses or lane.skipped][-ORPHAN_LIMIT:]
        for lane in set(ended).difference(kept):
            for run in lane.open_runs():
                self._drop(run, "its thread or task ended without stopping it")
            self.all.pop(lane.owner, None)
        self._by_thread = {}
        self._sweep_at = max(16, 2 * len(self.all))

    def open_runs(self) -> list[Run]:
        runs: list[Run] = []
        for lane in self.all.copy().values():
            runs += lane.open_runs()
        return runs

    def find(self, name: str) -> Run | None:
        """An open run of `name`: the caller's own, if it has one."""
        runs = [run for run in self.open_runs() if run.node.timer.name == name]
        own = [run for run in runs if run.lane is self.current()]
        return (own or runs)[0] if runs else None


class _Sponsor:
    def __init__(self, lanes: dict[Owner, Lane], find_owner: Callable[[], Owner | None]) -> None:
        self._lanes, self._find_owner = lanes, find_owner

    def __call__(self) -> Lane | None:
        owner = self._find_owner()
        return None if owner is None else self._lanes.get(owner)
