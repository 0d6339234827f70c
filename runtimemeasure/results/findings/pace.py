"""Whether the host or a device sets the pace.

A device timer's host time cannot tell: it is as long when the host waits for the device as the other way
round. Busy time can. Without it, a device that is behind at a stop has work for that long, and one that keeps
up with a host that does not wait for it is short of work.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import NamedTuple

from runtimemeasure.labels import Path
from runtimemeasure.results import shares
from runtimemeasure.results.communication import COMMUNICATION
from runtimemeasure.results.findings.finding import LEAST_STEPS, Finding, in_each_process, named, typical
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import CallTree, ReportData
from runtimemeasure.results.shares import HOST
from runtimemeasure.results.units import bare_duration, percent

# The shares of the time from which a device counts as full, and up to which it counts as starved.
_FULL, _STARVED = 0.8, 0.5
# Without busy time, the share that the lags must prove, and the most that may speak against it.
_PROVEN, _CONTRARY = 0.45, 0.3
# Timers that add up to more than this share overlap, so their sum says nothing.
_OVERLAPPING = 1.1
# The host's time around each run, which is too short to hide a wait.
_AROUND_A_RUN_MS = 0.02
# The host's time for a run's two marks, which an idle device adds to the run.
_MARKS_MS = 0.005
# A device that is this many runs behind at a stop has a host that runs ahead.
_BACKLOG_RUNS = 2
# A step that takes this many times the median, and this share of the loop, is a stall.
_STALL, _STALL_SHARE = 3, 0.1


class _Stretch(NamedTuple):
    """The time that is judged, and each timer's part in it."""

    name: str
    ms: float
    times_ms: dict[Path, float]
    path: Path | None = None


def pace(report: ReportData) -> Finding | None:
    """Of several processes, the verdict of most of those that use a device, if none has the opposite."""
    found = in_each_process(report, _in_process)
    users = sum(any(m.backend != HOST for m in own.values()) for own in shares.processes(report))
    agree = len({each.kind for each in found}) == 1 and len(found) > users / 2
    return typical(report, found) if agree else None


def _in_process(process: ReportData) -> Finding | None:
    if all(m.backend == HOST for m in process.values()):
        return None
    if shares.paced(process).steps >= LEAST_STEPS:
        stretch, busy_ms = _loop(process)
        return _by_busy_time(process, stretch, busy_ms) if busy_ms > 0 else _by_lags(process, stretch)
    # A slow first run must not decide for all.
    times_ms = {path: m.total_ms - m.first_excess_ms for path, m in process.tree.items()}
    stretch = _Stretch("the wall time", shares.Shares(process).wall_ms - _first_runs_ms(process), times_ms)
    if process.busy_ms > 0:
        overall = _by_busy_time(process, stretch._replace(ms=process.wall_ms), process.busy_ms)
        is_full = overall is not None and overall.kind == "device_bound"
        return overall if is_full else _in_the_main_timer(process, stretch) or overall
    return _by_lags(process, stretch) or _in_the_main_timer(process, stretch)


def _loop(process: ReportData) -> tuple[_Stretch, float]:
    """The measured steps and their busy time. One stall, such as a cold start, must not decide for all."""
    whole, tree = process.whole_steps, process.tree
    steps = whole.count or shares.paced(process).steps
    ms = whole.total_ms or shares.inside_step_ms(process) * steps
    times_ms = {path: step_ms * steps for path, step_ms in shares.step_times_ms(process).items()}
    busy_ms = process.busy_in_steps_ms if whole.count else math.nan
    least_ms = max(_STALL * whole.median_ms, _STALL_SHARE * ms)
    stall = next((step for step in process.slowest_steps if step.ms > least_ms), None)
    if stall is None:
        return _Stretch("the steps' time", ms, times_ms), busy_ms
    commands = [path for path in times_ms if tree[path].automatic and tree[path].backend != HOST]
    busy_ms -= min(stall.ms, sum(stall.times.get(path, 0.0) for path in commands))
    times_ms = {path: max(0.0, all_ms - stall.times.get(path, 0.0)) for path, all_ms in times_ms.items()}
    return _Stretch(f"the steps' time without step {stall.index}", ms - stall.ms, times_ms), busy_ms


def _first_runs_ms(process: ReportData) -> float:
    first_ms = {path: m.first_excess_ms for path, m in process.tree.items()}
    return max(shares.outermost_ms(process.tree, first_ms).values(), default=0.0)


def _in_the_main_timer(process: ReportData, whole: _Stretch) -> Finding | None:
    """With no steps to say where the loop is: the outermost timer that has most of the timed time."""
    tree = process.tree
    roots = {path: ms for path, ms in whole.times_ms.items() if not path[1:] and not tree[path].automatic}
    if not roots or roots[path := max(roots, key=roots.__getitem__)] <= sum(roots.values()) / 2:
        return None
    m = tree[path]
    times_ms = {below: ms for below, ms in whole.times_ms.items() if below[0] == path[0]}
    stretch = _Stretch(f"the time in {named(path)}", roots[path], times_ms, path)
    if m.busy_ms > 0:
        found = _by_busy_time(process, stretch._replace(ms=m.total_ms), m.busy_ms)
        outlasts = m.busy_ms > _OVERLAPPING * m.total_ms
    else:
        found, outlasts = _by_lags(process, stretch), False
    # A device may finish a region's work long after its stop, while the host is busy elsewhere.
    has_backlog = m.lags.stop_ms > _BACKLOG_RUNS * m.lags.samples * m.median_ms
    is_waited_for = not outlasts if m.backend == HOST else has_backlog
    return found if found and (found.kind == "host_bound" or is_waited_for) else None


def _by_busy_time(process: ReportData, stretch: _Stretch, busy_ms: float) -> Finding | None:
    if not stretch.ms > 0:
        return None
    busy_ms = min(busy_ms, stretch.ms)
    figures = f"{percent(busy_ms / stretch.ms)} of {stretch.name} ({bare_duration(stretch.ms)})"
    if busy_ms >= _FULL * stretch.ms:
        text = f"The device sets the pace: it was busy for {figures}."
        return Finding("device_bound", _longest_on_a_device(process.tree, stretch), text, busy_ms)
    # The time in which a rank waits for others is not its host's doing.
    waits_ms = sum(ms for path, ms in stretch.times_ms.items() if process.tree[path].family == COMMUNICATION)
    if busy_ms + waits_ms > _STARVED * stretch.ms:
        return None
    idle_ms = {
        path: ms * (1 - m.busy_ms / m.total_ms)
        for path, ms in stretch.times_ms.items()
        if (m := process.tree[path]).busy_ms < m.total_ms
    }
    text = f"The host sets the pace: the device was busy for only {figures}."
    return Finding("host_bound", _longest(idle_ms) or stretch.path, text, stretch.ms - busy_ms)


def _by_lags(process: ReportData, stretch: _Stretch) -> Finding | None:
    tree = process.tree
    on_devices = {path: ms for path, ms in stretch.times_ms.items() if tree[path].backend != HOST}
    covered_ms = max(shares.outermost_ms(tree, on_devices).values(), default=0.0)
    if not (stretch.ms > 0 and 0 < covered_ms <= _OVERLAPPING * stretch.ms):
        return None
    working_ms, _ = _proven_ms(tree, stretch, _working_share)
    of_what = f"of {stretch.name} ({bare_duration(stretch.ms)})"
    if covered_ms >= _FULL * stretch.ms and working_ms >= _PROVEN * stretch.ms:
        share = percent(min(1.0, working_ms / stretch.ms))
        text = f"The device sets the pace: it had work queued for at least {share} {of_what}."
        return Finding("device_bound", _longest_on_a_device(tree, stretch), text, covered_ms)
    waiting_ms, path = _proven_ms(tree, stretch, _waiting_share)
    if waiting_ms >= _STARVED * stretch.ms and working_ms <= _CONTRARY * stretch.ms:
        waiting_ms = min(waiting_ms, stretch.ms)
        text = f"The host sets the pace: the device kept up with it for {percent(waiting_ms / stretch.ms)}"
        return Finding("host_bound", path, f"{text} {of_what}.", waiting_ms)
    return None


def _proven_ms(
    tree: CallTree, stretch: _Stretch, share: Callable[[RuntimeMeasurement], float]
) -> tuple[float, Path | None]:
    """The time that a timer, or else those under it, give evidence for, and the one that gives most."""
    own_ms = {
        path: ms * share(m)
        for path, ms in stretch.times_ms.items()
        if (m := tree[path]).total_ms > m.first_excess_ms and not m.automatic
    }
    below_ms: dict[Path, float] = {}
    for path in reversed(list(tree)):
        proven_ms = max(own_ms.get(path, 0.0), below_ms.get(path, 0.0))
        below_ms[path[:-1]] = below_ms.get(path[:-1], 0.0) + proven_ms
    return below_ms.get((), 0.0), _longest(own_ms)


def _working_share(m: RuntimeMeasurement) -> float:
    """The part of a timer's time in which its device had work for certain."""
    if m.backend == HOST:
        return 0.0
    total_ms, host_ms = _later_runs_ms(m)
    marks_ms = _MARKS_MS * m.count if _keeps_up(m) else 0.0
    after_the_host = max(0.0, 1 - (host_ms + marks_ms) / total_ms)
    if not (behind := m.lags.behind_at_stop):
        return after_the_host
    queued = min(1.0, m.lags.stop_ms / behind / (total_ms / m.count))
    return max(after_the_host, queued * behind / m.lags.samples)


def _waiting_share(m: RuntimeMeasurement) -> float:
    """The part of a timer's time in which the host was not waiting for its device."""
    if m.backend == HOST:
        return float(m.family == "io")  # Any other may be waiting for work that has no timer.
    if not _keeps_up(m):
        return 0.0
    total_ms, _ = _later_runs_ms(m)
    return (1 + _AROUND_A_RUN_MS * m.count / total_ms) * (1 - m.lags.behind_at_stop / m.lags.samples)


def _keeps_up(m: RuntimeMeasurement) -> bool:
    """A device that keeps up is often done just before a stop, but one that was waited for always is."""
    lags = m.lags
    return lags.kept_up > 0 and lags.kept_up >= lags.samples / 4 >= lags.behind_at_stop


def _later_runs_ms(m: RuntimeMeasurement) -> tuple[float, float]:
    """Device and host time without a slow first run, which the host has a part in if it is long enough."""
    first_ms = m.first_excess_ms
    return m.total_ms - first_ms, m.host_ms - first_ms if m.host_ms > first_ms else m.host_ms


def _longest_on_a_device(tree: CallTree, stretch: _Stretch) -> Path | None:
    return _longest({path: ms for path, ms in stretch.times_ms.items() if tree[path].backend != HOST})


def _longest(times_ms: dict[Path, float]) -> Path | None:
    return max(filter(times_ms.__getitem__, times_ms), key=times_ms.__getitem__, default=None)
