"""A run's marks on a device."""

from __future__ import annotations

from collections import deque
from typing import Any

from runtimemeasure import native
from runtimemeasure.backends.clock import Capturing, Clock, Mark, Unreadable
from runtimemeasure.backends.registry import Backend
from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S, wait_for, wait_until_idle
from runtimemeasure.errors import TimerError

_GAP_LIMIT = 100_000


class Span:
    """From a start mark to a stop mark, less pauses. With no start mark, it is a command's own event."""

    clock: Clock
    target: object  # The queue or stream that the user named, which must outlive the run.
    start: Mark
    stop: Mark
    queued_at: float  # A host time just before the start mark was queued, or just after the command was.
    # Once it has paused: the marks of its start, pauses and resumes. Finished pairs are summed and let go.
    _gaps: deque[Mark] | None
    _summed_ms: float
    place: Any  # Where an automatic command was launched.
    probed: int  # If its lag is to be read, how many runs that stands for.
    was_busy: bool  # Whether the device had work just before its stop, if probed.
    # Where CUPTI follows a timer with no stream: the marked stream's id, and what is known of its commands.
    stream_id: int
    _has_own_commands: bool
    _first_command: float
    _last_command: float
    covered_ms: float  # By its children on the same clock.
    overlaps: list[Span] | None  # Its children's that were still open at its stop.
    # Kept by the collector, which reads it again after Ctrl-C.
    began_at: float
    is_passed_up: bool

    def prepare(self, clock: Clock, target: object) -> Span:
        self.clock, self.target = clock, target
        return self

    def open(self, fence: bool, align: bool) -> None:
        """Mark the start, unless it has a shared one. With `align`, its place in time can be read."""
        try:
            if fence:
                wait_until_idle(self.clock, DEFAULT_TIMEOUT_S)
            if align or self.probed:
                self.clock.align()
            if self.start is None:
                self.queued_at = native.now()
                self.start = self.clock.mark()
        except Capturing:
            self.clock = self.clock.in_capture(self.target)
            self.start = self.clock.mark()

    def close(self, fence: bool) -> None:
        if self.probed:
            self.was_busy = self.clock.is_busy()
        self.stop = self.clock.mark()
        if fence:
            wait_for(self.clock, self.stop, DEFAULT_TIMEOUT_S)

    def starting_at(self, mark: Mark, queued_at: float) -> Span:
        """A span on the same clock that starts on a mark which is already in use."""
        span = Span().prepare(self.clock, self.target)
        self.clock.share(mark)
        span.start, span.queued_at = mark, queued_at
        return span

    def so_far(self) -> Span:
        """A copy of an open span, to be read up to another's stop."""
        span = self.starting_at(self.start, self.queued_at)
        if self._gaps is not None:
            span._gaps, span._summed_ms = self._gaps.copy(), self._summed_ms
            for mark in span._gaps:
                if mark is not self.start:
                    self.clock.share(mark)
        return span

    def mark_gap(self) -> None:
        """Pause or resume."""
        gaps = self._gaps = deque([self.start]) if self._gaps is None else self._gaps
        if len(gaps) >= _GAP_LIMIT:
            raise Unreadable("it was paused too often while its device made no progress")
        gaps.append(self.clock.mark())
        # A pair is read at the earliest when the mark after it is queued, and at most two at a time.
        for _ in range(2):
            if len(gaps) < 4 or not self._sum_first_pair(gaps):
                break

    def note_command(self, began: float, ended: float, stream_id: int) -> None:
        self._has_own_commands |= stream_id == self.stream_id
        self._first_command = min(self._first_command, began) if self._last_command else began
        self._last_command = max(self._last_command, ended)

    def _is_elsewhere(self) -> bool:
        return self._last_command != 0 and not self._has_own_commands

    def whole_ms(self) -> float | None:
        """None until it has finished. If all its commands went to other streams, it is theirs."""
        ms = self.clock.between(self.start, self.stop)
        if ms is None or not self._is_elsewhere():
            return ms
        if self._gaps is not None:
            raise Unreadable("it was paused, and its work went to other streams")
        return (self._last_command - self._first_command) * 1e3

    def without_gaps_ms(self, stop: Mark, whole_ms: float) -> float | None:
        """Its time outside pauses, once the device has passed `stop`."""
        gaps = self._gaps
        if gaps is None:
            return whole_ms
        while len(gaps) >= 2:
            if not self._sum_first_pair(gaps):
                return None
        last_ms = self.clock.between(gaps[0], stop) if gaps else 0.0
        return None if last_ms is None else self._summed_ms + last_ms

    def overlap_ms(self) -> float:
        """The time until its stop of the children that went on beyond it."""
        total_ms = 0.0
        if self.overlaps is None:
            return total_ms
        for child in self.overlaps:
            total_ms += (
                child.without_gaps_ms(self.stop, self.clock.between(child.start, self.stop) or 0.0) or 0.0
            )
        return total_ms

    def _sum_first_pair(self, gaps: deque[Mark]) -> bool:
        pair = gaps[0], gaps[1]
        if (ms := self.clock.between(pair[0], pair[1])) is None:
            self.clock.flush()
            return False
        self._summed_ms += ms
        del gaps[0], gaps[0]
        for mark in pair:
            if mark is not self.start:
                self.clock.release(mark)
        return True

    def began(self) -> float:
        """When a finished span began on its device, by the host's clock."""
        if self._is_elsewhere():
            return self._first_command
        return self.clock.host_time(self.start, self.stop, self.queued_at)

    def release(self) -> None:
        """Give the marks back."""
        start, stop, gaps, overlaps = self.start, self.stop, self._gaps, self.overlaps
        self.start = self.stop = self._gaps = self.overlaps = None
        if start is not None:
            self.clock.release(start)
        if stop is not None:
            self.clock.release(stop)
        if gaps is not None:
            for mark in gaps:
                if mark is not start:
                    self.clock.release(mark)
        if overlaps is not None:
            for child in overlaps:
                child.release()


def span_on(name: str, backend: Backend, target: object, shared: Span | None) -> Span:
    """A span for a start on `target`. That is `shared`, which has its start mark, if it is on that clock."""
    try:
        clock: Clock = backend.clock_for(target)
    except TimerError as error:
        raise TimerError(f"Timer {name!r}: {error}") from None
    if shared is not None:
        if shared.clock is clock:
            return shared
        shared.release()
    return Span().prepare(clock, target)


native.start_at_zero(Span)
