# cython: boundscheck=False
"""Runs from CUPTI's records: each command and wait goes under the timers that were open at its launch."""

from __future__ import annotations

import math
from _thread import get_native_id
from collections import deque
from collections.abc import Callable
from pathlib import Path
from typing import Any, cast

import numpy as np

from runtimemeasure import native
from runtimemeasure.backends.cupti.buffers import (
    CALL,
    CORRELATION,
    DETAIL,
    END,
    FILL,
    KERNEL,
    KIND,
    SIZE,
    START,
    STREAM,
    THREAD,
)
from runtimemeasure.backends.registry import CUDA, HOST
from runtimemeasure.core.paths import Node
from runtimemeasure.core.places import Place, Whereabouts
from runtimemeasure.core.runs import Run
from runtimemeasure.labels import Track
from runtimemeasure.recording.collector import Collector
from runtimemeasure.results.statistics import Integers

NO_TIMES = "CUPTI gave no times for them"
LOST = "CUPTI's records came faster than they were read"
UNCERTAIN = (
    "Some CUDA commands came from a library's own thread while several threads or tasks had timers open. "
    "They are listed under the timers that those had in common."
)
UNTIMED_THREAD = (
    "Some CUDA commands came from a thread with no open timer while another had one. They are listed at the "
    "root, and the other thread's timers have no busy time."
)
# Records wait for every earlier one, but not once there are this many. Some command may never end.
_MOST_WAITING = 1 << 18
# A copy that returns sooner than this has not waited for anything.
_SHORTEST_BLOCKING_COPY_NS = 50_000
# Correlation ids wrap around at 32 bits, so a difference with this bit set is negative.
_SIGN = 1 << 31
_RECENT_NAMES = 1024
# The background thread holds the interpreter's lock for only so many records at a time, which then fit into
# the program's own calls to the driver. It stops pausing after a while, so as never to fall behind.
_BURST, _PAUSE_S, _POLITE_S = 128, 1e-5, 0.03


class Move:
    def __init__(self, marker: Any, place: Place, thread: int) -> None:
        self.marker, self.place, self.thread = marker, place, thread


class Named:
    """The timer's name for one (kind, detail, size) of record, and the node that it last went to."""

    def __init__(self, kind: int, detail: int, size: int, name: str | None) -> None:
        self.kind, self.detail, self.size, self.name = kind, detail, size, name
        self.node: Node | None = None


class Commands:
    """Reads CUPTI's records. With `shows`, each is a run; otherwise they only serve timers with no stream."""

    def __init__(
        self, collector: Collector, session: Any, name_of: Callable[[int, int, int], str | None]
    ) -> None:
        """`name_of` takes a record's kind, detail and size."""
        self._collector, self._session, self._name_of = collector, session, name_of
        self.shows = False
        # The thread in which a collection may take its time.
        self.background = 0
        self.progress = 0
        self._place: Place | None = None  # Of the latest record, which came from this thread:
        self._place_thread = 0
        self._moves: deque[Move] = deque()
        self._inbox: deque[tuple[Integers, int]] = deque()
        self._waiting = np.zeros((0, 8), np.int64)
        self._names: dict[tuple[int, int, int], Named] = {}
        self._recent: list[Named | None] = [None] * _RECENT_NAMES
        self._tracks: dict[int, Track] = {}
        self._everyone = Whereabouts()
        self._by_thread: dict[int, Whereabouts] = {}
        self._thread_of: dict[Any, int] = {}
        # Whether each thread that has launched anything works for others, as autograd's do.
        self._is_helper: dict[int, bool] = {}
        recorder = collector.recorder
        first = recorder.place_of(recorder.lanes.current())
        self.settled = float(first.serial)
        self._is_helper[get_native_id()] = False
        self._apply(Move(None, first, get_native_id()))

    def moved(self, place: Place, run: Run | None) -> None:
        span = None if run is None else run.span
        is_start = run is not None and run.open
        if is_start and span is not None and span.target is None and not span.clock.captures:
            span.stream_id = self._session.stream_id(span.clock)
        # Any thread may stop a run.
        thread = get_native_id() if is_start or run is None else 0
        self._moves.append(Move(self._session.mark(run is None), place, thread))
        self._session.see_kernels(len(self._session.readers) > 1 or self._collector.recorder.on)

    def receive(self, records: Integers, lost: int) -> None:
        self._inbox.append((records, lost))

    def collect(self, everything: bool) -> bool:
        if not everything and native.thread_id() != self.background:
            return False
        if everything:
            self._session.read(True)
        until_ns, moves = self._session.until_ns, len(self._moves)
        records = self._gather()
        if everything and self._moves and self._session.has_failed():
            until_ns = 1 << 62
        self._waiting, self._count_until = records, 0
        try:
            self._count_all(records, moves, until_ns, 0.0 if everything else native.now() + _POLITE_S)
        finally:
            self._waiting = records[self._count_until :]
            self._collector.recorder.commands_waiting_from = (
                self._everyone.place.time if self._moves else math.inf
            )
        return False

    def _gather(self) -> Integers:
        parts = [self._waiting]
        while self._inbox:
            records, lost = self._inbox.popleft()
            parts.append(records)
            self.progress += 1
            threads = records[:, THREAD]  # They come a buffer at a time.
            for thread in {*threads[:1].tolist(), *threads[1:][threads[1:] != threads[:-1]].tolist()}:
                if abs(thread) not in self._is_helper:
                    self._is_helper[abs(thread)] = thread < 0 or _is_autograds(thread)
            if lost:
                self._lose(lost)
        if len(parts) == 1:
            return self._waiting
        records = parts[1] if len(parts) == 2 and not len(self._waiting) else np.concatenate(parts)
        order = (records[:, CORRELATION] - records[:1, CORRELATION]).astype(np.int32)
        return (
            records.take(order.argsort(kind="stable"), axis=0) if (order[1:] < order[:-1]).any() else records
        )

    def _lose(self, count: int) -> None:
        book, recorder = self._collector.book, self._collector.recorder
        recorder.commands_seen_until = min(recorder.commands_seen_until, self._everyone.place.time)
        if self.shows and (name := self._name_of(KERNEL, 0, 0)):
            book.lose(book.ledger_of(book.tree.place(book.tree.root, name, CUDA)), count, LOST)

    def _count_all(self, records: Any, moves: int, until_ns: int, polite_until: float) -> None:
        """Count the records before each move, and make the move once no more of them can come."""
        self._origin_ns, self._origin_s = native.real_time.time_ns(), native.now()
        run, row, size = Run(), 0, records.shape[0]
        run.detailed, self._records = True, records
        while True:
            marker = self._moves[0].marker if moves else None
            if marker is None or marker.launched_ns:
                correlation = -1 if marker is None else marker.correlation
                launched_ns = marker.launched_ns if marker is not None else 1 << 62
                while row < size and (
                    (records[row, CORRELATION] - correlation) & _SIGN
                    if correlation >= 0
                    else records[row, START] < launched_ns
                ):
                    self._count_until = row = row + 1
                    self._count(run, row - 1)
                    if not row & (_BURST - 1) and native.now() < polite_until:
                        native.real_time.sleep(_PAUSE_S)
                if marker is None or (launched_ns > until_ns and size - row < _MOST_WAITING):
                    return
            self._apply(self._moves[0])
            self._moves.popleft()
            moves -= 1

    def _apply(self, move: Move) -> None:
        place = move.place
        thread = move.thread or self._thread_of.get(place.lane, 0)
        if place.runs:
            self._thread_of[place.lane] = thread
        else:
            self._thread_of.pop(place.lane, None)
        own = self._by_thread.get(thread) or Whereabouts()
        own.move(place)
        if own.is_inside() or place.is_paused:
            self._by_thread[thread] = own
        else:
            self._by_thread.pop(thread, None)
        self._everyone.move(place, thread in self._is_helper)
        self._place = None
        self.settled = place.serial

    def _place_for(self, thread: int) -> Place:
        everyone, own = self._everyone, self._by_thread.get(abs(thread))
        latest = everyone.place
        if (own is None or not own.is_inside()) and self._is_helper.get(abs(thread)):
            own = everyone
        if own is None:
            if (
                everyone.is_inside() and latest.is_on and self.shows
            ):  # It may be working for one of those timers.
                self._collector.recorder.notices["commands of idle threads"] = UNTIMED_THREAD
                self._collector.book.miss_in_timers(latest)
            place = latest.within(latest, self._collector.book.tree.root)
            place.records = latest.is_on
            return place
        if not own.is_certain and self.shows:
            self._collector.recorder.notices["uncertain commands"] = UNCERTAIN
        place = latest.within(own.place, own.place.node)
        place.records = latest.is_on and not own.place.is_paused
        return place

    def _count(self, run: Run, row: int) -> None:
        kind, thread = self._records[row, KIND], self._records[row, THREAD]
        start_ns, end_ns = self._records[row, START], self._records[row, END]
        stream, detail, size = (
            self._records[row, STREAM],
            self._records[row, DETAIL],
            self._records[row, SIZE],
        )
        if self._place is None or thread != self._place_thread:
            self._place, self._place_thread = self._place_for(thread), thread
        place = self._place
        if not place.records:
            return
        named = self._named(kind, detail * (kind != FILL), size * (kind == KERNEL))
        if named.name is None or (
            kind == CALL and end_ns - start_ns < _SHORTEST_BLOCKING_COPY_NS and "copy" in named.name
        ):
            return
        has_times = 0 < start_ns <= end_ns
        run.ms = (end_ns - start_ns) / 1e6 if has_times else 0.0
        run.started = self._origin_s + (start_ns - self._origin_ns) / 1e9 if has_times else self._origin_s
        run.stopped = run.started + run.ms / 1e3
        if kind != CALL and has_times:
            for around in place.runs:
                if around.span is not None and around.span.stream_id:
                    around.span.note_command(run.started, run.stopped, stream)
        if self.shows:
            run.quantity, run.cause = (
                0 if kind == KERNEL else size,
                None if has_times else NO_TIMES,
            )
            self._show(run, place, named, stream)

    def _named(self, kind: int, detail: int, size: int) -> Named:
        """A dict would take longer than all the rest of a record, so a small table comes first."""
        slot = (detail >> 4 ^ detail >> 14 ^ size ^ size >> 8 ^ kind) & (_RECENT_NAMES - 1)
        named = self._recent[slot]
        if named is None or named.detail != detail or named.size != size or named.kind != kind:
            if (named := self._names.get((kind, detail, size))) is None:
                named = self._names[kind, detail, size] = Named(
                    kind, detail, size, self._name_of(kind, detail, size)
                )
            self._recent[slot] = named
        return named

    def _show(self, run: Run, place: Place, named: Named, stream: int) -> None:
        collector, node = self._collector, named.node
        book, recorder = collector.book, collector.recorder
        if node is None or node.parent is not place.node or node.tree is not book.tree:
            named.node = node = book.tree.place(
                place.node, cast(str, named.name), HOST if named.kind == CALL else CUDA
            )
            node.timer.late = True
        run.node = node
        if not collector.count_late(run, place):
            return
        if run.cause is NO_TIMES:
            book.miss(place)
            return
        if named.kind != CALL:
            book.cover(place, run.started, run.stopped)
            if place.step is not None:
                book.log.stretch(place.step, run.started, run.stopped, place.time)
        if recorder.timeline:
            book.place(run, self._track(named.kind, stream), run.started, run.ms)

    def _track(self, kind: int, stream: int) -> Track:
        if kind == CALL:
            return Track(f"CUDA waits of thread {abs(self._place_thread)}", "host")
        if stream not in self._tracks:
            self._tracks[stream] = Track(f"CUDA commands of stream {stream}", "cuda")
        return self._tracks[stream]


def _is_autograds(thread: int) -> bool:
    try:
        return Path(f"/proc/self/task/{thread}/comm").read_text().startswith("pt_autograd")
    except OSError:
        return False
