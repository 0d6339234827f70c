"""Waiting for the devices, before a read."""

from __future__ import annotations

import math
from typing import Any

from runtimemeasure.backends.waiting import poll
from runtimemeasure.core.runs import Run
from runtimemeasure.errors import warn
from runtimemeasure.recording.collector import Collector

_WARNED_LIMIT = 10_000


def catch_up(collector: Collector, name: str | None, timeout: float | None, warns: bool) -> None:
    """Collect the runs of `name`, or of all, and warn of those that were dropped or have not finished."""
    collector.collect_all()
    # A read from a finaliser or a signal handler cannot wait for the collection that it has interrupted.
    timeout = 0 if collector.lock.call(lambda: collector.busy) else timeout
    earlier = [] if timeout == 0 else collector.lock.call(collector.pending_runs) or []
    waiting = [run for run in earlier if name in (None, run.node.timer.name) or _is_inside(run, name)]
    recorder = collector.recorder
    timer = recorder.tree.timers.get(name or "")
    # With every command seen, any timer's busy time is still to come.
    is_late = name is None or timer is None or timer.late or recorder.commands_seen_from < math.inf
    move = (
        recorder.moved(recorder.lanes.current(), None)
        if timeout != 0 and is_late and recorder.followers
        else 0
    )
    done = timeout == 0 or _wait(collector, move, waiting, earlier, timeout)
    while warns and (warning := collector.lock.call(lambda: _next_warning(collector))) is not None:
        warn(warning)
    if warns and not done:
        left = [run.node.timer.name for run in waiting]
        names = ", ".join(map(repr, list(dict.fromkeys(left))[:5]))
        what = (
            f"{len(left):,} runs are still pending, of {names}"
            if left
            else "kernels or graph replays may be running"
        )
        warn(
            f"Gave up waiting after {timeout:g} s without progress; {what}. "
            "A later read will count them, or pass a longer timeout."
        )


def _is_inside(run: Run, name: str | None) -> bool:
    """Whether it is a command that counts towards the busy time of `name`."""
    return run.node.timer.automatic and name in run.node.path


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
    collector: Collector, move: int, waiting: list[Run], earlier: list[Run], timeout: float | None
) -> bool:
    """Collect until `waiting` is empty and all that was launched before `move` is in. False on giving up."""
    if not waiting and not move:
        return True

    def unfinished() -> object:
        collector.collect_all()
        waiting[:] = [run for run in waiting if not run.counted]
        late: list[Any] = [source for source in collector.sources if source.settled < move]
        if not waiting and not late:
            return None
        # Any `earlier` run that finishes is progress. Later ones could go on finishing for ever.
        earlier[:] = [run for run in earlier if not run.counted]
        return len(earlier), [source.progress for source in late]

    return poll(unfinished, timeout)
