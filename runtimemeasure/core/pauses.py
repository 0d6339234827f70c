"""Leaving a stretch of one thread's or task's time out of its open timers and its step."""

from __future__ import annotations

from operator import methodcaller
from typing import Self

from runtimemeasure import native
from runtimemeasure.core.blocks import Block
from runtimemeasure.core.lanes import Lane
from runtimemeasure.core.recorder import Recorder


def set_pauses(recorder: Recorder, lane: Lane, pauses: int) -> None:
    """Doing this twice is the same as doing it once, so an interrupted call is finished by another."""
    try:
        _apply(recorder, lane, pauses)
    except BaseException:
        _apply(recorder, lane, pauses)
        raise


def _apply(recorder: Recorder, lane: Lane, pauses: int) -> None:
    lane.pauses = pauses
    now, step = native.now(), recorder.step
    for run in lane.open_runs():
        run.set_paused(pauses > 0, now)
    if step is not None and step.run.lane is lane:
        step.run.set_paused(pauses > 0, now)
    if recorder.followers:
        recorder.moved(lane, None)


class PauseBlock(Block):
    def __init__(self, recorder: Recorder) -> None:
        self.prepare(recorder)
        self._lane: Lane | None = None
        self._outside = 0

    def copy(self) -> Self:
        return type(self)(self._recorder)

    def __reduce__(self) -> tuple[object, ...]:
        return methodcaller("paused"), (self._recorder.owner,)

    def begin(self) -> None:
        lane = self._recorder.lanes.current()
        self._outside, self._lane = lane.pauses, lane
        set_pauses(self._recorder, lane, self._outside + 1)

    def end(self) -> None:
        if self._lane is not None:
            set_pauses(self._recorder, self._lane, self._outside)
            self._lane = None
