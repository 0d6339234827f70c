"""Where work belongs that the host launches without a timer call: a command, or a graph's replay."""

from __future__ import annotations

from typing import Any

from runtimemeasure import native
from runtimemeasure.core.paths import Node
from runtimemeasure.core.runs import Run, Step


class Place:
    """A lane's state from one move to the next. A move is a start, a stop, a pause, a step or a switch."""

    lane: Any
    parent: Run | None
    node: Node
    runs: list[Run]  # The parent and the runs around it.
    clock_keys: list[object]  # Of those runs' queues and streams.
    step: Step | None
    is_on: bool
    is_paused: bool
    records: bool
    serial: int  # Of the move that it begins with.
    time: float

    def prepare(self, lane: Any, parent: Run, step: Step | None, is_on: bool, serial: int) -> Place:
        run: Any = parent
        while run.span is not None and run.span.clock.captures and run.parent is not None:
            run = run.parent  # A captured timer is around its replays, not around what is launched meanwhile.
        self.lane, self.parent, self.node = lane, run, run.place_for_children()
        self.step, self.serial, self.time = step, serial, native.now()
        self.is_on, self.is_paused = is_on, lane.pauses != 0 or run.lane.pauses != 0
        self.records = is_on and not self.is_paused
        self.runs, self.clock_keys = [], []
        while run is not None and run.node.parent is not None:
            self.runs.append(run)
            if run.span is not None:
                self.clock_keys.append(run.span.clock.key)
            run = run.parent
        return self

    def within(self, other: Place, node: Node) -> Place:
        """The same moment, in the timers of `other` as far as `node`."""
        place = Place()
        place.lane, place.step, place.records = self.lane, self.step, self.records
        place.is_on, place.is_paused = self.is_on, self.is_paused
        place.serial, place.time, place.node = self.serial, self.time, node
        place.runs = [run for run in other.runs if len(run.node.path) <= len(node.path)]
        place.parent, place.clock_keys = other.parent if node is other.node else None, other.clock_keys
        return place


class Whereabouts:
    """The place of work that any of several lanes may have launched.

    With timers open on more than one, it is the path that they share, and is not certain.
    """

    place: Place

    def __init__(self) -> None:
        self._inside: dict[object, Place] = {}
        self.is_certain = True

    def move(self, place: Place, counts: bool = True) -> None:
        """Note a lane's new place. With `counts` false, its open timers are not taken as parents."""
        self._inside.pop(place.lane, None)
        if counts and place.runs and place.runs[0].lane is place.lane:
            self._inside[place.lane] = place
        self.place, self.is_certain = place, True
        if not counts or len(self._inside) > (place.lane in self._inside):
            self._reconcile(place)

    def is_inside(self) -> bool:
        return len(self._inside) > 0

    def _reconcile(self, latest: Place) -> None:
        # A lane that works for another is inside that one's timers.
        around = {run for place in self._inside.values() for run in place.runs[1:]}
        innermost = [place for place in self._inside.values() if place.runs[0] not in around]
        node = (innermost or [latest])[0].node
        for path in [place.node.path for place in innermost] or [()]:
            while path[: len(node.path)] != node.path and node.parent is not None:
                node = node.parent
        self.place, self.is_certain = latest.within((innermost or [latest])[0], node), len(innermost) < 2
