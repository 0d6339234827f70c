"""Waiting for the devices, before a read."""

from __future__ import annotations

import contextlib

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.backends.waiting import poll
from runtimemeasure.errors import warn
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.paths import Timer
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Run


def catch_up(recorder: Recorder, timers: list[Timer], timeout: float | None) -> None:
    """Collect the runs of `timers`, and warn of those that were dropped or have not finished."""
    book = recorder.book
    pending = [run for timer in timers for run in timer.pending_runs()]
    earlier = [run for timer in list(book.timers.values()) for run in timer.pending_runs()] if pending else []
    done = _wait(recorder.collector, pending, earlier, timeout, any(timer.captured for timer in timers))
    for key in list(book.unwarned):
        name = book.unwarned.pop(key, None)
        if name is not None and key not in book.warned:
            book.warned.add(key)
            warn(f"Timer {name!r} has runs that were dropped because {key[1]}.")
    if not done and timeout != 0:
        left = [run.node.timer.name for run in pending if run.open]
        names = ", ".join(map(repr, list(dict.fromkeys(left))[:5]))
        what = f"{len(left):,} runs are still pending, of {names}" if left else "graph replays may be running"
        warn(
            f"Gave up waiting after {timeout:g} s without progress; {what}. "
            "A later read will count them, or pass a longer timeout."
        )


def _wait(
    collector: Collector, runs: list[Run], earlier: list[Run], timeout: float | None, replays: bool
) -> bool:
    """Collect until `runs` are done, and with `replays` their likely streams. False on giving up."""
    waiting = list(runs)
    marks = _mark_likely_streams(collector) if replays and timeout != 0 else []
    unpassed = list(marks)

    def unfinished() -> object:
        unpassed[:] = [(clock, mark) for clock, mark in unpassed if not _has_passed(clock, mark)]
        collector.collect_all()
        waiting[:] = [run for run in waiting if run.open]
        if not waiting and not unpassed:
            return None
        # Any `earlier` run that finishes is progress. Later ones could go on finishing for ever.
        earlier[:] = [run for run in earlier if run.open]
        return len(earlier), len(unpassed), [log.taken for log in list(collector.logs) if unpassed]

    try:
        return poll(unfinished, timeout)
    finally:
        for clock, mark in marks:
            clock.release((mark,))


def _mark_likely_streams(collector: Collector) -> list[tuple[Clock, Mark]]:
    marks = []
    for likely_streams in set(collector.logs.values()):
        for clock in likely_streams():
            with contextlib.suppress(Unreadable):
                marks.append((clock, clock.mark()))
    return marks


def _has_passed(clock: Clock, mark: Mark) -> bool:
    try:
        return clock.between(mark, mark) is not None
    except Unreadable:
        return True
