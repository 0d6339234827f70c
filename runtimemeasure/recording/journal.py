"""Copies of what a book was told, kept step by step until a listener is ready for them."""

from __future__ import annotations

from bisect import bisect_left
from operator import attrgetter

from runtimemeasure.core.paths import Node, Timer
from runtimemeasure.core.places import Place
from runtimemeasure.core.runs import Run, Step

_KEPT_LIMIT = 400_000
TOO_MANY_KEPT = f"{_KEPT_LIMIT:,} runs were already waiting for earlier steps to finish"

_stop_of = attrgetter("run.stopped")


class Counted:
    """The figures of a run. The run itself is used again once it is counted."""

    __slots__ = (
        "cause",
        "covered_ms",
        "extra_calls",
        "host_ms",
        "in_step",
        "ms",
        "node",
        "numbered",
        "quantity",
        "started",
        "stopped",
        "warmup",
        "warmup_ms",
    )

    def copy_from(self, run: Run, in_step: bool) -> None:
        self.node, self.in_step, self.cause = run.node, in_step, run.cause
        self.started, self.stopped = run.began(), run.stopped
        self.ms, self.host_ms, self.covered_ms = run.ms, run.host_ms, run.covered_ms + run.overlap_ms
        self.extra_calls, self.quantity = run.extra_calls, run.quantity
        self.numbered, self.warmup, self.warmup_ms = run.numbered, run.warmup, run.warmup_ms

    def copy_to(self, run: Run) -> None:
        run.cause, run.started, run.stopped = self.cause, self.started, self.stopped
        run.ms, run.host_ms, run.covered_ms = self.ms, self.host_ms, self.covered_ms
        run.extra_calls, run.quantity = self.extra_calls, self.quantity
        run.numbered, run.warmup, run.warmup_ms = self.numbered, self.warmup, self.warmup_ms


class Page:
    """What belongs to one step, and what finished between it and the step before."""

    def __init__(self, serial: int) -> None:
        self.serial = serial
        self.step: Step | None = None
        self.runs: list[Counted] = []
        self.position = 0  # Of the first run that the listener has not counted.
        self.commands: list[tuple[Place, float, float]] = []
        self.probes: list[tuple[Node, float, float, bool, float, int]] = []
        # How many runs were dropped, by their path, the cause, and whether they were in the step.
        self.lost: dict[tuple[Node, str, bool], int] = {}
        self.missed_commands = False

    def is_step_of(self, run: Run) -> bool:
        return run.step is not None and run.step is self.step

    def size(self) -> int:
        return len(self.runs) + len(self.commands) + len(self.probes)


class Journal:
    """Only the holder of the collector's lock may touch it."""

    def __init__(self, closed: int, follows_steps: bool) -> None:
        """Steps up to the serial `closed` get no pages: their runs count like those outside any step."""
        self.closed = self._latest = closed
        self.follows_steps = follows_steps
        # The ended steps after `closed`.
        self.ended: list[Step] = []
        self.pages: dict[int, Page] = {}
        self._latest_page: Page | None = None
        self.size = 0
        # By serial, the names that a reset took an unfinished run from.
        self.parted: dict[int, list[Timer]] = {}

    def note_ended(self, steps: list[Step]) -> None:
        for step in steps:
            if self.follows_steps and step.serial > self._latest:
                self._latest = step.serial
                self.ended.append(step)

    def note_run(self, run: Run) -> None:
        """Keep a copy, and move the run on by a stage in such a way that Ctrl-C cannot come between."""
        page = self._page(run.step, run.stopped)
        if self.size >= _KEPT_LIMIT:
            self.note_dropped(run, TOO_MANY_KEPT)
            run.stage += 1
            return
        counted = Counted()
        counted.copy_from(run, page.is_step_of(run))
        self.size, run.stage = self.size + 1, run.stage + 1
        page.runs.append(counted)

    def note_dropped(self, run: Run, cause: str) -> None:
        page = self._page(run.step, run.stopped)
        _add(page.lost, (run.node, cause, page.is_step_of(run)), 1)

    def note_parted(self, step: Step, timers: list[Timer]) -> None:
        if self.follows_steps and step.serial > self.closed and step.measured:
            self.parted.setdefault(step.serial, []).extend(timers)
            self._page(step, 0.0).missed_commands = True

    def note_lost(self, node: Node, count: int, cause: str) -> None:
        _add(self._page(None, 0.0).lost, (node, cause, False), count)

    def note_command(self, place: Place, began: float, ended: float) -> None:
        page = self._page(place.step, place.time)
        if self.size >= _KEPT_LIMIT or began != began:
            page.missed_commands = True
            return
        page.commands.append((place, began, ended))
        self.size += 1

    def note_probe(
        self, run: Run, start_s: float, stop_s: float, was_busy: bool, ms: float, runs: int
    ) -> None:
        if self.size < _KEPT_LIMIT:
            self._page(run.step, run.stopped).probes.append((run.node, start_s, stop_s, was_busy, ms, runs))
            self.size += 1

    def _page(self, step: Step | None, time: float) -> Page:
        serial = self._latest + 1
        if step is not None and self.follows_steps and step.serial > self.closed:
            serial = step.serial
        else:
            step = None
            if self.ended and (index := bisect_left(self.ended, time, key=_stop_of)) < len(self.ended):
                serial = self.ended[index].serial
        page = self._latest_page
        if page is None or page.serial != serial:
            page = self._latest_page = self.pages.get(serial) or self.pages.setdefault(serial, Page(serial))
        if step is not None:
            page.step = step
        return page

    def discard(self, serial: int) -> None:
        self._latest_page = None
        page = self.pages.pop(serial)
        self.size = self.size - page.size() if self.pages else 0


def _add(counts: dict[tuple[Node, str, bool], int], key: tuple[Node, str, bool], count: int) -> None:
    counts[key] = counts.get(key, 0) + count
