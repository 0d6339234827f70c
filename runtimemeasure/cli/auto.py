"""Switching the automatic timing of pyopencl on and off."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from typing import TYPE_CHECKING, Any

from runtimemeasure.cli.errors import complain
from runtimemeasure.importing import when_imported

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

_installed = ExitStack()


def time_kernels(manager: RuntimeMeasurementsManager, on: bool) -> None:
    """Switch it for the whole process. A `run` inside a `run` must not time each kernel twice."""
    _installed.close()
    if on:
        _installed.enter_context(install(manager))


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


def import_in_children() -> None:
    """Have Python children import runtimemeasure, and so follow the environment, though unedited."""
    startup = str(Path(__file__).absolute().with_name("startup"))
    os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [startup, os.environ.get("PYTHONPATH")]))
    # multiprocessing passes -E and -I on to its workers, which then ignore PYTHONPATH.
    if sys.flags.ignore_environment:
        _import_in_new_workers()


def _import_in_new_workers() -> None:
    def hook() -> None:
        spawn: Any = sys.modules["multiprocessing.spawn"]
        # A worker unpickles these data before it runs anything, and ignores keys it does not know.
        data_for = spawn.get_preparation_data
        spawn.get_preparation_data = lambda name: {**data_for(name), __name__: _ImportOnUnpickling()}

    when_imported("multiprocessing.spawn", hook)


class _ImportOnUnpickling:
    def __reduce__(self) -> tuple[Callable[[], None], tuple[()]]:
        return _import_in_new_workers, ()
