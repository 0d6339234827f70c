"""Starting a run, on any backend."""

from __future__ import annotations

import time

from runtimemeasure.backends.clock import Boundary, Clock, Unreadable
from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S, wait_until_idle
from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable
from runtimemeasure.recording import pairing
from runtimemeasure.recording.collector import PENDING_LIMIT, TOO_MANY_PENDING
from runtimemeasure.recording.lanes import CONTESTED, SCOPED, Frame, Lane
from runtimemeasure.recording.paths import TOO_MANY_PATHS
from runtimemeasure.recording.recorder import Recorder
from runtimemeasure.recording.runs import Run, special_run
from runtimemeasure.recording.settings import checked_name
from runtimemeasure.recording.stopping import RESTARTED, abandon


def begin(
    recorder: Recorder,
    name: str,
    backend: Backend,
    target: object,
    numbered: bool,
    scoped: bool,
    boundary: Boundary | None,
) -> Frame | None:
    """Start a run, on `boundary` if that is a mark of its clock. Return None if it is skipped."""
    lane = recorder.lanes.current()
    if not recorder.on or lane.pauses:
        _skip(recorder, lane, name, backend, target, scoped)
        return None
    try:
        clock = None if backend is HOST else backend.clock_for(target)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    try:
        frame = lane.top.children[name]
        checked = frame.node.checked_for is backend
    except (KeyError, TypeError):
        checked = False
    if checked:
        run = special_run(frame.node, clock, numbered)
    else:
        frame, run = _admit(recorder, lane, name, backend, clock, numbered, scoped)
    if clock is not None and not frame.repeat:
        run.source = target
        try:
            link(recorder, run, clock, frame.parent)
            if boundary is not None and boundary[0] is clock:
                _, run.start, run.queued_at = boundary
            elif not checked:
                _before_unchecked_mark(recorder, run, clock)
            if recorder.steps.current is not None or recorder.counter.timeline is not None:
                clock.align()
            if run.start is None:
                run.queued_at = time.perf_counter()
                run.start = clock.mark()
        except Unreadable as error:
            run.make_special()
            run.cause = run.cause or str(error)
    frame.started = run.started = time.perf_counter()
    frame.key = SCOPED if scoped else name if frame.reusable else CONTESTED  # Together.
    frame.run = run
    frame.covered_ms = 0.0
    frame.step = recorder.step
    lane.top = frame
    return frame


def begin_stage(
    recorder: Recorder, name: str, backend: Backend, target: object, numbered: bool, boundary: Boundary | None
) -> Frame | None:
    """Start a scope's run, and release `boundary` unless the run takes it."""
    frame = None
    try:
        frame = begin(recorder, name, backend, target, numbered, True, boundary)
    finally:
        if boundary and not (frame and frame.run and frame.run.start is boundary[1]):
            boundary[0].release((boundary[1],))
    return frame


def _skip(recorder: Recorder, lane: Lane, name: str, backend: Backend, target: object, scoped: bool) -> None:
    recorder.skipped = True
    if scoped:
        return
    lane.skipped.append(name)
    # Its stop would otherwise close a run that an exception left open.
    if lane.top is not lane.base or lane.strays:
        for frame in pairing.on_target(pairing.named(lane.open_frames(), name, backend), backend, target):
            abandon(recorder, frame, RESTARTED)


def _admit(
    recorder: Recorder,
    lane: Lane,
    name: str,
    backend: Backend,
    clock: Clock | None,
    numbered: bool,
    scoped: bool,
) -> tuple[Frame, Run]:
    """The start that checks everything. A frame that it caches lets later starts skip it."""
    timer = recorder.book.timers.get(checked_name(name))
    namesakes: list[Frame] = []
    twin = None
    lane.tidy()
    if timer is not None:
        timer.check_backend(backend)
        # A scope repeats a run that is around it; a plain start replaces any that this lane has open.
        namesakes = pairing.named(lane.stack() if scoped else lane.open_frames(), name, backend)
        twin = next(iter(pairing.on_clock(namesakes, clock)), None)
        if timer.definition.level is not None and not (twin and scoped):
            _check_level(name, timer.definition.level, lane, twin)
        if twin and not scoped:
            abandon(recorder, twin, RESTARTED)
    repeat = twin is not None and scoped
    top = lane.top
    run = new_run(recorder, top, name, backend, clock, numbered, counted=not repeat)
    node = recorder.book.beyond_limit if run.cause else run.node
    frame = top.children.get(name)
    if frame is None or namesakes or frame.node is not node:
        frame = Frame(lane, node, name, backend, top)
        frame.repeat = repeat
        frame.reusable = top.reusable and not namesakes and not run.cause
        if frame.reusable:
            top.children[name] = frame
    if (nvtx := recorder.settings.nvtx) and not repeat:
        run.nvtx_range = nvtx, nvtx.start_range(printable(name))
    return frame, run


def _check_level(name: str, level: int, lane: Lane, replaced: Frame | None) -> None:
    stack = [frame for frame in lane.stack() if not frame.repeat]
    depth = len(stack) - (stack.index(replaced) + 1 if replaced in stack else 0)
    if depth != level:
        raise TimerError(
            f"Timer {name!r} is defined at level {level} but was started at depth {depth}. "
            "Start it at its level, or define it with another."
        )


def new_run(
    recorder: Recorder,
    top: Frame,
    name: str,
    backend: Backend,
    clock: Clock | None,
    numbered: bool,
    counted: bool,
) -> Run:
    """Find a run's path, decide whether it is a warm-up, and whether the next must come this way too."""
    book, counter, settings = recorder.book, recorder.counter, recorder.settings
    node = book.place(top.node, name, backend)
    run = special_run(node, clock, numbered)
    if node is book.beyond_limit:
        run.node, run.cause = book.stand_in(name), TOO_MANY_PATHS
    elif counted and not (clock and clock.captures):
        counter.serve_warmup(run)
        run.warmup |= recorder.steps.warming
        timer = node.timer
        watched = settings.fence or settings.verbose or settings.nvtx or timer.definition.level is not None
        if not (watched or timer.strays or recorder.steps.warming or counter.owes_warmup(timer)):
            node.checked_for = backend if node.root is book.root else None  # Unless a reset came meanwhile.
    return run


def link(recorder: Recorder, run: Run, clock: Clock, parent: Frame) -> None:
    """Check that there is room for a device run, and find the run whose self time it is part of."""
    if recorder.collector.size >= PENDING_LIMIT and not clock.captures:
        recorder.collector.collect_some(None)
        raise Unreadable(TOO_MANY_PENDING)
    run.parent = parent.run_around(clock)


def _before_unchecked_mark(recorder: Recorder, run: Run, clock: Clock) -> None:
    if run.cause is not None:
        raise Unreadable(run.cause)
    # Finished runs cannot be read once the device has faulted, and new work is the likeliest to fault.
    recorder.collector.collect_some(None)
    if recorder.settings.fence and not clock.captures:
        wait_until_idle(clock, DEFAULT_TIMEOUT_S)
