"""The names and call paths that a manager knows. Timer calls add to them with `setdefault`, and no lock."""

from __future__ import annotations

import itertools
from typing import Any

from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.checks import checked_count, checked_name
from runtimemeasure.errors import TimerError
from runtimemeasure.labels import Path

PATH_LIMIT = 100_000
# Deeper timers become siblings. Only many overlapping timers get this far.
DEPTH_LIMIT = 200
NEW_PATHS = "(new call paths)"
_PLACELESS_LIMIT = 1000
_LONGEST_PROBE_GAP = 251

TOO_MANY_PATHS = (
    f"there are already {PATH_LIMIT:,} call paths; use one numbered timer instead of a new name for each run"
)


class Timer:
    """A name: its definition, and what its call paths share."""

    def __init__(self, name: str) -> None:
        self.name = name
        self.backend: Backend | None = None
        self.family: str | None = None
        self.unit: str | None = None
        # These two are -1 until they are defined.
        self.level = self.warmup_runs = -1
        self.definition: dict[str, Any] = {}
        self.warmups_served = 0
        self._tickets = itertools.count(1)
        # Whether a graph may replay it at any time.
        self.captured = False
        # Whether it stands for commands or calls that the program does not time itself.
        self.automatic = False
        # Whether it has runs that were added whole, and so had no chance to launch anything.
        self.added = False
        # Whether its runs are learnt of only after the device has done them.
        self.late = False
        # Whether it has runs whose step is unknown.
        self.is_stepless = False
        # Whether a generator has started it, and whether several have had it open at once.
        self.in_generators = self.interleaves = False
        # Whether a start must look at its definition or its caller. The first always does.
        self.has_rules = self.unused = True

    def define(self, values: dict[str, Any]) -> None:
        """Change what is not None, or nothing if any value is bad."""
        named = {key: value for key, value in values.items() if value is not None}
        for key, value in named.items():
            if key in ("level", "warmup_runs"):
                named[key] = checked_count(value, f"Timer {self.name!r}: {key}")
            elif key in ("family", "unit") and not isinstance(value, str):
                raise TimerError(f"Timer {self.name!r}: {key} must be a string; got {value!r:.80}.")
        self.definition |= named
        self.has_rules = True
        for key, value in named.items():
            setattr(self, key, value)

    def check_backend(self, backend: Backend) -> None:
        if self.backend is not None and self.backend is not backend:
            raise TimerError(
                f"Timer {self.name!r} belongs to the {self.backend.name} backend and cannot be used with "
                f"{backend.name}. Give each backend its own name."
            )

    def check_level(self, depth: int) -> None:
        if depth != self.level:
            raise TimerError(
                f"Timer {self.name!r} is defined at level {self.level} but was started at depth {depth}. "
                "Start it at its level, or define it with another."
            )

    def serve_warmup(self, default_runs: int) -> bool:
        """Say whether the run that starts now is a warm-up."""
        owed = default_runs if self.warmup_runs < 0 else self.warmup_runs
        if self.warmups_served >= owed:
            return False
        self.warmups_served = ticket = next(self._tickets)
        return ticket <= owed

    def postpone_warmup(self) -> None:
        """Take back the latest warm-up, which was no run: a capture leaves that to its first replay."""
        self.warmups_served -= 1
        self._tickets = itertools.count(self.warmups_served + 1)


class Node:
    """A call path. One with no tree is past the limit, and its runs are dropped."""

    __slots__ = (
        "backend",
        "children",
        "device_runs",
        "index",
        "ledger",
        "parent",
        "path",
        "probed_runs",
        "successor",
        "timer",
        "tree",
    )

    def __init__(self, timer: Timer, backend: Backend, parent: Node | None, tree: Tree | None) -> None:
        self.timer = timer
        self.backend = backend
        self.parent = parent
        self.tree = tree
        self.path: Path = () if parent is None else (*parent.path, timer.name)
        self.index = 0 if parent is None or tree is None else next(tree.indices)
        # Where a start of each name goes from here.
        self.children: dict[str, Node] = {}
        # The node of the start that last came after this one's. A loop repeats that order.
        self.successor: Node | None = None
        self.device_runs = self.probed_runs = 0
        # Its figures, which only the collector touches.
        self.ledger: Any = None

    def runs_to_probe_for(self) -> int:
        """0 if this run's lag is not sampled; else how many runs it stands for. The gaps grow."""
        self.device_runs += 1
        runs = self.device_runs - self.probed_runs
        if runs <= self.device_runs // 8 and runs < _LONGEST_PROBE_GAP:
            return 0
        self.probed_runs = self.device_runs
        return runs


class Tree:
    """The paths used since the last reset. Open and pending runs may still be on an earlier tree's."""

    def __init__(self, timers: dict[str, Timer]) -> None:
        self.timers = timers
        self.indices = itertools.count(1)
        self._size = 0
        self.root = Node(Timer(""), HOST, None, self)
        self._placeless: dict[str, Timer] = {}

    def timer(self, name: str) -> Timer:
        return self.timers.get(checked_name(name)) or self.timers.setdefault(name, Timer(name))

    def place(self, parent: Node, name: str, backend: Backend) -> Node:
        """The path of a run of `name` that starts under `parent`."""
        if (timer := self.timers.get(checked_name(name))) is not None:
            timer.check_backend(backend)
        return self._place(self.current(parent), name, backend)

    def current(self, node: Node) -> Node:
        """The same path in this tree."""
        if node.tree is self or node.tree is None:
            return node
        if node.parent is None:
            return self.root
        name = node.timer.name
        if (self.timers.setdefault(name, node.timer).backend or node.backend) is not node.backend:
            return self._without_place(name, node.backend)  # The name was reused while a reset was made.
        return self._place(self.current(node.parent), name, node.backend)

    def stand_in(self, name: str) -> Node:
        """Where to count a run of `name` that has no path."""
        if (node := self.root.children.get(name)) is not None:
            return node
        return self.root.children.get(NEW_PATHS) or self._grow(self.root, NEW_PATHS, HOST)

    def _place(self, parent: Node, name: str, backend: Backend) -> Node:
        if (node := parent.children.get(name)) is not None:
            return node
        if name in parent.path:
            node = parent
            while node.parent is not None and node.timer.name != name:
                node = node.parent
        elif parent.parent is not None and len(parent.path) >= DEPTH_LIMIT:
            node = self._place(parent.parent, name, backend)
        elif parent.tree is None or self._size >= PATH_LIMIT:
            node = self._without_place(name, backend)
        else:
            return self._grow(parent, name, backend)
        return node if node.tree is None else parent.children.setdefault(name, node)

    def _grow(self, parent: Node, name: str, backend: Backend) -> Node:
        timer = self.timer(name)
        timer.backend = timer.backend or backend
        node = Node(timer, timer.backend, parent, self)
        self._size = node.index
        return parent.children.setdefault(name, node)

    def _without_place(self, name: str, backend: Backend) -> Node:
        if len(self._placeless) >= _PLACELESS_LIMIT:
            self._placeless = {}
        return Node(
            self.timers.get(name) or self._placeless.setdefault(name, Timer(name)), backend, None, None
        )
