"""Short cuts for the common run: in order, not numbered, on a path that has been checked before.

Anything else goes to `starting` and `stopping`. Each call or attribute costs a few percent of a run here,
which is why `leave` counts a host run itself instead of calling `Node.count`.
"""

from __future__ import annotations

import time
from asyncio import _get_running_loop
from typing import Any

from runtimemeasure.backends.clock import Boundary, Unreadable
from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.collector import PENDING_LIMIT
from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.lanes import SCOPED, Frame
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.settings import ONE, ZERO, checked_amount
from runtimemeasure.recording.starting import begin, begin_stage
from runtimemeasure.recording.stopping import end, give_up, match
from runtimemeasure.recording.tally import Amounts

# How long past its time a device stop leaves a collection. The first stop after a program has waited for
# its device is nearly always past it, and has too little work queued to hide one.
_PATIENCE_S = 0.25


def enter(recorder: Recorder, name: str, key: object) -> Frame | None:
    """Start a host run while `recorder.on`. `key` is the name, or SCOPED."""
    try:
        lane = recorder.lanes.local.lane if _get_running_loop() is None else recorder.lanes.current()
        frame: Frame = lane.top.children[name]
        if frame.node.checked_for is HOST and not lane.pauses:
            frame.started = time.perf_counter()
            frame.key = key  # Together.
            frame.run = None
            frame.covered_ms = 0.0
            frame.step = recorder.step
            lane.top = frame
            return frame
    except (AttributeError, KeyError, TypeError):
        pass
    return begin(recorder, name, HOST, None, False, key is SCOPED, None)


def enter_device(
    recorder: Recorder, name: str, backend: Backend, target: object, key: object, boundary: Boundary | None
) -> Frame | None:
    """Start a device run while `recorder.on`. A mark that fails is left for `begin` to meet again."""
    try:
        lane = recorder.lanes.local.lane if _get_running_loop() is None else recorder.lanes.current()
        frame: Frame = lane.top.children[name]
        if (
            frame.node.checked_for is backend
            and not lane.pauses
            and recorder.collector.size < PENDING_LIMIT
            and (clock := backend.eager_clock_for(target))
            and (boundary is None or boundary[0] is clock)
        ):
            outer = frame.parent.run_around(clock) if frame.parent.backend is backend else None
            queued_at = None
            if recorder.step is not None or recorder.counter.timeline is not None:
                clock.align()
                queued_at = time.perf_counter()
            if boundary is None:
                mark = clock.mark()
            else:
                _, mark, queued_at = boundary
            frame.started = time.perf_counter()
            frame.opening = clock, target, mark, queued_at, outer  # Together.
            frame.key = key
            frame.run = None
            frame.covered_ms = 0.0
            frame.step = recorder.step
            lane.top = frame
            return frame
    except (AttributeError, KeyError, TypeError, TimerError, Unreadable):
        pass
    if key is SCOPED:
        return begin_stage(recorder, name, backend, target, False, boundary)
    return begin(recorder, name, backend, target, False, False, None)


@entered_quietly
def leave(recorder: Recorder, frame: Frame, amounts: Amounts) -> None:
    """Stop a host run."""
    try:
        now = time.perf_counter()
    except BaseException:
        give_up(recorder, frame, None)
        raise
    lane = frame.lane
    if frame.run is not None or lane.top is not frame:
        end(recorder, frame, amounts, False)
        return
    # Together, down to the append.
    node = frame.node
    ledger = node.ledger
    ledger.last_ms = node.timer.last_ms = ms = (now - frame.started) * 1e3
    frame.parent.covered_ms += ms
    if (step := frame.step) is None:
        tally = ledger.outside_steps
    else:
        tally = ledger.in_steps
        by_step = ledger.by_step
        by_step[step] = by_step[step] + ms if step in by_step else ms
    if frame.covered_ms:
        tally.covered_ms += frame.covered_ms
    if amounts:
        tally.add_amounts(amounts[0], amounts[1], 1)
    lane.top = frame.below
    tally.values.append(ms)
    if len(tally.values) >= tally.batch:
        node.make_room(tally)
    if recorder.counter.timeline is not None:
        recorder.counter.timeline.add(node.index, lane.track, step, frame.started, ms)
    if now >= recorder.collector.due:
        recorder.collector.collect_some(None)


@entered_quietly
def leave_device(recorder: Recorder, frame: Frame, amounts: Amounts, hand_on: bool) -> Boundary | None:
    """Stop a device run, as `end` does."""
    opening, lane = frame.opening, frame.lane
    if opening is None or lane.top is not frame:
        return end(recorder, frame, amounts, hand_on)
    clock = opening[0]
    try:
        now = time.perf_counter()
        mark = clock.mark()
        if hand_on:
            clock.share(mark)
        if frame.opening is not opening:  # Another thread has had a hand in it meanwhile.
            clock.release((mark, mark) if hand_on else (mark,))
            return end(recorder, frame, amounts, hand_on)
    except Unreadable as error:
        frame.detail().cause = str(error)
        return end(recorder, frame, amounts, False)
    except BaseException:
        give_up(recorder, frame, None)
        raise
    # Together: a run is always on a lane or with the collector.
    frame.parent.covered_ms += (now - frame.started) * 1e3
    collector = recorder.collector
    entry = frame.node, opening, frame.started, mark, now, frame.step, amounts, frame.run
    collector.inbox += (entry,)
    collector.size += 1
    frame.opening = frame.run = None
    lane.top = frame.below
    if collector.size >= collector.due_size or now >= collector.due + _PATIENCE_S:
        collector.collect_some(entry)
    return (clock, mark, now) if hand_on else None


def stop(
    recorder: Recorder, name: str, backend: Backend, target: object, calls: float, quantity: float
) -> None:
    """Stop the run that a stop call means: as a rule, the one on top."""
    frame: Any = (recorder.lanes.only or recorder.lanes.current()).top
    if (
        frame.key != name
        or frame.backend is not backend
        or (target is not None and target is not frame.source)
    ):
        frame = match(recorder, name, backend, target)
    if frame is not None:
        amounts = None
        if calls is not ONE or quantity is not ZERO:
            amounts = checked_amount(calls, "calls", name), checked_amount(quantity, "quantity", name)
        if backend is HOST:
            leave(recorder, frame, amounts)
        else:
            leave_device(recorder, frame, amounts, False)
    if not recorder.on:
        recorder.switch()
