"""Leaving a stretch of one thread's or task's time out of its open timers and its step."""

from __future__ import annotations

import time

from runtimemeasure.errors import TimerError
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.lanes import Frame, Lane
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Interval


def pause(recorder: Recorder) -> None:
    lane = recorder.lanes.current()
    _set_pauses(recorder, lane, lane.pauses + 1)


def resume(recorder: Recorder) -> None:
    lane = recorder.lanes.current()
    if lane.pauses:
        _set_pauses(recorder, lane, lane.pauses - 1)
    elif recorder.enabled and not recorder.paused_in_parent:
        raise TimerError("resume() has no pause() to end in this thread or task. Use `with paused():`.")


def _set_pauses(recorder: Recorder, lane: Lane, pauses: int) -> None:
    """Doing this twice is the same as doing it once, so an interrupted call can be repeated."""
    lane.pauses = pauses
    now, step = time.perf_counter(), recorder.steps.current
    intervals: list[Interval] = [*map(Frame.detail, lane.open_frames())]
    for interval in [*intervals, step] if step and step.lane is lane else intervals:
        if pauses and interval.paused_at is None:
            interval.pause(now)
        elif not pauses:
            interval.resume(now)


class PauseBlock:
    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __enter__(self) -> None:
        self._lane = self._recorder.lanes.current()
        self._outside = self._lane.pauses
        self._set(self._outside + 1)

    @entered_quietly
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._set(self._outside)

    @entered_quietly
    def _set(self, pauses: int) -> None:
        try:
            _set_pauses(self._recorder, self._lane, pauses)
        except BaseException:
            _set_pauses(self._recorder, self._lane, self._outside)
            raise
