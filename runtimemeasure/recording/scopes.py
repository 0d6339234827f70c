"""Timers as `with` blocks and decorators."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from runtimemeasure.backends.clock import Boundary
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.lanes import SCOPED, Frame, Lane
from runtimemeasure.recording.quick import enter, enter_device, leave, leave_device
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.settings import ZERO, checked_amount, checked_name
from runtimemeasure.recording.starting import begin_stage

F = TypeVar("F", bound=Callable[..., Any])

# The `frame` of a scope whose block is not running. None is that of a block that is not being timed.
OUTSIDE: Any = object()


class Scope:
    """A timer around a block or a function."""

    __slots__ = (
        "_backend",
        "_name",
        "_numbered",
        "_others",
        "_quantity",
        "_recorder",
        "_stage_quantity",
        "_target",
        "frame",
    )

    def __init__(
        self, recorder: Recorder, name: str, backend: Backend, target: object, numbered: bool, quantity: float
    ) -> None:
        self._recorder = recorder
        self._name = name
        self._backend = backend
        self._target = target
        self._numbered = numbered
        self._quantity = quantity
        self._stage_quantity: float = 0
        self.frame: Frame | None = OUTSIDE
        # Stand-ins for further entries while this one is open, from recursion or other threads.
        self._others: tuple[tuple[Lane, Scope], ...] = ()

    def __enter__(self) -> Scope:
        if self.frame is not OUTSIDE or self._others:
            return self._enter_again()
        self.frame = None
        recorder = self._recorder
        if recorder.idle:
            recorder.skipped = True
            return self
        try:
            if self._quantity is not ZERO and recorder.on:
                self._stage_quantity = checked_amount(self._quantity, "quantity", self._name)
            self.frame = self._begin_stage(self._name, None)
        except BaseException:
            self.frame = OUTSIDE
            raise
        return self

    @entered_quietly
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._others and self._exit_other():
            return
        frame, self.frame = self.frame, OUTSIDE
        self._end_stage(frame, False)

    def _begin_stage(self, name: str, boundary: Boundary | None) -> Frame | None:
        recorder, backend = self._recorder, self._backend
        if self._numbered or not recorder.on:
            return begin_stage(recorder, name, backend, self._target, self._numbered, boundary)
        if backend is HOST:
            return enter(recorder, name, SCOPED)
        return enter_device(recorder, name, backend, self._target, SCOPED, boundary)

    @entered_quietly
    def _end_stage(self, frame: Frame | None, hand_on: bool) -> Boundary | None:
        amounts = (1, self._stage_quantity) if self._stage_quantity else None
        self._stage_quantity = 0
        if frame is not None:
            if self._backend is not HOST:
                return leave_device(self._recorder, frame, amounts, hand_on)
            leave(self._recorder, frame, amounts)
        return None

    def _copy(self) -> Scope:
        return type(self)(
            self._recorder, self._name, self._backend, self._target, self._numbered, self._quantity
        )

    def _enter_again(self) -> Scope:
        entry = self._recorder.lanes.current(), self._copy().__enter__()
        self._others += (entry,)
        return entry[1]

    def _exit_other(self) -> bool:
        lane = self._recorder.lanes.current()
        while True:
            others = self._others
            entry = next((entry for entry in reversed(others) if entry[0] is lane), None)
            rest = tuple(other for other in others if other is not entry)
            if self._others is others:  # Or another thread has changed them meanwhile.
                self._others = rest
                break
        if entry is not None:
            entry[1].__exit__(None, None, None)
        return entry is not None

    def next(self, name: str) -> None:
        """End this stage and begin its sibling `name`, on one shared mark."""
        recorder, frame = self._recorder, self.frame
        if frame is None and recorder.idle and not self._stage_quantity:
            return
        if frame is OUTSIDE or not isinstance(name, str):
            if not recorder.on:
                return
            raise TimerError(f"next({checked_name(name)!r}) came outside the block of timer {self._name!r}.")
        self.frame = None
        boundary = self._end_stage(frame, True)
        self.frame = self._begin_stage(name, boundary)

    def add_quantity(self, quantity: float) -> None:
        """Add bytes, items or iterations to the current stage."""
        if self.frame is OUTSIDE and self._recorder.on:
            raise TimerError(
                f"add_quantity() came outside the block of timer {self._name!r}. Call it inside."
            )
        if self.frame is not None and self.frame is not OUTSIDE:
            self._stage_quantity += checked_amount(quantity, "quantity", self.frame.name)

    def __call__(self, function: F = OUTSIDE, /, *_: object, **__: object) -> F:
        # A decorator written with no name gets here at its function's call, with any arguments.
        name = checked_name(self._name)
        if not callable(function):
            raise TimerError(f"Timer {name!r} can only decorate a function. Put it directly above the `def`.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TimerError(
                f"Timer {name!r} cannot decorate a generator function, whose call returns before any work. "
                "Use a `with` block inside it, or around the loop that consumes it."
            )
        wrap = self._wrap_async if inspect.iscoroutinefunction(function) else self._wrap
        return cast(F, functools.wraps(function)(wrap(function)))

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        def timed(*args: Any, **kwargs: Any) -> Any:
            if self._recorder.idle:
                self._recorder.skipped = True
                return function(*args, **kwargs)
            with self._copy():
                return function(*args, **kwargs)

        return timed

    def _wrap_async(self, function: Callable[..., Any]) -> Callable[..., Any]:
        async def timed(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return await function(*args, **kwargs)

        return timed


class HostScope(Scope):
    """A host scope with no numbering or quantity, which takes the short cut while it can."""

    __slots__ = ()

    def __enter__(self) -> Scope:
        if self.frame is not OUTSIDE or self._others or not self._recorder.on:
            return Scope.__enter__(self)
        self.frame = None
        try:
            self.frame = enter(self._recorder, self._name, SCOPED)
        except BaseException:
            self.frame = OUTSIDE
            raise
        return self

    @entered_quietly
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        frame = self.frame
        if self._others or self._stage_quantity:
            return Scope.__exit__(self, kind, error, traceback)
        self.frame = OUTSIDE
        if frame is not None:
            leave(self._recorder, frame, None)

    def next(self, name: str) -> None:
        frame = self.frame
        if (
            frame is None
            or frame is OUTSIDE
            or self._stage_quantity
            or not (self._recorder.on and type(name) is str)
        ):
            return super().next(name)
        self.frame = None
        leave(self._recorder, frame, None)
        self.frame = enter(self._recorder, name, SCOPED)

    def _wrap(self, function: Callable[..., Any]) -> Callable[..., Any]:
        recorder, name = self._recorder, self._name

        def timed(*args: Any, **kwargs: Any) -> Any:
            if not recorder.on:
                recorder.skipped = True
                return function(*args, **kwargs)
            frame = enter(recorder, name, SCOPED)
            try:
                return function(*args, **kwargs)
            finally:
                if frame is not None:
                    leave(recorder, frame, None)

        return timed


class DeviceScope(Scope):
    """The same for a queue or stream."""

    __slots__ = ()

    def __enter__(self) -> Scope:
        if self.frame is not OUTSIDE or self._others or not self._recorder.on:
            return Scope.__enter__(self)
        self.frame = None
        try:
            self.frame = enter_device(self._recorder, self._name, self._backend, self._target, SCOPED, None)
        except BaseException:
            self.frame = OUTSIDE
            raise
        return self

    @entered_quietly
    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        frame = self.frame
        if self._others or self._stage_quantity:
            return Scope.__exit__(self, kind, error, traceback)
        self.frame = OUTSIDE
        if frame is not None:
            leave_device(self._recorder, frame, None, False)

    def next(self, name: str) -> None:
        recorder, frame = self._recorder, self.frame
        if (
            frame is None
            or frame is OUTSIDE
            or self._stage_quantity
            or not (recorder.on and type(name) is str)
        ):
            return super().next(name)
        self.frame = None
        boundary = leave_device(recorder, frame, None, True)
        self.frame = enter_device(recorder, name, self._backend, self._target, SCOPED, boundary)


def new_scope(
    recorder: Recorder, name: str, backend: Backend, target: object, numbered: bool, quantity: float
) -> Scope:
    """The quickest kind of scope that will do. One with no target and a known name is kept for reuse."""
    if numbered or quantity is not ZERO:
        return Scope(recorder, name, backend, target, numbered, quantity)
    scope = (HostScope if backend is HOST else DeviceScope)(recorder, name, backend, target, False, ZERO)
    if target is None and backend is not OPENCL and isinstance(name, str) and name in recorder.book.timers:
        (recorder.host_scopes if backend is HOST else recorder.cuda_scopes)[name] = scope
    return scope
