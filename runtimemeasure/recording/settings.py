"""What `configure` and `define` set, and the checks on users' values."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any

from runtimemeasure.errors import TimerError
from runtimemeasure.optional import require

# The defaults of `calls` and `quantity`. Anything else, even if equal, is checked before it is used.
ONE, ZERO = 1, 0

# Thirty thousand years. Anything longer is a mistake, and its square could overflow.
_LONGEST_MS = 1e15


@dataclass(slots=True)
class Settings:
    warmup_runs: int = 0
    warmup_steps: int = 0
    fence: bool = False
    verbose: bool = False
    # The nvtx module, while timers are mirrored to it.
    nvtx: Any = None

    def change(
        self,
        warmup_runs: int | None,
        warmup_steps: int | None,
        fence: bool | None,
        verbose: bool | None,
        nvtx: bool | None,
    ) -> None:
        """Set what is not None, or nothing if any value is bad."""
        self.warmup_runs, self.warmup_steps, self.fence, self.verbose, self.nvtx = (
            self.warmup_runs if warmup_runs is None else checked_count(warmup_runs, "warmup_runs"),
            self.warmup_steps if warmup_steps is None else checked_count(warmup_steps, "warmup_steps"),
            self.fence if fence is None else bool(fence),
            self.verbose if verbose is None else bool(verbose),
            self.nvtx if nvtx is None else nvtx and require("nvtx", "configure(nvtx=True)", "nvtx"),
        )


@dataclass(frozen=True, slots=True)
class Definition:
    family: str | None = None
    unit: str | None = None
    level: int | None = None
    warmup_runs: int | None = None

    def changed(self, name: str, **values: Any) -> Definition:
        named = {key: value for key, value in values.items() if value is not None}
        for key, value in named.items():
            if key in ("level", "warmup_runs"):
                named[key] = checked_count(value, f"Timer {name!r}: {key}")
            elif not isinstance(value, str):
                raise TimerError(f"Timer {name!r}: {key} must be a string; got {value!r:.80}.")
        return replace(self, **named)


UNDEFINED = Definition()


def checked_name(name: object) -> str:
    if not isinstance(name, str):
        raise TimerError(f"A timer's name is a string, as in regular_timer('load'); got {name!r:.80}.")
    return name


def checked_count(value: object, what: str, least: int = 0) -> int:
    if not isinstance(value, numbers.Integral) or int(value) < least:
        raise TimerError(f"{what} must be a whole number, {least} or more; got {value!r:.80}.")
    return int(value)


def checked_amount(value: Any, what: str, name: object, most: float = 1e100) -> float:
    """A finite, non-negative number, as a plain int or float: NumPy's would overflow or lose digits."""
    if type(value) is not int and type(value) is not float:
        if isinstance(value, numbers.Integral):
            return checked_amount(int(value), what, name, most)
        if isinstance(value, numbers.Real):
            return checked_amount(float(value), what, name, most)
    elif 0 <= value <= most:
        return value
    raise TimerError(f"Timer {name!r}: {what} must be a finite number from 0 to {most:g}; got {value!r:.80}.")


def checked_duration(value: object, name: object) -> float:
    return float(checked_amount(value, "duration_ms", name, _LONGEST_MS))


def checked_timeout(timeout: object) -> float | None:
    if timeout is None:
        return None
    if not isinstance(timeout, numbers.Real) or not 0 <= float(timeout) <= math.inf:
        raise TimerError(f"timeout must be seconds, 0 or more, or None; got {timeout!r:.80}.")
    return float(timeout)
