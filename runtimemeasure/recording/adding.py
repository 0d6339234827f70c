"""Runs that arrive whole: a sample, or a command's own event."""

from __future__ import annotations

import time

from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.collector import PENDING_LIMIT
from runtimemeasure.recording.lanes import Frame
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Run, plain_run
from runtimemeasure.recording.settings import ZERO, checked_amount, checked_duration
from runtimemeasure.recording.starting import link, new_run
from runtimemeasure.recording.stopping import INTERRUPTED, hand_over


def add_sample(recorder: Recorder, name: str, duration_ms: float, quantity: float) -> None:
    now = time.perf_counter()
    lane = recorder.lanes.current()
    if lane.pauses:
        return
    ms = checked_duration(duration_ms, name)
    run = _whole_run(recorder, lane.top, name, HOST, None, quantity)
    run.started, run.stopped = now - ms / 1e3, now
    run.host_ms, run.step = ms, recorder.step
    hand_over(recorder, run, lane, now)


def add_event(recorder: Recorder, name: str, event: object, queue: object, quantity: float) -> None:
    """A short cut for a plain run, as in `quick`."""
    lane, collector, clock = recorder.lanes.current(), recorder.collector, None
    top = lane.top
    try:
        node = top.node.children[name]
        if node.checked_for is OPENCL and top.reusable and not lane.pauses:
            nested = top.backend is OPENCL
            clock = OPENCL.module.clock_for_event(event, queue, top.clock if nested else None)
    except (KeyError, TypeError, TimerError):
        pass
    if clock is None or collector.size >= PENDING_LIMIT:
        add_event_run(recorder, name, event, queue, quantity, adopt=False)
        return
    amounts = None if quantity is ZERO else (1, checked_amount(quantity, "quantity", name))
    opening = clock, None, None, None, top.run_around(clock) if nested else None
    now = time.perf_counter()
    entry = node, opening, now, event, now, recorder.step, amounts, None  # Together.
    collector.inbox += (entry,)
    collector.size += 1
    if collector.size >= collector.due_size or now >= collector.due:
        collector.collect_some(entry)


def add_event_run(
    recorder: Recorder, name: str, event: object, queue: object, quantity: float, adopt: bool
) -> None:
    now = time.perf_counter()
    lane = recorder.lanes.current()
    if lane.pauses:
        return
    top = lane.top if lane.top.open else lane.tidy()
    parent = top.parent if top.repeat else top
    try:
        clock = OPENCL.module.clock_for_event(event, queue, parent.clock)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    run = _whole_run(recorder, top, name, OPENCL, clock, quantity)
    run.started = run.stopped = now
    run.stop, run.step, run.host_ms = event, recorder.step, 0.0
    try:
        run.node.timer.pending[run] = None
        link(recorder, run, clock, parent)
        if adopt and not (run.special and run.cause):
            _adopt_twin(recorder, run)
        hand_over(recorder, run, lane, now)
    except Unreadable as error:
        run.node.leave_out(run, str(error))
    except BaseException:
        run.node.leave_out(run, INTERRUPTED)
        raise


def _adopt_twin(recorder: Recorder, run: Run) -> None:
    """Where the same command was already added under another name, make that run this one's child."""
    twin = recorder.collector.recent_command(run.stop)
    if twin is not None and twin.node.timer is not run.node.timer:
        node = recorder.book.place(run.node, twin.node.timer.name, OPENCL)
        if node is not recorder.book.beyond_limit:
            twin.node, twin.parent = node, run


def _whole_run(
    recorder: Recorder, top: Frame, name: str, backend: Backend, clock: Clock | None, quantity: float
) -> Run:
    if quantity is not ZERO:
        quantity = checked_amount(quantity, "quantity", name)
    try:
        node = top.node.children[name]
        checked = node.checked_for is backend and top.open
    except (KeyError, TypeError):
        checked = False
    if checked:
        run = plain_run(node)
        run.clock = clock
    else:
        run = new_run(recorder, top.lane.tidy(), name, backend, clock, False, True)
    if quantity:
        run.amounts = 1, quantity
    return run
