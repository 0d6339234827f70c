"""Forgetting: a reset, the start of a new interval, and a fork."""

from __future__ import annotations

import time
from collections.abc import Callable

import numpy as np

from runtimemeasure.backends.clock import keep_forever
from runtimemeasure.recording import per_step
from runtimemeasure.recording.lanes import Frame
from runtimemeasure.recording.paths import Timer
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.settings import UNDEFINED
from runtimemeasure.recording.tally import Ledger, Series
from runtimemeasure.recording.timeline import TimelineRecorder


def begin_interval(recorder: Recorder, now: float) -> None:
    """Restart the wall clock, the steps and the timeline."""
    steps, counter = recorder.steps, recorder.counter
    steps.log = StepLog(now if recorder.enabled or steps.log.origin is not None else None)
    recorder.book.steps_before = steps.measured
    counter.slices = counter.timeline = counter.timeline and TimelineRecorder()


def take_ledgers(timer: Timer, open_frames: list[Frame], steps_before: int) -> list[Ledger]:
    """Give a name's paths new ledgers, which carry on the sums of unsettled steps, and return the old."""
    # Only a special run can become the first.
    for run in timer.pending_runs():
        run.make_special()
    for frame in open_frames:
        frame.detail()
    taken = []
    for node in timer.nodes:
        fresh = Ledger()
        fresh.by_step = node.ledger.by_step
        taken.append(node.ledger)
        node.ledger = fresh
        node.review()
    timer.per_step = timer.per_step and Series()
    timer.steps_before = steps_before
    return taken


def prepare_undo(recorder: Recorder) -> Callable[[], None]:
    """A function that puts back what a report is about to take, should it never reach its caller."""
    book, steps, counter = recorder.book, recorder.steps, recorder.counter
    whole = steps.log, book.steps_before, counter.slices, counter.timeline
    timers = [(timer, timer.per_step, timer.steps_before) for timer in book.timers.values()]
    ledgers = [(node, node.ledger) for node in book.nodes]

    def undo() -> None:
        with book.lock:
            steps.log, book.steps_before, counter.slices, counter.timeline = whole
            for timer, series, steps_before in timers:
                timer.per_step, timer.steps_before = series, steps_before
            for node, ledger in ledgers:
                later, node.ledger = node.ledger, ledger
                if later is not ledger:
                    ledger.absorb(later)

    return undo


def reset(recorder: Recorder, name: str | None) -> None:
    book, steps = recorder.book, recorder.steps
    recorder.collector.collect_all()  # Replays that have finished belong before the reset.
    with book.lock:
        timers = [timer for timer in book.timers.values() if name is None or timer.name == name]
        frames = [frame for frame in recorder.lanes.open_frames() if name is None or frame.name == name]
        per_step.release(frames, steps.count)
        for timer in timers:
            for run in timer.pending_runs():
                run.forget()
            for ledger in take_ledgers(timer, [], steps.measured):
                ledger.by_step.clear()
        for frame in frames:
            frame.detail()
        book.unwarned = {key: who for key, who in book.unwarned.items() if name is not None and who != name}
        book.warned = {key for key in book.warned if name is not None and key[0] != name}
        if name is None:
            begin_interval(recorder, time.perf_counter())
            _replant(recorder)
        elif recorder.counter.slices is not None:
            paths = [node.index for timer in timers for node in timer.nodes]
            recorder.counter.slices.forget(lambda slices: np.isin(slices["path"], paths))
    recorder.collector.purge()


def _replant(recorder: Recorder) -> None:
    """Start a new tree of paths, with only the open timers in it."""
    book = recorder.book
    book.clear()
    recorder.host_scopes, recorder.cuda_scopes = {}, {}
    recorder.lanes.root = book.root
    for lane in list(recorder.lanes.all):
        for frame in (lane.base, *lane.stack(), *lane.strays):
            frame.children = {}
            frame.node = book.current(frame.node)
            if frame.run is not None:
                frame.run.node = book.stand_in(frame.name) if frame.node is book.beyond_limit else frame.node


def start_afresh_in_child(recorder: Recorder) -> None:
    """A forked child keeps the settings and definitions, and none of its parent's runs."""
    book, lanes, steps, counter = recorder.book, recorder.lanes, recorder.steps, recorder.counter
    # The parent's events never finish here, and freeing one can block.
    keep_forever((recorder.collector, lanes))
    recorder.begin_empty()
    # Ending what the parent had begun is no misuse.
    recorder.steps.skipped = steps.skipped or steps.current is not None
    for lane in lanes.all:
        recorder.paused_in_parent |= lane.pauses > 0
        for frame in (*lane.stack(), *lane.strays):
            frame.retire()
            frame.open = False
            recorder.skipped = True
    steps.current = None
    for name, timer in book.timers.items():
        if timer.definition is not UNDEFINED:
            recorder.book.timer(name).definition = timer.definition
    recorder.counter.keep_timeline(counter.timeline is not None)
    recorder.set_enabled(recorder.enabled)
