"""Bringing automatic timing to the program's Python children."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Any

from runtimemeasure.importing import when_imported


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
