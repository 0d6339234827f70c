"""Calling the CUDA driver.

Compiled, the calls that runs make go straight to their addresses. Uncompiled, they use
ctypes like the rest, at the end of this file.
"""

from __future__ import annotations

import contextlib
import ctypes
import math
import os
from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.errors import TimerError
from runtimemeasure.native import IS_COMPILED

if TYPE_CHECKING:  # Cython reads this too.
    import cython
    from cython.cimports.runtimemeasure.backends.cuda.signatures import (
        Asking,
        Exchanging,
        Querying,
        Recording,
        Timing,
    )

NOT_INITIALISED, NOT_READY = 3, 600
_RELAXED = 2
_NAN = math.nan
_Word, _Answer, _Milliseconds = ctypes.c_void_p, ctypes.c_size_t * 1, ctypes.c_float * 1
_NO_DEVICE = "No CUDA device can be used (%s). It takes NVIDIA's driver for CUDA 12 or later."


class CudaError(Unreadable):
    def __init__(self, status: int) -> None:
        name = ctypes.c_char_p()
        Function("cuGetErrorName", 2).call(status, ctypes.byref(name))
        super().__init__(f"CUDA reported: {(name.value or b'error %d' % status).decode()}")
        self.status = status


class Function:
    """Each argument is passed as one machine word, which suits handles, pointers and whole numbers alike."""

    def __init__(self, name: str, arguments: int, library: Any = None) -> None:
        self.call, self.call_as_is = (library or _library)[name], (library or _library)[name]
        self.call.argtypes = [ctypes.c_void_p] * arguments
        self.address = ctypes.cast(self.call, ctypes.c_void_p).value or 0


def call(name: str, *arguments: Any) -> None:
    function = _functions.get(name) or _functions.setdefault(name, Function(name, len(arguments)))
    if status := function.call(*arguments):
        raise CudaError(status)


def make(name: str, *arguments: Any) -> int:
    """Call a function whose first argument receives its result."""
    result = ctypes.c_size_t()
    call(name, ctypes.byref(result), *arguments)
    return result.value


@contextlib.contextmanager
def sparing_captures() -> Iterator[None]:
    """Allocating or querying would destroy any thread's global-mode graph capture, but for this."""
    mode = ctypes.c_int(_RELAXED)
    pointer = ctypes.byref(mode)
    try:
        _EXCHANGE_MODE.call(pointer)
        yield
    finally:
        if mode.value != _RELAXED:  # Ctrl-C may have come before the exchange.
            _EXCHANGE_MODE.call(pointer)


def ask(function: Function, handle: int) -> int:
    """Call a function that says something of a handle. An error comes back as its negated status."""
    answer = 0
    status = cython.cast(Asking, function.address)(handle, cython.address(answer))
    return -status if status else answer


def is_busy(stream: int) -> bool:
    """Whether a stream that is not capturing has work. It is quick, as a short kernel is soon done."""
    mode = _RELAXED
    exchange = cython.cast(Exchanging, _EXCHANGE_MODE.address)
    query = cython.cast(Querying, _QUERY.address)
    exchange(cython.address(mode))
    with cython.nogil:  # It blocks for as long as another thread is blocked on this stream.
        status = query(stream)
    exchange(cython.address(mode))
    return status == NOT_READY  # type: ignore[no-any-return]


def record(event: int, stream: int) -> None:
    function = cython.cast(Recording, _RECORD.address)
    with cython.nogil:  # The driver blocks once a stream has about a thousand commands.
        status = function(event, stream)
    if status:
        raise CudaError(status)


def elapsed_ms(start: int, stop: int) -> float:
    """NaN until both have finished. Unlike a query, this leaves every graph capture whole."""
    ms = 0.0
    status = cython.cast(Timing, _ELAPSED.address)(cython.address(ms), start, stop)
    return _unless_failed(status, ms)


def _unless_failed(status: int, ms: float) -> float:
    if status and status != NOT_READY:
        raise CudaError(status)
    return _NAN if status else ms


def _ask_by_ctypes(function: Function, handle: int) -> int:
    answer = _Answer()
    return -function.call_as_is(_Word(handle) if handle else None, answer) or answer[0]


def _record_by_ctypes(event: int, stream: int) -> None:
    if status := _RECORD.call_as_is(_Word(event), _Word(stream) if stream else None):
        raise CudaError(status)


def _is_busy_by_ctypes(stream: int) -> bool:
    with sparing_captures():
        return bool(_QUERY.call(stream) == NOT_READY)


def _elapsed_by_ctypes(start: int, stop: int) -> float:
    ms = _Milliseconds()
    return _unless_failed(_ELAPSED.call_as_is(ms, _Word(start), _Word(stop)), ms[0])


def initialise() -> None:
    """After this, a forked child cannot use CUDA. So it waits until the program times a stream."""
    try:
        call("cuInit", 0)
    except CudaError as error:
        raise TimerError(_NO_DEVICE % error) from None


_functions: dict[str, Function] = {}
try:
    _library: Any = ctypes.CDLL("nvcuda.dll" if os.name == "nt" else "libcuda.so.1")
    CONTEXT_ID = Function("cuCtxGetId", 2)
except (OSError, AttributeError) as error:
    raise TimerError(_NO_DEVICE % error) from None
_EXCHANGE_MODE, _QUERY = Function("cuThreadExchangeStreamCaptureMode", 1), Function("cuStreamQuery", 1)
IS_CAPTURING = Function("cuStreamIsCapturing", 2)
_RECORD = Function("cuEventRecord", 2)
_ELAPSED = Function("cuEventElapsedTime" + "_v2" * hasattr(_library, "cuEventElapsedTime_v2"), 3)

if not IS_COMPILED:
    globals().update(
        ask=_ask_by_ctypes,
        is_busy=_is_busy_by_ctypes,
        elapsed_ms=_elapsed_by_ctypes,
        record=_record_by_ctypes,
    )
