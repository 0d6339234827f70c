"""Named timers for OpenCL queues, CUDA streams and host code that never wait for the device."""

from runtimemeasure import extensions as _extensions  # First: it decides which build the rest comes from.
from runtimemeasure.errors import TimerError, TimerWarning
from runtimemeasure.processes.autosave import follow_environment as _follow_environment
from runtimemeasure.manager import RuntimeMeasurementsManager, manager
from runtimemeasure.stopwatch import Stopwatch
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import Report
from runtimemeasure.results.statistics import Statistics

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
