"""`runtimemeasure show`."""

from __future__ import annotations

from runtimemeasure.cli.errors import plain_errors
from runtimemeasure.formats.files import split_suffix
from runtimemeasure.formats.text import print_report
from runtimemeasure.results.report import Report


@plain_errors()
def show(paths: list[str], outputs: list[str]) -> int:
    """Print, merge or convert saved reports."""
    for output in outputs:
        split_suffix(output)
    reports = [Report.load(path) for path in dict.fromkeys(paths)]
    report = Report.merge(reports) if len(reports) > 1 else reports[0]
    for output in outputs:
        report.save(output)
    if not outputs:
        print_report(report)
    return 0
