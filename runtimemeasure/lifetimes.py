"""Keeping an object no longer than others do, or for ever."""

from __future__ import annotations

import weakref
from typing import TypeVar

_SWEEP_EVERY = 256

K = TypeVar("K")
C = TypeVar("C")


def remember(clocks: dict[K, weakref.ref[C]], key: K, clock: C) -> C:
    """Keep a clock weakly, for `clocks.get(key, gone)()`. WeakValueDictionary is several times slower."""
    if key not in clocks and len(clocks) % _SWEEP_EVERY == 0:
        for other, reference in clocks.copy().items():
            if reference() is None:
                clocks.pop(other, None)
    clocks[key] = weakref.ref(clock)
    return clock


def gone() -> None:
    """Stands in for the reference to an object that was never made."""


def keep_forever(value: object) -> None:
    """Keep a driver object whose destructor could hang or complain, even at interpreter exit."""
    import ctypes

    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
