"""Starting and ending time steps, and sampling them."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from operator import methodcaller
from typing import Any, Self, TypeVar

from runtimemeasure import native
from runtimemeasure.core.blocks import Block
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.errors import TimerError

T = TypeVar("T")


class Steps:
    """Steps are shared by all threads and tasks, and marked by one at a time."""

    def __init__(self, recorder: Recorder) -> None:
        self.recorder = recorder
        # Steps ever started, and ever ended.
        self._serial = self.count = 0
        self._warmups_served = 0
        # Warm-up comes before the loop, or after a reset.
        self.in_loop = False
        self.skipped = self._skipped_last = False
        self._block: StepBlock | None = None  # The latest, to use again.
        # Each is called between two steps, with how many have ended, and says whether it took time.
        self.after_end: tuple[Callable[[int], bool], ...] = ()

    def _owes_warmup(self) -> bool:
        return self._warmups_served < self.recorder.warmup_steps and not self.in_loop

    def start(self, sampled: bool = True, weight: int = 1) -> Step | None:
        recorder = self.recorder
        # A step begins on the reading that ends the one before.
        now = native.now()
        if recorder.step is not None and self._end(recorder.step, now, not sampled, True):
            now = native.now()
        if not recorder.enabled:
            self.skipped = self._skipped_last = True
            self._sit_out(False)
            return None
        lane = recorder.lanes.current()
        self._serial += 1
        step = Step()
        step.run = run = Run()
        step.serial, step.number, run.lane, run.started = self._serial, self.count, lane, now
        step.warmup = self._owes_warmup()
        step.measured = sampled and not step.warmup and not lane.pauses
        step.weight = weight
        if self._skipped_last:
            step.follows_gap, self._skipped_last = True, False
        recorder.step, was_on = step, recorder.on
        try:
            self._sit_out(not sampled)
            if step.warmup:
                run.parent = lane.innermost()
            if recorder.followers and (was_on or recorder.on):
                recorder.moved(lane, None)
        except BaseException:  # The caller never gets the step, so it would stay open.
            step.cancelled = True
            self.end(step)
            raise
        return step

    def end(self, step: Step | None) -> None:
        """End `step`, unless it has ended already."""
        if step is not None and step is self.recorder.step:
            self._end(step, native.now(), False, False)

    def _end(self, step: Step, now: float, sitting_out: bool, is_followed: bool) -> bool:
        """Say whether callbacks ran afterwards, whose time belongs to no step."""
        recorder = self.recorder
        if step.run.paused_at:
            step.run.set_paused(False, now)
        step.run.stopped = now
        if not step.cancelled:
            self.count += 1
            self._warmups_served += step.warmup
            self.in_loop |= not step.warmup
        recorder.step = None
        around = step.run.parent
        if around is not None and around.open and not step.cancelled:
            around.warmup_ms, around.detailed = around.warmup_ms + step.run.elapsed_ms(now), True
        try:
            # After an unmeasured step, only the start of a measured one is a move.
            moves = recorder.followers and not (recorder.sitting_out and is_followed)
            self._sit_out(sitting_out)
            if moves:
                step.last_move = recorder.moved(recorder.lanes.current(), None)
        finally:
            recorder.ended_steps.append(step)
        recorder.hasten(step.run)
        took_time = False
        for call in self.after_end:
            took_time |= call(self.count)
        return took_time

    def block(self) -> StepBlock:
        block = self._block
        if block is None or block.inside or block.thread != native.thread_id():
            block = self._block = StepBlock().of(self)
        return block

    def end_current(self) -> None:
        if self.recorder.step is None and self.recorder.enabled and not self.skipped:
            raise TimerError("end_step() has no step to end. Call start_step() first, or use `with step():`.")
        self.end(self.recorder.step)

    def _sit_out(self, sitting_out: bool) -> None:
        if self.recorder.sitting_out != sitting_out:
            self.recorder.sitting_out = sitting_out
            self.recorder.switch()

    def around(self, items: Iterator[T], every: int) -> Iterator[T]:
        # Seeded by the steps so far: alike on all ranks, and different in each epoch.
        chance = _seeded(self.count) if every > 1 else None
        step = None
        position = pick = 0
        try:
            while True:
                if step is not None and step.warmup:
                    self.end(step)
                if chance is None or self._owes_warmup():
                    step = self.start()
                else:
                    pick = pick if position else chance.randrange(every)
                    step = self.start(position == pick, every)
                    position = (position + 1) % every
                try:
                    item = next(items)
                except StopIteration:
                    if step is not None and step is self.recorder.step:
                        step.cancelled = True
                    return
                yield item
                del item  # The loop may want its memory for the next.
        finally:
            try:
                self.end(step)
            finally:
                # Ctrl-C may have come in the middle of a step's start or end.
                self.end(step)
                self.recorder.sitting_out = False
                self.recorder.switch()
                if self.recorder.followers:
                    self.recorder.moved(self.recorder.lanes.current(), None)


def _seeded(seed: int) -> Any:
    import random  # Only a sample needs it.

    return random.Random(seed)


class StepBlock(Block):
    _steps: Steps
    _step: Step | None

    def of(self, steps: Steps) -> Self:
        self.prepare(steps.recorder)
        self._steps, self._step = steps, None
        return self

    def copy(self) -> Self:
        return type(self)().of(self._steps)

    def __reduce__(self) -> tuple[object, ...]:
        return methodcaller("step"), (self._recorder.owner,)

    def begin(self) -> None:
        self._step = self._steps.start()

    def end(self) -> None:
        self._steps.end(self._step)
