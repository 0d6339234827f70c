"""The last read of a process, which plain Python would have ended without waiting for a device."""

from __future__ import annotations

import sys
from contextlib import suppress
from typing import Protocol

from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S
from runtimemeasure.native import real_time
from runtimemeasure.report import Report

_SILENT_S = 1.0
_GATED_S = 0.2
_WAITING = (
    f"runtimemeasure: Waiting for a device, until it has finished nothing for {DEFAULT_TIMEOUT_S:g} s. "
    "Ctrl-C skips this.\n"
)

# The handles of the user events that the program has yet to set. Once it has ended, it never will.
closed_gates: set[int] = set()
# What each manager saved as it ended. A later read would count the saving as the program's time.
saved_reports: dict[object, Report] = {}


class Reporter(Protocol):
    def _report_quietly(self, timeout: float | None = ...) -> Report: ...


def last_report(source: Reporter) -> Report:
    """Wait for the devices: hardly at all if their work may never start, and never for long in silence."""
    if closed_gates:
        return source._report_quietly(_GATED_S)
    began = real_time.perf_counter()
    report = source._report_quietly(_SILENT_S)
    if real_time.perf_counter() - began < _SILENT_S:
        return report
    if any(measurement.pending for measurement in report.values()):
        with suppress(Exception):  # Standard error may be gone.
            sys.stderr.write(_WAITING)
            sys.stderr.flush()
    return source._report_quietly()
