"""The backends by name. Each is imported at its first use."""

from __future__ import annotations

import importlib
from collections.abc import Callable
from typing import Any

from runtimemeasure.backends.clock import Clock
from runtimemeasure.errors import TimerError
from runtimemeasure.optional import require


class Backend:
    def __init__(self, name: str, word: str, module: str = "", package: str = "") -> None:
        self.name = name
        self.word = word  # In the names of the manager's methods.
        self.module, self.package = module, package
        # Each of these loads the module, whose own function then takes its place.
        self.clock_for: Callable[[Any], Clock] = lambda target: self.load().clock_for(target)
        self.clock_for_event: Callable[..., Clock] = lambda *args: self.load().clock_for_event(*args)
        self.is_capturing: Callable[[Any], bool] = self._load_and_ask

    def load(self) -> Any:
        if self.package:
            require(self.package, f"The {self.name} backend", self.package)
        module = importlib.import_module(f"runtimemeasure.backends.{self.module}")
        for name in ("clock_for", "clock_for_event", "is_capturing"):
            setattr(self, name, getattr(module, name, getattr(self, name)))
        return module

    def _load_and_ask(self, target: object) -> bool:
        try:
            return bool(self.load().is_capturing(target))
        except TimerError:  # A start that is skipped raises nothing.
            self.is_capturing = lambda target: False
            return False


HOST = Backend("host", "regular")
OPENCL = Backend("opencl", "cl", "opencl", "pyopencl")
CUDA = Backend("cuda", "cuda", "cuda.clocks")


def is_stream(value: object) -> bool:
    """Whether it looks like a CUDA stream. This loads no driver."""
    return hasattr(value, "__cuda_stream__") or type(value).__name__.endswith("Stream")
