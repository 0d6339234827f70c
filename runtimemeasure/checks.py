"""The checks on users' values."""

from __future__ import annotations

import math
import numbers
from typing import Any

from runtimemeasure.errors import TimerError

# More than any program counts to, and within the core's integers.
MOST = 1 << 62


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TimerError(f"A timer's name is a string, as in regular_timer('load'); got {name!r:.80}.")
    return name


def checked_count(value: object, what: str, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise TimerError(f"{what} must be a whole number, {least} or more; got {value!r:.80}.")
    return min(int(value), MOST)


def checked_amount(value: Any, what: str, name: object, most: float = 1e100) -> float:
    """A finite, non-negative number, as a plain float: NumPy's would overflow or lose digits."""
    # The abstract class alone takes longer than a whole run.
    if isinstance(value, (int, float)) or isinstance(value, numbers.Real):  # noqa: SIM101
        try:
            amount = float(value)
        except OverflowError:
            amount = math.inf
        if 0 <= amount <= most:
            return amount
    raise TimerError(f"Timer {name!r}: {what} must be a finite number from 0 to {most:g}; got {value!r:.80}.")


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or not 0 <= float(timeout) <= math.inf:
        raise TimerError(f"timeout must be seconds, 0 or more, or None; got {timeout!r:.80}.")
    return float(timeout)
