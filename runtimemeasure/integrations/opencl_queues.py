"""Switching on profiling in every queue that the program makes."""

from __future__ import annotations

import operator
from contextlib import ExitStack, suppress
from typing import Any, SupportsIndex

import pyopencl as cl

from runtimemeasure.integrations.patching import leave_out_this_frame, replace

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

    replace(cl.CommandQueue, "__init__", __init__, undo)


def _add_profiling(properties: Any) -> int | list[int]:
    if properties is None or isinstance(properties, SupportsIndex):
        return operator.index(properties or 0) | _PROFILING
    pairs = dict(zip(properties[::2], properties[1::2], strict=False))
    pairs[_FLAGS] = pairs.get(_FLAGS, 0) | _PROFILING
    return [number for pair in pairs.items() for number in pair]
