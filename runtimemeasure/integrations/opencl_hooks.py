"""Wrappers around pyopencl's launches, transfers, waits, builds and allocations.

They replace the extension module's functions, which all of pyopencl's Python code goes through.
An error of the program's passes without the wrapper's frame, which a compiled wrapper could not arrange.
"""

from __future__ import annotations

import functools
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

import pyopencl as cl
from pyopencl import _cl

# Loaded before anything is replaced, so that the timers' own calls are not timed.
import runtimemeasure.backends.opencl  # noqa: F401
from runtimemeasure import native
from runtimemeasure.integrations import opencl_transfers as transfers
from runtimemeasure.integrations.names import names_of
from runtimemeasure.integrations.opencl_programs import identity_of, title_of
from runtimemeasure.integrations.opencl_queues import profile_new_queues
from runtimemeasure.integrations.opencl_watchers import Watcher, add_call, add_kernel, add_transfer, watchers
from runtimemeasure.integrations.patching import leave_out_this_frame, replace
from runtimemeasure.locking import Lock
from runtimemeasure.processes.ending import closed_gates

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

Function = Callable[..., Any]
# Takes a call's seconds and its result, and then its arguments.
Afterwards = Callable[..., object]

_hooks, _lock = ExitStack(), Lock()


def watch(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    """The first manager brings the hooks, and the last to leave takes them away."""
    watcher = Watcher(manager._recorder, names_of(manager))
    _lock.call(lambda: _join(watcher))
    undo.callback(_lock.call, lambda: _leave(watcher))


def _join(watcher: Watcher) -> None:
    if not watchers:
        with ExitStack() as hooks:
            _hook_commands(hooks)
            _hook_host_calls(hooks)
            _hook_user_events(hooks)
            _hook_queue_handles(hooks)
            profile_new_queues(hooks)
            _hooks.push(hooks.pop_all())
    watchers.append(watcher)


def _leave(watcher: Watcher) -> None:
    watchers.remove(watcher)
    if not watchers:
        _hooks.close()


def _hook_commands(undo: ExitStack) -> None:
    _wrap(_cl, "enqueue_nd_range_kernel", _timed_kernel, undo)
    _follow(_cl.Kernel, "__init__", lambda _, __, kernel, /, *args, **kwargs: identity_of(kernel), undo)
    for function, describe in transfers.DESCRIBERS.items():
        wait = "wait:enqueue_map" if "map" in function else "wait:enqueue_copy"
        note = functools.partial(_transferred, describe, transfers.BLOCKING_AT.get(function), wait)
        _follow(_cl, function, note, undo)
    _follow(_cl.MemoryMap, "release", _unmapped, undo)


def _hook_host_calls(undo: ExitStack) -> None:
    _follow(_cl.CommandQueue, "finish", _named("wait:queue.finish"), undo)
    _follow(_cl.Event, "wait", _named("wait:event.wait"), undo)
    _follow(_cl, "wait_for_events", _named("wait:wait_for_events"), undo)
    _follow(cl.Program, "build", _built, undo)
    _follow(cl.Program, "compile", _named("compile:program"), undo)
    _follow(cl, "link_program", _built, undo)
    _follow(_cl.Buffer, "__init__", _initialised("alloc:buffer"), undo)
    _follow(_cl.Image, "_custom_init", _initialised("alloc:image"), undo)
    _follow(getattr(_cl, "SVMAllocation", None), "__init__", _initialised("alloc:svm"), undo)
    for allocator in ("AllocatorBase", "MemoryPool", "SVMAllocator", "SVMPool"):
        for method in ("__call__", "allocate"):
            _follow(getattr(_cl, allocator, None), method, _allocated, undo)


def _hook_user_events(undo: ExitStack) -> None:
    def made(_: float, __: None, event: cl.Event, /, *args: Any, **kwargs: Any) -> None:
        closed_gates.add(event.int_ptr)

    def was_set(_: float, __: None, event: cl.Event, /, *args: Any, **kwargs: Any) -> None:
        closed_gates.discard(event.int_ptr)

    _follow(_cl.UserEvent, "__init__", made, undo)
    _follow(_cl.UserEvent, "set_status", was_set, undo)
    undo.callback(closed_gates.clear)


def _hook_queue_handles(undo: ExitStack) -> None:
    """A C library needs a queue's raw handle to queue commands of its own, and those cannot be seen."""
    original = vars(_cl.CommandQueue)["int_ptr"]

    def int_ptr(queue: cl.CommandQueue) -> Any:
        caller = sys._getframe().f_back
        package = str(caller and caller.f_globals.get("__name__")).partition(".")[0]
        for watcher in watchers:
            watcher.recorder.stop_seeing_commands()
            watcher.recorder.notices.setdefault(
                "opencl handle",
                f"{package} took an OpenCL queue's raw handle. Commands that C code queues are not seen, "
                "so busy times are left out from then on. A cl_timer around the call times them.",
            )
        return original.fget(queue)

    replace(_cl.CommandQueue, "int_ptr", property(int_ptr, doc=original.__doc__), undo)


def _wrap(owner: object, name: str, wrap: Callable[[Function], Function], undo: ExitStack) -> None:
    """A pyopencl that was built for an older OpenCL lacks some classes and functions."""
    if owner is None or (original := vars(owner).get(name)) is None:
        return
    wrapper = functools.update_wrapper(wrap(original), original)
    replace(owner, name, wrapper, undo)
    if owner is _cl and vars(cl).get(name) is original:
        replace(cl, name, wrapper, undo)


def _follow(owner: object, name: str, afterwards: Afterwards, undo: ExitStack) -> None:
    _wrap(owner, name, functools.partial(_followed_by, afterwards), undo)


def _followed_by(afterwards: Afterwards, function: Function) -> Function:
    def timed(*args: Any, **kwargs: Any) -> Any:
        began = native.now()
        try:
            result = function(*args, **kwargs)
        except BaseException as error:
            leave_out_this_frame(error)
            raise
        try:
            afterwards(native.now() - began, result, *args, **kwargs)
        except Exception as error:
            for watcher in watchers:
                watcher.fail(error)
        return result

    return timed


def _timed_kernel(enqueue: Function) -> Function:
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
    ) -> Any:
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
        # For an empty range, pyopencl queues a marker and no kernel.
        if not allow_empty_ndrange or all(global_work_size):
            add_kernel(event, queue, kernel)
        return event

    return timed


def _transferred(
    describe: Callable[..., transfers.Transfer],
    blocking_at: int | None,
    wait: str,
    seconds: float,
    result: Any,
    /,
    queue: cl.CommandQueue,
    *args: Any,
    **kwargs: Any,
) -> None:
    if blocking_at is not None and (
        args[blocking_at] if len(args) > blocking_at else kwargs.get("is_blocking", True)
    ):
        add_call(wait, seconds, 0)
    event = result[1] if isinstance(result, tuple) else result
    # A transfer's own event holds the host's buffer and waits when it is freed, which the program may
    # count on. A plain one does neither.
    add_transfer(cl.Event.from_int_ptr(event.int_ptr), queue, *describe(*args, **kwargs))


def _unmapped(_: float, event: cl.Event, /, *args: Any, **kwargs: Any) -> None:
    add_transfer(event, event.command_queue, transfers.MAP, 0)


def _named(name: str) -> Afterwards:
    return lambda seconds, /, *_, **__: add_call(name, seconds, 0)


def _built(seconds: float, program: cl.Program, /, *_: Any, **__: Any) -> None:
    add_call(f"compile:{title_of(program)}", seconds, 0)


def _initialised(name: str) -> Afterwards:
    return lambda seconds, _, memory, /, *__, **___: add_call(name, seconds, memory.size)


def _allocated(seconds: float, _: object, __: object, /, size: int) -> None:
    add_call("alloc:allocator", seconds, size)
