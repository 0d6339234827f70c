"""Writing one process's report to its own files, from any thread or a signal handler."""

from __future__ import annotations

import os
from contextlib import suppress

from runtimemeasure import identity
from runtimemeasure.complaints import failing_in_one_line
from runtimemeasure.errors import TimerError
from runtimemeasure.processes import native
from runtimemeasure.processes.ending import Reporter, last_report, saved_reports
from runtimemeasure.processes.naming import OwnFile
from runtimemeasure.report import Report

_DEVICE_TIMEOUT_IN_HASTE_S = 1.0
_LONGEST_WRITE_S = 60.0
_NOT_SAVED = "Nothing was saved. "


class Saver:
    """No error leaves a save, and nothing is written after the last one."""

    def __init__(self, source: Reporter) -> None:
        self._source = source
        self._files: dict[str, OwnFile] = {}
        # An exported variable also reaches the programs that only read these.
        self._exported: set[str] = set()
        # Not held while reading, which may wait for a thread that a signal has interrupted.
        self._writing = native.thread.RLock()
        self.is_finishing = self.is_closed = False

    @property
    def outputs(self) -> list[str]:
        return list(self._files)

    def add(self, output: str, is_exported: bool) -> None:
        if output not in self._files:
            self._files[output] = OwnFile(output)
        (self._exported.add if is_exported else self._exported.discard)(output)

    def for_forked_child(self) -> Saver:
        saver = Saver(self._source)
        for output in self._files:
            saver.add(output, output in self._exported)
        return saver

    def save(self, *, last: bool) -> None:
        """Save what has finished, without waiting for a device."""
        with failing_in_one_line(_NOT_SAVED):
            self._write(self._source._report_quietly(0), last)

    def save_in_haste(self) -> None:
        """Save at once, in case no time is left, and again once the devices have finished or stalled."""
        with failing_in_one_line(_NOT_SAVED):
            report = self._source._report_quietly(0)
            is_whole = not any(m.pending for m in report.values())
            self._write(report, last=is_whole)
            if not is_whole:
                self._write(self._source._report_quietly(_DEVICE_TIMEOUT_IN_HASTE_S), last=True)

    def finish(self, wait: bool) -> None:
        """The last save of a process that ends by itself. Ctrl-C cuts the wait for the devices short."""
        self.is_finishing = True
        try:
            with suppress(KeyboardInterrupt), failing_in_one_line(_NOT_SAVED):
                if wait and not self.is_closed:
                    saved_reports[self._source] = report = last_report(self._source)
                    self._write(report, last=True)
            if not self.is_closed:
                self.save(last=True)
        finally:
            self.close()

    def close(self) -> None:
        self.is_closed = True
        for file in list(self._files.values()):
            file.release()

    def _write(self, report: Report, last: bool) -> None:
        is_locked = self._writing.acquire(timeout=_LONGEST_WRITE_S)
        try:
            if self.is_closed:
                return
            for output, file in list(self._files.items()):
                with failing_in_one_line():
                    has_news = report or report.steps_seen or file.path
                    if has_news or (last and self._wants_empty_report(output)):
                        report.save(file.choose_path())
            if last:
                self.close()
        finally:
            if is_locked:
                self._writing.release()

    def _wants_empty_report(self, output: str) -> bool:
        if identity.is_child():
            return False
        file = self._files[output]
        usual = file.usual_path()
        if output in self._exported and identity.rank() is None and os.path.exists(usual):
            raise TimerError(f"Nothing was recorded, so {str(usual)!r} is left as it was.")
        return file.choose_path() == usual
