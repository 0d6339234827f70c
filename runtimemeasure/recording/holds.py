"""Keeping a name's sum for a step open, where a run of that step is counted after the step has ended."""

from __future__ import annotations

from collections import Counter

from runtimemeasure.core.paths import Timer
from runtimemeasure.core.runs import Run, Step


class Holds:
    def __init__(self) -> None:
        # The steps that some name's sum is held back in.
        self._steps: dict[Step, None] = {}
        # The serial of the latest step whose runs have all been taken, and how many up to it were measured.
        self.closed = self.measured = 0

    def close(self, step: Step) -> None:
        """Every run of `step` is now counted or held."""
        self.closed, self.measured = step.serial, self.measured + (step.measured and not step.cancelled)

    def hold_out_of_order(self, runs: list[Run]) -> None:
        latest = 0
        for run in runs:
            if run.step is not None:
                if run.step.serial < latest or run.step.serial <= self.closed:
                    self.hold(run)
                else:
                    latest = run.step.serial

    def hold(self, run: Run) -> None:
        """Keep its name's sum for its step open until it is counted."""
        step = run.step
        if step is None or run.held or run.counted or not step.measured:
            return
        if step.serial <= self.closed:
            run.step = None  # It started in the very moment in which another thread ended the step.
            return
        if step.holds is None:
            step.holds = {}
            self._steps[step] = None
        step.holds[run.node.timer] = step.holds.get(run.node.timer, 0) + 1
        run.held = True

    def let_go(self, run: Run) -> None:
        step = run.step
        if not run.held or step is None or step.holds is None:
            return
        timer = run.node.timer
        left, run.held = step.holds.get(timer, 0) - 1, False
        if left > 0:
            step.holds[timer] = left
        elif left == 0:
            del step.holds[timer]
        if not step.holds:
            step.holds = None
            del self._steps[step]

    def waiting_steps(self) -> Counter[Timer]:
        """For each name, the ended steps that are waiting for one of its runs."""
        ended = [step for step in self._steps if step.serial <= self.closed and not step.cancelled]
        return Counter(timer for step in ended for timer in step.holds or ())

    def is_empty(self) -> bool:
        return not self._steps
