"""The one error and the one warning that users meet."""

import inspect
import warnings


class TimerError(Exception):
    """A timer or report was misused. The message names the remedy; nothing measured is lost."""


class TimerWarning(UserWarning):
    """Some runs are missing from the figures. The message says which and why."""


def warn(message: str) -> None:
    """Issue a TimerWarning at the user's own line."""
    frame, level = inspect.currentframe(), 1
    while frame is not None and frame.f_globals.get("__name__", "").startswith("runtimemeasure."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, TimerWarning, stacklevel=level)
