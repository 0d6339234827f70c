"""One CUDA device: its pool of events, and how its clock lines up with the host's."""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any, TypeVar

from cupy.cuda import runtime

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable, devices_seen
from runtimemeasure.backends.drift import Offset
from runtimemeasure.optional import require

T = TypeVar("T")
Event = int

CudaError: Any = runtime.CUDARuntimeError
_NOT_READY = 600
# Elapsed times are float32, so an anchor is replaced long before it costs precision.
REALIGN_S = 1.0


def unreadable(error: Exception) -> Unreadable:
    return Unreadable(f"CUDA reported: {error}")


def driver() -> Any:
    """The calls that CuPy does not wrap."""
    return require("cuda.bindings.driver", "Timing a CUDA graph or another GPU's stream", "cuda-bindings")


def checked(result: tuple[Any, ...]) -> list[Any]:
    """The values that a cuda-bindings call returned after its status."""
    status, *values = result
    if status:
        raise Unreadable(f"CUDA reported: {status.name}")
    return values


def elapsed_ms(start: Event, stop: Event) -> float | None:
    # Unlike eventQuery, this leaves a global-mode graph capture in any thread whole.
    try:
        return runtime.eventElapsedTime(start, stop)  # type: ignore[no-any-return]
    except CudaError as error:
        if error.status == _NOT_READY:
            return None
        raise unreadable(error) from None


def describe(index: int) -> tuple[str, str]:
    """A device's name and its driver."""
    major, minor = divmod(runtime.driverGetVersion() // 10, 100)
    return runtime.getDeviceProperties(index)["name"].decode(), f"CUDA {major}.{minor}"


class Device:
    def __init__(self, index: int) -> None:
        self.index = index
        self.name, version = describe(index)
        devices_seen[self.name] = version
        self.free: list[Event] = []
        # An item for each further use of an event. Unlike a count, a list can be changed by two threads.
        self.shared: dict[Event, list[None]] = {}
        self._offset = Offset()
        # An event, its time on the device in ns since the first anchor, and its time on the host in s.
        self._anchor: tuple[Event, int, float] | None = None
        self._next_anchor: tuple[Event, float] | None = None
        self._old_anchors: list[Event] = []
        self._aligned_at = -REALIGN_S

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call with this device current, and leave the current one as it was."""
        current = runtime.getDevice()
        if current == self.index:
            return function(*args)
        try:
            runtime.setDevice(self.index)
            return function(*args)
        finally:
            runtime.setDevice(current)

    @functools.cached_property
    def idle_stream(self) -> int:
        """A stream of our own, where a command runs as soon as it is queued."""
        return int(self.call(runtime.streamCreateWithFlags, runtime.streamNonBlocking))

    def align(self) -> None:
        """Record an anchor event at a known host time, unless the last is recent."""
        if native.now() - self._aligned_at < REALIGN_S:
            return
        self._adopt_anchor()
        if self._next_anchor is None:
            stream = self.idle_stream
            event = self._old_anchors.pop() if self._old_anchors else self.call(runtime.eventCreate)
            self._aligned_at = now = native.now()
            self.call(runtime.eventRecord, event, stream)
            self._next_anchor = event, now

    def _adopt_anchor(self) -> None:
        if (candidate := self._next_anchor) is None:
            return
        event, recorded_at = candidate
        previous, previous_ns, _ = self._anchor or (event, 0, 0.0)
        if (gap_ms := elapsed_ms(previous, event)) is None or self._next_anchor is not candidate:
            return
        self._next_anchor = None
        device_ns, host_ns = previous_ns + int(gap_ms * 1e6), int(recorded_at * 1e9)
        offset_ns = self._offset.at_least(host_ns - device_ns, host_ns)
        self._anchor = event, device_ns, (device_ns + offset_ns) / 1e9
        if previous != event:
            self._old_anchors.append(previous)

    def host_time(self, event: Event) -> float | None:
        """When the device passed a finished event, or None while no anchor has finished."""
        self._adopt_anchor()
        if (anchor := self._anchor) is None:
            return None
        gap_ms = elapsed_ms(anchor[0], event)
        # Another thread may have recycled the anchor meanwhile.
        if self._anchor is not anchor:
            return self.host_time(event)
        return None if gap_ms is None else anchor[2] + gap_ms / 1e3


device_at = functools.cache(Device)
