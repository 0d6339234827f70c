"""The front door."""

from __future__ import annotations

import contextlib
import os
import time
import weakref
from collections.abc import Iterable, Iterator
from typing import Any, ClassVar, Self, TextIO, TypeVar

from runtimemeasure.backends.registry import CUDA, HOST, OPENCL
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S
from runtimemeasure.errors import TimerError
from runtimemeasure.recording import pauses, reading, resetting
from runtimemeasure.recording.adding import add_event, add_sample
from runtimemeasure.recording.quick import enter, enter_device, leave, stop
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.scopes import OUTSIDE, Scope, new_scope
from runtimemeasure.recording.settings import ONE, ZERO, checked_count, checked_name
from runtimemeasure.recording.starting import begin
from runtimemeasure.recording.steps import StepBlock
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.metadata import checked_metadata
from runtimemeasure.results.report import Report

T = TypeVar("T")

_recorders: weakref.WeakSet[Recorder] = weakref.WeakSet()


def _after_fork() -> None:
    for recorder in _recorders:
        resetting.start_afresh_in_child(recorder)


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class RuntimeMeasurementsManager:
    """Named measurements of host code, OpenCL queues and CUDA streams.

    Calling the class gives the one process-wide manager; `isolated()` gives a private one.
    Each timer method tests `idle` itself, because one more call would double the cost of a disabled timer.
    """

    _shared: ClassVar[Any] = None
    _recorder: Recorder
    _metadata: dict[str, Any]

    def __new__(cls) -> Self:
        if RuntimeMeasurementsManager._shared is None:
            RuntimeMeasurementsManager._shared = shared = cls.isolated()
            if os.environ.get("RUNTIMEMEASURE") == "1":
                shared.enable()
        return RuntimeMeasurementsManager._shared  # type: ignore[no-any-return]

    @classmethod
    def isolated(cls) -> Self:
        """A private manager, for a library or a test. It starts disabled."""
        manager = object.__new__(cls)
        manager._recorder, manager._metadata = Recorder(), {}
        _recorders.add(manager._recorder)
        return manager

    def __reduce__(self) -> tuple[Any, ...]:
        if self is not self._shared:
            raise TypeError("A private manager cannot be copied or pickled. Pass its report() instead.")
        return RuntimeMeasurementsManager, ()

    # Switching and settings

    def enable(self) -> None:
        """Record the runs that start from now on."""
        self._recorder.set_enabled(True)

    def disable(self) -> None:
        """Skip the runs that start from now on. Those already open still finish."""
        self._recorder.set_enabled(False)

    def is_enabled(self) -> bool:
        return self._recorder.enabled

    def configure(
        self,
        *,
        warmup_runs: int | None = None,
        warmup_steps: int | None = None,
        timeline: bool | None = None,
        fence: bool | None = None,
        verbose: bool | None = None,
        nvtx: bool | None = None,
    ) -> None:
        """Change the settings that are named. All start at 0 or off."""
        recorder = self._recorder
        recorder.settings.change(warmup_runs, warmup_steps, fence, verbose, nvtx)
        if timeline is not None:
            recorder.counter.keep_timeline(timeline)
        recorder.book.review()

    def define(
        self,
        name: str,
        *,
        family: str | None = None,
        unit: str | None = None,
        level: int | None = None,
        warmup_runs: int | None = None,
    ) -> None:
        """Describe a timer: its family, its quantity's unit, the depth it must start at, its own warm-up."""
        self._recorder.book.define(name, family=family, unit=unit, level=level, warmup_runs=warmup_runs)

    def set_metadata(self, **values: Any) -> None:
        """Add JSON values to the report's header."""
        self._metadata |= checked_metadata(values)

    # Host timers

    def start_regular_timer(self, name: str) -> None:
        """Start timing host code."""
        recorder = self._recorder
        if recorder.idle:
            recorder.skipped = True
        elif recorder.on:
            enter(recorder, name, name)
        else:
            begin(recorder, name, HOST, None, False, False, None)

    def start_numbered_regular_timer(self, name: str) -> None:
        """The same, keeping each run apart in `runs_ms`."""
        if self._recorder.idle:
            self._recorder.skipped = True
        else:
            begin(self._recorder, name, HOST, None, True, False, None)

    def stop_regular_timer(self, name: str, *, calls: float = 1, quantity: float = 0) -> None:
        """Stop a host timer. The run stands for `calls` operations on `quantity` bytes or items."""
        recorder = self._recorder
        if recorder.idle:
            return
        frame = (recorder.lanes.only or recorder.lanes.current()).top
        if frame.key == name and frame.backend is HOST and calls is ONE and quantity is ZERO:
            leave(recorder, frame, None)
        else:
            stop(recorder, name, HOST, None, calls, quantity)

    stop_numbered_regular_timer = stop_regular_timer

    def regular_timer(self, name: str, *, numbered: bool = False, quantity: float = 0) -> Scope:
        """A host timer as a `with` block or a decorator."""
        try:
            scope = self._recorder.host_scopes[name]
            if scope.frame is OUTSIDE and not numbered and quantity is ZERO:
                return scope
        except (KeyError, TypeError):
            pass
        return new_scope(self._recorder, name, HOST, None, numbered, quantity)

    def add_sample(self, name: str, duration_ms: float, *, quantity: float = 0) -> None:
        """Add one host run that was measured elsewhere."""
        if self._recorder.on:
            add_sample(self._recorder, name, duration_ms, quantity)

    # OpenCL timers

    def start_cl_timer(self, name: str, queue: object) -> None:
        """Start timing a pyopencl queue that has profiling enabled."""
        recorder = self._recorder
        if recorder.idle:
            recorder.skipped = True
        elif recorder.on:
            enter_device(recorder, name, OPENCL, queue, name, None)
        else:
            begin(recorder, name, OPENCL, queue, False, False, None)

    def start_numbered_cl_timer(self, name: str, queue: object) -> None:
        """The same, keeping each run apart in `runs_ms`."""
        if self._recorder.idle:
            self._recorder.skipped = True
        else:
            begin(self._recorder, name, OPENCL, queue, True, False, None)

    def stop_cl_timer(
        self, name: str, queue: object = None, *, calls: float = 1, quantity: float = 0
    ) -> None:
        """Stop an OpenCL timer without waiting. The device is read later."""
        if not self._recorder.idle:
            stop(self._recorder, name, OPENCL, queue, calls, quantity)

    stop_numbered_cl_timer = stop_cl_timer

    def cl_timer(self, name: str, queue: object, *, numbered: bool = False, quantity: float = 0) -> Scope:
        """An OpenCL timer as a `with` block or a decorator."""
        return new_scope(self._recorder, name, OPENCL, queue, numbered, quantity)

    def add_cl_event(self, name: str, event: object, *, queue: object = None, quantity: float = 0) -> None:
        """Add one run from a command's own event. Passing its queue lets reads flush it."""
        if self._recorder.on:
            add_event(self._recorder, name, event, queue, quantity)

    # CUDA timers

    def start_cuda_timer(self, name: str, stream: object = None) -> None:
        """Start timing a CUDA stream, by default the current one."""
        recorder = self._recorder
        if recorder.idle:
            recorder.skipped = True
        elif recorder.on:
            enter_device(recorder, name, CUDA, stream, name, None)
        else:
            begin(recorder, name, CUDA, stream, False, False, None)

    def start_numbered_cuda_timer(self, name: str, stream: object = None) -> None:
        """The same, keeping each run apart in `runs_ms`."""
        if self._recorder.idle:
            self._recorder.skipped = True
        else:
            begin(self._recorder, name, CUDA, stream, True, False, None)

    def stop_cuda_timer(
        self, name: str, stream: object = None, *, calls: float = 1, quantity: float = 0
    ) -> None:
        """Stop a CUDA timer without waiting. The device is read later."""
        if not self._recorder.idle:
            stop(self._recorder, name, CUDA, stream, calls, quantity)

    stop_numbered_cuda_timer = stop_cuda_timer

    def cuda_timer(
        self, name: str, stream: object = None, *, numbered: bool = False, quantity: float = 0
    ) -> Scope:
        """A CUDA timer as a `with` block or a decorator."""
        try:
            scope = self._recorder.cuda_scopes[name]
            if scope.frame is OUTSIDE and stream is None and not numbered and quantity is ZERO:
                return scope
        except (KeyError, TypeError):
            pass
        return new_scope(self._recorder, name, CUDA, stream, numbered, quantity)

    # Open timers and pauses

    def is_running(self, name: str) -> bool:
        """Whether any thread or task has the timer open."""
        return self._recorder.lanes.find(name) is not None

    def host_elapsed_ms(self, name: str) -> float:
        """Host time since the timer opened, less its pauses. NaN where its start may have been skipped."""
        if frame := self._recorder.lanes.find(name):
            return frame.detail().elapsed_ms(time.perf_counter())
        if self._recorder.on and not self._recorder.skipped:
            raise TimerError(f"Timer {name!r} is not running. Start it first, or ask is_running().")
        return float("nan")

    def depth(self) -> int:
        """How many timers are open around this point, in this thread or task."""
        return self._recorder.lanes.current().depth()

    def pause(self) -> None:
        """Leave the time until `resume()` out of this thread's or task's open timers and step."""
        pauses.pause(self._recorder)

    def resume(self) -> None:
        pauses.resume(self._recorder)

    def paused(self) -> contextlib.AbstractContextManager[None]:
        """`pause()` and `resume()` as a `with` block."""
        return pauses.PauseBlock(self._recorder)

    # Time steps

    def start_step(self) -> None:
        """Begin a time step, ending one that was left open."""
        self._recorder.steps.start()

    def end_step(self) -> None:
        self._recorder.steps.end_current()

    def step(self) -> contextlib.AbstractContextManager[None]:
        """A time step as a `with` block."""
        return StepBlock(self._recorder)

    def steps(self, iterable: Iterable[T], *, every: int = 1) -> Iterator[T]:
        """Make each item of a loop a step, its fetching included, and measure one in each `every`."""
        return self._recorder.steps.around(iter(iterable), checked_count(every, "every", least=1))

    # Reading

    def get_timing(self, name: str, *, timeout: float | None = DEFAULT_TIMEOUT_S) -> RuntimeMeasurement:
        """A snapshot of one timer, after waiting for its runs."""
        report = reading.read(self._recorder, timeout, self._metadata, checked_name(name))
        return report.get(name) or RuntimeMeasurement(name)

    def report(self, *, timeout: float | None = DEFAULT_TIMEOUT_S, reset: bool = False) -> Report:
        """A snapshot of everything. With `reset`, the next report starts where this one ends."""
        return reading.read(self._recorder, timeout, self._metadata, reset=reset)

    def print(
        self, name: str, *, file: TextIO | None = None, timeout: float | None = DEFAULT_TIMEOUT_S
    ) -> None:
        """Print one timer, with each of its numbered runs."""
        from runtimemeasure.formats.text import print_measurement

        print_measurement(
            reading.read(self._recorder, timeout, self._metadata, checked_name(name)), name, file
        )

    def print_all(self, *, file: TextIO | None = None, timeout: float | None = DEFAULT_TIMEOUT_S) -> None:
        """Print the table."""
        from runtimemeasure.formats.text import print_report

        print_report(self.report(timeout=timeout), file)

    def reset(self, name: str | None = None) -> None:
        """Forget the finished and pending runs of one timer, or of all."""
        resetting.reset(self._recorder, None if name is None else checked_name(name))

    def gather(self, group: object = None, *, root: int = 0) -> Report | None:
        """Collective: the merged report of an MPI communicator or torch.distributed group, on `root`."""
        from runtimemeasure.processes.gathering import gather

        return gather(self.report, group, root)


manager = RuntimeMeasurementsManager()
