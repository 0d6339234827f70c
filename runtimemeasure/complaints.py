"""Telling of a failure that must not become the program's."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable

_complaints: set[str] = set()


@contextmanager
def failing_in_one_line(consequence: str = "") -> Iterator[None]:
    """Neither an import nor an exit may fail for the sake of a report. A repeated failure is told once."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, TimerError) else repr(error)
        if (line := f"runtimemeasure: {consequence}{printable(cause)}\n") not in _complaints:
            _complaints.add(line)
            with suppress(Exception):  # Standard error may be gone, or in use by the interrupted code.
                sys.stderr.write(line)
                sys.stderr.flush()
