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
    step: Step | None
    records: bool
    serial: int  # Of the move that it begins with.
    time: float

    def prepare(self, lane: Any, parent: Run, step: Step | None, records: bool, serial: int) -> Place:
        self.lane, self.parent, self.node = lane, parent, parent.place_for_children()
        self.step, self.records, self.serial, self.time = step, records, serial, native.now()
        self.runs = []
        run: Any = parent
        while run is not None and run.node.parent is not None:
            self.runs.append(run)
            run = run.parent
        return self
