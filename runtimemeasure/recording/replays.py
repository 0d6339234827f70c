"""Runs from graphs. A captured timer is no run itself: it arranges for one at each replay."""

from __future__ import annotations

import math
from collections import deque
from typing import Any, cast

from runtimemeasure import native
from runtimemeasure.backends.clock import STEPPED_BACK
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.backends.replays import Arrival, CapturingClock, ReplayLog
from runtimemeasure.core.paths import Node
from runtimemeasure.core.places import Place
from runtimemeasure.core.runs import Run
from runtimemeasure.locking import Lock
from runtimemeasure.recording.boundaries import NEVER_NS, Boundaries, Stream
from runtimemeasure.recording.collector import Collector

CLASH = "it was replayed twice at once"
OVERFLOWED = "more graph replays finished between two collections than the ring holds; read more often"
ELSEWHERE = (
    "A graph was replayed on a stream that is neither current, nor timed, nor the one that captured it. "
    "Its timers are listed at the root, with every replay and no time per step. Make that stream current."
)
_COARSEST_TICKS_NS = 2000


class Region:
    """The graph regions that were captured alike. `names` is their path from the start of the capture."""

    def __init__(self, names: tuple[str, ...], like: Run, clock: CapturingClock) -> None:
        self.names, self.stream_key, self.track = names, clock.key, clock.track
        self.numbered, self.extra_calls, self.quantity = like.numbered, like.extra_calls, like.quantity
        self.is_elsewhere = False
        self._above: Node | None = None
        self._node = like.node

    def node_under(self, above: Node, collector: Collector) -> Node:
        tree = collector.book.tree
        if above is not self._above or self._node.tree is not tree:
            node = above
            for name in self.names:
                node = tree.place(node, name, CUDA)
            self._node, self._above = node, above
        return self._node


class ReplayingDevice:
    """What one log holds."""

    def __init__(self, log: ReplayLog, place: Place) -> None:
        self.boundaries = Boundaries(log, place)
        self.kinds: dict[tuple[object, ...], int] = {}
        self.regions: dict[int, Region] = {}
        self.read = 0  # How many of its source's entries have been dealt with.


class Replays:
    def __init__(self, collector: Collector) -> None:
        self._collector = collector
        self._logs: dict[object, Any] = {}
        self._devices: dict[object, ReplayingDevice] = {}
        self._queueing = Lock()
        # What any manager's collection has found for this one.
        self.arrivals: deque[Arrival] = deque()
        self.settled = math.inf
        self.progress = 0
        collector.sources.append(self)

    def capture(self, run: Run) -> None:
        recorder, span = self._collector.recorder, cast(Any, run.span)
        clock: CapturingClock = span.clock
        names, around = [run.node.timer.name], run.parent
        while around is not None and around.span is not None and around.span.clock.captures:
            names.insert(0, around.node.timer.name)
            around = around.parent
        log = clock.log_for(self._logs, self)
        if (device := self._devices.get(log.source)) is None:
            device = self._devices.setdefault(log.source, ReplayingDevice(log, recorder.place_of(run.lane)))
            if self.moved not in recorder.followers:
                recorder.followers.append(self.moved)
        likeness = *names, run.numbered, run.extra_calls, run.quantity, clock.key
        if (kind := device.kinds.get(likeness)) is None:
            kind = log.new_kind()
            device.regions[kind], device.kinds[likeness] = Region(tuple(names), run, clock), kind
        outer: Any = run.parent.span if len(names) > 1 and run.parent is not None else None
        clock.close(
            span.start, kind, outer.start if outer is not None and outer.clock.key == clock.key else None
        )
        run.counted = run.node.timer.captured = run.node.timer.late = True

    def moved(self, place: Place, run: Run | None) -> None:
        is_captured = run is not None and run.span is not None and run.span.clock.captures
        for device in list(self._devices.values()):
            boundaries = device.boundaries
            self._queueing.call(lambda: boundaries.move(place, run, is_captured))  # noqa: B023

    def collect(self, everything: bool) -> bool:
        if not self._devices:
            return False
        behind, settled = False, math.inf
        devices = list(self._devices.values())
        for device in devices:
            device.boundaries.catch_up(False)
            behind |= device.boundaries.log.collect(everything)
        while self.arrivals:
            self._count_all(self.arrivals[0])
            self.arrivals.popleft()
        for device in devices:
            boundaries = device.boundaries
            is_stuck = everything and boundaries.catch_up(False) < boundaries.moves
            settled = min(settled, boundaries.catch_up(is_stuck and boundaries.log.has_failed()))
        self.settled = settled
        return behind

    def _count_all(self, arrival: Arrival) -> None:
        device, first = self._devices[arrival.source], arrival.first
        boundaries, regions = device.boundaries, device.regions
        if arrival.losses and device.read < first:
            device.read = first
            self._count_losses(device, arrival.losses)
        offset_s = math.nan if arrival.offset_ns is None else arrival.offset_ns / 1e9
        entries, run = arrival.entries.data, Run()
        run.detailed, run.started = True, native.now()
        for row in range(max(0, device.read - first), len(arrival.entries)):
            region = regions.get(entries[row, 0])
            if region is None and (stream := boundaries.by_kind.get(entries[row, 0])) is not None:
                boundaries.passed(stream, entries[row, 3], entries[row, 1])
            device.read = first + row + 1
            if region is not None:
                run.ms, run.covered_ms = entries[row, 2] / 1e6, entries[row, 3] / 1e6
                began = entries[row, 1] / 1e9 + offset_s
                stream = boundaries.stream_of(region.stream_key, entries[row, 1])
                if (
                    run.ms > 0
                    and stream.passed_at_ns > entries[row, 1] + _COARSEST_TICKS_NS
                    and not region.is_elsewhere
                ):
                    self._give_up_placing(region)
                self._count(run, region, stream, began)
        self.progress += len(arrival.entries)

    def _give_up_placing(self, region: Region) -> None:
        """Every likely stream passed a boundary while it ran, so it ran on none of them."""
        recorder = self._collector.recorder
        region.is_elsewhere = recorder.tree.timer(region.names[-1]).is_stepless = True
        recorder.notices["replays elsewhere"] = ELSEWHERE

    def _count_losses(self, device: ReplayingDevice, losses: dict[int, int]) -> None:
        book, boundaries = self._collector.book, device.boundaries
        for kind, count in losses.items():
            if stream := boundaries.by_kind.get(kind):
                boundaries.passed(stream, stream.passed + count, NEVER_NS)
        for kind, count in losses.items():
            if region := device.regions.get(kind):
                above = boundaries.stream_of(region.stream_key, -NEVER_NS).whereabouts.place.node
                book.lose(book.ledger_of(region.node_under(above, self._collector)), count, OVERFLOWED)

    def _count(self, run: Run, region: Region, stream: Stream, began: float) -> None:
        collector, recorder, place = self._collector, self._collector.recorder, stream.whereabouts.place
        if region.is_elsewhere:
            place = place.within(place, collector.book.tree.root)
            place.step, place.records = None, True
        if not place.records:
            return
        run.node = node = region.node_under(place.node, collector)
        for around in place.runs:
            if around.node is node:  # As in a recursion, only the outer run counts.
                return
        run.numbered, run.extra_calls, run.quantity = region.numbered, region.extra_calls, region.quantity
        run.cause = None if run.ms >= 0 else CLASH if run.ms == -1e-6 else STEPPED_BACK
        is_placed = began == began and run.cause is None
        run.started = began if is_placed else run.started
        run.stopped = ended = run.started + run.ms / 1e3
        if not collector.count_late(run, place):
            return
        parent = place.parent
        if (
            len(region.names) == 1
            and parent is not None
            and parent.span is not None
            and parent.span.clock.key == stream.key
        ):
            parent.span.covered_ms += run.ms
            parent.warmup_ms += run.ms if run.warmup and parent.step is run.step else 0.0
        if is_placed and place.step is not None:
            collector.book.log.stretch(place.step, began, ended, place.time)
        if is_placed and recorder.timeline:
            collector.book.place(run, stream.track or region.track, began, run.ms)
