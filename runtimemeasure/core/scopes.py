"""A timer as a `with` block or a decorator."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, Self, TypeVar

from runtimemeasure import checks
from runtimemeasure.backends.registry import Backend
from runtimemeasure.core.blocks import Block
from runtimemeasure.core.decorating import decorate
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.errors import TimerError

F = TypeVar("F", bound=Callable[..., Any])

_NO_QUANTITY = 0


class Scope(Block):
    """A timer around a block or a function."""

    def describe(
        self, recorder: Recorder, name: str, backend: Backend, target: object, numbered: bool, quantity: float
    ) -> Self:
        self.prepare(recorder)
        self._name, self._backend, self._target = name, backend, target
        self._numbered, self._quantity = numbered, quantity
        return self

    def copy(self) -> Self:
        return Scope().describe(  # type: ignore[return-value]
            self._recorder, self._name, self._backend, self._target, self._numbered, self._quantity
        )

    def begin(self) -> None:
        quantity = 0.0
        if self._quantity is not _NO_QUANTITY and self._recorder.on:
            quantity = checks.checked_amount(self._quantity, "quantity", self._name)
        self._recorder.start(self._name, self._backend, self._target, self._numbered, self)
        if quantity and self.run is not None:
            self.run.quantity, self.run.detailed = quantity, True

    def end(self) -> None:
        run = self.run
        if run is not None and run.open:
            self._recorder.stop(run, None)
        self.run = None

    def next(self, name: str) -> None:
        """End this stage and begin its sibling `name`, on one shared mark."""
        recorder = self._recorder
        if not (self.inside and isinstance(name, str)):
            if not recorder.on:
                return
            raise TimerError(f"next({checks.checked_name(name)!r}) came outside the block of timer {self._name!r}.")
        try:
            if self.run is not None and self.run.open:
                recorder.stop(self.run, self)
            self.run = None
            recorder.start(name, self._backend, self._target, self._numbered, self)
        finally:
            if self.shared is not None:
                unused, self.shared = self.shared, None
                unused.release()

    def add_quantity(self, quantity: float) -> None:
        """Add bytes, items or iterations to the current stage."""
        if not self.inside and self._recorder.on:
            raise TimerError(f"add_quantity() came outside the block of timer {self._name!r}. Call it inside.")
        if self.run is not None:
            self.run.quantity += checks.checked_amount(quantity, "quantity", self.run.node.timer.name)
            self.run.detailed = True

    def __call__(self, function: F) -> F:
        return decorate(self, function)
