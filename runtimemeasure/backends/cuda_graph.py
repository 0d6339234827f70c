"""CUDA streams under capture, timed by kernels that log every replay. Events would keep only the last."""

from __future__ import annotations

import contextlib
import itertools
import threading
import weakref
from typing import NoReturn

from runtimemeasure.backends.clock import Clock, Mark, Unreadable
from runtimemeasure.backends.cuda_device import Device, checked, driver
from runtimemeasure.backends.cuda_ring import Ring, Stamp, ring_of
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.backends.replays import CapturingClock, ReplaySink

STRADDLES = "its start and its stop were not in the same graph capture"

# A capture's id, then the graph nodes that a stream's next command would follow.
Position = tuple[int, ...]

_latest_stop: dict[tuple[Device, Position], Stamp] = {}
_loading = threading.RLock()
_serials = itertools.count(1)
_captured_streams: weakref.WeakValueDictionary[int, object] = weakref.WeakValueDictionary()


class CaptureClock(CapturingClock):
    """A mark is (capture id, serial number of the region that it opens)."""

    def __init__(self, eager: Clock, stream: object, device: Device, handle: int) -> None:
        driver()
        super().__init__(eager.key, eager.track, captures=True)
        self._stream = stream  # Kept alive.
        self._device = device
        self._handle = handle
        with contextlib.suppress(TypeError):  # A raw handle may be destroyed unseen, so it is not kept.
            _captured_streams[handle] = stream

    @property
    def log(self) -> Ring:
        try:
            with _loading:
                return ring_of(self._device)
        except Unreadable:
            raise
        except Exception as error:  # Compiling needs NVRTC, and fails in many ways.
            raise Unreadable(f"the kernel that times graphs could not be loaded: {error!r:.200}") from None

    def _position(self) -> Position:
        status, capture_id, _graph, last_nodes, *_ = checked(driver().cuStreamGetCaptureInfo(self._handle))
        if status != driver().CUstreamCaptureStatus.CU_STREAM_CAPTURE_STATUS_ACTIVE:
            raise Unreadable(STRADDLES)
        return int(capture_id), *map(int, last_nodes)

    def mark(self) -> Mark:
        serial, position = next(_serials), self._position()
        if stop := _latest_stop.pop((self._device, position), None):
            # Nothing was captured since that stop, so its kernel can do both.
            self.log.restamp(position[1], stop._replace(opening=serial))
        else:
            self.log.stamp(self._handle, Stamp(opening=serial))
        return position[0], serial

    def close(self, start: Mark, sink: ReplaySink, parent: Mark | None) -> None:
        capture_id, serial = start
        if capture_id != self._position()[0]:
            raise Unreadable(STRADDLES)
        stop = Stamp(serial, self.log.kind_of(sink), parent[1] if parent else 0)
        self.log.stamp(self._handle, stop)
        _latest_stop.clear()
        _latest_stop[self._device, self._position()] = stop

    @staticmethod
    def likely_streams() -> list[Clock]:
        return [CUDA.clock_for(stream) for stream in (None, *_captured_streams.values())]

    def _no_single_reading(self, *_: object, **__: object) -> NoReturn:
        raise Unreadable("its stream is being captured into a graph")

    between = host_time = _no_single_reading
