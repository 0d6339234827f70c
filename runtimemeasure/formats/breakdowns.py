"""Where the time of single steps went, for the page."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from typing import Any

import numpy as np

from runtimemeasure.escaping import printable
from runtimemeasure.labels import Path
from runtimemeasure.results import shares
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.timeline import NONE, Timeline

Breakdown = dict[str, Any]

MOST_PARTS = 8


class Breakdowns:
    """Each has its `parts` as pairs of a time and an index into `paths`, which many steps share."""

    def __init__(self, report: ReportData) -> None:
        self._report = report
        self._indices: dict[Path, int] = {}

    def slowest(self) -> list[Breakdown]:
        """In a merged report, each is that of the rank on which it took longest."""
        owners = {
            (step.index, step.ms): shares.process_name(self._report, key)
            for key, own in self._report.ranks.items()
            for step in own.slowest_steps
        }
        return [
            self._of_step(step.index, step.ms, step.times, owners.get((step.index, step.ms)))
            for step in self._report.slowest_steps
        ]

    def on_timeline(
        self, process: ReportData, timeline: Timeline, steps: Iterable[int], owner: str | None
    ) -> dict[int, Breakdown]:
        slices = timeline.slices[np.isin(timeline.slices["step"], list(steps))]
        # Shifted, so that the step's own slice sorts first.
        width = len(timeline.paths) - NONE
        keys, groups = np.unique(slices["step"] * width + (slices["path"] - NONE), return_inverse=True)
        lengths: dict[int, float] = {}
        times: dict[int, dict[Path, float]] = {}
        for key, ms in zip(keys.tolist(), np.bincount(groups, slices["duration_ms"]).tolist(), strict=True):
            step, path = key // width, key % width + NONE
            own = times.setdefault(step, {})
            if path == NONE:
                lengths[step] = ms
            else:
                own[timeline.paths[path]] = ms
        whole = {step.index: step for step in process.slowest_steps}
        return {
            step: self._of_step(*whole[step], owner)
            if step in whole
            else self._of_step(step, lengths.get(step, 0.0), own, owner) | {"is_host_time": True}
            for step, own in times.items()
        }

    def paths(self) -> list[dict[str, Any]]:
        """Of the breakdowns made so far."""
        rows = [(path, self._report.tree[path]) for path in self._indices]
        return [
            {
                "name": printable(" / ".join(path)),
                "backend": m.backend,
                "usual_ms": m.per_step.median_ms if m.per_step.count else None,
            }
            for path, m in rows
        ]

    def _of_step(self, index: int, ms: float, times: Mapping[Path, float], owner: str | None) -> Breakdown:
        tree = self._report.tree
        known = {path: time for path, time in times.items() if time and path in tree}
        # A row is inside its nearest timed ancestor on the same backend.
        timed_ms = sum(
            time
            for path, time in known.items()
            if not any(
                path[:end] in known and tree[path[:end]].backend == tree[path].backend
                for end in range(1, len(path))
            )
        )
        longest = sorted(known, key=lambda path: -known[path])[:MOST_PARTS]
        return {
            "index": index,
            "owner": owner,
            "ms": ms,
            "parts": [(known[path], self._indices.setdefault(path, len(self._indices))) for path in longest],
            "left_out": len(known) - len(longest),
            "untimed_ms": max(0.0, ms - timed_ms),
        }
