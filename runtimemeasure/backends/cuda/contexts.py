"""CUDA contexts: each has its own pool of events, and lines its clock up with the host's."""

from __future__ import annotations

import ctypes
from collections.abc import Callable
from typing import Any, TypeVar

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable, devices_seen
from runtimemeasure.backends.cuda import driver
from runtimemeasure.backends.cuda.driver import CONTEXT_ID, call, make
from runtimemeasure.backends.drift import Offset

T = TypeVar("T")
Event = int

# Elapsed times are float32, so an anchor is replaced long before it costs precision.
REALIGN_S = 1.0
GONE = "its CUDA context was reset or destroyed"
# An event that seems passed this long before it was queued shows that the host was held up at the anchor.
_EARLY_NS = 50_000
_NON_BLOCKING = 1
# Deinitialised, invalid, destroyed.
_NO_SUCH_CONTEXT = (-4, -201, -709)


def describe(index: int) -> tuple[str, str]:
    """A device's name and its driver."""
    name = ctypes.create_string_buffer(256)
    call("cuDeviceGetName", name, len(name), index)
    major, minor = divmod(make("cuDriverGetVersion") // 10, 100)
    return name.value.decode(), f"CUDA {major}.{minor}"


class Context:
    """A reset keeps a context's handle and gives it a new id. Its old events must never be used again."""

    def __init__(self, handle: int, identity: int) -> None:
        self.handle, self.id, self._is_gone = handle, identity, False
        self.index = self.call(make, "cuCtxGetDevice")
        self.name, version = describe(self.index)
        devices_seen[self.name] = version
        self.free: list[Event] = []
        # An item for each further use of an event. Unlike a count, a list can be changed by two threads.
        self.shared: dict[Event, list[None]] = {}
        # What else lasts as long as it does.
        self.default_clock: Any = None
        self.ring: Any = None
        self._idle_stream = 0
        self._offset = Offset()
        self._offset_ns = 0
        # An event, and its time on the device in ns since the first anchor.
        self._anchor: tuple[Event, int] | None = None
        self._next_anchor: tuple[Event, float] | None = None
        self._old_anchors: list[Event] = []
        self._realign_at = 0.0

    def is_current(self) -> bool:
        return driver.ask(CONTEXT_ID, 0) == self.id

    def is_gone(self) -> bool:
        if not self._is_gone:
            answer = driver.ask(CONTEXT_ID, self.handle)
            self._is_gone = answer != self.id and (answer >= 0 or answer in _NO_SUCH_CONTEXT)
        return self._is_gone

    def call(self, function: Callable[..., T], *args: Any) -> T:
        """Call with this context current. Setting the device, and setting it back, would create a context."""
        if self.is_current():
            return function(*args)
        if self.is_gone():
            raise Unreadable(GONE)
        call("cuCtxPushCurrent_v2", self.handle)
        try:
            return function(*args)
        finally:
            make("cuCtxPopCurrent_v2")

    def has_failed(self) -> bool:
        try:
            self.call(call, "cuEventDestroy_v2", self.call(make, "cuEventCreate", 0))
        except Unreadable:
            return True
        return False

    def elapsed_ms(self, start: Event, stop: Event) -> float:
        if self.is_gone():
            raise Unreadable(GONE)
        return driver.elapsed_ms(start, stop)

    def idle_stream(self) -> int:
        """A stream of our own, where a command runs as soon as it is queued."""
        self._idle_stream = self._idle_stream or self.call(make, "cuStreamCreate", _NON_BLOCKING)
        return self._idle_stream

    def align(self) -> None:
        """Record an anchor event at a known host time, unless the last is recent."""
        if native.now() < self._realign_at:
            return
        self._adopt_anchor()
        if self._next_anchor is None:
            stream = self.idle_stream()
            event = self._old_anchors.pop() if self._old_anchors else self.call(make, "cuEventCreate", 0)
            now = native.now()
            self.call(call, "cuEventRecord", event, stream)
            # The first use of a stream is slow to arrive, so a second anchor follows soon.
            self._realign_at = now + REALIGN_S / (1 if self._anchor else 1000)
            self._next_anchor = event, now

    def _adopt_anchor(self) -> None:
        if (candidate := self._next_anchor) is None:
            return
        event, recorded_at = candidate
        previous, previous_ns = self._anchor or (event, 0)
        gap_ms = self.elapsed_ms(previous, event)
        if gap_ms != gap_ms or self._next_anchor is not candidate:
            return
        self._next_anchor = None
        device_ns, host_ns = previous_ns + int(gap_ms * 1e6), int(recorded_at * 1e9)
        self._offset_ns = self._offset.at_least(host_ns - device_ns, host_ns)
        self._anchor = event, device_ns
        if previous != event:
            self._old_anchors.append(previous)

    def host_time(self, event: Event, queued_at: float) -> float:
        """When the device passed a finished event, or `queued_at` until an anchor has finished too."""
        self._adopt_anchor()
        anchor = self._anchor
        if anchor is None:
            return queued_at
        gap_ms = self.elapsed_ms(anchor[0], event)
        # Another thread may have recycled the anchor meanwhile.
        if self._anchor is not anchor:
            return self.host_time(event, queued_at)
        if gap_ms != gap_ms:
            return queued_at
        device_ns, host_ns = anchor[1] + gap_ms * 1e6, queued_at * 1e9
        if device_ns + self._offset_ns < host_ns - _EARLY_NS:
            self._offset_ns = self._offset.was_at_least(int(host_ns - device_ns), int(host_ns))
        return (device_ns + self._offset_ns) / 1e9


_by_handle: dict[int, Context] = {}
_primaries: dict[int, Context] = {}
_latest: Context | None = None


def known() -> list[Context]:
    return list(_by_handle.values())


def of_handle(handle: int) -> Context:
    context = _by_handle.get(handle)
    if context is None or context.is_gone():
        if (identity := driver.ask(CONTEXT_ID, handle)) < 0:
            raise driver.CudaError(-identity)
        _by_handle[handle] = context = Context(handle, identity)
    return context


def primary(index: int) -> Context:
    """The context that a device's runtime uses."""
    context = _primaries.get(index)
    if context is None or context.is_gone():
        _primaries[index] = context = of_handle(make("cuDevicePrimaryCtxRetain", index))
    return context


def has_current() -> bool:
    return driver.ask(CONTEXT_ID, 0) >= 0


def current() -> Context:
    """This thread's. If it has none yet, that of a device which the process uses."""
    global _latest
    context = _latest
    if context is not None and context.is_current():
        return context
    handle = make("cuCtxGetCurrent")
    if handle and driver.ask(CONTEXT_ID, handle) not in _NO_SUCH_CONTEXT:
        context = of_handle(handle)
    else:
        context = primary(_by_handle[handle].index if handle in _by_handle else _device_in_use())
    _latest = context
    return context


def _device_in_use() -> int:
    flags, is_active = ctypes.c_uint(), ctypes.c_int()
    for index in range(make("cuDeviceGetCount")):
        call("cuDevicePrimaryCtxGetState", index, ctypes.byref(flags), ctypes.byref(is_active))
        if is_active:
            return index
    return 0
