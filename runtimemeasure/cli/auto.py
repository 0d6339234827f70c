"""Switching the automatic timing of pyopencl on and off."""

from __future__ import annotations

import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import Any

from runtimemeasure.cli.errors import complain
from runtimemeasure.importing import when_imported
from runtimemeasure.manager import RuntimeMeasurementsManager


def install(manager: RuntimeMeasurementsManager) -> ExitStack:
    """Time every kernel and transfer from now on, or from when pyopencl is imported.

    Closing the result, or leaving it as a `with` block, puts pyopencl back as it was.
    """
    undo = ExitStack()

    def hook() -> None:
        try:
            from runtimemeasure.cli.hooks import time_commands
            from runtimemeasure.cli.queues import profile_new_queues

            time_commands(manager, undo)
            profile_new_queues(undo)
        except Exception as error:
            undo.close()
            complain(f"This pyopencl cannot be timed automatically ({error!r}). The program goes on.")

    undo.callback(when_imported("pyopencl", hook))
    return undo


def install_in_new_workers() -> None:
    """Extend it to multiprocessing's spawn and forkserver workers. Forked ones inherit it."""

    def hook() -> None:
        spawn: Any = sys.modules["multiprocessing.spawn"]
        # A worker unpickles these data before it imports the program, and ignores keys it does not know.
        data_for = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: {**data_for(name), __name__: _InstallOnUnpickling()}

    when_imported("multiprocessing.spawn", hook)


class _InstallOnUnpickling:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return _install_in_this_worker, ()


def _install_in_this_worker() -> None:
    install(RuntimeMeasurementsManager())
    install_in_new_workers()
