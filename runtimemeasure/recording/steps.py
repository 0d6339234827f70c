"""Starting and ending time steps, and sampling them."""

from __future__ import annotations

import random
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING, TypeVar

from runtimemeasure.backends.clock import Clock
from runtimemeasure.errors import TimerError
from runtimemeasure.recording import per_step
from runtimemeasure.recording.paths import Timer
from runtimemeasure.recording.phases import Step, StepLog
from runtimemeasure.recording.runs import Run
from runtimemeasure.recording.timeline import STEPS
from runtimemeasure.results.timeline import NONE

if TYPE_CHECKING:
    from runtimemeasure.recording.recorder import Recorder

T = TypeVar("T")


class StepBlock:
    __slots__ = ("_recorder", "_step")

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder

    def __enter__(self) -> None:
        self._step = self._recorder.steps.start()

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        self._recorder.steps.end(self._step)


class Steps:
    """Steps are shared by all threads and tasks, and marked by one at a time."""

    def __init__(self, recorder: Recorder) -> None:
        self._recorder = recorder
        self.log = StepLog(None)
        self.current: Step | None = None
        # Steps ever ended, which numbers the next; and how many of them were measured.
        self.count = self.measured = 0
        self.warming = self.sitting_out = False
        self._warmups_served = 0
        self.skipped = False
        # Set while a report is being made, which a timer call must not wait for.
        self.reading = False

    def owes_warmup(self) -> bool:
        return self._warmups_served < self._recorder.settings.warmup_steps and not self.log.loop_steps

    def start(self, sampled: bool = True) -> Step | None:
        recorder = self._recorder
        # A step begins on the reading that ends the one before.
        now = time.perf_counter()
        if self.current is not None:
            self._end(self.current, now, not sampled)
        if not recorder.enabled:
            self.skipped = True
            self._sit_out(False)
            return None
        step = Step()
        step.number = self.count
        step.lane = lane = recorder.lanes.current()
        step.warmup = warmup = recorder.settings.warmup_steps > 0 and self.owes_warmup()
        step.measured = measured = sampled and not warmup and not lane.pauses
        step.paused_at, step.paused_s, step.started = None, 0.0, now
        if warmup:
            recorder.book.review()
        if self.sitting_out is sampled:
            self._sit_out(not sampled)
        self.current, self.warming = step, warmup  # Together.
        recorder.step = step.number if measured else None
        return step

    def end(self, step: Step | None) -> None:
        """End `step`, unless it has ended already."""
        if step is not None and step is self.current:
            self._end(step, time.perf_counter(), False)

    def _end(self, step: Step, now: float, sitting_out: bool) -> None:
        if step.paused_at is not None:
            step.resume(now)
        self.current = self._recorder.step = None  # Together.
        self.count += 1
        if step.measured:
            self.measured += 1
        elif step.warmup:
            self._warmups_served += 1
            self.warming = False
        self.log.add(step, now)
        if self.sitting_out and not sitting_out:
            self._sit_out(False)
        if (timeline := self._recorder.counter.timeline) is not None and step.measured:
            timeline.add(NONE, STEPS, step.number, step.started, (now - step.started) * 1e3)

    def end_current(self) -> None:
        if self.current is None and self._recorder.enabled and not self.skipped:
            raise TimerError("end_step() has no step to end. Call start_step() first, or use `with step():`.")
        self.end(self.current)

    def _sit_out(self, sitting_out: bool) -> None:
        if self.sitting_out is not sitting_out:
            self.sitting_out = sitting_out
            self._recorder.switch()

    def _cancel(self, step: Step | None) -> None:
        """Take back a step whose loop turned out to be over."""
        if step is None or step is not self.current:
            return
        self.current = self._recorder.step = None
        self.warming = False
        self._sit_out(False)
        per_step.forget(self._recorder.book, self._recorder.lanes.open_frames(), step.number)

    def around(self, items: Iterator[T], every: int) -> Iterator[T]:
        picks, settings = self._picks(every), self._recorder.settings
        step = None
        try:
            while True:
                steps = self._recorder.steps  # A forked child has new ones.
                step = steps.start(
                    every == 1 or (settings.warmup_steps > 0 and steps._warming_next()) or next(picks)
                )
                try:
                    item = next(items)
                except StopIteration:
                    steps._cancel(step)
                    return
                yield item
                del item  # The loop may want its memory for the next.
        finally:
            steps = self._recorder.steps
            steps.end(step)
            if steps.current is None:  # Ctrl-C may have come between two steps.
                steps.sitting_out = False
                self._recorder.switch()

    def _warming_next(self) -> bool:
        if self.current is not None and self.current.warmup:
            self.end(self.current)
        return self.owes_warmup()

    def _picks(self, every: int) -> Iterator[bool]:
        # Seeded by the steps so far: alike on all ranks, and different in each epoch.
        chance = random.Random(self.count)
        while True:
            pick = chance.randrange(every)
            for index in range(every):
                yield index == pick

    def note_device_work(self, run: Run, clock: Clock, span_ms: float) -> None:
        """Let a step's device work extend the loop. While another step is open, the loop goes on anyway."""
        if self.current is None and (run.step is not None or run.started <= self.log.ended):
            ended = run.began(clock) + span_ms / 1e3
            self.log.device_ended = max(self.log.device_ended, ended)

    def settle(self, timer: Timer) -> None:
        if not self.reading:
            with self._recorder.book.lock:
                ended = self.count
                per_step.settle(timer, ended, self._recorder.lanes.open_frames())
