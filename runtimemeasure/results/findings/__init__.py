"""What a report's figures show, in sentences. Each module holds one rule, and says nothing when in doubt."""

from __future__ import annotations

from dataclasses import replace

from runtimemeasure.results.findings.finding import Finding
from runtimemeasure.results.findings.first_run import first_run
from runtimemeasure.results.findings.pace import pace
from runtimemeasure.results.findings.slow_rank import slow_rank
from runtimemeasure.results.findings.slow_step import slow_step
from runtimemeasure.results.findings.untimed import untimed
from runtimemeasure.results.report import ReportData

__all__ = ["Finding", "find"]


def find(report: ReportData) -> tuple[Finding, ...]:
    """At most one from each rule, the costliest first."""
    found = filter(None, (rule(report) for rule in (pace, slow_step, slow_rank, untimed, first_run)))
    # A merge renames a timer that ranks have on different backends.
    return tuple(
        each if each.path is None or each.path in report.tree else replace(each, path=None)
        for each in sorted(found, key=lambda each: -each.cost_ms)
    )
