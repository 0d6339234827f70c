"""Named timers for OpenCL queues, CUDA streams and host code that never wait for the device."""

import importlib as _importlib
from typing import TYPE_CHECKING

# First, since it decides which build the rest comes from.
from runtimemeasure import extensions as _extensions  # noqa: F401
from runtimemeasure.errors import TimerError, TimerWarning
from runtimemeasure.identity import has_output as _has_output
from runtimemeasure.manager import RuntimeMeasurementsManager, manager
from runtimemeasure.torch_hooks.support import follow_torch as _follow_torch

if TYPE_CHECKING:
    from runtimemeasure.report import Report
    from runtimemeasure.results.measurement import RuntimeMeasurement
    from runtimemeasure.results.statistics import Statistics
    from runtimemeasure.stopwatch import Stopwatch

__all__ = [
    "Report",
    "RuntimeMeasurement",
    "RuntimeMeasurementsManager",
    "Statistics",
    "Stopwatch",
    "TimerError",
    "TimerWarning",
    "manager",
]

# The names that are imported only once they are asked for, and their modules.
_LATER = {
    "Report": "report",
    "RuntimeMeasurement": "results.measurement",
    "Statistics": "results.statistics",
    "Stopwatch": "stopwatch",
    "pytorch": "pytorch",
}


def __getattr__(name: str) -> object:
    if name not in _LATER:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    module = _importlib.import_module(f"{__name__}.{_LATER[name]}")
    return getattr(module, name) if name in __all__ else module


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})


if _has_output():
    from runtimemeasure.processes.autosave import follow_environment as _follow_environment

    _follow_environment(manager)
_follow_torch()
