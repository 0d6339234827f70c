"""Runs that come whole, with no start or stop: a sample, or a command's own event."""

from __future__ import annotations

from runtimemeasure import checks, native
from runtimemeasure.backends.clock import Clock
from runtimemeasure.backends.registry import HOST, OPENCL, Backend
from runtimemeasure.core.places import Place
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.core.runs import Run
from runtimemeasure.core.spans import Span
from runtimemeasure.errors import TimerError

_NO_QUANTITY = 0
# Thirty thousand years. Anything longer is a mistake, and its square could overflow.
_LONGEST_MS = 1e15


def add_sample(recorder: Recorder, name: str, duration_ms: float, quantity: float) -> None:
    """Record a host run that was measured elsewhere."""
    if (parent := _parent_of_whole_run(recorder)) is not None:
        ms = checks.checked_amount(duration_ms, "duration_ms", name, _LONGEST_MS)
        run = _whole_run(recorder, parent, name, HOST, quantity)
        run.started, run.ms = run.stopped - ms / 1e3, ms
        recorder.finished.append(run)
        recorder.hasten(run)


def add_event(recorder: Recorder, name: str, event: object, queue: object, quantity: float) -> Run | None:
    """Record a command by its own event. Only the holder of the collector's lock may touch the run."""
    if (parent := _parent_of_whole_run(recorder)) is None:
        return None
    around = parent.span
    try:
        clock: Clock = OPENCL.clock_for_event(event, queue, None if around is None else around.clock)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    run = _whole_run(recorder, parent, name, OPENCL, quantity)
    run.span = span = Span().prepare(clock, None)
    span.stop, span.queued_at, span.probed = event, run.stopped, run.node.runs_to_probe_for()
    if run.node.timer.automatic:
        span.place = _place_of(recorder, parent)
    else:
        run.parent = parent
    recorder.queued.append(run)
    recorder.hasten(run)
    return run


def _place_of(recorder: Recorder, parent: Run) -> Place:
    place = recorder.place_of_command
    if (
        place is None
        or place.parent is not parent
        or place.step is not recorder.step
        or parent.detour is not None
    ):
        recorder.place_of_command = place = Place().prepare(parent.lane, parent, recorder.step, True, 0)
    return place


def _parent_of_whole_run(recorder: Recorder) -> Run | None:
    if not recorder.on:
        return None
    lane = recorder.lanes.current()
    return None if lane.pauses else lane.innermost()


def _whole_run(recorder: Recorder, parent: Run, name: str, backend: Backend, quantity: float) -> Run:
    run = recorder.new_run()
    run.counted, run.covered_ms, run.below = False, 0.0, None  # type: ignore[assignment]
    if quantity is not _NO_QUANTITY:
        run.quantity = checks.checked_amount(quantity, "quantity", name)
    run.node = recorder.node_for(parent, name, backend)
    run.node.timer.added = True
    run.lane, run.step, run.detailed = parent.lane, recorder.step, True
    run.started = run.stopped = native.now()
    recorder.serve_warmup(run)
    return run
