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
        self.clock_for: Callable[[Any], Clock] = lambda target: self.module.clock_for(target)
        # The same where no graph is being captured. Elsewhere, its marks are Unreadable.
        self.eager_clock_for = self.clock_for

    @functools.cached_property
    def module(self) -> Any:
        require(self.package, f"The {self.name} backend", self.install)
        module = importlib.import_module(f"runtimemeasure.backends.{self.name}")
        self.clock_for, self.eager_clock_for = module.clock_for, module.eager_clock_for
        return module


HOST = Backend("host")
OPENCL = Backend("opencl", "pyopencl", "pyopencl")
CUDA = Backend("cuda", "cupy", "CuPy (cupy-cuda12x or cupy-cuda13x), which also times PyTorch's streams")
