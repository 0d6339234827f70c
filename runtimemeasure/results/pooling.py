"""The timers of several reports, put together by name and by call path."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TypeVar

from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReadOnly, Report, Tree

K = TypeVar("K")
# One name's or path's measurements, by the key of the report that each comes from.
Parts = dict[int, RuntimeMeasurement]


def pool_timers(
    reports: Mapping[int, Report], combine: Callable[[Parts], RuntimeMeasurement]
) -> tuple[ReadOnly[str, RuntimeMeasurement], Tree]:
    """The `by_name` and the `tree` of a report that holds all of `reports`."""
    comparable = _with_one_backend_per_name(reports)
    names = _group({key: report.by_name for key, report in comparable.items()})
    paths = _group({key: report.tree for key, report in comparable.items()})
    by_name = {name: combine(parts) for name, parts in names.items()}
    tree = {
        path: by_name[path[-1]] if parts == names[path[-1]] else combine(parts)
        for path, parts in paths.items()
    }
    return ReadOnly(by_name), Tree.in_order(tree)


def _with_one_backend_per_name(reports: Mapping[int, Report]) -> dict[int, Report]:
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


def _rename(report: Report, renamed: dict[str, str]) -> Report:
    def new(name: str) -> str:
        return renamed.get(name, name)

    return replace(
        report,
        by_name={new(name): replace(m, name=new(name)) for name, m in report.items()},
        tree=Tree((tuple(map(new, path)), replace(m, name=new(m.name))) for path, m in report.tree.items()),
    )


def _group(reports: Mapping[int, Mapping[K, RuntimeMeasurement]]) -> dict[K, Parts]:
    groups: dict[K, Parts] = {}
    for report_key, measurements in reports.items():
        for key, measurement in measurements.items():
            groups.setdefault(key, {})[report_key] = measurement
    return groups
