"""What all the queues of one OpenCL device share: its quirks, and its clock as the host's would read."""

from __future__ import annotations

import math
from typing import Any

import pyopencl as cl
from pyopencl import _cl

from runtimemeasure import native
from runtimemeasure.backends.clock import devices_seen
from runtimemeasure.backends.drift import Offset
from runtimemeasure.backends.opencl_rate import RateCheck, queued_stamp

_INTEL = 0x8086
# The two clocks are compared at most this often, since it takes a driver call.
_COMPARE_EVERY_S = 1e-3

_enqueue_marker_with_wait_list = getattr(_cl, "_enqueue_marker_with_wait_list", None)


def describe(device: cl.Device) -> tuple[str, str]:
    """Its name and its driver."""
    return device.name.strip(), f"{device.platform.name} {device.driver_version}"


class Device:
    def __init__(self, device: cl.Device, member: cl.CommandQueue | cl.Event) -> None:
        self.name, version = describe(device)
        devices_seen[self.name] = version
        # Intel GPUs are reported to stamp a marker before earlier kernels end, but a fill rightly.
        self.marks_with_fills = device.vendor_id == _INTEL and bool(device.type & cl.device_type.GPU)
        # Oclgrind 21.10 crashes when an event is asked for a queue that has been freed.
        self.events_know_their_queue = device.platform.name != "Oclgrind"
        is_old = device.version.startswith(("OpenCL 1.0", "OpenCL 1.1"))
        self._enqueue_marker = None if is_old else _enqueue_marker_with_wait_list
        self.tick_ns = 0.0  # Until it is known.
        self._origin = 0  # A stamp to count from, since whole ones are too large for a float.
        self._forget_offsets()
        self._rate = RateCheck(member, device, self.marker)

    def _forget_offsets(self) -> None:
        self._by_marks, self._by_commands = Offset(), Offset()
        self._marks_compared_at = self._commands_compared_at = self._commands_end_ns = -math.inf
        self._mark_offset_ns = self._command_offset_ns = self._best_command_offset_ns = 0.0

    def marker(self, queue: cl.CommandQueue) -> cl.Event:
        # cl.enqueue_marker would ask the device for its version at every call.
        return (
            _cl._enqueue_marker(queue) if self._enqueue_marker is None else self._enqueue_marker(queue, None)
        )

    def find_tick_ns(self, stamp: int) -> float:
        """Zero while that is still being measured. `stamp` is any of the device's."""
        tick_ns = self._rate.tick_ns()
        if tick_ns and not self.tick_ns:
            self._origin = self._origin or stamp
            if self._rate.anchors:
                # A first command that blocks, or is added late, would be placed far too late.
                first, last = self._rate.anchors
                latest_ns = max(first.latest_ns - first.stamp, last.latest_ns - last.stamp)
                self._by_commands.at_most(latest_ns + self._origin, last.latest_ns)
                self._by_marks.at_least(last.earliest_ns - last.stamp + self._origin, last.earliest_ns)
            self.tick_ns = tick_ns
        return tick_ns

    def _ns(self, stamp: int) -> float:
        ticks = stamp - self._origin
        return ticks * self.tick_ns

    def mark_time(self, mark: Any, stamp: int, queued_after: float) -> float:
        """A mark's stamp, by the host's clock."""
        if abs(queued_after - self._marks_compared_at) > _COMPARE_EVERY_S:
            host_ns = int(queued_after * 1e9)
            bound_ns = self._offset_at_queueing(mark, host_ns)
            self._mark_offset_ns = self._by_marks.at_least(bound_ns, host_ns)
            self._marks_compared_at = queued_after
        return (self._ns(stamp) + self._mark_offset_ns) / 1e9

    def command_time(self, event: Any, began: int, ended: int, queued_before: float) -> float:
        """When a command began, by the host's clock."""
        if abs(queued_before - self._commands_compared_at) > _COMPARE_EVERY_S:
            self._compare_by_command(event, int(queued_before * 1e9))
            self._commands_compared_at = queued_before
        began_ns, ended_ns = self._ns(began), self._ns(ended)
        # The offset moves only while the device is idle, so that commands overlap exactly as they did on it.
        idle_ns = began_ns - self._commands_end_ns
        if idle_ns >= 0:
            self._command_offset_ns = max(self._best_command_offset_ns, self._command_offset_ns - idle_ns)
        self._commands_end_ns = max(self._commands_end_ns, ended_ns)
        return (began_ns + self._command_offset_ns) / 1e9

    def _compare_by_command(self, event: Any, host_ns: int) -> None:
        bound_ns = self._offset_at_queueing(event, host_ns)
        lowest_ns = self._by_marks.floor(host_ns)
        # Behind a user event NVIDIA stamps QUEUED late, which spoils a command's bound but not a mark's.
        if lowest_ns is None or bound_ns >= lowest_ns:
            self._best_command_offset_ns = self._by_commands.at_most(bound_ns, host_ns)
        elif self._commands_end_ns == -math.inf:
            self._best_command_offset_ns = lowest_ns
        if lowest_ns is not None:
            self._best_command_offset_ns = max(self._best_command_offset_ns, lowest_ns)

    def _offset_at_queueing(self, event: Any, host_ns: int) -> int:
        queued_ns = int(self._ns(queued_stamp(event)))
        lowest_ns = self._by_marks.floor(host_ns)
        # It would have been queued in the future: the host's clock has stood still, as in a suspend.
        if lowest_ns is not None and (queued_ns + lowest_ns) / 1e9 > native.now() + 1:
            self._forget_offsets()
        return host_ns - queued_ns


_devices: dict[cl.Device, Device] = {}


def device_of(device: cl.Device, member: cl.CommandQueue | cl.Event) -> Device:
    """At its first use, its clock is checked in the context of `member`."""
    return _devices.get(device) or _devices.setdefault(device, Device(device, member))
