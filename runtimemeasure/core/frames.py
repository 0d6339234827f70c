"""Which generator or coroutine holds a run. That is how interleaving is told from nesting."""

from __future__ import annotations

import gc
from types import FrameType

# The flags of code objects. `inspect` has them, and takes longer to import than all the core.
_GENERATOR, _COROUTINE, _ASYNC_GENERATOR = 0x20, 0x80, 0x200
_RESUMABLE = _GENERATOR | _COROUTINE | _ASYNC_GENERATOR
# Functions that enter or leave a block on behalf of their caller.
_HELPERS = frozenset(
    ("__enter__", "__aenter__", "enter_context", "enter_async_context", "__exit__", "__aexit__")
)
_plain_code: object = None


def holder(frame: FrameType | None) -> FrameType | None:
    """The generator or coroutine whose block `frame` is entering or leaving. None in a plain function."""
    global _plain_code
    while frame is not None:
        code = frame.f_code
        if code is _plain_code:
            break
        if code.co_name not in _HELPERS:
            if not code.co_flags & _RESUMABLE:
                _plain_code = code  # A loop comes here again and again.
                break
            # The generator behind a `contextmanager` is suspended for the whole of its caller's block.
            driver = frame.f_back
            if driver is None or driver.f_code.co_name not in _HELPERS:
                return frame
        frame = frame.f_back
    return None


def is_suspended(frame: FrameType) -> bool:
    # A running frame has a caller, and CPython gives a frame to the garbage collector once it has finished.
    return frame.f_back is None and not gc.is_tracked(frame)


def is_coroutine(frame: FrameType) -> bool:
    return bool(frame.f_code.co_flags & _COROUTINE)
