"""Counting a finished Run: warm-up, numbering, self time, the timeline and the verbose log."""

from __future__ import annotations

import contextlib
import sys
import time

import numpy as np

from runtimemeasure.recording.interrupts import entered_quietly
from runtimemeasure.recording.paths import Book, Node, Timer
from runtimemeasure.recording.runs import Run, special_run
from runtimemeasure.recording.settings import Settings
from runtimemeasure.recording.timeline import TimelineRecorder
from runtimemeasure.results.statistics import Floats
from runtimemeasure.results.timeline import Track


class Counter:
    def __init__(self, settings: Settings) -> None:
        self.settings = settings
        self.slices: TimelineRecorder | None = None
        # The same as `slices` while the timeline is on.
        self.timeline: TimelineRecorder | None = None

    def keep_timeline(self, on: bool) -> None:
        if on and self.slices is None:
            self.slices = TimelineRecorder()
        self.timeline = self.slices if on else None

    def owes_warmup(self, timer: Timer) -> bool:
        own = timer.definition.warmup_runs
        return timer.warmups_served < (self.settings.warmup_runs if own is None else own)

    def serve_warmup(self, run: Run) -> None:
        if self.owes_warmup(run.node.timer):
            run.node.timer.warmups_served += 1
            run.warmup = True

    def count(self, run: Run, ms: float) -> None:
        node = run.node
        if not run.special:
            node.add(run, ms)
        elif run.open:
            self._count_special(run, node, ms)
        if run.parent is not None:
            run.parent.cover(ms)

    def _count_special(self, run: Run, node: Node, ms: float) -> None:
        if run.order < node.ledger.first_order:
            node.ledger.first_order, node.ledger.first_ms = run.order, ms
        if run.warmup:
            node.leave_out(run, None)
        else:
            node.add(run, ms)
        if self.settings.verbose:
            note = " (warm-up)" if run.warmup else ""
            with contextlib.suppress(AttributeError, OSError, ValueError):  # Standard error may be gone.
                sys.stderr.write(
                    f"{' > '.join(map(repr, node.path))} [{node.backend.name}] {ms:.4f} ms{note}\n"
                )

    def place(self, run: Run, track: Track, began: float, span_ms: float) -> None:
        if self.timeline is not None and not (run.special and run.warmup):
            self.timeline.add(run.node.index, track, run.step, began, span_ms)


class Replays:
    """Receives the replays of the graph regions that were captured like `run`."""

    # Fewer runs than this are quicker without NumPy.
    _BULK = 24

    def __init__(self, counter: Counter, book: Book, run: Run, track: Track) -> None:
        self._counter, self._book, self._track = counter, book, track
        self._node, self._numbered, self._amounts = run.node, run.numbered, run.amounts

    def _current_node(self) -> Node:
        node = self._book.current(self._node)
        if node is self._book.beyond_limit:
            return self._book.stand_in(self._node.timer.name)
        self._node = node
        return node

    def lose(self, count: int, cause: str) -> None:
        self._current_node().lose(count, cause)

    @entered_quietly
    def receive(self, durations_ms: Floats, covered_ms: Floats, host_times: Floats | None) -> None:
        index, run = 0, None
        try:
            counter, node, now = self._counter, self._current_node(), time.perf_counter()
            count, one_by_one = (
                len(durations_ms),
                self._numbered or counter.settings.verbose or counter.timeline,
            )
            while index < count:
                # The first and last go one by one, to become `first_ms` and `last_ms`.
                if not one_by_one and 0 < index < count - self._BULK and not counter.owes_warmup(node.timer):
                    self._add_many(node, durations_ms[index:-1], covered_ms[index:-1])
                    index = count - 1
                run = special_run(node, None, self._numbered)
                run.amounts, run.stopped = self._amounts, now
                run.covered_ms = covered_ms.item(index)
                counter.serve_warmup(run)
                counter.count(run, durations_ms.item(index))
                if host_times is not None:
                    counter.place(run, self._track, host_times.item(index), durations_ms.item(index))
                index, run = index + 1, None
        except BaseException:
            if lost := len(durations_ms) - index - (run is not None and not run.open):
                self.lose(lost, "an exception interrupted its collection")
            raise

    def _add_many(self, node: Node, durations_ms: Floats, covered_ms: Floats) -> None:
        tally, count = node.ledger.outside_steps, len(durations_ms)
        covered = float(np.minimum(covered_ms, durations_ms).sum())
        tally.fold_in(durations_ms)  # Together with its last lines.
        tally.covered_ms += covered
        if self._amounts:
            tally.add_amounts(self._amounts[0], self._amounts[1], count)
