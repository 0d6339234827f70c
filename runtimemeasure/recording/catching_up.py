"""Waiting for the devices, before a read."""

from __future__ import annotations

import contextlib

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.backends.waiting import poll
from runtimemeasure.core.runs import Run
from runtimemeasure.errors import warn
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.replays import Replays

_WARNED_LIMIT = 10_000


def catch_up(collector: Collector, replays: Replays, name: str | None, timeout: float | None) -> None:
    """Collect the runs of `name`, or of all, and warn of those that were dropped or have not finished."""
    collector.collect_all()
    # A read from a finaliser or a signal handler cannot wait for the collection that it has interrupted.
    timeout = 0 if collector.lock.call(lambda: collector.busy) else timeout
    earlier = [] if timeout == 0 else collector.lock.call(collector.pending_runs) or []
    waiting = [run for run in earlier if name in (None, run.node.timer.name)]
    timer = collector.recorder.tree.timers.get(name or "")
    has_replays = name is None or (timer is not None and timer.captured)
    done = timeout == 0 or _wait(collector, replays if has_replays else None, waiting, earlier, timeout)
    while (warning := collector.lock.call(lambda: _next_warning(collector))) is not None:
        warn(warning)
    if not done:
        left = [run.node.timer.name for run in waiting]
        names = ", ".join(map(repr, list(dict.fromkeys(left))[:5]))
        what = f"{len(left):,} runs are still pending, of {names}" if left else "graph replays may be running"
        warn(
            f"Gave up waiting after {timeout:g} s without progress; {what}. "
            "A later read will count them, or pass a longer timeout."
        )


def _next_warning(collector: Collector) -> str | None:
    book, doubts = collector.book, collector.recorder.doubts
    if len(book.warned) > _WARNED_LIMIT:
        book.warned.clear()
    while book.unwarned:
        key = next(iter(book.unwarned))
        name = book.unwarned.pop(key)
        if key not in book.warned:
            book.warned.add(key)
            return f"Timer {name!r} has runs that were dropped because {key[1]}."
    for name in list(doubts):
        problem = doubts.pop(name)
        if (name, "") not in book.warned:
            book.warned.add((name, ""))
            return f"A stop was ignored. {problem}"
    return None


def _wait(
    collector: Collector,
    replays: Replays | None,
    waiting: list[Run],
    earlier: list[Run],
    timeout: float | None,
) -> bool:
    """Collect until `waiting` is empty and the likely streams of `replays` are idle. False on giving up."""
    marks = _mark_likely_streams(replays) if replays else []
    unpassed = list(marks)
    if not waiting and not marks:
        return True

    def unfinished() -> object:
        unpassed[:] = [(clock, mark) for clock, mark in unpassed if not _has_passed(clock, mark)]
        collector.collect_all()
        waiting[:] = [run for run in waiting if not run.counted]
        if not waiting and not unpassed:
            return None
        # Any `earlier` run that finishes is progress. Later ones could go on finishing for ever.
        earlier[:] = [run for run in earlier if not run.counted]
        return (
            len(earlier),
            len(unpassed),
            [log.taken for log in list(replays.logs)] if replays and unpassed else 0,
        )

    try:
        return poll(unfinished, timeout)
    finally:
        for clock, mark in marks:
            clock.release(mark)


def _mark_likely_streams(replays: Replays) -> list[tuple[Clock, Mark]]:
    marks = []
    for likely_streams in set(replays.logs.values()):
        for clock in likely_streams():
            with contextlib.suppress(Unreadable):
                marks.append((clock, clock.mark()))
    return marks


def _has_passed(clock: Clock, mark: Mark) -> bool:
    try:
        return clock.between(mark, mark) is not None
    except Unreadable:
        return True
