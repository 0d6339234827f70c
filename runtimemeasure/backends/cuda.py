"""CUDA streams, timed by pooled events."""

from __future__ import annotations

import threading
import weakref

from cupy.cuda import runtime

from runtimemeasure.backends import cuda_streams as streams
from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.cuda_device import CudaError, Device, Event, device_at, elapsed_ms, unreadable
from runtimemeasure.backends.cuda_graph import STRADDLES, CaptureClock
from runtimemeasure.errors import TimerError
from runtimemeasure.results.timeline import Track

_DEFAULT_STREAM_IN_CAPTURE = 906


class StreamClock(Clock):
    __slots__ = ("_thread", "device", "handle")
    pools_marks = True

    def __init__(self, device: Device, handle: int, thread: int, source: object) -> None:
        self.device = device
        self.handle = handle
        self._thread = thread
        self.key = device.index, handle, thread
        self.source = source
        name = (
            f"per-thread stream {thread}" if thread else f"stream {handle:#x}" if handle else "default stream"
        )
        self.track = Track(f"CUDA {name} (GPU {device.index}, {device.name})", "cuda")

    def stop_mark(self) -> Event:
        if self._thread and self._thread != threading.get_ident():
            raise Unreadable("it started on another thread's per-thread default stream")
        try:
            if runtime.getDevice() != self.device.index:
                return self.device.call(self.stop_mark)
            if runtime.streamIsCapturing(self.handle):
                raise Unreadable(STRADDLES)
            return self.device.record(self.handle)
        except CudaError as error:
            if error.status == _DEFAULT_STREAM_IN_CAPTURE:
                raise Unreadable("marking the default stream would have destroyed a graph capture") from None
            raise unreadable(error) from None

    start_mark = stop_mark

    def between(self, start: Event, stop: Event) -> float | None:
        return elapsed_ms(start, stop)

    def host_time(self, start: Event, stop: Event, queued_at: float) -> float:
        began = self.device.host_time(start)
        return queued_at if began is None else began

    def align(self) -> None:
        try:
            self.device.align()
        except CudaError as error:
            raise unreadable(error) from None

    def share(self, mark: Event) -> None:
        mark.users += 1

    def release(self, mark: Event) -> None:
        self.device.release(mark)


# By (current device, handle, thread): a default stream's handle means one per device, or per thread.
_clocks: weakref.WeakValueDictionary[tuple[int, int, int], StreamClock] = weakref.WeakValueDictionary()


def clock_for(stream: object) -> Clock:
    try:
        device = current = runtime.getDevice()
    except CudaError as error:
        raise TimerError(f"No CUDA device can be used ({error}). Check the driver.") from None
    if stream is None:
        handle, stream = streams.current_stream(current)
    else:
        handle = streams.handle_of(stream)
    thread = 0
    if handle <= streams.PER_THREAD:
        device = streams.default_stream_device(stream, current)
        handle, thread = (handle, threading.get_ident()) if handle == streams.PER_THREAD else (0, 0)
    clock = _clocks.get((device, handle, thread))
    if clock is None:
        index = device if handle <= streams.PER_THREAD else streams.created_stream_device(stream, handle)
        clock = _clocks.setdefault(
            (device, handle, thread), StreamClock(device_at(index), handle, thread, stream)
        )
    elif clock.source is not stream and not isinstance(stream, int | None):
        clock.source = stream
    try:
        if handle and runtime.streamIsCapturing(handle):
            return CaptureClock(clock, clock.device, handle)
    except CudaError:
        pass  # The mark will meet the same error, and drop the run.
    return clock
