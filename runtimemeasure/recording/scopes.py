"""Timers as `with` blocks and decorators."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, Self, TypeVar, cast

from runtimemeasure.backends.registry import Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.lanes import Frame, Lane
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.settings import checked_amount, checked_name

F = TypeVar("F", bound=Callable[..., Any])


class Scope:
    """A timer around a block or a function. Made by `new_scope`, which is quicker than an `__init__`."""

    __slots__ = (
        "_backend",
        "_entered",
        "_frame",
        "_name",
        "_numbered",
        "_others",
        "_quantity",
        "_recorder",
        "_stage_quantity",
        "_target",
    )

    _recorder: Recorder
    _name: str
    _backend: Backend
    _target: object
    _numbered: bool
    _quantity: float
    _stage_quantity: float
    _entered: bool
    _frame: Frame | None
    # Stand-ins for further entries while this one is open, from recursion or other threads.
    _others: tuple[tuple[Lane, Scope], ...]

    def __enter__(self) -> Self:
        if self._entered:
            return cast(Self, self._enter_again())
        recorder = self._recorder
        self._entered, self._frame, self._stage_quantity = True, None, 0
        if recorder.idle:
            recorder.skipped = True
            return self
        try:
            if self._quantity != 0 and recorder.on:
                self._stage_quantity = checked_amount(self._quantity, "quantity", self._name)
            self._frame = recorder.begin(self._name, self._backend, self._target, self._numbered, True, None)
        except BaseException:
            self._entered = False
            raise
        return self

    def __exit__(self, kind: object, error: object, traceback: object) -> None:
        if self._others and self._exit_other():
            return
        frame, self._frame, self._entered = self._frame, None, False
        if frame is not None:
            self._recorder.end(frame, 1, self._stage_quantity, False)

    def _copy(self) -> Scope:
        return new_scope(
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
        recorder, frame, boundary = self._recorder, self._frame, None
        if frame is None and recorder.idle:
            return
        if type(name) is not str and recorder.on:
            checked_name(name)
        if not self._entered:
            raise TimerError(
                f"next({name!r}) came outside the block of timer {self._name!r}. Call it inside."
            )
        quantity, self._frame, self._stage_quantity = self._stage_quantity, None, 0
        if frame is not None:
            boundary = recorder.end(frame, 1, quantity, True)
        try:
            self._frame = recorder.begin(name, self._backend, self._target, self._numbered, True, boundary)
        finally:
            if boundary is not None:
                boundary[0].release(boundary[1])

    def add_quantity(self, quantity: float) -> None:
        """Add bytes, items or iterations to the current stage."""
        if self._entered and self._frame is not None:
            self._stage_quantity += checked_amount(quantity, "quantity", self._frame.name)

    def __call__(self, function: F) -> F:
        name, quantity = checked_name(self._name), checked_amount(self._quantity, "quantity", self._name)
        if not callable(function):
            raise TimerError(f"Timer {name!r} can only decorate a function. Put it directly above the `def`.")
        if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
            raise TimerError(
                f"Timer {name!r} cannot decorate a generator function, whose call returns before any work. "
                "Use a `with` block inside it, or around the loop that consumes it."
            )
        recorder, backend, target, numbered = self._recorder, self._backend, self._target, self._numbered

        async def timed_async(*args: Any, **kwargs: Any) -> Any:
            with self._copy():
                return await function(*args, **kwargs)

        def timed(*args: Any, **kwargs: Any) -> Any:
            frame = None if recorder.idle else recorder.begin(name, backend, target, numbered, True, None)
            try:
                return function(*args, **kwargs)
            finally:
                if frame is not None:
                    recorder.end(frame, 1, quantity, False)

        return cast(
            F, functools.wraps(function)(timed_async if inspect.iscoroutinefunction(function) else timed)
        )


def new_scope(
    recorder: Recorder, name: str, backend: Backend, target: object, numbered: bool, quantity: float
) -> Scope:
    scope = Scope()
    scope._recorder, scope._name, scope._backend = recorder, name, backend
    scope._target, scope._numbered, scope._quantity = target, numbered, quantity
    scope._entered, scope._frame, scope._others = False, None, ()
    return scope
