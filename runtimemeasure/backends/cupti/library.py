"""Finding CUPTI, and calling it."""

from __future__ import annotations

import ctypes
import functools
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from runtimemeasure.backends.cuda.driver import Function, make

# From CUDA 12.3, which first gives each thread its own buffers, to the last of CUDA 13.
_KNOWN_VERSIONS = range(21, 100), range(130_000, 140_000)
_HAS_SUBSCRIBER = 39
TAKEN = "Nsight, or another profiler, has this process's CUPTI"


class Unavailable(Exception):
    """The message completes "CUDA commands went unseen because ..."."""


class Library:
    def __init__(self, path: str) -> None:
        self._library = library = ctypes.CDLL(path)
        # A bare name has only now been looked up.
        self.path = next((copy for copy in _loaded_copies() if path in copy), path)
        self._functions: dict[str, Function] = {}
        self.next_record = Function("cuptiActivityGetNextRecord", 3, library)
        version = self.ask("GetVersion")
        if not any(version in known for known in _KNOWN_VERSIONS):
            raise Unavailable(f"CUPTI's version is {version}, and only those of CUDA 12.3 to 13 are known")

    def status_of(self, name: str, *arguments: Any) -> int:
        if name not in self._functions:
            self._functions[name] = Function(f"cupti{name}", len(arguments), self._library)
        return int(self._functions[name].call(*arguments))

    def call(self, name: str, *arguments: Any) -> None:
        if status := self.status_of(name, *arguments):
            raise Unavailable(
                TAKEN if status == _HAS_SUBSCRIBER else f"cupti{name} failed with status {status}"
            )

    def ask(self, name: str, *arguments: Any) -> int:
        """Call a function whose last argument receives its result. 0 if it fails."""
        result = ctypes.c_size_t()
        return 0 if self.status_of(name, *arguments, ctypes.byref(result)) else result.value


def _loaded_copies() -> list[str]:
    maps = Path("/proc/self/maps")
    lines = maps.read_text().splitlines() if maps.exists() else []
    return [line[line.index("/") :] for line in lines if "/libcupti." in line]


def _candidates() -> Iterator[str]:
    """A process has room for one CUPTI, so the copy that is loaded comes first."""
    yield from _loaded_copies()
    newest = make("cuDriverGetVersion") // 1000
    for name in [f"libcupti.so.{major}" for major in range(newest, 11, -1)]:
        yield from (str(path) for folder in sys.path for path in Path(folder).glob(f"nvidia/*/lib/{name}"))
        yield name
        yield f"{os.environ.get('CUDA_HOME', '/usr/local/cuda')}/extras/CUPTI/lib64/{name}"


@functools.cache
def load() -> Library:
    for path in _candidates():
        try:
            return Library(path)
        except OSError:
            continue
    raise Unavailable("CUPTI was not found; on Linux, install nvidia-cuda-cupti (or nvidia-cuda-cupti-cu12)")
