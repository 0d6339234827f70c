"""A report as the flat numbers that experiment trackers plot."""

from __future__ import annotations

import math
import re

from runtimemeasure.formats.rows import to_rows
from runtimemeasure.results import shares
from runtimemeasure.results.report import ReportData

# MLflow refuses a key with any other character.
_REFUSED = re.compile(r"[^\w\-. :/]")
_NO_FIGURES = frozenset({"depth", "rank", "slowest_rank"})
_OF_A_QUANTITY = frozenset({"quantity", "throughput", "quantity_per_step"})


def to_scalars(report: ReportData) -> dict[str, float]:
    """The report's own keys have no slash, so no timer's name can take one."""
    steps = report.whole_steps
    scalars: dict[str, float] = {"wall_ms": report.wall_ms}
    if report.steps_seen or steps.count:
        scalars |= {
            "steps": report.steps_seen,
            "step_ms": shares.loop_step_ms(report),
            "step_max_ms": steps.max_ms,
            "busy_share": shares.divide(report.busy_in_steps_ms, steps.total_ms),
        }
    taken: set[str] = set()
    for path, row in zip(report.tree, to_rows(report), strict=True):
        prefix = _REFUSED.sub("_", "/".join(path))
        while prefix in taken:
            prefix += "_"
        taken.add(prefix)
        left_out = _NO_FIGURES if row["quantity"] else _NO_FIGURES | _OF_A_QUANTITY
        for key, value in row.items():
            if key not in left_out and not isinstance(value, str | bool | None):
                scalars[f"{prefix}/{key}"] = value
    return {key: float(value) for key, value in scalars.items() if math.isfinite(value)}
