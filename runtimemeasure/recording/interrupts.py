"""Keeping a scope's bookkeeping whole under Ctrl-C.

Python delivers a pending Ctrl-C on entry to a function, before any `try` in it can apply. After
`with timer: a @ b`, that function is `__exit__`, and the timer would stay open for good.
"""

from __future__ import annotations

import dis
from collections.abc import Callable
from typing import Any, TypeVar

F = TypeVar("F", bound=Callable[..., Any])

# The argument of RESUME that means "after an await", where Python does not look for signals.
_AFTER_AWAIT = 3


def entered_quietly(function: F) -> F:
    """Put off Ctrl-C, and thread switches, until the function's first call or loop."""
    code = bytearray(function.__code__.co_code)
    code[code[::2].index(dis.opmap["RESUME"]) * 2 + 1] = _AFTER_AWAIT
    function.__code__ = function.__code__.replace(co_code=bytes(code))
    return function
