"""Each name's time per step, for a step whose device work may end much later."""

from __future__ import annotations

from collections import deque
from collections.abc import Iterable

from runtimemeasure.recording.lanes import Frame
from runtimemeasure.recording.paths import Book, Timer
from runtimemeasure.recording.runs import Run
from runtimemeasure.recording.tally import Series
from runtimemeasure.results.statistics import NO_VALUES, Statistics


def settle(timer: Timer, ended: int, open_frames: Iterable[Frame]) -> int:
    """Move the sums that no run can add to into `per_step`. Return how many ended steps are held back.

    `ended` was read before `open_frames`, and the caller holds the book's lock.
    """
    steps = [frame.step for frame in open_frames if frame.node.timer is timer]
    steps += [run.step for run in timer.pending_runs()]
    held = {step for step in steps if step is not None and step < ended}
    ledgers = [node.ledger for node in timer.nodes]
    series = [ledger.per_step for ledger in ledgers]
    settled = [_settled(ledger.by_step, ended, held) for ledger in ledgers]
    sums: list[Iterable[float]] = [map(a.by_step.pop, b) for a, b in zip(ledgers, settled, strict=True)]
    if timer.per_step is not None:
        together: dict[int, float] = {}
        for ledger, its_steps in zip(ledgers, settled, strict=True):
            for step in its_steps:
                together[step] = together.get(step, 0.0) + ledger.by_step[step]
        series.append(timer.per_step)
        sums.append(together.values())
    # One call moves them all, so that Ctrl-C cannot lose a step between two lists.
    deque(map(list.extend, [each.values for each in series], sums), maxlen=0)
    for each in series:
        if len(each.values) >= each.batch:
            each.fold()
    return len(held)


def _settled(by_step: dict[int, float], ended: int, held: set[int]) -> list[int]:
    steps = sorted(by_step.keys() - held if held else by_step)
    while steps and steps[-1] >= ended:
        steps.pop()
    return steps


def statistics(timer: Timer, series: Series, steps: int) -> Statistics:
    """A name's time in each of `steps` settled steps. Those that it missed count as 0."""
    # Replays belong to no step, which is not the same as taking no time in each.
    if not steps or (timer.captured and not series.length):
        return NO_VALUES
    return Statistics.merge((series.statistics(), Statistics.zeros(max(0, steps - series.length))))


def release(frames: Iterable[Frame], ended: int) -> None:
    """Take open runs out of the ended steps, which are being forgotten."""
    for frame in frames:
        if frame.step is not None and frame.step < ended:
            frame.step = None


def forget(book: Book, open_frames: Iterable[Frame], step: int) -> None:
    """Take every run out of a step that did not happen after all."""
    with book.lock:
        pending = [run for timer in book.timers.values() for run in timer.pending_runs()]
        runs: list[Frame | Run] = [*open_frames, *pending]
        for run in runs:
            if run.step == step:
                run.step = None
        for node in book.nodes:
            node.ledger.by_step.pop(step, None)
