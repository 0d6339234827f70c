"""The manager's timer calls: documented names for the one start and the one stop."""

from __future__ import annotations

from typing import Any

from runtimemeasure import native
from runtimemeasure.backends.registry import CUDA, HOST, OPENCL, Backend
from runtimemeasure.core import adding
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.scopes import Scope
from runtimemeasure.native import IS_COMPILED


class Timers:
    """The part of `RuntimeMeasurementsManager` that a program calls for every run."""

    _recorder: Recorder
    _spare: Scope | None

    def _scope(self, name: Any, backend: Backend, target: object, numbered: bool, quantity: float) -> Any:
        if type(name) is not str and (callable(name) or isinstance(name, classmethod)):
            return Scope().describe(self._recorder, None, backend, target, numbered, quantity)(name)
        if not IS_COMPILED or target is not None:  # A spare would keep its queue or stream alive.
            return Scope().describe(self._recorder, name, backend, target, numbered, quantity)
        if self._spare is None or native.references(self._spare) > 2 or self._spare.inside:
            self._spare = Scope()
        return self._spare.describe(self._recorder, name, backend, target, numbered, quantity)

    # Host timers

    def start_regular_timer(self, name: str) -> None:
        """Start timing host code."""
        self._recorder.start(name, HOST, None, False, None)

    def start_numbered_regular_timer(self, name: str) -> None:
        """Start timing host code, keeping each run apart in `runs_ms`."""
        self._recorder.start(name, HOST, None, True, None)

    def stop_regular_timer(self, name: str, *, calls: float = 1, quantity: float = 0) -> None:
        """Stop a host timer. The run stands for `calls` operations on `quantity` bytes or items."""
        self._recorder.stop_named(name, HOST, None, calls, quantity)

    stop_numbered_regular_timer = stop_regular_timer

    def regular_timer(self, name: Any = None, *, numbered: bool = False, quantity: float = 0) -> Any:
        """A host timer as a `with` block or a decorator, which needs no name."""
        return self._scope(name, HOST, None, numbered, quantity)

    def add_sample(self, name: str, duration_ms: float, *, quantity: float = 0) -> None:
        """Add one host run that was measured elsewhere."""
        adding.add_sample(self._recorder, name, duration_ms, quantity)

    # OpenCL timers

    def start_cl_timer(self, name: str, queue: object) -> None:
        """Start timing a pyopencl queue that has profiling enabled."""
        self._recorder.start(name, OPENCL, queue, False, None)

    def start_numbered_cl_timer(self, name: str, queue: object) -> None:
        """Start timing a pyopencl queue, keeping each run apart in `runs_ms`."""
        self._recorder.start(name, OPENCL, queue, True, None)

    def stop_cl_timer(
        self, name: str, queue: object = None, *, calls: float = 1, quantity: float = 0
    ) -> None:
        """Stop an OpenCL timer without waiting. The device is read later."""
        self._recorder.stop_named(name, OPENCL, queue, calls, quantity)

    stop_numbered_cl_timer = stop_cl_timer

    def cl_timer(
        self, name: Any = None, queue: object = None, *, numbered: bool = False, quantity: float = 0
    ) -> Any:
        """An OpenCL timer as a `with` block or a decorator, which needs no name."""
        return self._scope(name, OPENCL, queue, numbered, quantity)

    def add_cl_event(self, name: str, event: object, *, queue: object = None, quantity: float = 0) -> None:
        """Add one run from a command's own event. Passing its queue lets reads flush it."""
        timer = self._recorder.tree.timers.get(name) if type(name) is str else None
        if timer is not None and timer.automatic:  # It has this command already.
            name = f"{name} (added)"
        adding.add_event(self._recorder, name, event, queue, quantity)

    # CUDA timers

    def start_cuda_timer(self, name: str, stream: object = None) -> None:
        """Start timing a CUDA stream, by default the current one."""
        self._recorder.start(name, CUDA, stream, False, None)

    def start_numbered_cuda_timer(self, name: str, stream: object = None) -> None:
        """Start timing a CUDA stream, keeping each run apart in `runs_ms`."""
        self._recorder.start(name, CUDA, stream, True, None)

    def stop_cuda_timer(
        self, name: str, stream: object = None, *, calls: float = 1, quantity: float = 0
    ) -> None:
        """Stop a CUDA timer without waiting. The device is read later."""
        self._recorder.stop_named(name, CUDA, stream, calls, quantity)

    stop_numbered_cuda_timer = stop_cuda_timer

    def cuda_timer(
        self, name: Any = None, stream: object = None, *, numbered: bool = False, quantity: float = 0
    ) -> Any:
        """A CUDA timer as a `with` block or a decorator, which needs no name."""
        return self._scope(name, CUDA, stream, numbered, quantity)
