"""OpenCL queues, timed by profiling events."""

from __future__ import annotations

import weakref
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl

from runtimemeasure.backends.clock import Clock, Unreadable
from runtimemeasure.backends.opencl_device import Device, device_of
from runtimemeasure.backends.opencl_rate import queued_stamp
from runtimemeasure.errors import TimerError
from runtimemeasure.labels import Track
from runtimemeasure.lifetimes import gone, remember

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_Event, _Queue = _cl.Event, _cl.CommandQueue
_MONTH_NS = 30 * 86_400 * 10**9
# No clock that runs reads this low. Some drivers stamp 0, and rusticl 22.3 stamps 0, 1, 2, 3.
_LOWEST_STAMP_NS = 1000

_REMEDY = "cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)"
NO_PROFILING = f"the event has no profiling; make its queue with {_REMEDY}"
IMPOSSIBLE = "the driver gave impossible timestamps"

# The originals, which `configure(kernels=True)` does not take for the program's calls.
_enqueue_fill_buffer, _initialise_buffer = _cl._enqueue_fill_buffer, _cl.Buffer.__init__
_pointer_of = vars(_Queue)["int_ptr"].fget


class EventClock(Clock):
    """Reads the events of a context. A run with no start mark is a single command, timed by its own event."""

    def __init__(self, key: object, name: str, context: cl.Context | None, device: Device | None) -> None:
        super().__init__(key, Track(name, "opencl"))
        self._context, self._device = context, device
        # The id and stamps of the command that was read last, which need not be asked for again.
        self._latest_command = (0, 0, 0)
        self.placed_until = 0.0  # When the command that was last placed in time began.

    def mark(self) -> cl.Event:
        raise Unreadable("there is no queue to mark")

    def between(self, start: Any, stop: Any) -> float | None:
        try:
            if status := stop.get_info(_STATUS):
                if status > 0:
                    return None
                raise Unreadable(f"a command failed with OpenCL status {status}")
            began = stop.get_profiling_info(_START) if start is None else start.get_profiling_info(_END)
            ended = stop.get_profiling_info(_END)
        except cl.Error as error:
            if error.code != cl.status_code.PROFILING_INFO_NOT_AVAILABLE:
                raise _unreadable(error) from None
            if start is None:
                raise Unreadable(NO_PROFILING) from None
            # Out of order, a marker can be reported before an earlier one is.
            if start is not stop and self.between(start, start) is None:
                return None
            raise _unreadable(error) from None
        ticks: float = ended - began
        if began < _LOWEST_STAMP_NS or not 0 <= ticks < _MONTH_NS:
            raise Unreadable(IMPOSSIBLE)
        if start is None:
            self._latest_command = id(stop), began, ended
        if self._device is None:
            return ticks / 1e6
        tick_ns = self._device.tick_ns or self._device.find_tick_ns(began)
        return ticks * tick_ns / 1e6 if tick_ns else None

    def host_time(self, start: Any, stop: Any, queued_at: float) -> float:
        # These events may come from any of the context's devices, so each stands alone.
        ticks: int = stop.get_profiling_info(_START) - queued_stamp(stop)
        return queued_at + ticks * (1.0 if self._device is None else self._device.tick_ns) / 1e9

    def must_hold(self, mark: cl.Event) -> bool:
        return isinstance(mark, cl.NannyEvent)


class QueueClock(EventClock):
    _device: Device

    def __init__(self, pointer: int) -> None:
        # Our own handle, which pyopencl does not warn about once `with queue:` has ended.
        self._queue = _Queue.from_int_ptr(pointer)
        device = device_of(self._queue.device, self._queue)
        super().__init__(pointer, f"OpenCL queue {pointer:#x} ({device.name})", None, device)
        self._fill_buffer: cl.Buffer | None = None
        properties = self._queue.properties
        self.in_order = not properties & _OUT_OF_ORDER
        self.profiles = bool(properties & _PROFILING)

    def mark(self) -> cl.Event:
        try:
            mark = self._fill() if self._device.marks_with_fills else self._device.marker(self._queue)
            if not self.in_order:
                # Or later commands would overtake the marker. The barrier's own stamps are stale on NVIDIA.
                cl.enqueue_barrier(self._queue)
        except cl.Error as error:
            raise _unreadable(error) from None
        return mark

    def _fill(self) -> cl.Event:
        if self._fill_buffer is None:
            buffer = cl.Buffer.__new__(cl.Buffer)
            _initialise_buffer(buffer, self._queue.context, cl.mem_flags.READ_WRITE, 4)
            self._fill_buffer = buffer
        earlier_work = None if self.in_order else [cl.enqueue_marker(self._queue)]
        return _enqueue_fill_buffer(self._queue, self._fill_buffer, np.zeros(1, "u4"), 0, 4, earlier_work)

    def flush(self) -> None:
        try:
            self._queue.flush()
        except cl.Error as error:
            raise _unreadable(error) from None

    def host_time(self, start: Any, stop: Any, queued_at: float) -> float:
        if start is not None:
            return self._device.mark_time(start, start.get_profiling_info(_END), queued_at)
        latest = self._latest_command
        if latest[0] != id(stop):  # Another thread has read one since.
            latest = 0, stop.get_profiling_info(_START), stop.get_profiling_info(_END)
        self.placed_until = began = self._device.command_time(stop, latest[1], latest[2], queued_at)
        return began

    def ran(self, event: cl.Event) -> bool:
        if not self._device.events_know_their_queue:
            return False
        try:
            return bool(event.command_queue == self._queue)
        except cl.Error:
            return False


_LOOSE = "OpenCL commands"
_ANY_CONTEXT = EventClock(None, _LOOSE, None, None)
_clocks: dict[int, weakref.ref[QueueClock]] = {}
_context_clocks: dict[int, weakref.ref[EventClock]] = {}


def _unreadable(error: cl.Error) -> Unreadable:
    return Unreadable(f"the OpenCL driver reported: {error}")


def _queue_clock(queue: Any) -> QueueClock:
    if not isinstance(queue, _Queue):
        raise TimerError(f"Pass a pyopencl CommandQueue, not {type(queue).__name__}.")
    pointer = _pointer_of(queue)
    return _clocks.get(pointer, gone)() or remember(_clocks, pointer, QueueClock(pointer))


def _context_clock(event: Any) -> EventClock:
    try:
        context = event.context
        pointer = context.int_ptr
        return _context_clocks.get(pointer, gone)() or remember(
            _context_clocks,
            pointer,
            EventClock(pointer, _LOOSE, context, device_of(context.devices[0], event)),
        )
    except cl.Error:  # Intel's CPU runtime, once the program has freed the context.
        return _ANY_CONTEXT


def clock_for(queue: object) -> QueueClock:
    clock = _queue_clock(queue)
    if not clock.profiles:
        raise TimerError(f"The queue has no profiling. Make it with {_REMEDY}.")
    return clock


def clock_for_event(event: object, queue: object, likely: Clock | None) -> EventClock:
    """The clock of the event's queue, where that is given or is the `likely` one."""
    if not isinstance(event, _Event):
        raise TimerError(f"Pass the pyopencl Event that the command returned, not {type(event).__name__}.")
    if queue is not None:
        return _queue_clock(queue)
    return likely if isinstance(likely, QueueClock) and likely.ran(event) else _context_clock(event)
