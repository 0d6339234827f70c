"""Runs from graphs. A captured timer is no run itself: it arranges for one at each replay."""

from __future__ import annotations

import math
from collections import deque
from collections.abc import Callable, Iterator
from typing import cast

from runtimemeasure import native
from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.replays import CapturingClock, ReplayLog
from runtimemeasure.core.runs import Run
from runtimemeasure.recording.collector import Collector
from runtimemeasure.results.statistics import Floats


class Replays:
    def __init__(self, collector: Collector) -> None:
        self.collector = collector
        self._sinks: dict[tuple[object, ...], _Sink] = {}
        # Where graphs leave their replays, and how to guess the streams that they run on.
        self.logs: dict[ReplayLog, Callable[[], list[Clock]]] = {}
        # What any manager's collection has found for this one.
        self.arrivals: deque[Callable[[], None]] = deque()
        collector.recorder.capture = self.capture
        self.settled = math.inf
        collector.sources.append(self)

    def capture(self, run: Run) -> None:
        assert run.span is not None
        clock = cast(CapturingClock, run.span.clock)
        kind = run.node.path, run.numbered, run.extra_calls, run.quantity
        sink = self._sinks.get(kind) or _Sink(self, run, clock)
        around = run.parent.span if run.parent is not None else None
        is_inside = around is not None and around.clock.captures and around.clock.key == clock.key
        clock.close(run.span.start, sink, around.start if around and is_inside else None)
        self._sinks[kind] = sink
        self.logs[clock.log] = clock.likely_streams
        run.counted = run.node.timer.captured = True

    def collect(self, everything: bool) -> bool:
        behind = False
        for log in list(self.logs):
            try:
                if self.collector.recorder.timeline:
                    log.align()
            except Unreadable:
                pass
            behind |= log.collect(everything)
        while self.arrivals:
            self.arrivals[0]()
            self.arrivals.popleft()
        return behind


class _Sink:
    """Receives the replays of the graph regions that were captured like `run`."""

    def __init__(self, replays: Replays, run: Run, clock: Clock) -> None:
        self._replays = replays
        self._track = clock.track
        self._like = run

    def lose(self, count: int, cause: str) -> None:
        def count_lost() -> None:
            book = self._replays.collector.book
            book.lose(book.ledger_of(self._like.node), count, cause)

        self._replays.arrivals.append(count_lost)

    def receive(self, durations_ms: Floats, covered_ms: Floats, host_times: Floats | None) -> None:
        began = [None] * len(durations_ms) if host_times is None else host_times.tolist()
        replays = zip(durations_ms.tolist(), covered_ms.tolist(), began, strict=True)
        self._replays.arrivals.append(lambda: self._count(replays))

    def _count(self, replays: Iterator[tuple[float, float, float | None]]) -> None:
        like, book, recorder = self._like, self._replays.collector.book, self._replays.collector.recorder
        like.node = node = book.tree.current(like.node)
        now = native.now()
        run = Run()
        run.node, run.extra_calls, run.quantity, run.detailed = node, like.extra_calls, like.quantity, True
        run.started = run.stopped = now
        for run.ms, run.covered_ms, began in replays:
            run.counted = False
            run.warmup = node.timer.serve_warmup(recorder.warmup_runs)
            run.numbered = like.numbered
            book.count([run])
            if began is not None and recorder.timeline:
                book.place(run, self._track, began, run.ms)
