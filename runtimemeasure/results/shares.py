"""What part of the wall time, or of a step, a timer or a family takes.

Host and device times overlap, so backends are never added.
"""

from __future__ import annotations

import math
from collections.abc import Callable, Iterable, Mapping
from typing import TypeVar

from runtimemeasure.labels import Path
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import CallTree, Paced, ReportData

K = TypeVar("K")

HOST = "host"
# Sums of the same times in another order differ by less than this factor.
ROUNDING = 1 + 1e-6


def divide(part: float, whole: float) -> float:
    return part / whole if whole else math.nan


def sums(items: Iterable[tuple[K, float]]) -> dict[K, float]:
    result: dict[K, float] = {}
    for key, value in items:
        result[key] = result.get(key, 0.0) + value
    return result


def processes(report: ReportData) -> list[ReportData]:
    return list(report.ranks.values()) or [report]


def process_name(report: ReportData, key: int) -> str:
    return f"rank {key}" if report.ranks[key].rank == key else f"process {key}"


def outermost_ms(tree: CallTree, times_ms: Mapping[Path, float]) -> dict[str, float]:
    """By backend, the sum of the times that are not already part of an ancestor's.

    Automatic rows count only on a backend where the program's own timers have no time.
    """
    own: dict[str, float] = {}
    automatic: dict[str, float] = {}
    counted: dict[Path, tuple[str, ...]] = {(): ()}
    for path, m in tree.items():
        backends = counted[path[:-1]]
        if m.backend not in backends and (ms := times_ms.get(path)):
            kind = automatic if m.automatic else own
            kind[m.backend] = kind.get(m.backend, 0.0) + ms
            backends += (m.backend,)
        counted[path] = backends
    return automatic | own


class Shares:
    """A report's times and its wall time, over the same runs: without warm-up, and with unmeasured steps."""

    def __init__(self, report: ReportData) -> None:
        self._tree = report.tree
        self._longest_ms = report.wall_ms
        # Summed over processes, as the timers are.
        self.wall_ms = sum(map(_steady_wall_ms, processes(report)))
        self.times_ms: dict[Path, float] = {}
        for path, m in report.tree.items():
            self.times_ms[path] = m.steady_ms
            if m.unsteady_ms > 0:  # An estimate from a sample, which must fit into what is around it.
                self.times_ms[path] = max(m.total_ms, min(m.steady_ms, self._room_ms(path)))

    def of(self, path: Path) -> float:
        """NaN with no run, or with one so long that it cannot have taken place within the report."""
        fits = self._tree[path].max_ms <= self._longest_ms * ROUNDING
        return divide(self.times_ms[path], self.wall_ms) if fits else math.nan

    def backends_ms(self) -> dict[str, float]:
        """What each backend's timers cover. Only runs that overlap, and no estimate, exceed the wall time."""
        measured_ms = outermost_ms(self._tree, {path: m.total_ms for path, m in self._tree.items()})
        return {
            backend: min(ms, max(self.wall_ms, measured_ms.get(backend, 0.0)))
            for backend, ms in outermost_ms(self._tree, self.times_ms).items()
        }

    def families(self) -> dict[tuple[str, str], float]:
        self_ms = self._self_ms()
        return sums(
            (key, divide(self_ms[path], self.wall_ms) if self_ms[path] else 0.0)
            for key, path, _ in self._tree.in_families()
        )

    def _room_ms(self, path: Path) -> float:
        backend = self._tree[path].backend
        for end in range(len(path) - 1, 0, -1):
            if (up := self._tree[path[:end]]).backend == backend and up.count and not up.open:
                return self.times_ms[path[:end]]
        return self.wall_ms

    def _self_ms(self) -> dict[Path, float]:
        # What each row's children take from it: as measured, and as steady times.
        measured = dict.fromkeys(self._tree, 0.0)
        steady = dict(measured)
        for path, m in self._tree.items():
            if path[1:] and m.total_ms and not m.automatic:
                ms = m.total_ms if m.backend == self._tree[path[:-1]].backend else m.host_ms
                measured[path[:-1]] += ms
                steady[path[:-1]] += ms * (self.times_ms[path] / m.total_ms)
        result = {}
        for path, m in self._tree.items():
            # Children on other threads or queues take nothing.
            taken = min(1.0, (m.total_ms - m.self_ms) / measured[path]) if measured[path] else 0.0
            is_plain = not m.unsteady_ms and steady[path] == measured[path]
            result[path] = m.self_ms if is_plain else max(0.0, self.times_ms[path] - steady[path] * taken)
        return result


def _steady_wall_ms(process: ReportData) -> float:
    """The wall time less the warm-up, be it of steps or of runs."""
    tree = process.tree
    warmups = {path: m for path, m in tree.items() if m.warmup_count or m.unsteady_ms < 0}
    if not warmups:
        return process.wall_ms - process.warmup_ms
    on_backends = outermost_ms(tree, {path: _warmup_ms(m) for path, m in warmups.items()})
    steady_ms = process.wall_ms - max([process.warmup_ms, *on_backends.values()])
    # A device's warm-up may run on into the host's loop, where a host timer keeps it.
    longest_ms = max(min(m.total_ms, m.steady_ms) for m in tree.values())
    return max(steady_ms, min(longest_ms, process.wall_ms - process.warmup_ms))


def _warmup_ms(m: RuntimeMeasurement) -> float:
    """Of its own warm-up runs only the first is kept, so the others are taken for ordinary ones."""
    inside_ms = max(0.0, -m.unsteady_ms)
    if not m.warmup_count or math.isnan(m.first_ms):
        return inside_ms
    others_ms = (m.warmup_count - 1) * m.median_ms if m.count and m.warmup_count > 1 else 0.0
    return inside_ms + m.first_ms + others_ms


def paced(report: ReportData) -> Paced:
    """The loop's finished steps in all processes. A file of version 1 has only the host's view of them."""
    return Paced.add(
        own.paced or Paced(own.loop_steps, own.loop_ms, own.outside_steps_ms)
        for own in processes(report)
        if own.loop_steps or (own.paced and own.paced.steps)
    )


def loop_step_ms(report: ReportData) -> float:
    """The loop's wall time per step, device work included; the mean over all processes' steps."""
    loop = paced(report)
    return divide(loop.ms, loop.steps)


def inside_step_ms(report: ReportData) -> float:
    """`loop_step_ms` less pauses and the time between steps."""
    loop = paced(report)
    return divide(loop.ms - loop.outside_ms, loop.steps)


def in_loop(measurement: RuntimeMeasurement) -> bool:
    return bool(measurement.per_step.count and any(measurement.in_steps))


def step_times_ms(process: ReportData) -> dict[Path, float]:
    return {path: m.per_step.mean_ms for path, m in process.tree.items() if in_loop(m)}


def self_step_ms(measurement: RuntimeMeasurement) -> float:
    return measurement.in_steps.self_ms / measurement.per_step.count


def family_step_ms(report: ReportData) -> dict[tuple[str, str], float]:
    """Self time per step, by (family, backend)."""
    return _mean_over_steps(
        report, lambda own: sums((key, self_step_ms(m)) for key, _, m in own.tree.in_families() if in_loop(m))
    )


def covered_step_ms(report: ReportData) -> dict[str, float]:
    """The time per step that each backend's timers account for."""
    return _mean_over_steps(report, lambda own: outermost_ms(own.tree, step_times_ms(own)))


def _mean_over_steps(report: ReportData, per_step: Callable[[ReportData], dict[K, float]]) -> dict[K, float]:
    """Weigh each process by its steps, as `loop_step_ms` does, so that the parts add up to it."""
    steps = paced(report).steps
    weights = [(own, divide(paced(own).steps, steps)) for own in processes(report)]
    return sums((key, ms * part) for own, part in weights if part > 0 for key, ms in per_step(own).items())
