"""The half of a manager that counts and reads. It needs NumPy, so a manager that stays off never loads it."""

from __future__ import annotations

import os
from collections.abc import Callable
from typing import Any, TypeVar, cast

from runtimemeasure import native
from runtimemeasure.checks import checked_name, checked_timeout
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.recording import machine, resetting
from runtimemeasure.recording.catching_up import catch_up
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.reading import Snapshot
from runtimemeasure.recording.replays import Replays
from runtimemeasure.recording.timeline import TimelineRecorder
from runtimemeasure.report import Report
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReadOnly, ReportData

T = TypeVar("T")


class Records:
    """Making one changes nothing, so where two threads each make one, the spare can be thrown away."""

    def __init__(self, recorder: Recorder, metadata: dict[str, Any]) -> None:
        self._recorder, self._metadata = recorder, metadata
        self._id = os.urandom(16).hex()
        self.collector = Collector(recorder)
        self._replays = Replays(self.collector)

    def exclusively(self, job: Callable[[], T]) -> T:
        """Do `job` with everything that has finished counted, and no other thread counting."""

        def collect_first() -> T:
            self.collector.collect_all()
            return job()

        return cast(T, self.collector.lock.call(collect_first))

    def begin(self) -> None:
        """Take the recorder's runs from now on, and start the wall clock."""
        self._recorder.collect, self._recorder.capture = self.collector.collect_some, self._replays.capture
        log = self.collector.book.log
        if log.origin is None:
            log.origin = native.now()

    def configure(self, settings: dict[str, object]) -> None:
        """Set attributes of the recorder. The runs that have finished are counted under the old ones."""
        recorder = self._recorder

        def change() -> None:
            for key, value in settings.items():
                setattr(recorder, key, value)
            if recorder.timeline and self.collector.book.timeline is None:
                self.collector.book.timeline = TimelineRecorder()
            recorder.has_rules = bool(recorder.warmup_runs or recorder.nvtx)
            recorder.due = 0.0

        self.exclusively(change)

    def read(
        self, timeout: float | None, name: str | None, reset: bool = False, warns: bool = True
    ) -> Report:
        """Of one name, or with None of all."""
        collector = self.collector
        # Warnings come first, so that one raised as an error loses nothing to a reset.
        catch_up(collector, name, checked_timeout(timeout), warns)
        handed_over = None

        def snapshot() -> Report:
            nonlocal handed_over
            now, was_busy = native.now(), collector.busy
            try:
                collector.busy = True  # A finaliser or a signal handler must not count meanwhile.
                data = Snapshot(collector, name, reset).report(now)
                if reset:
                    handed_over = collector.book
                    resetting.turn_to(collector, resetting.next_interval(collector, now))
            finally:
                collector.busy = was_busy
            return self.with_header(data) if name is None else Report._of(data)

        try:
            return self.exclusively(snapshot)
        except BaseException:
            if (book := handed_over) is not None:  # The report never reached its caller.
                collector.lock.call(lambda: resetting.turn_to(collector, book))
            raise

    def read_one(self, timeout: float | None, name: str) -> RuntimeMeasurement:
        return self.read(timeout, name).get(name) or RuntimeMeasurement(name)

    def with_header(self, data: ReportData) -> Report:
        described = ReadOnly(machine.describe())
        return Report._of(
            data, user_metadata=ReadOnly(self._metadata), machine=described, recorder_id=self._id
        )

    def reset(self, name: str | None) -> None:
        self.collector.collect_all()  # What has finished stays in the intervals.
        self._recorder.forget_launches(name and checked_name(name))
        if name is None:
            self.exclusively(lambda: resetting.reset_all(self.collector))
        else:
            self.exclusively(lambda: resetting.reset_name(self.collector, checked_name(name)))
