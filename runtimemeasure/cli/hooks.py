"""Wrappers that hand the event of each pyopencl kernel and transfer to a manager.

They replace the extension module's functions, which all of pyopencl's Python code goes through.
An error of the program's passes without the wrapper's frame, and an error of ours does not pass at all.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from contextlib import ExitStack, suppress
from typing import Any

import pyopencl as cl
from pyopencl import _cl

# Loaded before anything is replaced, so that the timers' own commands are not timed.
import runtimemeasure.backends.opencl  # noqa: F401
from runtimemeasure.backends.registry import OPENCL
from runtimemeasure.cli import transfers
from runtimemeasure.cli.errors import leave_out_this_frame
from runtimemeasure.manager import RuntimeMeasurementsManager

Enqueue = Callable[..., cl.Event]

_FUNCTION_NAME = cl.kernel_info.FUNCTION_NAME
# How far back to look for the automatic run of a command that the program adds too.
_RECENT = 64


def time_commands(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    for name in transfers.NAMES:
        manager.define(name, family="copy", unit="B")
    _let_own_events_be_parents(manager, undo)
    _replace("enqueue_nd_range_kernel", _timed_kernel(_cl.enqueue_nd_range_kernel, manager), undo)
    for function, describe in transfers.DESCRIBERS.items():
        # A pyopencl that was built for OpenCL 1.2 has no SVM.
        if enqueue := getattr(_cl, function, None):
            _replace(function, _timed_transfer(enqueue, describe, manager), undo)


def _let_own_events_be_parents(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    """A command that the program also adds by itself would otherwise count twice."""

    def add_cl_event(name: str, event: object, *, queue: object = None, quantity: float = 0) -> None:
        recorder, collector = manager._recorder, manager._collector

        def add_and_adopt() -> bool:
            others = [*recorder.queued[-_RECENT:], *collector.backlogs.latest(_RECENT)]
            commands = [run for run in others if run.span and run.span.start is None and not run.counted]
            twins = [
                run for run in commands if run.node.timer.name != name and run.span and run.span.stop == event
            ]
            was_busy = collector.busy
            try:
                collector.busy = True  # Neither run may be counted yet.
                own = recorder.add_event(name, event, queue, quantity)
                if own is not None and own.span is not None and twins:
                    twin = twins[0]
                    twin.node, twin.parent = recorder.tree.place(own.node, twin.node.timer.name, OPENCL), None
                    own.span.covered_ms = math.inf
            finally:
                collector.busy = was_busy
            return True

        if recorder.on and not collector.lock.call(add_and_adopt, wait=False):
            recorder.add_event(name, event, queue, quantity)

    vars(manager)["add_cl_event"] = add_cl_event
    undo.callback(delattr, manager, "add_cl_event")


def _replace(function: str, wrapper: Enqueue, undo: ExitStack) -> None:
    for module in (_cl, cl):
        if original := getattr(module, function, None):
            setattr(module, function, functools.update_wrapper(wrapper, original))
            undo.callback(setattr, module, function, original)


def _timed_kernel(enqueue: Enqueue, manager: RuntimeMeasurementsManager) -> Enqueue:
    recorder = manager._recorder

    @functools.cache
    def timer_of(function: str) -> str:
        manager.define(name := f"kernel:{function}", family="kernel")
        return name

    # The arguments are spelled out, which is quicker than packing them.
    def timed(
        queue: cl.CommandQueue,
        kernel: cl.Kernel,
        global_work_size: Any,
        local_work_size: Any,
        global_work_offset: Any = None,
        wait_for: Any = None,
        g_times_l: bool = False,
        allow_empty_ndrange: bool = False,
    ) -> cl.Event:
        try:
            event = enqueue(
                queue,
                kernel,
                global_work_size,
                local_work_size,
                global_work_offset,
                wait_for,
                g_times_l,
                allow_empty_ndrange,
            )
        except BaseException as error:
            leave_out_this_frame(error)
            raise
        try:
            # For an empty range, pyopencl queues a marker and no kernel.
            if recorder.on and (not allow_empty_ndrange or all(global_work_size)):
                recorder.add_event(timer_of(kernel.get_info(_FUNCTION_NAME)), event, queue, 0)
        except Exception:
            pass
        return event

    return timed


def _timed_transfer(
    enqueue: Enqueue, describe: Callable[..., transfers.Transfer], manager: RuntimeMeasurementsManager
) -> Enqueue:
    def timed(queue: cl.CommandQueue, *args: Any, **kwargs: Any) -> cl.Event:
        try:
            event = enqueue(queue, *args, **kwargs)
        except BaseException as error:
            leave_out_this_frame(error)
            raise
        with suppress(Exception):
            name, size = describe(*args, **kwargs)
            # A transfer's own event holds the host's buffer and waits when it is freed, which the program
            # may count on. A plain one does neither.
            if manager._recorder.on:
                manager._recorder.add_event(name, cl.Event.from_int_ptr(event.int_ptr), queue, size)
        return event

    return timed
