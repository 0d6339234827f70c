"""The data behind the page's charts, cut down to what a browser draws quickly."""

from __future__ import annotations

import math
from typing import Any

import numpy as np

from runtimemeasure.escaping import printable
from runtimemeasure.formats.breakdowns import Breakdowns
from runtimemeasure.labels import Path
from runtimemeasure.results import shares, units
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.statistics import BIN_RATIO, Floats, Histogram, Integers, Statistics
from runtimemeasure.results.timeline import NONE, Timeline

Chart = dict[str, Any]

MOST_BOXES = 300
MOST_BARS = 40
MOST_FAMILIES = 20
MOST_POINTS = 1000
MOST_RANKS = 8
MOST_RANK_BARS = 32
MOST_RANK_PARTS = 8
# The fraction of the largest part below which a part of a rank's bar is too thin for a colour of its own.
THINNEST_PART = 0.01
# Children may exceed their parent by this factor, through rounding, before the tree says so.
VISIBLY_WIDER = 1.01
# Runs within this factor of each other are drawn as equal.
NEARLY_EQUAL = 1.001


def call_trees(report: ReportData) -> list[Chart]:
    """One per backend, since host and device times overlap."""
    steady = shares.Shares(report)
    return [_call_tree(report, steady, backend, ms) for backend, ms in steady.backends_ms().items()]


def _call_tree(report: ReportData, steady: shares.Shares, backend: str, total_ms: float) -> Chart:
    own_ms = {
        path: steady.times_ms[path] for path, m in report.tree.items() if m.backend == backend and m.count
    }
    # A box is at least as wide as its children, which may overlap, or lie under another backend's timer.
    widths = dict.fromkeys([(), *report.tree], 0.0)
    for path in reversed(list(report.tree)):
        widths[path] = max(widths[path], own_ms.get(path, 0.0))
        widths[path[:-1]] += widths[path]
    # The sort is stable, so a box that is kept has its parent before it.
    paths = sorted(filter(widths.__getitem__, widths), key=widths.__getitem__, reverse=True)
    kept = {path: index for index, path in enumerate(paths[:MOST_BOXES])}
    own_ms[()] = total_ms

    def box(path: Path) -> Chart:
        chart: Chart = {
            "name": printable(path[-1]) if path else f"timed {backend} time",
            "parent": kept[path[:-1]] if path else None,
            "depth": len(path),
            "width": widths[path],
        }
        if (ms := own_ms.get(path)) is None:
            return chart | {"time": "", "share": "", "widened": False}
        widened = widths[path] > ms * VISIBLY_WIDER
        time = units.bare_duration(ms)
        share = steady.of(path) if path else shares.divide(ms, steady.wall_ms)
        return chart | {
            "time": f"{time}, drawn as {units.bare_duration(widths[path])}" if widened else time,
            "share": "" if math.isnan(share) else f"{units.percent(share)} of the wall time",
            "widened": widened,
        }

    return {"backend": backend, "boxes": [box(path) for path in kept], "left_out": len(paths) - len(kept)}


def distribution(runs: Statistics) -> Chart:
    """Bars whose edges start at `from_ms` and grow by `ratio`. Runs of no length are counted apart."""
    values, counts = runs.weighted_values()
    zeros = int(values.searchsorted(0.0, side="right"))
    chart: Chart = {"zeros": int(counts[:zeros].sum()), "counts": []}
    if zeros == len(values):
        return chart
    if values[-1] <= values[zeros] * NEARLY_EQUAL:
        # One narrow bar, centred on the value.
        from_ms = float(values[zeros]) / math.sqrt(NEARLY_EQUAL)
        return chart | {"from_ms": from_ms, "ratio": NEARLY_EQUAL, "counts": [int(counts[zeros:].sum())]}
    positions = np.log(values[zeros:]) / math.log(BIN_RATIO)
    start = positions[0]
    bars = min(MOST_BARS, math.ceil(2 * math.sqrt(runs.count)))
    step = (positions[-1] - start) / (bars - 0.5)
    if isinstance(runs.distribution, Histogram):
        # Each bar takes a whole number of the stored bins; otherwise the chart shows a false comb.
        start, step = math.floor(start), math.ceil(step)
    heights = np.bincount(((positions - start) / step).astype(np.intp), counts[zeros:]).astype(np.int64)
    return chart | {"from_ms": BIN_RATIO**start, "ratio": BIN_RATIO**step, "counts": heights.tolist()}


def families(report: ReportData) -> list[Chart]:
    """The largest, each as a share of the wall time."""
    bars: list[Chart] = [
        {"name": printable(family), "backend": backend, "share": share}
        for (family, backend), share in shares.Shares(report).families().items()
        if not math.isnan(share)
    ]
    largest = sorted(bars, key=lambda bar: -bar["share"])[:MOST_FAMILIES]
    return sorted(largest, key=lambda bar: bar["backend"])


def rank_times(report: ReportData) -> list[Chart]:
    """For each backend, a bar per rank that is split into the timers with the most self time.

    The part named None holds all other timers.
    """
    backends = shares.Shares(report).backends_ms() if len(report.ranks) > 1 else {}
    return [_rank_time(report, backend) for backend in backends]


def _rank_time(report: ReportData, backend: str) -> Chart:
    by_name = _self_ms_by_rank(report, backend)
    # By the slowest rank, so that a timer which holds up one rank of many is not lost among the others.
    names = sorted(by_name, key=lambda name: -by_name[name].max())
    least_ms = by_name[names[0]].max() * THINNEST_PART
    parts: dict[str | None, Floats] = {
        name: by_name[name] for name in names[:MOST_RANK_PARTS] if by_name[name].max() >= least_ms
    }
    if rest := names[len(parts) :]:
        parts[None] = np.sum([by_name[name] for name in rest], axis=0)
    ranks = list(report.ranks)
    shown = _ranks_to_draw(list(parts.values()))
    return {
        "backend": backend,
        "ranks": [shares.process_name(report, ranks[index]) for index in shown],
        "parts": [{"name": name and printable(name), "ms": ms[shown].tolist()} for name, ms in parts.items()],
        "left_out": len(ranks) - len(shown),
    }


def _ranks_to_draw(parts: list[Floats]) -> list[int]:
    """By position: all if they fit, or else each part's slowest and fastest and an even spread of others."""
    if (count := len(parts[0])) <= MOST_RANK_BARS:
        return list(range(count))
    extremes = {int(index) for ms in parts for index in (ms.argmax(), ms.argmin())}
    others = [index for index in range(count) if index not in extremes]
    spread = np.linspace(0, len(others) - 1, MOST_RANK_BARS - len(extremes))
    return sorted([*extremes, *(others[round(position)] for position in spread)])


def _self_ms_by_rank(report: ReportData, backend: str) -> dict[str, Floats]:
    """By name, each rank's total less that of the nearest timers below it on the same backend."""
    column = {rank: index for index, rank in enumerate(report.ranks)}
    has_own = any(m.backend == backend and m.total_ms and not m.automatic for m in report.values())
    below: dict[Path, Floats] = {}
    by_name: dict[str, Floats] = {}
    for path, m in reversed(list(report.tree.items())):
        covered = below.pop(path, np.zeros(len(column)))
        if m.backend == backend and not (m.automatic and has_own):
            totals = np.zeros(len(column))
            totals[[column[rank] for rank, _ in m.rank_totals]] = [ms for _, ms in m.rank_totals]
            by_name[m.name] = by_name.get(m.name, 0.0) + np.maximum(totals - covered, 0.0)
            covered = np.maximum(totals, covered)
        below[path[:-1]] = below.get(path[:-1], 0.0) + covered
    return by_name


def step_times(report: ReportData, breakdowns: Breakdowns) -> Chart:
    """A line per process and backend; of many processes, those with the slowest steps.

    A point leads to the slowest step of its block, which is among its process's `breakdowns`.
    """
    timed = [(key, own, own.timeline) for key, own in (report.ranks or {0: report}).items() if own.timeline]
    slowest = sorted(timed, key=lambda item: -item[1].steps.total_ms)[:MOST_RANKS]
    lines: list[Chart] = []
    by_process = []
    for index, (key, own, timeline) in enumerate(sorted(slowest, key=lambda item: item[0])):
        rank = shares.process_name(report, key) if report.ranks else None
        own_lines = [
            {"backend": backend, "rank": rank, "process": index, **_thinned(steps, ms)}
            for backend, (steps, ms) in _time_by_step(timeline).items()
            if len(steps)
        ]
        lines += own_lines
        wanted = {step for line in own_lines for step in line["slowest"]}
        by_process.append(breakdowns.on_timeline(own, timeline, wanted, rank))
    return {"lines": lines, "breakdowns": by_process, "left_out": len(timed) - len(slowest)}


def _time_by_step(timeline: Timeline) -> dict[str, tuple[Integers, Floats]]:
    """Each step's own host time, and the summed time of its outermost runs on each kind of device."""
    slices = timeline.slices
    by_backend = {"host": slices[slices["path"] == NONE]}
    for backend in sorted({track.backend for track in timeline.tracks} - {"host"}):
        tracks = [index for index, track in enumerate(timeline.tracks) if track.backend == backend]
        runs = slices[np.isin(slices["track"], tracks) & (slices["step"] != NONE)]
        paths = {timeline.paths[index]: index for index in np.unique(runs["path"])}
        outermost = [i for path, i in paths.items() if not any(path[:n] in paths for n in range(len(path)))]
        by_backend[backend] = runs[np.isin(runs["path"], outermost)]
    return {backend: _sum_by_step(runs["step"], runs["duration_ms"]) for backend, runs in by_backend.items()}


def _sum_by_step(steps: Integers, durations_ms: Floats) -> tuple[Integers, Floats]:
    distinct, index = np.unique(steps, return_inverse=True)
    return distinct, np.bincount(index, durations_ms).astype(np.float64)


def _thinned(steps: Integers, ms: Floats) -> Chart:
    """A point per block of steps, with its extremes, so that a single slow step still shows."""
    block = math.ceil(len(steps) / MOST_POINTS)
    starts = np.arange(0, len(steps), block)
    return {
        "block": block,
        "step": steps[starts].tolist(),
        "slowest": [int(steps[start + ms[start : start + block].argmax()]) for start in starts],
        "mean_ms": (np.add.reduceat(ms, starts) / np.diff(starts, append=len(ms))).tolist(),
        "min_ms": np.minimum.reduceat(ms, starts).tolist(),
        "max_ms": np.maximum.reduceat(ms, starts).tolist(),
    }
