"""What a timer asks the interpreter: the time, and who is calling.

Compiled, these functions use CPython's C API. Uncompiled, built-ins take their place, at the end.
"""

from __future__ import annotations

import contextvars
import gc
import importlib.util
import itertools
import operator
import sys
from _thread import get_ident
from collections.abc import Callable
from importlib.machinery import BuiltinImporter, ModuleSpec
from types import FrameType, MethodDescriptorType
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:  # Cython reads these too.
    import cython
    from cython.cimports.cpython.time import perf_counter_ns
    from cython.cimports.runtimemeasure import interpreter

IS_COMPILED = not __file__.endswith((".py", ".pyc"))
BUILD = "compiled" if IS_COMPILED else "uncompiled"


def private_copy(name: str) -> Any:
    """A built-in module as it was made, which a program that patches or freezes its own does not reach."""
    module = importlib.util.module_from_spec(ModuleSpec(name, BuiltinImporter))  # type: ignore[arg-type]
    BuiltinImporter.exec_module(module)
    return module


real_time = private_copy("time")
_test_clock: Callable[[], float] | None = None
# The token that `set` returns refers to the current context, which no public call gives.
_mark = contextvars.ContextVar("runtimemeasure", default=False)
_tokens = map(_mark.set, itertools.repeat(True))
_contexts = map(operator.itemgetter(0), map(gc.get_referents, _tokens))
# Python 3.11 may run a finaliser in the middle of `set`, and crashes if that sets a variable too.
_COLLECTS_IN_SET = sys.version_info < (3, 12)


def now() -> float:
    """Seconds, as `time.perf_counter` counts them."""
    return perf_counter_ns() * 1e-9 if _test_clock is None else _test_clock()


def use_clock(clock: Callable[[], float] | None) -> None:
    """Put a test's clock behind `now`, or with None the real one."""
    global _test_clock
    _test_clock = clock
    if not IS_COMPILED:
        globals().update(now=clock or real_time.perf_counter)


def thread_id() -> int:
    return interpreter.PyThreadState_Get().thread_id  # type: ignore[no-any-return]


def context() -> object:
    """The current `contextvars.Context` itself, not a copy."""
    current = interpreter.PyThreadState_Get().context
    return cython.cast(object, current) if current else _context_by_token()


def _context_by_token() -> object:
    if not _mark.get():  # Setting it again changes nothing, so that needs no guard.
        set_in_context(_mark, True)
    return next(_contexts)


def set_in_context(variable: contextvars.ContextVar[Any], value: object) -> None:
    holds_off = _COLLECTS_IN_SET and gc.isenabled()
    try:
        if holds_off:
            gc.disable()
        variable.set(value)
    finally:
        if holds_off:
            gc.enable()


def caller(calls_deep: int) -> FrameType | None:
    """The frame that called into the core, so many calls up. It may be None where no generator is running."""
    state = interpreter.PyThreadState_Get()
    # A running generator or coroutine puts its own exception state on top of the thread's.
    if state.exc_info == cython.address(state.exc_state):
        return None
    frame = interpreter.PyEval_GetFrame()  # Compiled calls have no frames to count.
    return cython.cast(object, frame) if frame else None


def references(value: object) -> int:
    """Compiled only. An object that no one else refers to is quicker to reuse than to replace."""
    return interpreter.Py_REFCNT(value)  # type: ignore[no-any-return]


def adopt_methods(cls: type, base: type) -> None:
    """Make a compiled base's methods `cls`'s own, as CPython is slow to call inherited ones."""
    for name, method in vars(base).items() if IS_COMPILED else ():
        if isinstance(method, MethodDescriptorType) and not name.startswith("_"):
            definition = cython.cast(interpreter.MethodPointer, method).d_method
            setattr(
                cls,
                name,
                interpreter.PyDescr_NewMethod(cython.cast(interpreter.TypePointer, cls), definition),
            )


def start_at_zero(cls: type) -> None:
    """Give a class's annotated attributes the defaults that a compiled class has."""
    if not IS_COMPILED:
        for name, kind in cls.__annotations__.items():
            setattr(cls, name, {"float": 0.0, "int": 0, "bool": False}.get(kind))


if not IS_COMPILED:
    globals().update(thread_id=get_ident, caller=sys._getframe)
    globals().update(context=_context_by_token if _COLLECTS_IN_SET else _contexts.__next__)
    use_clock(None)
