"""CUDA streams under capture, timed by kernels that log every replay. Events would keep only the last."""

from __future__ import annotations

import contextlib
import ctypes
import weakref
from typing import Any, NoReturn

from runtimemeasure.backends.clock import BEING_CAPTURED, Clock, Mark, Unreadable
from runtimemeasure.backends.cuda import contexts
from runtimemeasure.backends.cuda.driver import call
from runtimemeasure.backends.cuda.ring import Ring, Stamp, ring_of
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.backends.replays import CapturingClock, Reader
from runtimemeasure.errors import TimerError

STRADDLES = "its start and its stop were not in the same graph capture"
_ACTIVE = 1

# A capture's id, then the graph nodes that a stream's next command would follow.
Position = tuple[int, ...]

_latest_stop: dict[tuple[Ring, Position], Stamp] = {}


class CaptureClock(CapturingClock):
    """A mark is (capture id, slot of the region that it opens)."""

    def __init__(self, eager: Any, stream: object) -> None:
        super().__init__(eager.key, eager.track, captures=True)
        self._stream = stream  # Kept alive.
        self._context, self._handle = eager.context, eager.handle

    def _position(self) -> Position:
        status, capture, graph, count = (ctypes.c_size_t() for _ in range(4))
        nodes = ctypes.POINTER(ctypes.c_size_t)()
        call(
            "cuStreamGetCaptureInfo_v2",
            self._handle,
            *map(ctypes.byref, (status, capture, graph, nodes, count)),
        )
        if status.value != _ACTIVE:
            raise Unreadable(STRADDLES)
        return capture.value, *nodes[: count.value]

    def mark(self) -> Mark:
        return self._context.call(self._open)

    def _open(self) -> Mark:
        position, ring = self._position(), ring_of(self._context)
        slot = ring.open_slot()
        if stop := _latest_stop.pop((ring, position), None):
            # Nothing was captured since that stop, so its kernel can do both.
            ring.restamp(position[1], stop._replace(opening=slot))
        else:
            ring.stamp(self._handle, Stamp(opening=slot))
        return position[0], slot

    def close(self, start: Mark, kind: int, parent: Mark | None) -> None:
        self._context.call(self._close, start, kind, parent)

    def _close(self, start: Mark, kind: int, parent: Mark | None) -> None:
        (capture, slot), ring = start, ring_of(self._context)
        if capture != self._position()[0]:
            raise Unreadable(STRADDLES)
        ring.stamp(self._handle, stop := Stamp(slot, kind, parent[1] if parent else 0))
        _latest_stop.clear()
        _latest_stop[ring, self._position()] = stop

    def log_for(self, logs: dict[object, Any], reader: Reader) -> GraphLog:
        log: GraphLog = logs.get(self._context) or logs.setdefault(
            self._context, GraphLog(self._context, reader)
        )
        log.note_capture_on(self._stream, self._handle)
        return log

    def _no_single_reading(self, *_: object, **__: object) -> NoReturn:
        raise Unreadable(BEING_CAPTURED)

    between = host_time = _no_single_reading


class GraphLog:
    """One manager's use of one context's ring."""

    def __init__(self, context: contexts.Context, reader: Reader) -> None:
        self.source = ring = ring_of(context)
        self.collect, self.has_failed = ring.collect, context.has_failed
        self._context, self._reader = context, weakref.ref(reader)
        self._captured_streams: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()

    def note_capture_on(self, stream: object, handle: int) -> None:
        with contextlib.suppress(TypeError):  # A raw handle may be destroyed unseen, so it is not kept.
            self._captured_streams[handle] = stream

    def new_kind(self) -> int:
        return self.source.new_kind(self._reader())  # type: ignore[arg-type]

    def is_used_by_thread(self) -> bool:
        return contexts.has_current()

    def likely_streams(self, timed: list[Clock]) -> tuple[list[Clock], list[Clock]]:
        if self._context.is_gone():  # So are its streams.
            return [], []
        used = timed + _clocks_of([None] * self._context.is_current())
        clocks: list[Any] = list(dict.fromkeys(used + _clocks_of(list(self._captured_streams.values()))))
        clocks = [clock for clock in clocks if getattr(clock, "context", None) is self._context]
        # A command on the default stream would make blocking streams wait for each other. One on any of
        # them keeps its order with the default stream's.
        if len(clocks) > 1 and any(clock.handle and clock.is_blocking() for clock in clocks):
            clocks = [clock for clock in clocks if clock.handle]
        return used, clocks

    def mark_boundary(self, clock: Any, kind: int) -> None:
        def launch() -> None:
            clock.check_takes_commands()
            self.source.stamp(clock.handle, Stamp(kind=kind))

        self._context.call(launch)


def _clocks_of(streams: list[Any]) -> list[Clock]:
    try:
        return list(map(CUDA.clock_for, streams))
    except TimerError:  # The driver has failed.
        return []
