"""The backends by name. Each is imported at its first use."""

from __future__ import annotations

import functools
import importlib
from collections.abc import Callable
from typing import Any

from runtimemeasure.backends.clock import Clock
from runtimemeasure.optional import require


class Backend:
    def __init__(self, name: str, package: str = "", install: str = "") -> None:
        self.name = name
        self.package = package
        self.install = install
        self.clock_for: Callable[[Any], Clock] = self._load

    @functools.cached_property
    def module(self) -> Any:
        require(self.package, f"The {self.name} backend", self.install)
        return importlib.import_module(f"runtimemeasure.backends.{self.name}")

    def _load(self, target: Any) -> Clock:
        clock_for: Callable[[Any], Clock] = self.module.clock_for
        self.clock_for = clock_for
        return clock_for(target)


HOST = Backend("host")
OPENCL = Backend("opencl", "pyopencl", "pyopencl")
CUDA = Backend("cuda", "cupy", "CuPy (cupy-cuda12x or cupy-cuda13x), which also times PyTorch's streams")
