"""The ring in pinned host memory where every graph in a context logs its replayed regions.

It is never freed, so it outlives any graph and does not grow with their number.
"""

from __future__ import annotations

import contextlib
import ctypes
import itertools
import weakref
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from runtimemeasure import native
from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.cuda import contexts, kernels
from runtimemeasure.backends.cuda.contexts import Context
from runtimemeasure.backends.cuda.driver import call, make, sparing_captures
from runtimemeasure.backends.drift import Offset
from runtimemeasure.backends.replays import Arrival, Reader
from runtimemeasure.locking import Lock

_WORDS = 4
_BATCH = 1024
_READ_BATCH = 1 << 14
_PORTABLE_AND_MAPPED = 3
# In a CUDA_KERNEL_NODE_PARAMS of 64-bit words.
_NODE_WORDS, _ARGUMENTS_AT = 9, 5


class Stamp(NamedTuple):
    """What one kernel does: see stamp.ptx."""

    closing: int = 0
    kind: int = 0
    parent: int = 0
    opening: int = 0


class Ring:
    """Its context must be current, except to collect."""

    def __init__(self, context: Context) -> None:
        self._context = context
        self._lock = Lock()
        # Who reads each kind of entry. There is no kind 0.
        self._readers: list[weakref.ref[Reader] | None] = [None]
        self._slots = itertools.chain.from_iterable(itertools.repeat(range(1, kernels.SLOTS)))
        # A slot whose stop was never captured stays open on the device.
        self._open_slots: set[int] = set()
        self._taken = 0
        self._accounted = np.zeros(kernels.KINDS, np.int64)
        self._offset = Offset()
        self._offset_ns: int | None = None
        with sparing_captures():
            self._kernels = kernels.load()
            self._entries = _pinned(kernels.CAPACITY * _WORDS).reshape(-1, _WORDS)
            self._totals = _pinned(kernels.KINDS)
            self._clock_reading = _pinned(1)
        self._addresses = self._entries.ctypes.data, self._totals.ctypes.data
        self._read_clock()

    def open_slot(self) -> int:
        if len(self._open_slots) >= kernels.SLOTS - 1:
            raise Unreadable("too many captured timers were never stopped")
        self._open_slots.add(slot := next(slot for slot in self._slots if slot not in self._open_slots))
        return slot

    def new_kind(self, reader: Reader) -> int:
        def add() -> int:
            if len(self._readers) == kernels.KINDS:
                raise Unreadable(
                    f"graphs already hold {kernels.KINDS:,} different pairs of timer and quantity"
                )
            self._readers.append(weakref.ref(reader))
            return len(self._readers) - 1

        return self._lock.call(add) or 0

    def stamp(self, stream: int, stamp: Stamp) -> None:
        kernels.launch(self._kernels["stamp"], stream, kernels.pack(*self._addresses, *stamp))
        self._open_slots.discard(stamp.closing)

    def restamp(self, node: int, stamp: Stamp) -> None:
        """Change what a captured stamp does."""
        parameters, arguments = (ctypes.c_uint64 * _NODE_WORDS)(), kernels.pack(*self._addresses, *stamp)
        call("cuGraphKernelNodeGetParams_v2", node, parameters)
        parameters[_ARGUMENTS_AT] = ctypes.addressof(arguments)
        call("cuGraphKernelNodeSetParams_v2", node, parameters)

    def _read_clock(self) -> None:
        stream, arguments = self._context.idle_stream(), kernels.pack(self._clock_reading.ctypes.data)
        self._clock_reading[0] = 0
        self._aligned_at = native.now()
        self._context.call(kernels.launch, self._kernels["read_clock"], stream, arguments)

    def _align(self) -> None:
        """Learn the device clock's offset from the last reading, and ask for another now and then."""
        if device_ns := int(self._clock_reading[0]) >> 8:
            is_first, host_ns = self._offset_ns is None, int(self._aligned_at * 1e9)
            self._offset_ns = self._offset.at_least(host_ns - device_ns, host_ns)
            if is_first or native.now() - self._aligned_at > contexts.REALIGN_S:
                with contextlib.suppress(Unreadable):
                    self._read_clock()

    def collect(self, everything: bool) -> bool:
        """Hand finished entries to their readers: all, or a batch. Return whether more are waiting."""
        # A reset has freed the memory.
        return not self._context.is_gone() and bool(
            self._lock.call(lambda: self._collect(everything), everything)
        )

    def _collect(self, everything: bool) -> bool:
        totals = self._totals[: len(self._readers)].copy()
        head = int(totals.sum())
        if head > self._taken:
            self._align()
        if head - self._taken > kernels.CAPACITY:
            self._skip_overwritten(head, totals)
        if not everything and head - self._taken < kernels.CAPACITY // 2:
            return head > self._taken and self._take(min(_BATCH, head - self._taken)) == _BATCH
        # An entry can show before the totals do.
        while self._taken <= head and self._take(min(_READ_BATCH, head - self._taken + 16)):
            pass
        return False

    def _whole(self, first: int, count: int) -> tuple[NDArray[np.int64], NDArray[np.bool_]]:
        """A copy of some entries, and which of them are whole and of the right lap."""
        laps, rows = np.divmod(np.arange(first, first + count), kernels.CAPACITY)
        words = self._entries.take(rows, axis=0)
        is_whole = np.asarray((words.astype(np.uint8) == (laps + 1).astype(np.uint8)[:, None]).all(axis=1))
        return words >> 8, is_whole

    def _take(self, most: int) -> int:
        entries, is_whole = self._whole(self._taken, most)
        count = most if is_whole.all() else int(is_whole.argmin())
        if count:
            self._deliver(entries[:count], self._taken + count, None)
        return count

    def _skip_overwritten(self, head: int, totals: NDArray[np.int64]) -> None:
        entries, is_whole = self._whole(head - kernels.CAPACITY, kernels.CAPACITY)
        entries = entries[is_whole]
        kept = np.bincount(entries[:, 0], minlength=len(totals))[: len(totals)]
        self._deliver(entries, head, np.maximum(0, totals - self._accounted[: len(totals)] - kept))

    def _deliver(self, entries: NDArray[np.int64], taken: int, lost: NDArray[np.int64] | None) -> None:
        counts = np.bincount(entries[:, 0], minlength=len(self._readers))
        losses = {} if lost is None else {kind: int(lost[kind]) for kind in lost.nonzero()[0].tolist()}
        kinds = *counts.nonzero()[0].tolist(), *losses
        readers = {reference() for kind in kinds if (reference := self._readers[kind]) is not None}
        # A reader passes over the kinds of others, and over an arrival that Ctrl-C has it given twice.
        arrival = Arrival(self, taken - len(entries), entries, losses, self._offset_ns)
        for reader in filter(None, readers):
            reader.arrivals.append(arrival)
        for kind, count in losses.items():
            counts[kind] += count
        self._taken = taken
        self._accounted[: len(counts)] += counts


def _pinned(words: int) -> NDArray[np.int64]:
    """Zeroed host memory that kernels can write at the same address."""
    address = make("cuMemHostAlloc", words * 8, _PORTABLE_AND_MAPPED)
    memory = np.frombuffer((ctypes.c_byte * (words * 8)).from_address(address), np.int64)  # type: ignore[call-overload]
    memory[:] = 0
    return memory  # type: ignore[no-any-return]


_loading = Lock()


def ring_of(context: Context) -> Ring:
    def load() -> None:
        context.ring = context.ring or context.call(Ring, context)

    if context.ring is None:
        _loading.call(load)
    return context.ring  # type: ignore[no-any-return]
