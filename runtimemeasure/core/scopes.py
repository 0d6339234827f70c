"""A timer as a `with` block or a decorator."""

from __future__ import annotations

import operator
from collections.abc import Callable
from typing import Any, Self, TypeVar

from runtimemeasure import checks, native
from runtimemeasure.backends.registry import Backend
from runtimemeasure.core import decorating
from runtimemeasure.core.blocks import Block
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run
from runtimemeasure.errors import TimerError

F = TypeVar("F", bound=Callable[..., Any])

_NO_QUANTITY = 0
_compiler: Any = None
_call_beside_compiler: Any = None


def make_way_for(compiler: Callable[[], object], call: Callable[..., Any]) -> None:
    """Route decorated calls through `call` while `compiler()` is not None, so Dynamo skips the timer."""
    global _compiler, _call_beside_compiler
    _compiler, _call_beside_compiler = compiler, call


class Scope(Block):
    """A timer around a block or a function."""

    run: Run | None
    _continues: bool
    _finished_kind: type | None  # The class of the latest result that held no work still to come.
    is_compiling: Callable[[], bool] | None  # Set once torch.compile has traced it as a decorator.

    def describe(
        self, recorder: Recorder, name: Any, backend: Backend, target: object, numbered: bool, quantity: float
    ) -> Self:
        self.prepare(recorder)
        self._name, self._backend, self._target = name, backend, target
        self._numbered, self._quantity = numbered, quantity
        return self

    def copy(self) -> Self:
        copy = self.named(self._name)
        copy._continues = self._continues
        return copy  # type: ignore[return-value]

    def named(self, name: str) -> Scope:
        return Scope().describe(
            self._recorder, name, self._backend, self._target, self._numbered, self._quantity
        )

    def continuing(self) -> Scope:
        """The same timer, for runs that carry on a call and so add no call and no quantity."""
        scope = self.named(self._name)
        scope._continues, scope._quantity = True, _NO_QUANTITY
        return scope

    def _new_run(self, quantity: float) -> Run | None:
        """None if a start would have nothing to do."""
        recorder = self._recorder
        if recorder.quiet and not recorder.on and not recorder.is_for_later(self._backend, self._target):
            recorder.skipped = True
            return None
        run = recorder.new_run()
        run.scoped, run.open, run.detailed = True, False, False
        if self._continues:
            run.extra_calls, run.detailed = -1.0, True
        if quantity is not _NO_QUANTITY and recorder.enabled:
            run.quantity, run.detailed = checks.checked_amount(quantity, "quantity", self._name), True
        return run

    def _start(self, name: str, run: Run | None) -> None:
        self.run = run
        if run is not None:
            if self.frame is not None:
                run.frame, run.detailed = self.frame, True
            self._recorder.start(name, self._backend, self._target, self._numbered, run)

    def begin(self) -> None:
        self._start(self._name, self._new_run(self._quantity))

    def end(self) -> None:
        run = self.run
        if run is not None and run.open:
            self._recorder.stop(run, None)
        self.run = None

    def is_compiled_away(self) -> bool:
        return self.is_compiling is not None and self.is_compiling()

    def call(
        self,
        function: Callable[..., Any],
        args: tuple[Any, ...],
        kwargs: dict[str, Any],
        follows: bool = True,
    ) -> Any:
        """Time a call. Its state stays here, so any number can be under way."""
        if self.is_compiling is not None and self.is_compiling():
            return function(*args, **kwargs)
        if _compiler is not None and _compiler() is not None:
            return _call_beside_compiler(self, function, args, kwargs, follows)
        run, recorder = self._new_run(self._quantity), self._recorder
        try:
            try:
                if run is not None:
                    recorder.start(self._name, self._backend, self._target, self._numbered, run)
                result = function(*args, **kwargs) if kwargs else function(*args)
                if (
                    type(result) is self._finished_kind
                    or run is None
                    or not follows
                    or not run.open
                    or run.repeat
                ):
                    return result
                return self._follow(run, result)
            finally:
                if run is not None and run.open:
                    recorder.stop(run, None)
        finally:
            if run is not None and run.open:  # Ctrl-C came as the stop began.
                recorder.stop(run, None)

    def _follow(self, run: Run, result: Any) -> object:
        """Time the work that a call has left to its result, or drop the run."""
        kind: Any = type(result)
        if not decorating.may_be_lazy(kind):
            self._finished_kind = kind
            return result
        if (followed := decorating.follow(self, result)) is None:
            run.cause, run.detailed = decorating.RETURNED_EARLY, True
        return result if followed is None else followed

    def next(self, name: str) -> None:
        """End this stage and begin its sibling `name`, on one shared mark."""
        recorder = self._recorder
        if not (self.inside and isinstance(name, str)):
            if not recorder.on:
                return
            raise TimerError(
                f"next({checks.checked_name(name)!r}) came outside the block of timer {self._name!r}."
            )
        run = self._new_run(_NO_QUANTITY)
        try:
            if self.run is not None and self.run.open:
                recorder.stop(self.run, run)
            self._start(name, run)
        finally:
            if run is not None and not run.open and run.span is not None:
                run.span.release()

    def add_quantity(self, quantity: float) -> None:
        """Add bytes, items or iterations to the current stage."""
        if not self.inside and self._recorder.on:
            raise TimerError(
                f"add_quantity() came outside the block of timer {self._name!r}. Call it inside."
            )
        if self.run is not None and self.run.open:
            self.run.quantity += checks.checked_amount(quantity, "quantity", self.run.node.timer.name)
            self.run.detailed = True

    def __call__(self, function: F) -> F:
        return decorating.decorate(self, function)  # type: ignore[no-any-return]

    def __reduce__(self) -> tuple[Any, ...]:
        # A queue or stream means nothing in another process, so a private manager, which is off, takes over.
        owner, word = self._recorder.owner, self._backend.word
        if self._target is not None:
            return operator.methodcaller("regular_timer", self._name), (type(owner).isolated(),)
        make = operator.methodcaller(
            f"{word}_timer", self._name, numbered=self._numbered, quantity=self._quantity
        )
        return make, (owner,)


native.start_at_zero(Scope)
