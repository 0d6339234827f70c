"""The timers that each thread or task has open."""

from __future__ import annotations

import threading
import weakref
from asyncio import Task, _get_running_loop, current_task
from collections import deque
from collections.abc import Callable
from contextvars import ContextVar
from typing import Any

from runtimemeasure.backends.clock import Clock
from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.paths import Node
from runtimemeasure.recording.runs import Opening, Run, plain_run
from runtimemeasure.results.timeline import Track

# Ended threads and tasks whose open timers can still be stopped from elsewhere.
ORPHAN_LIMIT = 1000
# A frame's `key` where a stop that finds it on top must look further.
SCOPED, CONTESTED = object(), object()


class Frame:
    """A place on a lane's stack. Every run of its name there reuses it, so a plain run needs no Run."""

    __slots__ = (
        "backend",
        "below",
        "children",
        "covered_ms",
        "key",
        "lane",
        "name",
        "node",
        "open",
        "opening",
        "parent",
        "repeat",
        "reusable",
        "run",
        "started",
        "step",
    )

    def __init__(self, lane: Lane, node: Node, name: str, backend: Backend, below: Frame | None) -> None:
        self.lane = lane
        self.node = node
        self.name = name
        self.backend = backend
        self.below: Frame = below or self
        self.parent: Frame = self.below.parent if below and below.repeat else self.below
        # The frames that can start on top of this one without any check.
        self.children: dict[str, Frame] = {}
        self.reusable: bool = below is None or below.reusable
        self.key: object = CONTESTED
        # A scope inside a run of its own name, which is not recorded.
        self.repeat: bool = False
        # False once closed out of order. Closing in order just takes it off the stack.
        self.open = True
        self.started = self.covered_ms = 0.0
        self.step: int | None = None
        self.run: Run | None = None
        # Set while a plain device run is open.
        self.opening: Opening | None = None

    @property
    def scoped(self) -> bool:
        return self.key is SCOPED

    @property
    def clock(self) -> Clock | None:
        return self.opening[0] if self.opening else self.run.clock if self.run else None

    @property
    def source(self) -> object:
        return self.opening[1] if self.opening else self.run.source if self.run else None

    def run_around(self, clock: Clock) -> Run | None:
        """This frame's Run, if a child's time on `clock` is part of it."""
        own = self.clock
        if own is clock or (own is not None and clock.continues(own)):
            return self.run or self._make_run()
        return None

    def detail(self) -> Run:
        """This frame's Run, as a special one, whose stop takes no short cut."""
        run = self.run or self._make_run()
        self.opening = None  # Together with the line above.
        run.make_special()
        return run

    def _make_run(self) -> Run:
        while self.run is None:
            opening = self.opening
            made = plain_run(self.node, opening)
            if self.opening is opening:  # Together, and unless its own thread has moved on meanwhile.
                made.started = self.started
                self.run = self.run or made
                break
        return self.run

    def retire(self) -> None:
        """Never reuse this frame. Safe from any thread: its lane unlinks it later."""
        self.detail()
        self.key = SCOPED if self.key is SCOPED else CONTESTED
        self.reusable = False
        self.children = {}
        if self.below.children.get(self.name) is self:
            self.below.children.pop(self.name, None)


class Lane:
    """One thread's stack of open timers. Only that thread rearranges it."""

    __slots__ = ("base", "owner", "pauses", "skipped", "strays", "top", "track")

    def __init__(self, node: Node, owner: object, label: str) -> None:
        self.base = Frame(self, node, "", HOST, None)
        self.owner: Callable[[], Any] = weakref.ref(owner)
        self.track = Track(label, "host")
        self.pauses = 0
        # Timers that are still open but are no longer anyone's parent.
        self.strays: tuple[Frame, ...] = ()
        # The latest skipped starts, whose stops must not close another lane's run.
        self.skipped: deque[object] = deque(maxlen=32)
        self.top = self.base

    def has_ended(self) -> bool:
        return self.owner() is None

    def stack(self) -> list[Frame]:
        """The open frames that can be parents, innermost first."""
        frames = []
        frame = self.top
        while frame is not self.base:
            if frame.open:
                frames.append(frame)
            frame = frame.below
        return frames

    def open_frames(self) -> list[Frame]:
        return [frame for frame in (*self.stack(), *self.strays) if frame.open and not frame.repeat]

    def depth(self) -> int:
        return sum(not frame.repeat for frame in self.stack())

    def tidy(self) -> Frame:
        """Unlink the frames that were closed out of order, and return the top."""
        top = self.base
        for frame in reversed(self.stack()):
            frame.below, top = top, frame
        if self.top is not top:
            self.top = top
        self.forget_closed_strays()
        return top

    def forget_closed_strays(self) -> None:
        if self.strays:
            closed = [frame for frame in self.strays if not frame.open]
            self.strays = tuple(frame for frame in self.strays if frame not in closed)
            for frame in closed:
                frame.node.timer.strays -= 1

    def strand_above(self, frame: Frame) -> None:
        """Turn the timers left open inside `frame` into strays."""
        stack = self.stack()
        if frame not in stack or frame is stack[0]:
            return
        above = stack[: stack.index(frame)]
        for stray in above:
            stray.retire()
            if stray.parent is not self.base:
                stray.parent.retire()
            stray.node.timer.strays += 1
            stray.node.timer.review()
        self.strays += tuple(above)
        self.top = frame


class TaskLane(Lane):
    """An asyncio task's lane. It publishes its open path, which new tasks inherit."""

    __slots__ = ("_open_path", "_top")

    def __init__(self, node: Node, task: Task[Any], open_path: ContextVar[Node]) -> None:
        self._open_path = open_path
        super().__init__(node, task, f"Task {task.get_name()}")

    @property
    def top(self) -> Frame:
        return self._top

    @top.setter
    @entered_quietly
    def top(self, frame: Frame) -> None:
        self._top = frame
        self._open_path.set(frame.node)

    def has_ended(self) -> bool:
        task = self.owner()
        return task is None or task.done()


class _ThreadToken:
    """Lives as long as the thread that holds it."""


class Lanes:
    def __init__(self, root: Node, on_new: Callable[[], None], abandon: Callable[[Frame, str], None]) -> None:
        self.root = root
        self._on_new = on_new
        self._abandon = abandon
        self.local = threading.local()
        self._by_task: dict[int, TaskLane] = {}
        self._open_path: ContextVar[Node] = ContextVar("runtimemeasure_open_path")
        self._sweep_at = 16
        self.all: dict[Lane, None] = {}
        # The lane of a program with just one, where a stop need not ask who is calling.
        self.only: Lane | None = None

    def current(self) -> Lane:
        if _get_running_loop() is None or (task := current_task()) is None:
            try:
                return self.local.lane  # type: ignore[no-any-return]
            except AttributeError:
                return self._add_thread()
        lane = self._by_task.get(id(task))
        return lane if lane is not None and lane.owner() is task else self._add_task(task)

    def _add_thread(self) -> Lane:
        self.local.token = token = _ThreadToken()
        lane = Lane(self.root, token, f"{threading.current_thread().name} ({threading.get_native_id()})")
        self.local.lane = lane
        self._add(lane)
        return lane

    def _add_task(self, task: Task[Any]) -> Lane:
        thread: Lane | None = getattr(self.local, "lane", None)
        path = self._open_path.get(None) or (thread.tidy().node if thread else self.root)
        lane = TaskLane(path, task, self._open_path)
        self._by_task[id(task)] = lane
        self._add(lane)
        return lane

    @entered_quietly
    def _add(self, lane: Lane) -> None:
        self.only = (
            None if self.all or lane.__class__ is TaskLane else lane
        )  # Together with the caller's store.
        self.all[lane] = None
        self._on_new()
        if len(self.all) >= self._sweep_at:
            self.sweep()

    def sweep(self) -> None:
        """Let go of ended threads and tasks."""
        self._sweep_at = 2 * len(self.all) + 16  # Sweeping may add the caller's lane.
        ended = [lane for lane in list(self.all) if lane.has_ended()]
        for lane in [lane for lane in ended if lane.open_frames()][:-ORPHAN_LIMIT]:
            for frame in lane.open_frames():
                self._abandon(frame, "its thread or task ended without stopping it")
        for lane in ended:
            if not lane.open_frames():
                lane.forget_closed_strays()
                self.all.pop(lane, None)
        for key, lane in self._by_task.copy().items():
            if lane not in self.all and self._by_task.get(key) is lane:
                self._by_task.pop(key, None)
        self._sweep_at = max(16, 2 * len(self.all))

    def find(self, name: str) -> Frame | None:
        """An open run of `name`: the caller's own, if it has one."""
        frames = [frame for frame in self.open_frames() if frame.name == name]
        return next(
            (frame for frame in frames if frame.lane is self.current()), frames[0] if frames else None
        )

    def open_frames(self) -> list[Frame]:
        return [frame for lane in list(self.all) for frame in lane.open_frames()]
