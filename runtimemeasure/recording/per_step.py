"""A timer's figures in each step, where a step's runs may be counted long after it has ended."""

from __future__ import annotations

from runtimemeasure.core.paths import Timer
from runtimemeasure.core.runs import Step
from runtimemeasure.labels import Path
from runtimemeasure.recording.series import NEVER_FOLD, Series, Summaries
from runtimemeasure.recording.tally import Tally


class PerStep:
    """A step is settled once it has ended and has no unfinished run of the timer. Before, it has a Tally."""

    __slots__ = (
        "_parked",
        "_path",
        "_series",
        "_settled",
        "_spoilt_steps",
        "_step",
        "_sweep_at",
        "_timer",
        "tally",
    )

    def __init__(self, timer: Timer, path: Path | None) -> None:
        """With a `path`, a settled step that may be among the slowest gets `step.times[path]`."""
        self._timer, self._path = timer, path
        # The step of the latest run, which is nearly always the next run's too, and the other unsettled ones.
        self._step: Step | None = None
        self.tally = Tally()
        self._parked: dict[Step, Tally] = {}
        self._series = Series()
        self._settled = Tally()
        self._sweep_at = self._spoilt_steps = 0

    def clear(self) -> None:
        self._step, self._sweep_at, self._spoilt_steps = None, 0, 0
        self._parked.clear()
        self._series.clear()
        self._settled.clear()

    def turn_to(self, step: Step, closed: int, batch: int) -> None:
        """Make `tally` that step's. Steps up to `closed` have ended; their runs come in order or are held."""
        latest = self._step
        if latest is step:
            return
        if step.serial <= closed:
            closed = step.serial - 1
        if latest is not None and not self._settle(latest, self.tally, closed, batch):
            self._parked[latest], self.tally, self._step = self.tally, Tally(), None
        self._step = None
        self.tally.clear()
        if self._parked:
            if len(self._parked) >= self._sweep_at:
                self._sweep(closed, batch)
            if step in self._parked:
                self.tally = self._parked[step]
                del self._parked[step]
        self._step = step

    def _sweep(self, closed: int, batch: int) -> None:
        for step, tally in self._parked.copy().items():
            if self._settle(step, tally, closed, batch):
                del self._parked[step]
        self._sweep_at = 2 * len(self._parked) + 8

    def _settle(self, step: Step, tally: Tally, closed: int, batch: int) -> bool:
        if step.serial > closed or (step.holds is not None and self._timer in step.holds):
            return False
        if tally.spoilt:
            self._spoilt_steps += not step.cancelled
        elif not step.cancelled:
            if not step.is_ordinary and self._path is not None:
                step.times = step.times or {}
                step.times[self._path] = tally.total_ms
            self._series.add(tally.total_ms, batch)
            try:
                self._settled.add(tally)
            except BaseException:  # It will be settled again.
                self._series.size -= 1
                raise
        return True

    def forget(self, step: Step) -> None:
        """Never settle that step."""
        self._parked.pop(step, None)
        if self._step is step:
            self._step = None

    def copy(self, closed: int = 0, with_settled: bool = True, with_path: bool = True) -> PerStep:
        """A copy in which the steps up to `closed` are settled, unless they are held."""
        copy = self._settled_into(self._series.copy() if with_settled else Series(), closed, with_path)
        if not with_settled:
            copy._series, copy._settled, copy._spoilt_steps = Series(), Tally(), 0
        return copy

    def _settled_into(self, series: Series, closed: int, with_path: bool) -> PerStep:
        copy = PerStep(self._timer, self._path if with_path else None)
        copy._series, copy._spoilt_steps = series, self._spoilt_steps
        copy._settled.add(self._settled)
        for step, tally in self._parked.items():
            copy._take(step, tally, closed)
        if self._step is not None:
            copy._take(self._step, self.tally, closed)
        return copy

    def _take(self, step: Step, tally: Tally, closed: int) -> None:
        if not self._settle(step, tally, closed, NEVER_FOLD):
            self._parked[step] = Tally().add(tally)

    def is_empty(self) -> bool:
        """Whether it has no unsettled step."""
        return self._step is None and not self._parked

    def read(self, closed: int, steps: int, summaries: Summaries) -> Tally:
        """Summarise its time in `steps` settled steps, with 0 for one that it missed. Return their sum."""
        summaries.begin(self._series)
        now = self if self.is_empty() else self._settled_into(summaries.values, closed, True)
        summaries.pad(steps - now._spoilt_steps)
        return now._settled
