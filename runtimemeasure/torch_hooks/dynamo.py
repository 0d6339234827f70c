"""Timers that compile to nothing.

Dynamo makes a variable of each object that traced code reads. Ours get variables whose timer calls do
nothing, and whose guards look only at types, so that no name, scope or switch causes a recompile.
"""

from __future__ import annotations

import sys
from collections.abc import Iterator
from pathlib import Path
from types import BuiltinMethodType, CodeType, FunctionType, MethodType
from typing import Any, Self

from torch import nn
from torch._C._dynamo.eval_frame import get_eval_frame_callback, set_eval_frame
from torch._dynamo import trace_rules
from torch._dynamo.eval_frame import skip_code
from torch._dynamo.guards import GuardBuilder, install_guard
from torch._dynamo.source import AttrSource, LocalSource
from torch._dynamo.variables.base import VariableTracker
from torch._dynamo.variables.builder import VariableBuilder
from torch._dynamo.variables.constant import ConstantVariable
from torch._dynamo.variables.ctx_manager import ContextWrappingVariable
from torch._dynamo.variables.functions import UserMethodVariable
from torch._dynamo.variables.lazy import LazyVariableTracker
from torch._dynamo.variables.misc import GetAttrVariable, LambdaVariable
from torch._dynamo.variables.user_defined import UserDefinedObjectVariable

from runtimemeasure.core import decorating
from runtimemeasure.core.blocks import Block
from runtimemeasure.core.scopes import Scope, make_way_for
from runtimemeasure.core.timers import Timers
from runtimemeasure.manager import RuntimeMeasurementsManager, _private_manager
from runtimemeasure.torch_hooks.backward import Call
from runtimemeasure.torch_hooks.modules import TimedCall, timers_of
from runtimemeasure.torch_hooks.notice import note

_SCOPES = {"regular_timer", "cl_timer", "cuda_timer"}
_TIMER_CALLS = {name for name in vars(Timers) if name[0] != "_"}
_BLOCKS = {"paused", "step"}
_QUESTIONS = {"is_enabled", "is_running"}
_MARKS = {"pause", "resume", "start_step", "end_step"}
_ERASED = _TIMER_CALLS | _BLOCKS | _QUESTIONS | _MARKS | {"steps"}


def is_compiling() -> bool:
    """Whether this thread is inside `torch.compile`, in a stretch between its graphs."""
    return get_eval_frame_callback() is not None


class AbsentBlock:
    """What a block is at run time, where a graph break divides it. `key` is its manager's."""

    def __init__(self, key: str) -> None:
        self.key = key

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        pass

    def __call__(self, function: object) -> object:
        return function

    def next(self, name: str) -> None:
        note(_private_manager(self.key), repr(name))

    def add_quantity(self, quantity: float) -> None:
        pass


def _peek(variable: Any) -> object:
    """A variable's value if it is known, without the guard that reading it would add."""
    if issubclass(type(variable), LazyVariableTracker) and not variable.is_realized():
        return variable.peek_value()
    return variable.as_python_constant() if variable.is_python_constant() else None


def _label(name: object) -> str:
    return repr(name) if isinstance(name, str) else "a timer with a computed name"


def _decorated(manager: RuntimeMeasurementsManager, name: object, function: Any) -> Any:
    note(manager, _label(name or (hasattr(function, "get_name") and function.get_name())))
    return function


def _erase_decorator(scope: Scope) -> None:
    note(scope._recorder.owner, _label(scope._name))
    scope.is_compiling = is_compiling  # If its function breaks the graph, Dynamo really calls the wrapper.


class _Erased:
    """A variable whose `erased` methods reach `call_method`, however they are looked up."""

    erased: set[str]
    source: Any

    def var_getattr(self, tx: Any, name: str) -> Any:
        if name in self.erased:
            return GetAttrVariable(self, name, source=self.source and AttrSource(self.source, name))  # type: ignore[arg-type]
        return super().var_getattr(tx, name)  # type: ignore[misc]


class _ManagerVariable(_Erased, UserDefinedObjectVariable):
    erased = _ERASED

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name not in _ERASED:
            return super().call_method(tx, name, args, kwargs)
        manager: Any = self.value
        first = args[0] if args else kwargs.get("name", kwargs.get("iterable"))
        if name in _QUESTIONS:
            return ConstantVariable.create(False)
        if name in _SCOPES:
            value = None if first is None else _peek(first)
            if first is not None and not isinstance(value, str) and hasattr(first, "get_code"):
                return _decorated(manager, None, first)
            return _BlockVariable(manager, _label(value), value)
        if name in _BLOCKS:
            return _BlockVariable(manager, f"{name}()")
        note(manager, _label(_peek(first)) if name in _TIMER_CALLS else f"{name}()")
        if name == "steps":
            return VariableTracker.build(tx, iter).call_function(tx, [first], {})
        # Dynamo may give up on the rest of the function, and then the call that ends this one is real.
        manager._recorder.skipped |= name.startswith("start_") and name in _TIMER_CALLS
        manager._steps.skipped |= name == "start_step"
        manager._paused_in_parent |= name == "pause"
        return ConstantVariable.create(None)


class _BlockVariable(_Erased, ContextWrappingVariable):
    """A scope, pause or step. Unlike a user-defined context manager, it lets a graph break inside it."""

    erased = {"next", "add_quantity", "call", "is_compiled_away", "__enter__", "__exit__"}  # noqa: RUF012
    _nonvar_fields = {"manager", "label", "name", "scope", *ContextWrappingVariable._nonvar_fields}  # noqa: RUF012

    def __init__(
        self, manager: Any, label: str = "", name: object = None, scope: Scope | None = None, **options: Any
    ) -> None:
        super().__init__(**{"target_values": (manager._key,), **options})
        self.manager, self.label, self.name, self.scope = manager, label, name, scope

    def module_name(self) -> str:
        return __name__

    def fn_name(self) -> str:
        return AbsentBlock.__name__

    def python_type(self) -> type:
        return AbsentBlock

    def enter(self, tx: Any) -> Any:
        if self.label:
            note(self.manager, self.label)
        return self

    def exit(self, tx: Any, *args: Any) -> Any:
        return ConstantVariable.create(None)

    def call_function(self, tx: Any, args: Any, kwargs: Any) -> Any:
        return _decorated(self.manager, self.name, args[0])

    def call_method(self, tx: Any, name: str, args: Any, kwargs: Any) -> Any:
        if name not in self.erased:
            return super().call_method(tx, name, args, kwargs)
        if name == "__enter__":
            return self.enter(tx)
        if name == "next":
            note(self.manager, _label(_peek(args[0] if args else kwargs["name"])))
        if name not in ("call", "is_compiled_away"):
            return ConstantVariable.create(None)
        if self.scope is not None:
            _erase_decorator(self.scope)
        if name == "is_compiled_away":
            return ConstantVariable.create(True)
        return args[0].call_function(tx, args[1].unpack_var_sequence(tx), args[2].keys_as_python_constant())


def _variable_for(builder: Any, value: Any) -> Any:
    """None for an object that is not ours. An object's own `__class__` or `__getattr__` is never run."""
    kind, source = type(value), builder.source

    def part(name: str) -> Any:
        return VariableBuilder(builder.tx, AttrSource(source, name))(getattr(value, name))

    if issubclass(kind, nn.Module):
        # The module whose `forward` is being compiled was called in the ordinary way, and so is timed.
        if not (isinstance(source, LocalSource) and source.local_name == "self"):
            for timer in timers_of(value):
                if not timer.manager.is_running(timer.name):
                    note(timer.manager, repr(timer.name))
        return None
    if kind is TimedCall:
        return ConstantVariable.create(None) if value.inner is None else part("inner")
    if value is AbsentBlock:
        builder.install_guards(GuardBuilder.ID_MATCH)
        return LambdaVariable(lambda key: _BlockVariable(_private_manager(str(_peek(key)))))
    if kind in (MethodType, BuiltinMethodType):
        owner = type(value.__self__)
        if owner is Call:  # Compiled autograd traces hooks.
            return LambdaVariable(lambda *gradients: ConstantVariable.create(None))
        if (
            issubclass(owner, (Timers, Block, AbsentBlock))
            and value.__name__ in _ERASED | _BlockVariable.erased
        ):
            install_guard(AttrSource(source, "__name__").make_guard(GuardBuilder.CONSTANT_MATCH))
            return GetAttrVariable(part("__self__"), value.__name__, source=source)
        return None
    if not issubclass(kind, (RuntimeMeasurementsManager, Block, AbsentBlock, decorating.TimedCallable)):
        return None
    builder.install_guards(GuardBuilder.TYPE_MATCH)
    if issubclass(kind, RuntimeMeasurementsManager):
        return _ManagerVariable(value, source=source)
    if kind is decorating.TimedCallable:
        _erase_decorator(value._timer_scope)
        return part("__wrapped__")
    if kind is AbsentBlock:
        return _BlockVariable(_private_manager(value.key), source=source)
    if kind is Scope:
        return _BlockVariable(value._recorder.owner, _label(value._name), value._name, value, source=source)
    word = "paused()" if kind.__name__ == "PauseBlock" else "step()"
    return _BlockVariable(value._recorder.owner, word, source=source)


def _codes_in(value: object) -> Iterator[CodeType]:
    if isinstance(value, CodeType):
        yield value
    parts: Any = ()
    if isinstance(value, CodeType):
        parts = value.co_consts
    elif getattr(value, "__module__", None) == decorating.__name__:
        parts = [value.__code__] if isinstance(value, FunctionType) else vars(value).values()
    for part in parts:
        yield from _codes_in(part)


def _leave_our_frames_alone() -> None:
    """A decorator's wrapper is traced through, but never compiled as a frame. The rest is not even traced."""
    package = Path(str(sys.modules["runtimemeasure"].__file__)).parent
    trace_rules.SKIP_DIRS.extend(
        path.as_posix() for path in package.rglob("*.py") if path != Path(decorating.__file__)
    )
    trace_rules._recompile_re()
    for value in vars(decorating).values():
        for code in _codes_in(value):
            skip_code(code)


def _call_beside_dynamo(scope: Scope, function: Any, args: Any, kwargs: Any, follows: bool) -> Any:
    """For a decorator directly below `torch.compile`: Dynamo sees the function, and not the start or stop."""

    def call_in_sight(*args: Any, **kwargs: Any) -> Any:
        set_eval_frame(dynamo)
        try:
            return function(*args, **kwargs)
        finally:
            set_eval_frame(None)

    dynamo = set_eval_frame(None)
    try:
        return scope.call(call_in_sight, args, kwargs, follows)
    finally:
        set_eval_frame(dynamo)


def install() -> None:
    make_way_for(get_eval_frame_callback, _call_beside_dynamo)
    _leave_our_frames_alone()
    their_wrap, their_call = VariableBuilder._wrap, UserMethodVariable.call_function

    def wrap(builder: Any, value: Any) -> Any:
        variable = _variable_for(builder, value)
        return their_wrap(builder, value) if variable is None else variable

    def call_function(method: Any, tx: Any, args: Any, kwargs: Any) -> Any:
        # PyTorch 2.11 makes the variable of a bound method that a module keeps without its builder.
        name, is_ours = method.fn.__name__, str(method.fn.__module__).startswith("runtimemeasure.")
        if is_ours and isinstance(owner := method.obj.realize(), _Erased) and name in owner.erased:
            return method.obj.call_method(tx, name, args, kwargs)
        return their_call(method, tx, args, kwargs)

    VariableBuilder._wrap = wrap  # type: ignore[method-assign, assignment]
    UserMethodVariable.call_function = call_function  # type: ignore[method-assign, assignment]
