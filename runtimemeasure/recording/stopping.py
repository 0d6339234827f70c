"""Stopping a run, on any backend."""

from __future__ import annotations

import time
from typing import TYPE_CHECKING, cast

from runtimemeasure.backends.clock import Boundary, Clock, Unreadable
from runtimemeasure.backends.registry import Backend
from runtimemeasure.backends.replays import CapturingClock
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S, wait_for
from runtimemeasure.recording import pairing
from runtimemeasure.recording.counting import Replays
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.lanes import Frame, Lane
from runtimemeasure.recording.runs import Run
from runtimemeasure.recording.settings import checked_name
from runtimemeasure.recording.tally import Amounts

if TYPE_CHECKING:
    from runtimemeasure.recording.recorder import Recorder

RESTARTED = "it was started again before it was stopped"
INTERRUPTED = "an exception interrupted its stop"


def match(recorder: Recorder, name: str, backend: Backend, target: object) -> Frame | None:
    """The open run that a stop call means, or None if its start was skipped."""
    lane = recorder.lanes.current()
    found = pairing.matching(lane.open_frames(), name, backend, target)
    if not found and name in lane.skipped:
        lane.skipped.remove(name)
        return None
    found = found or pairing.matching(recorder.lanes.open_frames(), name, backend, target)
    if len(found) == 1:
        if found[0].scoped or found[0].lane is not lane:
            found[0].retire()  # Its scope or its thread must not take a later run for this one.
        return found[0]
    if not recorder.on or lane.pauses:
        return None
    if timer := recorder.book.timers.get(checked_name(name)):
        timer.check_backend(backend)
    if recorder.skipped and not (found and found[0].lane is lane):
        return None
    raise pairing.no_match(name, len(found), recorder.lanes.open_frames())


@entered_quietly
def end(recorder: Recorder, frame: Frame, amounts: Amounts, hand_on: bool) -> Boundary | None:
    """Stop a frame's run. With `hand_on`, return a use of its stop mark, to be taken or released."""
    run = boundary = None
    try:
        now = time.perf_counter()
        run = frame.detail()
        run.amounts, clock = amounts, run.clock
        if not _take(recorder, frame, run, now):
            return None
        if clock is not None and run.cause is None:
            boundary = _mark_stop(recorder, run, clock, hand_on)
            if recorder.settings.fence:
                now = time.perf_counter()
        if clock is None or not clock.captures:
            run.host_ms = run.elapsed_ms(now)
            frame.parent.covered_ms += run.host_ms
        if not frame.reusable:
            frame.parent = frame.lane.base  # Or overlapping timers would chain up for ever.
        hand_over(recorder, run, frame.lane, now)
    except BaseException:
        give_up(recorder, frame, run)
        raise
    return boundary


def give_up(recorder: Recorder, frame: Frame, run: Run | None) -> None:
    """Drop the run whose stop was interrupted, wherever it had got to."""
    if frame.open and frame in (*frame.lane.stack(), *frame.lane.strays):
        abandon(recorder, frame, INTERRUPTED)
    elif run is not None and not frame.repeat:
        run.node.leave_out(run, (run.special and run.cause) or INTERRUPTED)


def abandon(recorder: Recorder, frame: Frame, cause: str) -> None:
    """Drop an open run."""
    run = frame.detail()
    frame.retire()
    run.cause = cause
    try:
        if _take(recorder, frame, run, time.perf_counter()):
            frame.parent.covered_ms += frame.covered_ms
            frame.parent = frame.lane.base
            hand_over(recorder, run, frame.lane, 0.0)
    except BaseException:
        give_up(recorder, frame, run)
        raise


def _take(recorder: Recorder, frame: Frame, run: Run, now: float) -> bool:
    """Take a frame off its lane. Return whether its run is ours to finish."""
    lane = frame.lane
    in_order = lane.top is frame and frame.reusable
    own = in_order or _loosen(recorder, frame, run, now)
    if not frame.open:
        return False
    # Together: a run is always on a lane or pending.
    run.step, run.stopped, run.host_ms = frame.step, now, 0.0
    if run.clock is None:
        run.covered_ms = frame.covered_ms
    if not frame.repeat:
        run.node.timer.pending[run] = None
    if in_order:
        frame.run = None
        lane.top = frame.below
    else:
        frame.open = False
        if own:
            lane.tidy()
    if run.nvtx_range is not None:
        run.nvtx_range[0].end_range(run.nvtx_range[1])
    return not frame.repeat


def _loosen(recorder: Recorder, frame: Frame, run: Run, now: float) -> bool:
    """Prepare to close a frame out of order. Return whether it is on the caller's own lane."""
    lane = frame.lane
    own = lane is recorder.lanes.current()
    frame.retire()
    if frame.open and (lane.top is not frame or lane.strays):
        frames = lane.open_frames()
        # Its own thread may have stopped it since it was matched.
        frame.open = frame.repeat or frame in frames
        for child in frames:
            if child.parent is frame:
                frame.covered_ms += child.detail().elapsed_ms(now)  # It has covered the run up to now.
        if own and (frame.scoped or run.cause is RESTARTED):
            lane.strand_above(frame)
    return own


def _mark_stop(recorder: Recorder, run: Run, clock: Clock, hand_on: bool) -> Boundary | None:
    try:
        if clock.captures:
            _capture(recorder, run, cast(CapturingClock, clock))
            return None
        run.stop = clock.mark()
        if recorder.settings.fence:
            wait_for(clock, run.stop, DEFAULT_TIMEOUT_S)
        elif hand_on:
            clock.share(run.stop)
            return clock, run.stop, run.stopped
    except Unreadable as error:
        run.cause = str(error)
    return None


def _capture(recorder: Recorder, run: Run, clock: CapturingClock) -> None:
    """A captured run is no run itself. It arranges for one at each replay."""
    kind = run.node.path, run.numbered, run.amounts
    sink = recorder.replays.get(kind) or Replays(recorder.counter, recorder.book, run, clock.track)
    clock.close(run.start, sink, run.parent and run.parent.start)
    recorder.replays[kind] = sink
    run.node.timer.captured = True
    recorder.collector.watch(clock)
    run.forget()


def hand_over(recorder: Recorder, run: Run, lane: Lane, now: float) -> None:
    """Drop a stopped run, leave it to the collector, or count it."""
    if run.special and (run.cause is not None or not run.open):
        run.node.leave_out(run, run.cause)
        run.release()
    elif run.clock is not None:
        recorder.collector.add(run, run.clock, now)
        return
    else:
        recorder.counter.count(run, run.host_ms)
        if recorder.counter.timeline is not None:
            recorder.counter.place(run, lane.track, run.started, (now - run.started) * 1e3)
    if now >= recorder.collector.due:
        recorder.collector.collect_some(None)
