"""The ring in pinned host memory where every graph on a device logs its replayed regions.

There is one per device and it is never freed, so it outlives any graph and does not grow with their number.
"""

from __future__ import annotations

import ctypes
import functools
import threading
import weakref
from collections.abc import Callable
from importlib import resources
from typing import Any, NamedTuple

import cupy
import numpy as np
from cupy.cuda import runtime
from numpy.typing import NDArray

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable, keep_forever
from runtimemeasure.backends.cuda_device import REALIGN_S, Device, checked, driver
from runtimemeasure.backends.drift import Offset
from runtimemeasure.backends.replays import ReplaySink

CAPACITY = 1 << 20
KINDS = 1 << 17
SLOTS = 1 << 16
CLASHED = (1 << 56) - 1
_WORDS = 4
_BATCH = 1024
_READ_BATCH = 1 << 14

CLASH = "it was replayed twice at once, or beside a captured timer that was never stopped"
OVERFLOWED = "more graph replays finished between two collections than the ring holds; read more often"


class Stamp(NamedTuple):
    """What one kernel does: see stamp.cu."""

    closing: int = 0
    kind: int = 0
    parent: int = 0
    opening: int = 0


class Ring:
    def __init__(self, device: Device) -> None:
        self._device = device
        self._sinks: list[weakref.ref[ReplaySink]] = []
        self._kinds: weakref.WeakKeyDictionary[ReplaySink, int] = weakref.WeakKeyDictionary()
        self._lock = threading.RLock()
        self.taken = 0
        self._overwritten = 0
        self._undelivered: list[Callable[[], None]] = []
        self._accounted = np.zeros(KINDS, np.int64)
        self._offset = Offset()
        self._offset_ns: int | None = None
        self._aligned_at = 0.0
        device.call(self._load)

    def _load(self) -> None:
        cuda = driver()
        # Allocating would destroy a global-mode capture, unless this thread is in relaxed mode.
        relaxed = cuda.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
        (mode,) = checked(cuda.cuThreadExchangeStreamCaptureMode(relaxed))
        try:
            sizes = {"CAPACITY": CAPACITY, "KINDS": KINDS, "SLOTS": SLOTS, "CLASHED": CLASHED}
            module = cupy.RawModule(
                code=resources.files(__package__).joinpath("stamp.cu").read_text(),
                options=tuple(f"-D{name}={value}ull" for name, value in sizes.items()),
            )
            self._kernels = {name: module.get_function(name).kernel for name in ("stamp", "read_clock")}
            keep_forever((module, self._kernels))
            self._entries = _pinned(CAPACITY * _WORDS).reshape(CAPACITY, _WORDS)
            self._totals = _pinned(KINDS)
            self._addresses = self._entries.ctypes.data, self._totals.ctypes.data
            self._clock_reading = _pinned(1)
        finally:
            cuda.cuThreadExchangeStreamCaptureMode(mode)
        self._read_clock()

    def _launch(self, name: str, stream: int, *arguments: int) -> None:
        one_thread = 1, 1, 1, 1, 1, 1, 0
        launch = driver().cuLaunchKernel
        checked(self._device.call(launch, self._kernels[name].ptr, *one_thread, stream, _typed(arguments), 0))

    def stamp(self, stream: int, stamp: Stamp) -> None:
        self._launch("stamp", stream, *self._addresses, *stamp)

    def restamp(self, node: object, stamp: Stamp) -> None:
        """Change what a captured stamp does."""
        cuda = driver()
        (parameters,) = checked(self._device.call(cuda.cuGraphKernelNodeGetParams, node))
        parameters.kernelParams = _typed((*self._addresses, *stamp))
        checked(self._device.call(cuda.cuGraphKernelNodeSetParams, node, parameters))

    def kind_of(self, sink: ReplaySink) -> int:
        with self._lock:
            if sink not in self._kinds:
                if len(self._sinks) == KINDS:
                    raise Unreadable(f"graphs already hold {KINDS:,} different pairs of timer and quantity")
                self._sinks.append(weakref.ref(sink))
                self._kinds[sink] = len(self._sinks) - 1
            return self._kinds[sink]

    def _read_clock(self) -> None:
        stream = self._device.idle_stream
        self._clock_reading[0] = 0
        self._aligned_at = native.now()
        self._launch("read_clock", stream, self._clock_reading.ctypes.data)

    def align(self) -> None:
        """Learn the device clock's offset from the last reading, and ask for another now and then."""
        with self._lock:
            if device_ns := int(self._clock_reading[0]) >> 8:
                host_ns = int(self._aligned_at * 1e9)
                self._offset_ns = self._offset.at_least(host_ns - device_ns, host_ns)
                if native.now() - self._aligned_at > REALIGN_S:
                    self._read_clock()

    def collect(self, everything: bool) -> bool:
        """Hand finished replays to their sinks: all, or one full batch. Return whether more are waiting."""
        with self._lock:
            self._deliver()
            totals = self._totals[: len(self._sinks)].astype(np.int64)
            head = int(totals.sum())
            waiting = head - self.taken
            if not everything and waiting < CAPACITY // 2:
                return waiting >= _BATCH and self._take(_BATCH) > 0
            if waiting > CAPACITY:
                self._overwritten += waiting - CAPACITY
                self.taken = head - CAPACITY
            while self.taken <= head:
                if not self._take(min(_READ_BATCH, head - self.taken + _BATCH)):
                    if self._totals[: len(totals)].sum() - self.taken <= CAPACITY:
                        break
                    # The device has lapped us while we read. Leave it some room.
                    self._overwritten += _BATCH
                    self.taken += _BATCH
            if self._overwritten:
                self._report_overwritten(totals)
            return False

    def _take(self, most: int) -> int:
        """Deliver the whole entries at the tail, and return their number."""
        lap, first = divmod(self.taken, CAPACITY)
        words = self._entries[first : first + most].copy()
        torn = np.flatnonzero(words.astype(np.uint8) != (lap + 1) & 0xFF)
        count = int(torn[0]) // _WORDS if len(torn) else len(words)
        if not count:
            return 0
        kinds, started, duration, covered = (words[:count] >> 8).view(np.int64).T
        order = kinds.astype(np.uint16 if len(self._sinks) < 1 << 16 else np.int64).argsort(kind="stable")
        deliveries: list[Callable[[], None]] = []
        for rows in np.split(order, np.flatnonzero(np.diff(kinds[order])) + 1):
            if sink := self._sinks[kinds[rows[0]]]():
                sound = rows[duration[rows] != CLASHED]
                if clashes := len(rows) - len(sound):
                    deliveries.append(functools.partial(sink.lose, clashes, CLASH))
                began = None if self._offset_ns is None else (started[sound] + self._offset_ns) / 1e9
                figures = duration[sound] / 1e6, covered[sound] / 1e6, began
                deliveries.append(functools.partial(sink.receive, *figures))
        counts = np.bincount(kinds)
        known = len(counts)
        self.taken += count  # No call comes between these, so Ctrl-C cannot lose the entries.
        self._accounted[:known] += counts
        self._undelivered += deliveries[::-1]
        self._deliver()
        return count

    def _deliver(self) -> None:
        while self._undelivered:
            delivery = self._undelivered[-1]
            del self._undelivered[-1]
            delivery()

    def _report_overwritten(self, totals: NDArray[np.int64]) -> None:
        missing = totals - self._accounted[: len(totals)]
        for kind in np.flatnonzero(missing > 0):
            lost = min(int(missing[kind]), self._overwritten)
            self._overwritten -= lost
            self._accounted[kind] += lost
            if lost and (sink := self._sinks[kind]()):
                sink.lose(lost, OVERFLOWED)


def _typed(arguments: tuple[int, ...]) -> tuple[tuple[int, ...], tuple[type, ...]]:
    return arguments, (ctypes.c_uint64,) * len(arguments)


def _pinned(words: int) -> NDArray[Any]:
    """Zeroed host memory that kernels can write at the same address."""
    address = runtime.hostAlloc(words * 8, runtime.hostAllocPortable | runtime.hostAllocMapped)
    memory = np.ctypeslib.as_array((ctypes.c_uint64 * words).from_address(address))
    memory[:] = 0
    return memory


ring_of = functools.cache(Ring)
