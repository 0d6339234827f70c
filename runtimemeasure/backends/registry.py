"""The backends by name. Each is imported at its first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from runtimemeasure.backends.clock import Clock
from runtimemeasure.optional import require


class Backend:
    def __init__(self, name: str, word: str, package: str = "", install: str = "") -> None:
        self.name = name
        self.word = word  # In the names of the manager's methods.
        self.package = package
        self.install = install
        # Each of these loads the module, whose own function then takes its place.
        self.clock_for: Callable[[Any], Clock] = lambda target: self.load().clock_for(target)
        self.clock_for_event: Callable[..., Clock] = lambda *args: self.load().clock_for_event(*args)

    def load(self) -> Any:
        require(self.package, f"The {self.name} backend", self.install)
        module = importlib.import_module(f"runtimemeasure.backends.{self.name}")
        self.clock_for = module.clock_for
        self.clock_for_event = getattr(module, "clock_for_event", self.clock_for_event)
        return module


HOST = Backend("host", "regular")
OPENCL = Backend("opencl", "cl", "pyopencl", "pyopencl")
CUDA = Backend(
    "cuda", "cuda", "cupy", "CuPy (cupy-cuda12x or cupy-cuda13x), which also times PyTorch's streams"
)
