"""Named timers for OpenCL queues, CUDA streams and host code that never wait for the device."""

# First, since it decides which build the rest comes from.
from runtimemeasure import extensions as _extensions  # noqa: F401
from runtimemeasure.errors import TimerError, TimerWarning
from runtimemeasure.integrations.torch_support import follow_torch as _follow_torch
from runtimemeasure.manager import RuntimeMeasurementsManager, manager
from runtimemeasure.processes.autosave import follow_environment as _follow_environment
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import Report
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

_follow_environment(manager)
_follow_torch()


def __getattr__(name: str) -> object:
    """`runtimemeasure.pytorch` imports PyTorch, so it waits until it is asked for."""
    if name != "pytorch":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    import importlib

    return importlib.import_module("runtimemeasure.pytorch")
