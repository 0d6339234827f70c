"""Runs that are still on a device, and reading them once it is done."""

from __future__ import annotations

import contextlib
import math
import time
from collections import OrderedDict, deque
from collections.abc import Callable

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.backends.replays import CapturingClock, ReplayLog
from runtimemeasure.recording.counting import Counter
from runtimemeasure.recording.paths import Node
from runtimemeasure.recording.runs import Opening, Run, plain_run
from runtimemeasure.recording.steps import Steps
from runtimemeasure.recording.tally import Amounts

PENDING_LIMIT = 100_000
TOO_MANY_PENDING = f"{PENDING_LIMIT:,} runs were already waiting for a device"

# A timer call collects once this many runs have been added, or this much time has passed.
_EVERY_RUNS = 48
_EVERY_S = 0.01
# It then reads at most this many runs, and gives up after this many that are unfinished.
_MOST_RUNS = 64
_MOST_MISSES = 4
# In a backlog this long, an unfinished command may be stuck in front of finished ones.
_SUSPECT_BACKLOG = 2048


# A plain run just stopped: node, opening, started, stop, stopped, step, amounts, and its Run if it has one.
Stopped = tuple[Node, Opening, float, Mark, float, int | None, Amounts, Run | None]


class Collector:
    """A plain run waits in the inbox, as a tuple, until the next collection.

    Where the host sets the pace it has finished by then, and is counted with no Run ever made. Every other
    run is a Run in its clock's backlog, and in its timer's `pending`.
    """

    def __init__(self, counter: Counter, steps: Steps) -> None:
        self._counter = counter
        self._steps = steps
        self.inbox: list[Stopped] = []
        self._backlogs: OrderedDict[Clock, deque[Run]] = OrderedDict()
        # Where graphs leave their replays, and how to guess the streams that they run on.
        self.logs: dict[ReplayLog, Callable[[], list[Clock]]] = {}
        self._busy = False
        # The runs in the inbox and in the backlogs.
        self.size = 0
        # The size, and the host time, from which a timer call should collect.
        self.due_size = 1
        self.due = math.inf

    def add(self, run: Run, clock: Clock, now: float) -> None:
        if self.inbox:  # A backlog is in the order of its stops.
            self.empty_inbox()
        backlog = self._backlog_of(clock)
        self.size += 1  # Together, so that the backlog cannot be taken away as empty.
        backlog.append(run)
        if self.size >= self.due_size or now >= self.due:
            self.collect_some(run)

    def _backlog_of(self, clock: Clock) -> deque[Run]:
        while clock not in self._backlogs:
            self._backlogs.setdefault(clock, deque())
        return self._backlogs[clock]

    def empty_inbox(self) -> None:
        """Put every stopped run in its timer's `pending`."""
        for entry in self.inbox[:]:
            self._move_to_backlog(entry)

    def _move_to_backlog(self, entry: Stopped) -> None:
        node, opening, started, stop, stopped, step, amounts, run = entry
        run = run or plain_run(node, opening)
        backlog = self._backlog_of(opening[0])
        if self.inbox and self.inbox[0] is entry:  # Together, and unless another thread has taken it.
            del self.inbox[0]
            run.started, run.stop, run.stopped, run.step = started, stop, stopped, step
            run.host_ms, run.amounts = (stopped - started) * 1e3, amounts
            node.timer.pending[run] = None
            backlog.append(run)

    def recent_command(self, event: Mark) -> Run | None:
        """A pending run of the command that has this event."""
        self.empty_inbox()
        for backlog in list(self._backlogs.values()):
            for index in range(1, min(len(backlog), _MOST_RUNS) + 1):
                with contextlib.suppress(IndexError):  # Another thread may be collecting.
                    run = backlog[-index]
                    if run.open and run.start is None and run.stop == event:
                        return run
        return None

    def watch(self, clock: CapturingClock) -> None:
        self.logs[clock.log] = clock.likely_streams
        self.due = -math.inf

    def collect_some(self, newest: Run | Stopped | None) -> None:
        """A bounded amount of collecting. `newest` was only just queued, so it is not asked about."""
        self._alone(self._collect_some, newest)

    def collect_all(self) -> None:
        self._alone(self._collect_all)

    def purge(self) -> None:
        """Let go of the forgotten runs."""
        self._alone(self._purge)

    def _alone(self, job: Callable[..., None], *arguments: object) -> None:
        """Do a job on the backlogs, unless another thread is at one."""
        # A flag, because Ctrl-C could come between taking a lock and entering `try`.
        if self._busy:
            return
        self._busy = True
        self.due = math.inf
        try:
            job(*arguments)
        finally:
            self._busy = False
            # With nothing to wait for, the next run comes here to set the time.
            self.due_size = self.size + _EVERY_RUNS if self.size else 1
            if self.due == math.inf and (self.size or self.logs):
                self.due = time.perf_counter() + _EVERY_S

    def _collect_some(self, newest: Run | Stopped | None) -> None:
        self._sort_inbox(newest)
        allowance, misses = _MOST_RUNS, 0
        for clock in list(self._backlogs):
            self._backlogs.move_to_end(clock)
            allowance = self._drain(clock, allowance, newest, thorough=False)
            misses += clock in self._backlogs
            if not allowance or misses == _MOST_MISSES:
                break
        if (self.logs and self._collect_replays(everything=False)) or not allowance:
            self.due = -math.inf

    def _sort_inbox(self, newest: Run | Stopped | None) -> None:
        """Count its runs up to the first that is unfinished, and move the others to their backlogs."""
        inbox = self.inbox
        # A run's place in time is needed for the timeline, and for the end of the last step.
        in_loop, move_the_rest = self._steps.current is not None, self._counter.timeline is not None
        if len(inbox) > _MOST_RUNS:
            self.due = -math.inf
        for entry in inbox[:_MOST_RUNS]:
            if entry is newest:
                break
            node, (clock, _, start, _, parent), started, stop, stopped, step, amounts, run = entry
            if move_the_rest or run is not None or not (step is None or in_loop):
                self._move_to_backlog(entry)
                continue
            try:
                ms = clock.between(start, stop)
            except Unreadable:
                ms = None  # Its backlog will meet the same error, and drop it.
            if ms is None:
                move_the_rest = True
                self._move_to_backlog(entry)
            elif inbox and inbox[0] is entry:  # Together, as above.
                del inbox[0]
                self.size -= 1
                if parent is not None:
                    parent.cover(ms)
                node.count(ms, (stopped - started) * 1e3, step, stopped, amounts)
                clock.release((start, stop))

    def _collect_all(self) -> None:
        self.empty_inbox()
        for clock, backlog in list(self._backlogs.items()):
            self._drain(clock, len(backlog), None, thorough=True)
        self._collect_replays(everything=True)

    def _purge(self) -> None:
        for clock, backlog in list(self._backlogs.items()):
            for _ in range(len(backlog)):
                run = backlog[0]
                # A forgotten child still counts against its parent's self time.
                if run.open or (run.parent and run.parent.open) or clock.must_hold(run.stop):
                    backlog.rotate(-1)
                else:
                    self.size -= 1
                    backlog.popleft().release()
            if not backlog:
                del self._backlogs[clock]

    def _drain(self, clock: Clock, allowance: int, newest: Run | Stopped | None, thorough: bool) -> int:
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
            ms: float | None = span_ms
            if run.special and run.segments and (ms := run.segments.total_ms(run.stop)) is None:
                return False
            if not run.open:
                self._counter.count(run, ms or 0.0)
                return True
            if self._counter.timeline is not None:
                self._counter.place(run, clock.track, run.began(clock), span_ms)
            if run.step is not None or (run.special and run.warmup):
                self._steps.note_device_work(run, clock, span_ms)
            self._counter.count(run, ms or 0.0)
        except Unreadable as error:
            run.node.leave_out(run, str(error))
        return True

    def _collect_replays(self, everything: bool) -> bool:
        behind = False
        for log in list(self.logs):
            if self._counter.timeline is not None:
                with contextlib.suppress(Unreadable):
                    log.align()
            behind |= log.collect(everything)
        return behind

    def __del__(self) -> None:
        # A private manager that is never read must still return its events to their pool.
        for _, (clock, _, start, *_), _, stop, *_ in self.inbox:
            clock.release((start, stop))
        for backlog in self._backlogs.values():
            for run in backlog:
                run.release()
