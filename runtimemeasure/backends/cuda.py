"""CUDA streams, timed by pooled events."""

from __future__ import annotations

import sys
import threading
from collections.abc import Iterable
from typing import Any

from cupy.cuda import get_current_stream, runtime

from runtimemeasure.backends import cuda_streams as streams
from runtimemeasure.backends.clock import Clock, ClockCache, Unreadable
from runtimemeasure.backends.cuda_device import CudaError, Device, Event, device_at, elapsed_ms, unreadable
from runtimemeasure.backends.cuda_graph import STRADDLES, CaptureClock
from runtimemeasure.backends.cuda_streams import PER_THREAD
from runtimemeasure.errors import TimerError
from runtimemeasure.results.timeline import Track

_DEFAULT_STREAM_IN_CAPTURE = 906

try:
    _SEVERAL_DEVICES = runtime.getDeviceCount() > 1
except CudaError as error:
    raise TimerError(f"No CUDA device can be used ({error}). Check the driver.") from None


class StreamClock(Clock):
    __slots__ = ("_free", "_is_simple", "_thread", "device", "handle")

    def __init__(self, device: Device, handle: int, thread: int, source: object) -> None:
        self.device = device
        self.handle = handle
        self._thread = thread
        self._free = device.free
        self._is_simple = not (_SEVERAL_DEVICES or thread)
        self.key = device.index, handle, thread
        self.source = source

    @property
    def track(self) -> Track:
        name = f"stream {self.handle:#x}" if self.handle else "default stream"
        name = f"per-thread stream {self._thread}" if self._thread else name
        return Track(f"CUDA {name} (GPU {self.device.index}, {self.device.name})", "cuda")

    def mark(self) -> Event:
        try:
            if not self._is_simple:
                if self._thread and self._thread != threading.get_ident():
                    raise Unreadable("it started on another thread's per-thread default stream")
                if runtime.getDevice() != self.device.index:
                    return self.device.call(self.mark)
            if runtime.streamIsCapturing(self.handle):
                raise Unreadable(STRADDLES)
            try:
                event = self._free.pop()
            except IndexError:
                event = Event(runtime.eventCreate())
            runtime.eventRecord(event.handle, self.handle)
            return event
        except RuntimeError as error:  # CuPy raises a plain one for a capture that has been invalidated.
            if getattr(error, "status", None) == _DEFAULT_STREAM_IN_CAPTURE:
                raise Unreadable("marking the default stream would have destroyed a graph capture") from None
            raise unreadable(error) from None

    def boundary_mark(self) -> Event:
        event = self.mark()
        event.shared = True
        return event

    between = staticmethod(elapsed_ms)

    def host_time(self, start: Event, stop: Event, queued_at: float) -> float:
        began = self.device.host_time(start)
        return queued_at if began is None else began

    def align(self) -> None:
        try:
            self.device.align()
        except CudaError as error:
            raise unreadable(error) from None

    def release(self, marks: Iterable[Event | None]) -> None:
        for event in marks:
            if event is None:
                pass
            elif event.shared:
                event.shared = False
            else:
                self._free.append(event)


# By handle, or for a default stream by (device, thread or 0): its handle means one per device, or per thread.
_clocks: ClockCache[int | tuple[int, int], StreamClock] = ClockCache()


def clock_for(stream: Any) -> Clock:
    device = runtime.getDevice() if _SEVERAL_DEVICES else 0
    if stream is not None:
        handle = streams.handle_of(stream)
        if handle <= PER_THREAD:
            # PyTorch's default stream names its device.
            device = getattr(stream, "device_index", device)
    elif (handle := (stream := get_current_stream()).ptr) <= PER_THREAD and "torch" in sys.modules:
        torch: Any = sys.modules["torch"]
        # The public torch.cuda.current_stream() takes thirty times as long. PyTorch never frees its streams.
        if torch and torch.cuda.is_initialized() and (its := torch._C._cuda_getCurrentRawStream(device)):
            handle, stream = its, None
    key = handle if handle > PER_THREAD else (device, threading.get_ident() if handle == PER_THREAD else 0)
    try:
        clock = _clocks[key]()
    except KeyError:
        clock = None
    if clock is None:
        clock = _clocks.add(key, _new_clock(key, stream))
    try:
        if handle and runtime.streamIsCapturing(handle):
            return CaptureClock(clock, stream, clock.device, handle)
    except RuntimeError:
        pass  # The mark will meet the same error, and drop the run.
    return clock


def _new_clock(key: int | tuple[int, int], stream: object) -> StreamClock:
    if isinstance(key, int):
        return StreamClock(
            device_at(streams.device_of(stream, key) if _SEVERAL_DEVICES else 0), key, 0, stream
        )
    device, thread = key
    return StreamClock(device_at(device), PER_THREAD if thread else 0, thread, stream)
