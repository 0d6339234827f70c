"""CUDA streams, timed by pooled events."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from typing import Any

from cupy.cuda import get_current_stream
from cupy.cuda.runtime import eventCreate, eventRecord, getDevice, getDeviceCount, streamIsCapturing

from runtimemeasure.backends import cuda_streams as streams
from runtimemeasure.backends.clock import Capturing, Clock, Unreadable, gone, remember
from runtimemeasure.backends.cuda_device import CudaError, Device, Event, device_at, elapsed_ms, unreadable
from runtimemeasure.backends.cuda_graph import STRADDLES, CaptureClock
from runtimemeasure.backends.cuda_streams import PER_THREAD
from runtimemeasure.errors import TimerError
from runtimemeasure.results.timeline import Track

_DEFAULT_STREAM_IN_CAPTURE = 906

try:
    _SEVERAL_DEVICES = getDeviceCount() > 1
except CudaError as error:
    raise TimerError(f"No CUDA device can be used ({error}). Check the driver.") from None


class StreamClock(Clock):
    def __init__(self, device: Device, handle: int, stream: object) -> None:
        self.device = device
        self.handle = handle
        self._stream = stream  # Kept alive.
        self._thread = thread = threading.get_ident() if handle == PER_THREAD else 0
        self._free, self._shared = device.free, device.shared
        self._is_simple = not (_SEVERAL_DEVICES or thread)
        name = (
            f"per-thread stream {thread}" if thread else f"stream {handle:#x}" if handle else "default stream"
        )
        track = Track(f"CUDA {name} (GPU {device.index}, {device.name})", "cuda")
        super().__init__((device.index, handle, thread), track)

    def mark(self) -> Event:
        try:
            if not self._is_simple:
                if self._thread and self._thread != threading.get_ident():
                    raise Unreadable("it started on another thread's per-thread default stream")
                if getDevice() != self.device.index:
                    return self.device.call(self.mark)
            if streamIsCapturing(self.handle):
                raise Capturing(STRADDLES)
            try:
                event = self._free.pop()
            except IndexError:
                event = eventCreate()
            eventRecord(event, self.handle)
            return event
        except RuntimeError as error:  # CuPy raises a plain one for a capture that has been invalidated.
            if getattr(error, "status", None) == _DEFAULT_STREAM_IN_CAPTURE:
                raise Unreadable("marking the default stream would have destroyed a graph capture") from None
            raise unreadable(error) from None

    def share(self, mark: Event) -> None:
        self._shared.setdefault(mark, []).append(None)

    def between(self, start: Event, stop: Event) -> float | None:
        return elapsed_ms(start, stop)

    def in_capture(self, target: object) -> Clock:
        if target is None and (current := get_current_stream()).ptr == self.handle:
            target = current
        return CaptureClock(self, target, self.device, self.handle)

    def host_time(self, start: Event, stop: Event, queued_at: float) -> float:
        began = self.device.host_time(start)
        return queued_at if began is None else began

    def align(self) -> None:
        try:
            self.device.align()
        except CudaError as error:
            raise unreadable(error) from None

    def release(self, mark: Event) -> None:
        further_uses = self._shared.get(mark)
        if further_uses is not None:
            try:
                return further_uses.pop()
            except IndexError:
                del self._shared[mark]
        self._free.append(mark)


_default_clocks: dict[int, StreamClock] = {}
# By handle, or for the per-thread stream by device and thread.
_clocks: dict[int | tuple[int, int], weakref.ref[StreamClock]] = {}


def _look_for_torch(device: int) -> int:
    """PyTorch's current stream. Once PyTorch uses CUDA, its own function takes this one's place."""
    global _torch_stream
    torch: Any = sys.modules.get("torch")
    if not (torch and torch.cuda.is_initialized()):
        return 0
    # The public torch.cuda.current_stream() takes thirty times as long.
    _torch_stream = torch._C._cuda_getCurrentRawStream
    return int(_torch_stream(device))


_torch_stream: Callable[[int], int] = _look_for_torch


def clock_for(stream: Any) -> StreamClock:
    device = getDevice() if _SEVERAL_DEVICES else 0
    if stream is not None:
        handle = streams.handle_of(stream)
        if handle <= PER_THREAD:
            # PyTorch's default stream names its device.
            device = getattr(stream, "device_index", device)
    elif (handle := (stream := get_current_stream(device)).ptr) <= PER_THREAD and (
        its := _torch_stream(device)
    ):
        handle, stream = its, None  # PyTorch never frees its streams.
    if handle < PER_THREAD:
        try:
            return _default_clocks[device]
        except KeyError:
            return _default_clocks.setdefault(device, StreamClock(device_at(device), 0, None))
    key = handle if handle > PER_THREAD else (device, threading.get_ident())
    if clock := _clocks.get(key, gone)():
        return clock
    if handle > PER_THREAD and _SEVERAL_DEVICES:
        device = streams.device_of(stream, handle)
    return remember(_clocks, key, StreamClock(device_at(device), handle, stream))
