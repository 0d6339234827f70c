"""The process's one use of CUPTI, which any number of managers read.

Records lack launch times, and the records of API calls, which have them, are too costly to turn on. But
their correlation ids rise in the order of the launches. So each move takes an id of its own, as a marker
that divides the commands before it from those after. It comes from a harmless call, whose callback gives it.
Where another profiler has kept the callbacks, it comes from the record of a fill of one word.
"""

from __future__ import annotations

import ctypes
import itertools
import os
import re
import threading
from typing import Any, Protocol

import numpy as np

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.cuda import contexts, driver
from runtimemeasure.backends.cuda.driver import Function, call, make, sparing_captures
from runtimemeasure.backends.cupti import buffers, library
from runtimemeasure.backends.cupti.buffers import (
    COPY,
    CORRELATION,
    DETAIL,
    FILL,
    KERNEL,
    KIND,
    PEER_COPY,
    STREAM,
)
from runtimemeasure.backends.cupti.library import Unavailable
from runtimemeasure.backends.waiting import poll
from runtimemeasure.locking import Lock
from runtimemeasure.results.statistics import Integers

_KINDS = KERNEL, COPY, FILL, PEER_COPY
_DRIVER_CALLS, _MOST_FUNCTIONS = 1, 1500
_MARKER_CALL = Function(buffers.MARKER_CALL, 2)
_FOLLOWED = re.compile(
    rf"cu(Ctx|Stream|Event)Synchronize|cuMemcpy(?!Peer|DtoD|\w*Batch)|{buffers.MARKER_CALL}"
)
_PER_THREAD_BUFFERS, _FORCED, _NON_BLOCKING = 9, 1, 1
_LAST_WAIT_S = 2.0
_SET_BY_NSIGHT = "CUDA_INJECTION64_PATH", "NV_NSIGHT_INJECTION_PORT_BASE"


class Marker:
    correlation = -1  # Until it is known.
    launched_ns = 0  # It stays 0 where no marker was needed.


class Reader(Protocol):
    def receive(self, records: Integers, lost: int) -> None: ...


class Session:
    def __init__(self) -> None:
        if not native.IS_COMPILED:
            raise Unavailable("that takes the compiled build of runtimemeasure")
        if any(map(os.environ.get, _SET_BY_NSIGHT)):
            raise Unavailable(library.TAKEN)
        self._cupti = cupti = library.load()
        self.readers: list[Reader] = []
        # Every record of what was launched before this wall time has been handed out.
        self.until_ns = 0
        self.is_open = self._sees_kernels = True
        self._lock, self._numbers = Lock(), itertools.count(1)
        self._markers: dict[int, Marker] = {}
        self._marking: dict[contexts.Context, tuple[int, int]] = {}
        self._own_streams: list[int] = []
        self._stream_ids: dict[object, int] = {}
        self._threads: set[int] = set()
        lend, take_back, log_call, now = buffers.start()
        cupti.status_of(
            "ActivitySetAttribute",
            _PER_THREAD_BUFFERS,
            *map(ctypes.byref, (ctypes.c_size_t(1), ctypes.c_uint8(1))),
        )
        # The same clock as the default, which torch.profiler replaces for good.
        cupti.call("ActivityRegisterTimestampCallback", now)
        cupti.call("ActivityRegisterCallbacks", lend, take_back)
        self._subscriber = ctypes.c_size_t()
        try:
            for kind in _KINDS:
                cupti.call("ActivityEnable", kind)
        except Unavailable:
            self._disable()
            raise
        # There is room for one subscriber, and torch.profiler stays one after it has finished.
        self.sees_waits = not cupti.status_of("Subscribe", ctypes.byref(self._subscriber), log_call, 0)
        for function in range(_MOST_FUNCTIONS * self.sees_waits):
            name = cupti.ask("GetCallbackName", _DRIVER_CALLS, function)
            if name and _FOLLOWED.match(ctypes.string_at(name).decode()):
                cupti.status_of("EnableCallback", 1, self._subscriber.value, _DRIVER_CALLS, function)

    def mark(self, for_all_threads: bool) -> Marker:
        """A thread that has no context has launched nothing."""
        marker = Marker()
        if contexts.has_current() or (for_all_threads and buffers.ever_lent()):
            try:
                contexts.current().call(self._take_id, marker)
            except Unreadable:
                return marker
            marker.launched_ns = native.real_time.time_ns()
        return marker

    def _take_id(self, marker: Marker) -> None:
        marker.correlation = buffers.correlation_now(_MARKER_CALL) if self.sees_waits else -1
        if marker.correlation < 0:
            context, number = contexts.current(), next(self._numbers) % 0xFFFF_FFFF + 1
            stream, word = self._marking.get(context) or self._prepare_to_mark(context)
            self._markers[number] = marker
            call("cuMemsetD32Async", word, number, 1, stream)

    def _prepare_to_mark(self, context: contexts.Context) -> tuple[int, int]:
        with sparing_captures():
            stream, word = make("cuStreamCreate", _NON_BLOCKING), make("cuMemAlloc_v2", 4)
        self._own_streams.append(self._cupti.ask("GetStreamIdEx", context.handle, stream, 0))
        return self._marking.setdefault(context, (stream, word))

    def stream_id(self, clock: Any) -> int:
        """What the records call a stream that is not capturing."""
        if not clock.handle:
            known = self._stream_ids.get(clock.key)
            return known or self._stream_ids.setdefault(
                clock.key, self._cupti.ask("GetStreamIdEx", clock.context.handle, 0, 0)
            )
        return self._cupti.ask("GetStreamIdEx", clock.context.handle, clock.handle, 0)

    def see_kernels(self, seen: bool) -> None:
        """Their records are most of the cost, and are quick to switch."""
        if seen != self._sees_kernels and self.is_open:
            self._sees_kernels = seen
            self._cupti.status_of("ActivityEnable" if seen else "ActivityDisable", KERNEL)

    def read(self, flush: bool) -> int:
        """Hand the records that have come to the readers, and return their number."""
        return self._lock.call(lambda: self.is_open and self._read(flush)) or 0

    def _read(self, flush: bool) -> int:
        if flush and buffers.ever_lent():
            with sparing_captures():
                self._cupti.status_of("ActivityFlushAll", 0)
        parts, until_ns = buffers.read(self._cupti.next_record.address)
        calls, lost = buffers.read_calls()
        lost += self._cupti.ask("ActivityGetNumDroppedRecords", 0, 0) if parts else 0
        if parts or len(calls) or lost:
            self._threads.update(int(part[0, buffers.THREAD]) for part in parts if len(part))
            records = np.concatenate([*parts, calls])
            records = self._without_markers(records) if self._own_streams else records
            for reader in self.readers:
                reader.receive(records, lost)
        self.until_ns = until_ns
        return sum(map(len, parts)) + len(calls)

    def _without_markers(self, records: Integers) -> Integers:
        is_marker = records[:, KIND] == FILL
        is_marker[is_marker] = np.isin(records[is_marker, STREAM], self._own_streams)
        for number, correlation in records[is_marker][:, [DETAIL, CORRELATION]].tolist():
            if marker := self._markers.pop(number, None):
                marker.correlation = correlation
        return records.compress(~is_marker, axis=0) if is_marker.any() else records

    def has_failed(self) -> bool:
        return any(not context.is_gone() and context.has_failed() for context in contexts.known())

    def close(self, detach: bool) -> None:
        """Hand out what finishes in a moment, and the rest without times. `detach` brings back full speed."""
        if not self.is_open:
            return
        closed_ns = native.real_time.time_ns()

        def unfinished() -> object:
            self.read(True)
            return None if self.until_ns >= closed_ns or self.has_failed() else self.until_ns

        self._disable()
        poll(unfinished, _LAST_WAIT_S)
        is_idle = self.until_ns >= closed_ns
        self._cupti.status_of("ActivityFlushAll", _FORCED)
        self.read(False)
        self._lock.call(lambda: setattr(self, "is_open", False))
        self.until_ns = 1 << 62
        if self.sees_waits:
            self._cupti.status_of("Unsubscribe", self._subscriber.value)
            if detach and is_idle and self._can_detach():
                self._cupti.status_of("Finalize")

    def _disable(self) -> None:
        for kind in _KINDS:
            self._cupti.status_of("ActivityDisable", kind)

    def _can_detach(self) -> bool:
        """Detaching crashes a launch under way in another thread, and any graph that CUPTI has seen."""
        global _own_graphs
        if is_cuda_unused():
            return True
        others = {
            thread.native_id for thread in threading.enumerate() if not thread.name.startswith("Dummy-")
        }
        if not self._threads.isdisjoint(others - {threading.get_native_id()}) or not contexts.has_current():
            return False
        try:
            graph = make("cuGraphCreate", 0)
        except Unreadable:
            return False
        # Graphs are numbered as they are made.
        _own_graphs += 1
        is_first = 0 < self._cupti.ask("GetGraphId", graph) <= _own_graphs
        call("cuGraphDestroy", graph)
        return is_first


_own_graphs = 0


def is_cuda_unused() -> bool:
    return driver.ask(driver.CONTEXT_ID, 0) == -driver.NOT_INITIALISED
