"""Letting Triton's Proton start in a process where we have used CUPTI.

The driver stays with the first copy of CUPTI that called it, even once that has detached. Proton brings a
copy of its own, so it is pointed to ours.
"""

from __future__ import annotations

import functools
import os
import sys
import tempfile
from typing import Any

from runtimemeasure.importing import when_imported

MODULE = "triton.profiler.profile"
_FOLDER_VARIABLE = "TRITON_CUPTI_LIB_PATH"


def is_running(profile: Any) -> bool:
    # Triton 3.6 replaced the function by the object.
    return bool(profile.flags.profiling_on if hasattr(profile, "flags") else profile.get_profiling_on())


@functools.cache
def share(cupti_path: str) -> None:
    when_imported(MODULE, lambda: _redirect(sys.modules[MODULE].libproton, cupti_path))


def _redirect(libproton: Any, cupti_path: str) -> None:
    start = libproton.start

    def start_with_our_copy(*args: Any, **kwargs: Any) -> Any:
        their_folder = os.environ.get(_FOLDER_VARIABLE)
        with tempfile.TemporaryDirectory() as folder:
            os.symlink(cupti_path, os.path.join(folder, "libcupti.so"))
            os.environ[_FOLDER_VARIABLE] = folder
            try:
                return start(*args, **kwargs)
            finally:
                del os.environ[_FOLDER_VARIABLE]
                if their_folder is not None:
                    os.environ[_FOLDER_VARIABLE] = their_folder

    libproton.start = start_with_our_copy
