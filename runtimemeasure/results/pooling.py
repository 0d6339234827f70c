"""What adding up intervals and merging processes share: timers by name and by call path, and steps."""

from __future__ import annotations

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, TypeVar

from msgspec import structs

from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import SLOWEST_STEPS, CallTree, Paced, ReadOnly, ReportData, SlowStep
from runtimemeasure.results.statistics import Statistics

K = TypeVar("K")
# One name's or path's measurements, by the key of the report that each comes from.
Parts = dict[int, RuntimeMeasurement]


def pool_timers(
    reports: Mapping[int, ReportData], combine: Callable[[Parts], RuntimeMeasurement]
) -> tuple[ReadOnly[str, RuntimeMeasurement], CallTree]:
    """The `by_name` and the `tree` of a report that holds all of `reports`."""
    comparable = _with_one_backend_per_name(reports)
    names = _group({key: report.by_name for key, report in comparable.items()})
    paths = _group({key: report.tree for key, report in comparable.items()})
    by_name = {name: combine(parts) for name, parts in names.items()}
    tree = {
        path: by_name[path[-1]] if parts == names[path[-1]] else combine(parts)
        for path, parts in paths.items()
    }
    return ReadOnly(by_name), CallTree.in_order(tree)


def pool_fields(reports: Sequence[ReportData]) -> dict[str, Any]:
    """The other fields of a report that simply add up."""
    paces = [report.paced for report in reports if report.paced is not None]
    return {
        "steps": Statistics.merge(report.steps for report in reports),
        "steps_seen": sum(report.steps_seen for report in reports),
        "loop_steps": sum(report.loop_steps for report in reports),
        "paced": Paced.add(paces) if len(paces) == len(reports) else None,
        "whole_steps": Statistics.merge(report.whole_steps for report in reports),
        "slowest_steps": _slowest_steps(reports),
        "busy_ms": sum(report.busy_ms for report in reports),
        # A report with no step has no such figure, and takes nothing from the others'.
        "busy_in_steps_ms": sum([r.busy_in_steps_ms for r in reports if r.steps_seen] or [math.nan]),
        "notices": tuple(dict.fromkeys(notice for report in reports for notice in report.notices)),
    }


def _slowest_steps(reports: Sequence[ReportData]) -> tuple[SlowStep, ...]:
    """A step that held up many ranks is listed once, as the slowest of them saw it."""
    by_index: dict[int, SlowStep] = {}
    for step in sorted((step for r in reports for step in r.slowest_steps), key=lambda step: -step.ms):
        by_index.setdefault(step.index, step)
    return tuple(by_index.values())[:SLOWEST_STEPS]


def _with_one_backend_per_name(reports: Mapping[int, ReportData]) -> dict[int, ReportData]:
    """Host and device times must not be pooled, so a name that reports time differently is split."""
    backends: dict[str, str] = {}
    result = {}
    for key, report in reports.items():
        renamed = {
            name: f"{name} [{measurement.backend}]"
            for name, measurement in report.by_name.items()
            if backends.setdefault(name, measurement.backend) != measurement.backend
        }
        result[key] = _rename(report, renamed) if renamed else report
    return result


def _rename(report: ReportData, renamed: dict[str, str]) -> ReportData:
    def new(name: str) -> str:
        return renamed.get(name, name)

    return replace(
        report,
        by_name={new(name): structs.replace(m, name=new(name)) for name, m in report.items()},
        tree=CallTree(
            (tuple(map(new, path)), structs.replace(m, name=new(m.name))) for path, m in report.tree.items()
        ),
    )


def _group(reports: Mapping[int, Mapping[K, RuntimeMeasurement]]) -> dict[K, Parts]:
    groups: dict[K, Parts] = {}
    for report_key, measurements in reports.items():
        for key, measurement in measurements.items():
            groups.setdefault(key, {})[report_key] = measurement
    return groups
