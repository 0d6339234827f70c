"""The short cut for a plain host run, in order, on a path that has been checked before.

Anything else goes to `starting` and `stopping`. A Python call or attribute costs a few percent of a run
here, which is why `leave` counts the run itself instead of making a Run for `Node.add`.
"""

from __future__ import annotations

import time
from asyncio import _get_running_loop

from runtimemeasure.backends.registry import HOST
from runtimemeasure.recording.lanes import SCOPED, Frame
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.starting import begin
from runtimemeasure.recording.stopping import end


def enter(recorder: Recorder, name: str, key: object) -> Frame | None:
    """Start a host run while `recorder.on`. `key` is the name, or SCOPED."""
    try:
        lane = recorder.lanes.local.lane if _get_running_loop() is None else recorder.lanes.current()
        frame: Frame = lane.top.children[name]
        if frame.node.quick and not lane.pauses:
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


def leave(recorder: Recorder, frame: Frame) -> None:
    """Stop a run, with no calls or quantity."""
    now = time.perf_counter()
    lane = frame.lane
    if frame.run is not None or lane.top is not frame:
        end(recorder, frame, 1, 0, False)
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
    lane.top = frame.below
    tally.values.append(ms)
    if len(tally.values) >= tally.batch:
        node.make_room(tally)
    if recorder.counter.timeline is not None:
        recorder.counter.timeline.add(node.index, lane.track, step, frame.started, ms)
    if now >= recorder.collector.due:
        recorder.collector.collect_some()
