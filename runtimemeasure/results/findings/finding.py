"""A finding, and what the rules share."""

from __future__ import annotations

from collections.abc import Callable, Collection
from dataclasses import dataclass, replace
from typing import Literal

from runtimemeasure.labels import Path
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import process_name

Kind = Literal["host_bound", "device_bound", "slow_step", "slow_rank", "untimed", "first_run"]

# A busy machine's scheduler alone can hold a program up for this long.
LEAST_MS = 20.0
# The fewest steps that say anything about a loop.
LEAST_STEPS = 5


@dataclass(frozen=True, slots=True)
class Finding:
    kind: Kind
    path: Path | None
    text: str
    # The wall time that it is about.
    cost_ms: float


def named(path: Path) -> str:
    return f"'{' / '.join(path)}'"


def innermost(paths: Collection[Path]) -> list[Path]:
    """Those with none of the others under them."""
    parents = {path[:end] for path in paths for end in range(len(path))}
    return [path for path in paths if path not in parents]


def in_each_process(report: ReportData, rule: Callable[[ReportData], Finding | None]) -> list[Finding]:
    """A rule's findings, the costliest first. In a merged report each says whose it is."""
    if not report.ranks:
        return list(filter(None, [rule(report)]))
    found = [
        replace(own, text=f"On {process_name(report, key)}, {own.text[0].lower()}{own.text[1:]}")
        for key, process in report.ranks.items()
        if (own := rule(process))
    ]
    return sorted(found, key=lambda each: -each.cost_ms)


def typical(report: ReportData, found: list[Finding]) -> Finding:
    """The middle one of `in_each_process`, speaking for them all."""
    middle = found[len(found) // 2]
    if len(found) == 1:
        return middle
    whose = f"In {len(found):,} of {len(report.ranks):,} processes, as on"
    return replace(middle, text=whose + middle.text.removeprefix("On"))
