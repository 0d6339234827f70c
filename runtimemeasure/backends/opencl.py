"""OpenCL queues, timed by profiling events."""

from __future__ import annotations

import functools
import weakref
from typing import Any

import numpy as np
import pyopencl as cl
from pyopencl import _cl
from pyopencl._cl import _enqueue_fill_buffer  # The original, which `run` does not time.

from runtimemeasure.backends.clock import Clock, Unreadable, devices_seen, gone, remember
from runtimemeasure.backends.drift import Offset
from runtimemeasure.errors import TimerError
from runtimemeasure.results.timeline import Track

_STATUS = cl.event_info.COMMAND_EXECUTION_STATUS
_QUEUED, _SUBMIT = cl.profiling_info.QUEUED, cl.profiling_info.SUBMIT
_START, _END = cl.profiling_info.START, cl.profiling_info.END
_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
_OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE
_INTEL = 0x8086
_MONTH_NS = 30 * 86_400 * 10**9
# No clock that runs reads this low. Some drivers stamp 0, and rusticl 22.3 stamps 0, 1, 2, 3.
_LOWEST_STAMP_NS = 1000

_REMEDY = "cl.CommandQueue(context, properties=cl.command_queue_properties.PROFILING_ENABLE)"
NO_PROFILING = f"the event has no profiling; make its queue with {_REMEDY}"
IMPOSSIBLE = "the driver gave impossible timestamps"


def describe(device: cl.Device) -> tuple[str, str]:
    """Its name and its driver."""
    return device.name.strip(), f"{device.platform.name} {device.driver_version}"


class _Device:
    """What all the queues of one device share."""

    def __init__(self, device: cl.Device) -> None:
        self.name, version = describe(device)
        devices_seen[self.name] = version
        self.offset_by_marks, self.offset_by_commands = Offset(), Offset()
        # Intel GPUs are reported to stamp a marker before earlier kernels end, but a fill rightly.
        self.marks_with_fills = device.vendor_id == _INTEL and bool(device.type & cl.device_type.GPU)
        # Oclgrind 21.10 crashes when an event is asked for a queue that has been freed.
        self.events_know_their_queue = device.platform.name != "Oclgrind"
        self.has_opencl_1_2 = not device.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))


_device_of = functools.cache(_Device)


class EventClock(Clock):
    """Reads events. A run with no start mark is a single command, timed by its own event."""

    def mark(self) -> cl.Event:
        raise Unreadable("there is no queue to mark")

    def between(self, start: Any, stop: Any) -> float | None:
        try:
            if status := stop.get_info(_STATUS):
                if status > 0:
                    return None
                raise Unreadable(f"a command failed with OpenCL status {status}")
            began = stop.get_profiling_info(_START) if start is None else start.get_profiling_info(_END)
            elapsed: int = stop.get_profiling_info(_END) - began
        except cl.Error as error:
            if error.code != cl.status_code.PROFILING_INFO_NOT_AVAILABLE:
                raise _unreadable(error) from None
            if start is None:
                raise Unreadable(NO_PROFILING) from None
            # Out of order, a marker can be reported before an earlier one is.
            if start is not stop and self.between(start, start) is None:
                return None
            raise _unreadable(error) from None
        if began < _LOWEST_STAMP_NS or not 0 <= elapsed < _MONTH_NS:
            raise Unreadable(IMPOSSIBLE)
        return elapsed / 1e6

    def host_time(self, start: Any, stop: Any, queued_at: float) -> float:
        event, stamp = (stop, _START) if start is None else (start, _END)
        # Intel's CPU runtime leaves a marker's QUEUED at 0.
        queued = event.get_profiling_info(_QUEUED) or event.get_profiling_info(_SUBMIT)
        return (
            float(
                event.get_profiling_info(stamp)
                + self._offset_ns(int(queued_at * 1e9), queued, start is not None)
            )
            / 1e9
        )

    def _offset_ns(self, host_ns: int, device_ns: int, is_mark: bool) -> int:
        # These events may come from any device, so each stands alone.
        return host_ns - device_ns

    def must_hold(self, mark: cl.Event) -> bool:
        return isinstance(mark, cl.NannyEvent)


class QueueClock(EventClock):
    def __init__(self, queue: cl.CommandQueue) -> None:
        pointer = queue.int_ptr
        # Our own handle, which pyopencl does not warn about once `with queue:` has ended.
        self._queue = cl.CommandQueue.from_int_ptr(pointer)
        self._device = _device_of(self._queue.device)
        super().__init__(pointer, Track(f"OpenCL queue {pointer:#x} ({self._device.name})", "opencl"))
        self._fill_buffer: cl.Buffer | None = None
        properties = self._queue.properties
        self._out_of_order = properties & _OUT_OF_ORDER
        self.profiles = properties & _PROFILING

    def mark(self) -> cl.Event:
        try:
            if self._device.marks_with_fills:
                mark = self._fill()
            elif self._device.has_opencl_1_2:  # cl.enqueue_marker would ask the device at every call.
                mark = _cl._enqueue_marker_with_wait_list(self._queue, None)
            else:
                mark = _cl._enqueue_marker(self._queue)
            if self._out_of_order:
                # Or later commands would overtake the marker. The barrier's own stamps are stale on NVIDIA.
                cl.enqueue_barrier(self._queue)
        except cl.Error as error:
            raise _unreadable(error) from None
        return mark

    def _fill(self) -> cl.Event:
        if self._fill_buffer is None:
            self._fill_buffer = cl.Buffer(self._queue.context, cl.mem_flags.READ_WRITE, 4)
        earlier_work = [cl.enqueue_marker(self._queue)] if self._out_of_order else None
        return _enqueue_fill_buffer(self._queue, self._fill_buffer, np.zeros(1, "u4"), 0, 4, earlier_work)

    def flush(self) -> None:
        try:
            self._queue.flush()
        except cl.Error as error:
            raise _unreadable(error) from None

    def _offset_ns(self, host_ns: int, device_ns: int, is_mark: bool) -> int:
        # Behind a user event NVIDIA stamps QUEUED late, which spoils a command's bound but not a mark's.
        by_marks = self._device.offset_by_marks
        if is_mark:
            return by_marks.at_least(host_ns - device_ns, host_ns)
        by_commands = self._device.offset_by_commands.at_most(host_ns - device_ns, host_ns)
        return by_commands if (lowest := by_marks.recent_floor(host_ns)) is None else max(lowest, by_commands)

    def ran(self, event: cl.Event) -> bool:
        if not self._device.events_know_their_queue:
            return False
        try:
            return bool(event.command_queue == self._queue)
        except cl.Error:
            return False


_ANY_QUEUE = EventClock(None, Track("OpenCL commands", "opencl"))
_clocks: dict[int, weakref.ref[QueueClock]] = {}


def _unreadable(error: cl.Error) -> Unreadable:
    return Unreadable(f"the OpenCL driver reported: {error}")


def _queue_clock(queue: Any) -> QueueClock:
    if not isinstance(queue, _cl.CommandQueue):
        raise TimerError(f"Pass a pyopencl CommandQueue, not {type(queue).__name__}.")
    pointer = queue.int_ptr
    return _clocks.get(pointer, gone)() or remember(_clocks, pointer, QueueClock(queue))


def clock_for(queue: object) -> QueueClock:
    clock = _queue_clock(queue)
    if not clock.profiles:
        raise TimerError(f"The queue has no profiling. Make it with {_REMEDY}.")
    return clock


def clock_for_event(event: object, queue: object, likely: Clock | None) -> EventClock:
    """The clock of the event's queue, where that is given or is the `likely` one."""
    if not isinstance(event, _cl.Event):
        raise TimerError(f"Pass the pyopencl Event that the command returned, not {type(event).__name__}.")
    if queue is not None:
        return _queue_clock(queue)
    return likely if isinstance(likely, QueueClock) and likely.ran(event) else _ANY_QUEUE
