"""Runs that are still on a device, and reading them once it is done."""

from __future__ import annotations

import contextlib
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable, Iterable

from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.replays import CapturingClock, ReplayLog
from runtimemeasure.backends.waiting import poll, wait_until_idle
from runtimemeasure.recording.counting import Counter
from runtimemeasure.recording.runs import Run

PENDING_LIMIT = 100_000
TOO_MANY_PENDING = f"{PENDING_LIMIT:,} runs were already waiting for a device"

# A timer call collects once this many runs have been added, or this much time has passed.
_EVERY_RUNS = 32
_EVERY_S = 0.01
# It then reads at most this many runs, and gives up after this many that are unfinished.
_MOST_RUNS = 64
_MOST_MISSES = 4
# In a backlog this long, an unfinished command may be stuck in front of finished ones.
_SUSPECT_BACKLOG = 2048


class Collector:
    def __init__(self, counter: Counter, on_step_work: Callable[[Run, Clock, float], None]) -> None:
        self._counter = counter
        self._on_step_work = on_step_work
        self._backlogs: OrderedDict[Clock, deque[Run]] = OrderedDict()
        self._logs: dict[ReplayLog, Callable[[], list[Clock]]] = {}
        self._busy = False
        self._due_size = _EVERY_RUNS
        self.size = 0
        # The host time from which a timer call should collect.
        self.due = math.inf

    def add(self, run: Run, clock: Clock, now: float) -> None:
        try:
            backlog = self._backlogs[clock]
        except KeyError:
            self.due = min(self.due, now + _EVERY_S)
            empty: deque[Run] = deque()
            backlog = self._backlogs[clock] = self._backlogs[clock] if clock in self._backlogs else empty  # noqa: SIM401
        self.size += 1  # Together, so that the backlog cannot be taken away as empty.
        backlog.append(run)
        if self.size >= self._due_size or now >= self.due:
            self.collect_some(run)

    def recent_twin(self, run: Run) -> Run | None:
        """Another pending run of the same command."""
        for backlog in list(self._backlogs.values()):
            for index in range(1, min(len(backlog), _MOST_RUNS) + 1):
                with contextlib.suppress(IndexError):  # Another thread may be collecting.
                    other = backlog[-index]
                    if other is not run and other.open and other.start is None and other.stop == run.stop:
                        return other
        return None

    def watch(self, clock: CapturingClock) -> None:
        self._logs[clock.log] = clock.likely_streams
        self.due = -math.inf

    def collect_some(self, newest: Run | None) -> None:
        """A bounded amount of collecting. `newest` was only just queued, so it is not asked about."""
        # A flag, because Ctrl-C could come between taking a lock and entering `try`.
        if self._busy:
            return
        self._busy = True
        try:
            self.due = math.inf
            allowance, misses = _MOST_RUNS, 0
            for clock in list(self._backlogs):
                self._backlogs.move_to_end(clock)
                allowance = self._drain(clock, allowance, newest, thorough=False)
                misses += clock in self._backlogs
                if not allowance or misses == _MOST_MISSES:
                    break
            behind = self._collect_replays(everything=False) if self._logs else False
            if behind or not allowance:
                self.due = -math.inf
        finally:
            self._busy = False
            self._due_size = self.size + _EVERY_RUNS
            if self.due == math.inf and (self._backlogs or self._logs):
                self.due = time.perf_counter() + _EVERY_S

    def collect_all(self) -> None:
        if self._busy:
            return
        self._busy = True
        try:
            for clock, backlog in list(self._backlogs.items()):
                self._drain(clock, len(backlog), None, thorough=True)
            self._collect_replays(everything=True)
            self._due_size = self.size + _EVERY_RUNS
        finally:
            self._busy = False

    def _drain(self, clock: Clock, allowance: int, newest: Run | None, thorough: bool) -> int:
        """Count the finished runs at the front of a backlog. Return what is left of the allowance."""
        backlog = self._backlogs[clock]
        flushed = False
        while allowance and backlog and (run := backlog[0]) is not newest:
            allowance -= 1
            if self._read(run, clock):
                self.size -= 1
                backlog.popleft()
                run.release()
                continue
            if not flushed:
                flushed = True
                with contextlib.suppress(Unreadable):
                    clock.flush()
            # Marks finish in order, but single commands need not.
            if run.start is not None or not (thorough or len(backlog) > _SUSPECT_BACKLOG):
                break
            backlog.rotate(-1)
            if not thorough:
                break
        if not backlog:
            del self._backlogs[clock]
        return allowance

    def _read(self, run: Run, clock: Clock) -> bool:
        """Count or drop a run if the device is done with it, and say whether it was."""
        try:
            if (span_ms := clock.between(run.start, run.stop)) is None:
                return False
            if not run.open:
                return True
            ms: float | None = span_ms
            if run.special and run.gaps and (ms := run.without_gaps(clock)) is None:
                return False
            if self._counter.timeline is not None:
                self._counter.place(run, clock.track, run.began(clock), span_ms)
            if run.step is not None or (run.special and run.warmup):
                self._on_step_work(run, clock, span_ms)
            self._counter.count(run, ms or 0.0)
        except Unreadable as error:
            run.node.leave_out(run, str(error))
        return True

    def _collect_replays(self, everything: bool) -> bool:
        behind = False
        for log in list(self._logs):
            if self._counter.timeline is not None:
                with contextlib.suppress(Unreadable):
                    log.align()
            behind |= log.collect(everything)
        return behind

    def wait(self, runs: Iterable[Run], timeout: float | None, replays: bool) -> int:
        """Collect until `runs` are done, and return how many were given up on."""
        if replays and timeout != 0:
            for likely_streams in set(self._logs.values()):
                for clock in likely_streams():
                    with contextlib.suppress(Unreadable):
                        wait_until_idle(clock, timeout)
        waiting = list(runs)

        def remaining() -> int:
            self.collect_all()
            waiting[:] = [run for run in waiting if run.open]
            return len(waiting)

        return poll(remaining, timeout)

    def purge(self) -> None:
        """Let go of the forgotten runs."""
        if self._busy:
            return
        self._busy = True
        try:
            for clock, backlog in list(self._backlogs.items()):
                for _ in range(len(backlog)):
                    run = backlog[0]
                    if run.open or clock.must_hold(run.stop):
                        backlog.rotate(-1)
                    else:
                        self.size -= 1
                        backlog.popleft().release()
                if not backlog:
                    del self._backlogs[clock]
        finally:
            self._busy = False

    def __del__(self) -> None:
        # A private manager that is never read must still return its events to their pool.
        for backlog in self._backlogs.values():
            for run in backlog:
                run.release()
