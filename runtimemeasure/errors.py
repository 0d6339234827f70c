"""The one error and the one warning that users meet."""


class TimerError(Exception):
    """A timer or report was misused. The message names the remedy; nothing measured is lost."""


class TimerWarning(UserWarning):
    """Some runs are missing from the figures. The message says which and why."""
