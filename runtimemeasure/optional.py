"""Imports of the packages that only some features need."""

from __future__ import annotations

import importlib
from types import ModuleType

from runtimemeasure.errors import TimerError


def require(module: str, feature: str, install: str) -> ModuleType:
    try:
        return importlib.import_module(module)
    except ImportError as error:
        raise TimerError(f"{feature} cannot import {module} ({error}). Install {install}.") from error
