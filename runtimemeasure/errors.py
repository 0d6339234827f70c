"""The one error and the one warning that users meet."""

from __future__ import annotations

import sys
import warnings
from types import FrameType


class TimerError(Exception):
    """A timer or report was misused. The message names the remedy; nothing measured is lost."""


class TimerWarning(UserWarning):
    """Some runs are missing from the figures. The message says which and why."""


def warn(message: str) -> None:
    """Issue a TimerWarning at the user's own line."""
    frame: FrameType | None = sys._getframe()
    level = 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("runtimemeasure."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TimerWarning, stacklevel=level)


def without_warnings() -> warnings.catch_warnings[None]:
    """For a report that names its dropped and pending runs itself, and must not be lost to `-W error`."""
    return warnings.catch_warnings(action="ignore", category=TimerWarning)
