"""Where work belongs that the host launches without a timer call: a command, or a graph's replay."""

from __future__ import annotations

from typing import Any

from runtimemeasure import native
from runtimemeasure.core.paths import Node
from runtimemeasure.core.runs import Run, Step


class Place:
    """A lane's state from one move to the next. A move is a start, a stop, a pause, a step or a switch."""

    lane: Any
    parent: Run
    node: Node
    runs: list[Run]  # The parent and the runs around it.
    clock_keys: list[object]  # Of those runs' queues and streams.
    step: Step | None
    records: bool
    serial: int  # Of the move that it begins with.
    time: float

    def prepare(self, lane: Any, parent: Run, step: Step | None, records: bool, serial: int) -> Place:
        run: Any = parent
        while run.span is not None and run.span.clock.captures and run.parent is not None:
            run = run.parent  # A captured timer is around its replays, not around what is launched meanwhile.
        self.lane, self.parent, self.node = lane, run, run.place_for_children()
        self.step, self.records, self.serial, self.time = step, records, serial, native.now()
        self.runs, self.clock_keys = [], []
        while run is not None and run.node.parent is not None:
            self.runs.append(run)
            if run.span is not None:
                self.clock_keys.append(run.span.clock.key)
            run = run.parent
        return self


class Whereabouts:
    """The place of work that any of several lanes may have launched.

    With timers open on more than one, `node` is the path that they share, and there is no `parent`.
    """

    place: Place
    node: Node
    parent: Run | None

    def __init__(self) -> None:
        self._inside: dict[object, Place] = {}

    def move(self, place: Place) -> None:
        self.place, self.node, self.parent = place, place.node, place.parent
        self._inside.pop(place.lane, None)
        if self._inside:
            self._reconcile()
        if place.runs and place.parent.lane is place.lane:
            self._inside[place.lane] = place

    def _reconcile(self) -> None:
        places = [*self._inside.values(), *[self.place] * bool(self.place.runs)]
        # A lane that works for another is inside that one's timers.
        around = {run for place in places for run in place.runs[1:]}
        innermost = list({place.parent: place for place in places if place.parent not in around}.values())
        self.node, self.parent = innermost[0].node, innermost[0].parent if len(innermost) == 1 else None
        for place in innermost:
            while place.node.path[: len(self.node.path)] != self.node.path and self.node.parent is not None:
                self.node = self.node.parent
