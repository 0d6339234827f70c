"""What a timer asks the interpreter, by its C API where this is compiled: the time, and who is calling."""

from __future__ import annotations

import contextvars
import gc
import importlib.util
import sys
from _thread import get_ident
from collections.abc import Callable
from importlib.machinery import BuiltinImporter
from types import FrameType, SimpleNamespace
from typing import Any

try:
    import cython
except ImportError:  # Only a build needs it.
    cython = SimpleNamespace(compiled=False)  # type: ignore[assignment]

if cython.compiled:
    from cython.cimports.cpython.time import perf_counter
    from cython.cimports.runtimemeasure import interpreter

IS_COMPILED: bool = cython.compiled
BUILD = "compiled" if IS_COMPILED else "uncompiled"

# A private copy of the module, which a program that patches or freezes `time` does not reach.
real_time: Any = importlib.util.module_from_spec(BuiltinImporter.find_spec("time"))  # type: ignore[arg-type]

_real_clock: Callable[[], float] = real_time.perf_counter
_clock = _real_clock
_touch_context = contextvars.ContextVar[None]("runtimemeasure").set


def use_clock(clock: Callable[[], float] | None) -> None:
    """Put a test's clock behind `now`, or with None the real one."""
    global _clock
    _clock = clock or _real_clock


def now() -> float:
    """Seconds, as `time.perf_counter` counts them."""
    if cython.compiled and _clock is _real_clock:
        return perf_counter()  # type: ignore[no-any-return]
    return _clock()


def thread_id() -> int:
    if cython.compiled:
        return interpreter.PyThreadState_Get().thread_id  # type: ignore[no-any-return]
    return get_ident()


def context() -> object:
    """The current `contextvars.Context` itself, which no public call gives."""
    if cython.compiled and interpreter.PyThreadState_Get().context:
        return cython.cast(object, interpreter.PyThreadState_Get().context)
    return gc.get_referents(_touch_context(None))[0]


def caller(calls_deep: int) -> FrameType | None:
    """The frame that called into the core, so many calls above here. Compiled calls have no frames."""
    if cython.compiled:
        frame = interpreter.PyEval_GetFrame()
        return cython.cast(object, frame) if frame else None  # type: ignore[no-any-return]
    try:
        return sys._getframe(calls_deep + 1)
    except ValueError:  # Called straight from C, as by atexit.
        return None
