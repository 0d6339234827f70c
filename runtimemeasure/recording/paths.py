"""The names and call paths that a manager knows."""

from __future__ import annotations

import math
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING

from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.settings import UNDEFINED, checked_name
from runtimemeasure.recording.tally import BATCH, Amounts, Ledger, Series, Tally, staggered
from runtimemeasure.results.timeline import Path

if TYPE_CHECKING:
    from runtimemeasure.recording.runs import Run

PATH_LIMIT = 100_000
# Deeper timers become siblings. Only many overlapping timers get this far.
DEPTH_LIMIT = 200
_UNFOLDED_LIMIT = 1 << 18
_SMALLEST_BATCH = 128

TOO_MANY_PATHS = (
    f"there are already {PATH_LIMIT:,} call paths; use one numbered timer instead of a new name for each run"
)


class Timer:
    """A name: its definition, and what its call paths share."""

    def __init__(self, name: str, book: Book) -> None:
        self.name = name
        self.book = book
        self.backend: Backend | None = None
        self.definition = UNDEFINED
        self.warmups_served = 0
        # Open runs that are no longer on their lane's stack.
        self.strays = 0
        # Whether a graph may replay it at any time.
        self.captured = False
        self.nodes: list[Node] = []
        # Read it through `pending_runs`, since it lacks the runs in the collector's inbox.
        self.pending: dict[Run, None] = {}
        self.last_ms = math.nan
        self.last_stopped = -math.inf
        # Kept only for a name with several paths.
        self.per_step: Series | None = None
        # How many measured steps its `per_step` leaves behind.
        self.steps_before: int = book.steps_before

    @property
    def outlives_reset(self) -> bool:
        return self.definition is not UNDEFINED or bool(self.warmups_served or self.strays or self.captured)

    def pending_runs(self) -> list[Run]:
        """Its runs that have stopped and are still to be counted."""
        self.book.empty_inbox()
        return list(self.pending)

    def review(self) -> None:
        """Send its next start on each path through the checks."""
        for node in self.nodes:
            node.review()

    def check_backend(self, backend: Backend) -> None:
        if self.backend is not None and self.backend is not backend:
            raise TimerError(
                f"Timer {self.name!r} belongs to the {self.backend.name} backend and cannot be used with "
                f"{backend.name}. Give each backend its own name."
            )


class Node:
    """A call path."""

    __slots__ = (
        "backend",
        "checked_for",
        "children",
        "index",
        "ledger",
        "parent",
        "path",
        "root",
        "timer",
    )

    def __init__(self, timer: Timer, parent: Node | None, backend: Backend, index: int) -> None:
        self.timer = timer
        self.parent = parent
        self.root: Node = parent.root if parent else self
        self.path: Path = (*parent.path, timer.name) if parent else ()
        self.backend = backend
        self.index = index
        self.children: dict[str, Node] = {}
        self.ledger = Ledger()
        # The backend whose starts need no checks on this path.
        self.checked_for: Backend | None = None

    def review(self) -> None:
        self.checked_for = None

    def add(self, run: Run, ms: float) -> None:
        """Count a run as taking `ms`."""
        # Together, into `count`: a run is never both pending and counted, nor neither.
        if not run.open:
            return
        run.open = False
        ledger, timer = self.ledger, self.timer
        if run in timer.pending:
            del timer.pending[run]
        tally = ledger.outside_steps if run.step is None else ledger.in_steps
        if covered := run.covered_ms:
            tally.covered_ms += covered if covered < ms else ms
        run.tally, run.uncovered_ms = tally, ms - covered
        if run.special and run.numbered:
            ledger.numbered += (run.order, ms)
        self.count(ms, run.host_ms, run.step, run.stopped, run.amounts)

    @entered_quietly
    def count(self, ms: float, host_ms: float, step: int | None, stopped: float, amounts: Amounts) -> None:
        """Count the figures that every run has."""
        ledger = self.ledger  # Together, down to the append.
        if step is None:
            tally = ledger.outside_steps
        else:
            tally = ledger.in_steps
            by_step = ledger.by_step
            by_step[step] = by_step[step] + ms if step in by_step else ms
        tally.host_ms += host_ms
        if amounts:
            tally.add_amounts(amounts[0], amounts[1], 1)
        # Several queues are collected in no particular order.
        if stopped >= ledger.last_stopped:
            ledger.last_ms, ledger.last_stopped = ms, stopped
            if stopped >= (timer := self.timer).last_stopped:
                timer.last_ms, timer.last_stopped = ms, stopped
        tally.values.append(ms)
        if len(tally.values) >= tally.batch:
            self.make_room(tally)

    def make_room(self, tally: Tally) -> None:
        """Fold what has piled up."""
        book = self.timer.book
        # Smaller batches bound the memory of many paths, and the time to settle a name's steps.
        size = min(_UNFOLDED_LIMIT // (len(book.nodes) or 1), BATCH // (len(self.timer.nodes) or 1))
        tally.batch = staggered(max(_SMALLEST_BATCH, size))
        tally.fold()
        if self.ledger.by_step:
            book.settle_steps(self.timer)

    def leave_out(self, run: Run, cause: str | None) -> None:
        """Close a run that enters no statistic: dropped for `cause`, or else a warm-up."""
        run.make_special()
        if not run.open:
            return
        run.open, run.tally = False, None  # Together, down to the count.
        ledger, timer = self.ledger, self.timer
        if run in timer.pending:
            del timer.pending[run]
        if cause is None:
            ledger.warmup_count += 1
            return
        ledger.drops[cause] = ledger.drops[cause] + 1 if cause in ledger.drops else 1
        if run.step is not None:
            ledger.by_step[run.step] = math.nan  # That step's sum is now unknown.
        if run.numbered and not run.warmup:
            ledger.numbered += (run.order, math.nan)
        self._warn_at_next_read(cause)
        if not ledger.drops[cause] % BATCH:
            self.make_room(ledger.in_steps)

    def lose(self, count: int, cause: str) -> None:
        """Count dropped runs that have no Run."""
        self.ledger.drops[cause] = self.ledger.drops.get(cause, 0) + count
        self._warn_at_next_read(cause)

    def _warn_at_next_read(self, cause: str) -> None:
        name = self.timer.name
        self.timer.book.unwarned[None if cause is TOO_MANY_PATHS else name, cause] = name


class Book:
    """Every name and call path."""

    def __init__(self, settle_steps: Callable[[Timer], None], empty_inbox: Callable[[], None]) -> None:
        self.empty_inbox = empty_inbox
        self.settle_steps = settle_steps
        self.lock = threading.RLock()
        self.steps_before = 0
        self.timers: dict[str, Timer] = {}
        self.nodes: list[Node] = []
        self.root = Node(Timer("", self), None, HOST, -1)
        # Stands for every path past the limit.
        self.beyond_limit = Node(Timer("", self), None, HOST, -1)
        # (name or None for all, cause) to a name that it happened to.
        self.unwarned: dict[tuple[str | None, str], str] = {}
        self.warned: set[tuple[str | None, str]] = set()

    def timer(self, name: str) -> Timer:
        return self.timers.get(checked_name(name)) or self.timers.setdefault(name, Timer(name, self))

    def define(self, name: str, **values: object) -> None:
        with self.lock:
            known = self.timers.get(checked_name(name))
            definition = (known.definition if known else UNDEFINED).changed(name, **values)
            self.timer(name).definition = definition
            self.timer(name).review()

    def place(self, parent: Node, name: str, backend: Backend) -> Node:
        """The path of `name` under `parent`, or `beyond_limit`."""
        try:
            node = parent.children[name]
            if node.backend is backend:
                return node
        except (KeyError, TypeError):
            pass
        with self.lock:
            if timer := self.timers.get(checked_name(name)):
                timer.check_backend(backend)
            return self._child(self.current(parent), name, backend)

    def _child(self, parent: Node, name: str, backend: Backend) -> Node:
        if name in parent.children or parent is self.beyond_limit:
            return parent.children.get(name, parent)
        if name in parent.path:
            node = parent
            while node.parent is not None and node.timer.name != name:
                node = node.parent
            return node
        if parent.parent is not None and len(parent.path) >= DEPTH_LIMIT:
            return self._child(parent.parent, name, backend)
        return self.beyond_limit if len(self.nodes) >= PATH_LIMIT else self._grow(parent, name, backend)

    def _grow(self, parent: Node, name: str, backend: Backend) -> Node:
        timer = self.timer(name)
        timer.backend = timer.backend or backend
        node = Node(timer, parent, timer.backend, len(self.nodes))
        if len(timer.nodes) == 1:
            timer.per_step = timer.nodes[0].ledger.per_step.copy()
        self.nodes += (node,)  # Together.
        timer.nodes += (node,)
        parent.children[name] = node
        return node

    def stand_in(self, name: str) -> Node:
        """Where to count a run of `name` that was dropped for want of a path."""
        with self.lock:
            if (timer := self.timers.get(name)) and timer.nodes:
                return timer.nodes[0]
            name = "(new call paths)"
            return self.root.children.get(name) or self._grow(self.root, name, HOST)

    def current(self, node: Node) -> Node:
        """The same path in today's tree, for a node that was kept through `clear`."""
        if node.root is self.root or node is self.beyond_limit:
            return node
        with self.lock:
            if node.parent is None:
                return self.root
            return self._child(self.current(node.parent), node.timer.name, node.backend)

    def review(self) -> None:
        """Send every path's next start through the checks."""
        for node in self.nodes:
            node.review()

    def clear(self) -> None:
        """Forget every path, and every name that has nothing worth keeping."""
        self.review()
        for node in (self.root, *self.nodes):
            node.children = {}
        self.root, self.nodes = Node(self.root.timer, None, HOST, -1), []
        self.timers = {name: timer for name, timer in self.timers.items() if timer.outlives_reset}
        for timer in self.timers.values():
            timer.nodes, timer.per_step = [], None
            timer.backend = timer.backend if timer.captured else None
