"""Runs that arrive whole: a sample, or a command's own event."""

from __future__ import annotations

import time

from runtimemeasure.backends.clock import Clock
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.lanes import Frame
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Run
from runtimemeasure.recording.settings import checked_amount, checked_duration
from runtimemeasure.recording.starting import link, new_run
from runtimemeasure.recording.stopping import INTERRUPTED, hand_over


def add_sample(recorder: Recorder, name: str, duration_ms: float, quantity: float) -> None:
    now = time.perf_counter()
    lane = recorder.lanes.current()
    if lane.pauses:
        return
    ms = checked_duration(duration_ms, name)
    run = _whole_run(recorder, lane.top, name, HOST, None, quantity)
    run.started, run.host_ms, run.step = now - ms / 1e3, ms, recorder.step
    hand_over(recorder, run, lane, now)


def add_event(recorder: Recorder, name: str, event: object, queue: object, quantity: float) -> Run | None:
    now = time.perf_counter()
    lane = recorder.lanes.current()
    if lane.pauses:
        return None
    top = lane.top if lane.top.open else lane.tidy()
    parent = top.parent if top.repeat else top
    try:
        clock = OPENCL.module.clock_for_event(event, queue, parent.run and parent.run.clock)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    run = _whole_run(recorder, top, name, OPENCL, clock, quantity)
    link(recorder, run, clock, parent)
    run.started, run.stop, run.step = now, event, recorder.step
    try:
        run.node.timer.pending[run] = None
        hand_over(recorder, run, lane, now)
    except BaseException:
        run.node.leave_out(run, INTERRUPTED)
        raise
    if now >= recorder.collector.due:
        recorder.collector.collect_some(run)
    return run


def adopt_twin(recorder: Recorder, run: Run) -> None:
    """Where the same command was already added under another name, make that run this one's child."""
    twin = recorder.collector.recent_twin(run)
    if twin is not None and twin.node.timer is not run.node.timer:
        node = recorder.book.place(run.node, twin.node.timer.name, OPENCL)
        if node is not recorder.book.beyond_limit:
            twin.node, twin.parent = node, run


def _whole_run(
    recorder: Recorder, top: Frame, name: str, backend: Backend, clock: Clock | None, quantity: float
) -> Run:
    if quantity != 0:
        quantity = checked_amount(quantity, "quantity", name)
    try:
        node = top.node.children[name]
        checked = node.checked_for is backend and top.open
    except (KeyError, TypeError):
        checked = False
    run = (
        Run(node, clock, False)
        if checked
        else new_run(recorder, top.lane.tidy(), name, backend, clock, False, True)
    )
    if quantity:
        run.quantity = quantity
    return run
