"""Switching on profiling in every queue that the program makes."""

from __future__ import annotations

import ctypes
import operator
from contextlib import ExitStack, suppress
from typing import Any, SupportsIndex

import pyopencl as cl

from runtimemeasure.cli.errors import leave_out_this_frame

_PROFILING = cl.command_queue_properties.PROFILING_ENABLE
# CL_QUEUE_PROPERTIES: in a list of keys and values, the key of the flags.
_FLAGS = cl.command_queue_info.PROPERTIES


def profile_new_queues(undo: ExitStack) -> None:
    """Change the class itself. Any stand-in for it would fail some test of a queue's type."""
    initialise: Any = cl.CommandQueue.__init__

    def with_profiling(self: Any, context: Any, device: Any = None, properties: Any = 0) -> None:
        initialise(self, context, device, _add_profiling(properties))

    def __init__(self: Any, *args: Any, **kwargs: Any) -> None:
        with suppress(Exception):
            return with_profiling(self, *args, **kwargs)
        # What the program asked for may still work, or else raises the error that it expects.
        try:
            initialise(self, *args, **kwargs)
        except BaseException as error:
            leave_out_this_frame(error)
            raise

    _stop_bypassing_init(cl.CommandQueue)
    cl.CommandQueue.__init__ = __init__  # type: ignore[method-assign]
    undo.callback(setattr, cl.CommandQueue, "__init__", initialise)


def _add_profiling(properties: Any) -> int | list[int]:
    if properties is None or isinstance(properties, SupportsIndex):
        return operator.index(properties or 0) | _PROFILING
    pairs = dict(zip(properties[::2], properties[1::2], strict=False))
    pairs[_FLAGS] = pairs.get(_FLAGS, 0) | _PROFILING
    return [number for pair in pairs.items() for number in pair]


def _stop_bypassing_init(cls: type) -> None:
    """Clear the vectorcall pointer through which nanobind builds instances without looking up `__init__`.

    The pointer is optional, and CPython then calls the class the ordinary way. No API sets it, and its
    place depends on how nanobind was built, so it is found by its value.
    """
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
        ("PyVectorcall_Function", ctypes.pythonapi)
    )
    if pointer := pointer_of(cls):
        count = type(cls).__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
        words = (ctypes.c_void_p * count).from_address(id(cls))
        words[list(words).index(pointer)] = None
