"""Telling where a replay was launched, from boundaries in the order of the streams that it may have run on.

The host cannot see a replay start. So each move queues a boundary on each likely stream, and a replay
belongs to the place of the last boundary before it.
"""

from __future__ import annotations

import itertools
from collections import deque
from typing import Any, NamedTuple

from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.replays import ReplayLog
from runtimemeasure.core.places import Place, Whereabouts
from runtimemeasure.core.runs import Run

# A device's time may be negative, as the ring keeps only its lower bits.
NEVER_NS = -(1 << 62)


class _Boundary(NamedTuple):
    number: int  # Of the stream's entries. One that could not be queued has that of the one before.
    place: Place
    is_last: bool  # The stream is no likely one after it.
    order: int = 0  # Among the entries of all streams, as the host queued them. 0 if it has none.


class Stream:
    def __init__(self, key: object, track: object, kind: int) -> None:
        self.key, self.track, self.kind = key, track, kind
        self.waiting: deque[_Boundary] = deque()
        self.queued = self.passed = self.passed_order = 0
        self.passed_at_ns = NEVER_NS
        self.whereabouts = Whereabouts()
        self.is_likely = False

    def pass_until(self, number: int) -> None:
        self.passed = max(self.passed, number)
        while self.waiting and self.waiting[0].number <= self.passed:
            self.whereabouts.move(self.waiting[0].place)
            self.is_likely = not self.waiting[0].is_last
            self.passed_order = self.waiting[0].order or self.passed_order
            self.waiting.popleft()


class Boundaries:
    """Timer calls queue them, under a lock of their own. The collector passes them."""

    def __init__(self, log: ReplayLog, place: Place) -> None:
        self.log = log
        self.by_kind: dict[int, Stream] = {}
        self._streams: dict[object, Stream] = {}
        # The streams that each lane used at its last move. They are kept alive, for one more boundary.
        self._held: dict[Any, list[Clock]] = {}
        self._open: set[object] = set()
        # For replays while no stream is likely.
        self._fallback = Stream(None, None, 0)
        self._fallback.whereabouts.move(place)
        self.latest, self.moves = place, place.serial
        self._candidates: list[Stream] = []
        self._chosen: dict[object, Stream] = {}
        self._last_passed_ns = NEVER_NS
        self._orders = itertools.count(1)

    def move(self, place: Place, run: Run | None, is_captured: bool) -> None:
        if is_captured or (run is not None and run.span is None and not self.log.is_used_by_thread()):
            self.moves = place.serial
            return
        held, likely = self.log.likely_streams(_clocks_of(place.runs))
        lanes = [place.lane] if run is not None else list(self._held)
        earlier = [clock for lane in lanes for clock in self._held.get(lane, ())]
        self._held = {lane: clocks for lane, clocks in self._held.items() if not lane.owner.has_ended()}
        self._held[place.lane] = [clock for clock in held if clock in likely]
        staying = {clock.key for clocks in (likely, *self._held.values()) for clock in clocks}
        # Timed streams come last, so that one boundary is enough to show that they have overtaken another.
        for clock in reversed(dict.fromkeys(likely + earlier)):
            self._queue(clock, place, clock.key not in staying)
            self._open -= {clock.key} - staying
        for key in self._open - staying:
            # It has been destroyed, or its lane has ended.
            self._streams[key].waiting.append(_Boundary(self._streams[key].queued, place, True))
        self._open &= staying
        self.latest, self.moves = place, place.serial

    def _queue(self, clock: Clock, place: Place, is_last: bool) -> None:
        stream = self._streams.get(clock.key)
        try:
            if stream is None:
                stream = Stream(clock.key, clock.track, self.log.new_kind())
                self._streams[clock.key] = self.by_kind[stream.kind] = stream
            if clock.key not in self._open:
                stream.waiting.append(_Boundary(stream.queued, self.latest, False))
            self._open.add(clock.key)
            # Listed first, as the device may pass it at once.
            stream.waiting.append(_Boundary(stream.queued + 1, place, is_last, next(self._orders)))
            self.log.mark_boundary(clock, stream.kind)
            stream.queued += 1
        except BaseException as error:
            if stream is not None and stream.waiting and stream.waiting[-1].number > stream.queued:
                stream.waiting[-1] = stream.waiting[-1]._replace(number=stream.queued, order=0)
            if not isinstance(error, Unreadable):
                raise

    def catch_up(self, has_failed: bool) -> float:
        """Pass the boundaries that need no entry. Return the serial of the last move that all have passed."""
        settled: float = self.moves
        streams = list(self._streams.values())
        for stream in streams:
            stream.pass_until(stream.queued if has_failed else stream.passed)
            if stream.waiting:
                settled = min(settled, stream.waiting[0].place.serial - 1)
        self._chosen.clear()
        self._candidates = [stream for stream in streams if stream.is_likely]
        return settled

    def passed(self, stream: Stream, number: int, time_ns: int) -> None:
        self._chosen.clear()
        self._last_passed_ns = max(self._last_passed_ns, time_ns)
        stream.pass_until(number)
        stream.passed_at_ns, self._fallback = time_ns, stream
        if stream.is_likely != (stream in self._candidates):
            self.catch_up(False)

    def stream_of(self, captured_on: object, started_ns: int) -> Stream:
        """The likeliest stream of a region that has just ended."""
        if len(self._candidates) == 1:
            return self._candidates[0]
        if started_ns < self._last_passed_ns:
            return self._choose(captured_on, started_ns)
        # The answer holds until a stream passes a boundary.
        return self._chosen.get(captured_on) or self._chosen.setdefault(
            captured_on, self._choose(captured_on, started_ns)
        )

    def _choose(self, captured_on: object, started_ns: int) -> Stream:
        # A stream that passed a boundary while the region ran was not running it.
        streams = [s for s in self._candidates if s.passed_at_ns <= started_ns] or self._candidates
        newest = max([stream.passed_order for stream in streams], default=0)
        ranked = [(_likelihood(s, captured_on, newest), index) for index, s in enumerate(streams)]
        return streams[max(ranked)[1]] if streams else self._fallback


def _likelihood(stream: Stream, captured_on: object, newest: int) -> tuple[bool, bool, int]:
    """An idle stream passes each boundary at once, so one that is overtaken by a later boundary has work."""
    place = stream.whereabouts.place
    is_timed = stream.key in place.clock_keys
    is_overtaken = len(stream.waiting) > 0 and 0 < stream.waiting[0].order < newest
    return stream.key == captured_on and (is_timed or is_overtaken), is_timed, -place.serial


def _clocks_of(runs: list[Run]) -> list[Clock]:
    return [span.clock for run in runs if (span := run.span) is not None and not span.clock.captures]
