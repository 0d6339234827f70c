"""The front door."""

from __future__ import annotations

import contextlib
import os
import weakref
from collections.abc import Callable, Iterable, Iterator
from typing import TYPE_CHECKING, Any, ClassVar, Self, TextIO, TypeVar, cast, overload

from runtimemeasure import native
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S
from runtimemeasure.checks import checked_count, checked_name
from runtimemeasure.core.paths import Tree
from runtimemeasure.core.pauses import PauseBlock, set_pauses
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run
from runtimemeasure.core.scopes import F, Scope
from runtimemeasure.core.steps import Steps
from runtimemeasure.core.timers import Timers
from runtimemeasure.errors import TimerError
from runtimemeasure.lifetimes import keep_forever
from runtimemeasure.locking import Lock
from runtimemeasure.optional import require

# All that needs NumPy is imported at the call, so that a program that never measures does not wait for it.
if TYPE_CHECKING:
    from runtimemeasure.recording.collector import Collector
    from runtimemeasure.recording.intervals import Interval
    from runtimemeasure.records import Records
    from runtimemeasure.report import Report
    from runtimemeasure.results.measurement import RuntimeMeasurement

T = TypeVar("T")


_managers: weakref.WeakSet[RuntimeMeasurementsManager] = weakref.WeakSet()
# A child that was forked in the middle of another thread's import could never finish it.
_loading = Lock()
_loading.hold_across_forks()


def _import_records() -> type[Records]:
    from runtimemeasure.records import Records

    return Records


def _after_fork() -> None:
    for each in _managers:
        each._start_afresh_in_child()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


class RuntimeMeasurementsManager(Timers):
    """Named measurements of host code, OpenCL queues and CUDA streams.

    Calling the class gives the one process-wide manager; `isolated()` gives a private one.
    """

    _shared: ClassVar[Any] = None
    _key: str
    _steps: Steps
    _metadata: dict[str, Any]
    _paused_in_parent = False

    def __new__(cls) -> Self:
        if RuntimeMeasurementsManager._shared is None:
            RuntimeMeasurementsManager._shared = shared = cls.isolated()
            if os.environ.get("RUNTIMEMEASURE") == "1":
                shared.enable()
        return RuntimeMeasurementsManager._shared  # type: ignore[no-any-return]

    @classmethod
    def isolated(cls) -> Self:
        """A private manager, for a library or a test. It starts disabled."""
        manager = Timers.__new__(cls)
        manager._recorder = recorder = Recorder(manager)
        manager._steps, manager._metadata = Steps(recorder), {}
        manager._key = os.urandom(16).hex()
        _managers.add(manager)
        return manager

    @property
    def _records(self) -> Records:
        if (records := vars(self).get("_made_records")) is None:
            make = cast("type[Records]", _loading.call(_import_records))
            records = vars(self).setdefault("_made_records", make(self._recorder, self._metadata))
        return cast("Records", records)

    @property
    def _collector(self) -> Collector:
        return self._records.collector

    def _start_afresh_in_child(self) -> None:
        """A forked child keeps the settings and definitions, and none of its parent's runs."""
        recorder = self._recorder
        # The parent's events never finish here, and freeing one can block.
        if (records := vars(self).pop("_made_records", None)) is not None:
            keep_forever((records, recorder.lanes, recorder.queued))
        # Ending what the parent had begun is no misuse.
        self._steps.skipped |= recorder.step is not None
        self._paused_in_parent |= any(lane.pauses for lane in recorder.lanes.all.values())
        left_open = recorder.lanes.open_runs()
        timers, recorder.tree = recorder.tree.timers, Tree({})
        recorder.empty()
        for run in left_open:
            run.open = False
            recorder.skipped = True
            recorder.blind_skips.add(run.node.timer.name)
        for name, timer in timers.items():
            if timer.definition:
                recorder.tree.timer(name).define(timer.definition)
        if records is not None:
            self.configure()
        self._set_enabled(recorder.enabled)

    def _prepare_for_jax(self, run: Run) -> None:
        from runtimemeasure.integrations.cupti_jax import prepare

        prepare(self, run)

    def __reduce__(self) -> tuple[Any, ...]:
        """Like a logger, a manager is never copied."""
        return (RuntimeMeasurementsManager, ()) if self is self._shared else (_private_manager, (self._key,))

    if TYPE_CHECKING:  # Cython takes no overloads.

        @overload  # type: ignore[no-overload-impl]
        def regular_timer(self, name: F) -> F: ...
        @overload
        def regular_timer(self, name: str = ..., *, numbered: bool = ..., quantity: float = ...) -> Scope: ...

        def cl_timer(
            self, name: Any = None, queue: object = None, *, numbered: bool = False, quantity: float = 0
        ) -> Scope: ...

        @overload  # type: ignore[no-overload-impl]
        def cuda_timer(self, name: F) -> F: ...
        @overload
        def cuda_timer(
            self, name: str = ..., stream: object = None, *, numbered: bool = ..., quantity: float = ...
        ) -> Scope: ...

    # Switching and settings

    def enable(self) -> None:
        """Record the runs that start from now on."""
        self._set_enabled(True)

    def disable(self) -> None:
        """Skip the runs that start from now on. Those already open still finish."""
        self._set_enabled(False)

    def _set_enabled(self, enabled: bool) -> None:
        recorder = self._recorder
        if enabled:
            self._records.begin()
        recorder.enabled = enabled
        if not enabled and recorder.lanes.all:
            recorder.lanes.sweep()
            recorder.lanes.current()  # If another thread is the one timing, there are now two lanes.
        recorder.switch()
        if recorder.followers:
            recorder.moved(recorder.lanes.current(), None)

    def is_enabled(self) -> bool:
        """Whether runs that start now are recorded, pauses and unmeasured steps aside."""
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
        kernels: bool | None = None,
    ) -> None:
        """Change the settings that are named. All start at 0 or off."""
        counts = {"warmup_runs": warmup_runs, "warmup_steps": warmup_steps}
        switches = {"timeline": timeline, "fence": fence, "verbose": verbose}
        settings: dict[str, object] = {
            **{key: checked_count(count, key) for key, count in counts.items() if count is not None},
            **{key: bool(switch) for key, switch in switches.items() if switch is not None},
        }
        if nvtx is not None:
            settings["nvtx"] = require("nvtx", "configure(nvtx=True)", "nvtx") if nvtx else None
        self._records.configure(settings)
        if kernels is not None:
            from runtimemeasure.integrations.kernels import time_kernels

            time_kernels(self, bool(kernels))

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
        values = {"family": family, "unit": unit, "level": level, "warmup_runs": warmup_runs}
        self._collector.lock.call(lambda: self._recorder.tree.timer(name).define(values))

    def set_metadata(self, **values: Any) -> None:
        """Add JSON values to the report's header."""
        from runtimemeasure.results.metadata import checked_metadata

        self._metadata |= checked_metadata(values)

    # Open timers and pauses

    def is_running(self, name: str) -> bool:
        """Whether any thread or task has the timer open."""
        return self._recorder.lanes.find(name) is not None

    def host_elapsed_ms(self, name: str) -> float:
        """Host time since the timer opened, less its pauses. NaN where its start may have been skipped."""
        if run := self._recorder.lanes.find(name):
            return run.elapsed_ms(native.now())
        if self._recorder.on and not self._recorder.skipped:
            raise TimerError(f"Timer {name!r} is not running. Start it first, or ask is_running().")
        return float("nan")

    def depth(self) -> int:
        """How many timers are open around this point, in this thread or task."""
        return self._recorder.lanes.current().depth()

    def pause(self) -> None:
        """Leave the time until `resume()` out of this thread's or task's open timers and step."""
        lane = self._recorder.lanes.current()
        set_pauses(self._recorder, lane, lane.pauses + 1)

    def resume(self) -> None:
        """End this thread's or task's latest `pause()`."""
        lane = self._recorder.lanes.current()
        if lane.pauses:
            set_pauses(self._recorder, lane, lane.pauses - 1)
        elif self._recorder.enabled and not self._paused_in_parent:
            raise TimerError("resume() has no pause() to end in this thread or task. Use `with paused():`.")

    def paused(self) -> contextlib.AbstractContextManager[object]:
        """`pause()` and `resume()` as a `with` block."""
        return PauseBlock(self._recorder)

    # Time steps

    def start_step(self) -> None:
        """Begin a time step, ending one that was left open."""
        self._steps.start()

    def end_step(self) -> None:
        """End the open time step."""
        self._steps.end_current()

    def step(self) -> contextlib.AbstractContextManager[object]:
        """A time step as a `with` block."""
        return self._steps.block()

    def steps(self, iterable: Iterable[T], *, every: int = 1) -> Iterator[T]:
        """Make each item of a loop a step, its fetching included, and measure one in each `every`."""
        return self._steps.around(iter(iterable), checked_count(every, "every", least=1))

    # Reading

    def _report_quietly(self, timeout: float | None = DEFAULT_TIMEOUT_S) -> Report:
        """For saving. The report names its dropped and pending runs, and the warnings stay the program's."""
        return self._records.read(timeout, None, warns=False)

    def get_timing(self, name: str, *, timeout: float | None = DEFAULT_TIMEOUT_S) -> RuntimeMeasurement:
        """A snapshot of one timer, after waiting for its runs."""
        return self._records.read_one(timeout, checked_name(name))

    def report(self, *, timeout: float | None = DEFAULT_TIMEOUT_S, reset: bool = False) -> Report:
        """A snapshot of everything. With `reset`, the next report starts where this one ends."""
        return self._records.read(timeout, None, reset)

    def print(
        self, name: str, *, file: TextIO | None = None, timeout: float | None = DEFAULT_TIMEOUT_S
    ) -> None:
        """Print one timer, with each of its numbered runs."""
        from runtimemeasure.formats.text import print_measurement

        print_measurement(self._records.read(timeout, checked_name(name)), name, file)

    def print_all(
        self,
        sort: str | None = None,
        top: int | None = None,
        flat: bool = False,
        *,
        file: TextIO | None = None,
        timeout: float | None = DEFAULT_TIMEOUT_S,
    ) -> None:
        """Print the table: sorted by a column, with `top` rows under each parent, or `flat` by name."""
        from runtimemeasure.formats.text import print_report

        print_report(self.report(timeout=timeout), file, sort=sort, top=top, flat=flat)

    def on_interval(
        self, callback: Callable[[Report], object], *, steps: int | None = None, seconds: float | None = None
    ) -> Interval:
        """Call `callback` with what has finished since its last call, every so many steps or seconds."""
        from runtimemeasure.recording.intervals import Interval

        return Interval(self._collector, self._records.with_header, callback, steps, seconds)

    def reset(self, name: str | None = None) -> None:
        """Forget the finished and pending runs of one timer, or of all."""
        self._records.reset(name)
        if name is None:
            self._steps.in_loop = False

    def gather(self, group: object = None, *, root: int = 0) -> Report | None:
        """Collective: the merged report of an MPI communicator or torch.distributed group, on `root`."""
        from runtimemeasure.processes.gathering import gather

        return gather(self.report, group, root)


def _private_manager(key: str) -> RuntimeMeasurementsManager:
    """The one that was pickled, or in another process a new one."""
    found = (
        next((each for each in list(_managers) if each._key == key), None)
        or RuntimeMeasurementsManager.isolated()
    )
    found._key = key
    return found


native.adopt_methods(RuntimeMeasurementsManager, Timers)
manager = RuntimeMeasurementsManager()
