"""Switching the timing of every command on and off."""

from __future__ import annotations

import functools
import math
from contextlib import ExitStack
from typing import TYPE_CHECKING

from runtimemeasure import native
from runtimemeasure.complaints import failing_in_one_line
from runtimemeasure.errors import TimerError
from runtimemeasure.importing import CUDA_LIBRARIES, when_imported

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

_switched_on: dict[RuntimeMeasurementsManager, ExitStack] = {}


def time_kernels(manager: RuntimeMeasurementsManager, on: bool) -> None:
    """Each manager that has it on sees every command. A forked child inherits it."""
    if not on:
        _switched_on.pop(manager, ExitStack()).close()
        return
    undo = ExitStack()
    if _switched_on.setdefault(manager, undo) is not undo:
        return
    recorder = manager._recorder
    recorder.commands_seen_from, recorder.commands_seen_until = native.now(), math.inf
    undo.callback(recorder.stop_seeing_commands)
    undo.callback(when_imported("pyopencl", lambda: _time_opencl(manager, undo)))
    time_cuda = functools.cache(lambda: _time_cuda(manager, undo))
    for library in CUDA_LIBRARIES:
        undo.callback(when_imported(library, time_cuda))


def _time_opencl(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    with failing_in_one_line("This pyopencl cannot be timed automatically. The program goes on. "):
        try:
            from runtimemeasure.integrations.opencl_hooks import watch

            watch(manager, undo)
        except Exception:
            manager._recorder.stop_seeing_commands()
            raise


def _time_cuda(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    try:
        from runtimemeasure.integrations.cupti_kernels import show
    except TimerError:  # There is no driver, and so there are no commands.
        return
    show(manager, undo)
