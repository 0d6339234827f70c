"""`runtimemeasure show`."""

from __future__ import annotations

from runtimemeasure.cli.errors import plain_errors
from runtimemeasure.errors import TimerError
from runtimemeasure.formats.files import split_suffix
from runtimemeasure.formats.text import print_report
from runtimemeasure.results.report import Report


@plain_errors()
def show(paths: list[str], outputs: list[str]) -> int:
    """Print, merge or convert saved reports."""
    for output in outputs:
        split_suffix(output)
    reports = {path: Report.load(path) for path in paths}
    _refuse_repeats(reports)
    report = Report.merge(reports.values()) if len(reports) > 1 else reports[paths[0]]
    for output in outputs:
        report.save(output)
    if not outputs:
        print_report(report)
    return 0


def _refuse_repeats(reports: dict[str, Report]) -> None:
    """A pattern such as out*.json easily takes in an earlier merge of the same files."""

    def identity(own: Report) -> object:
        return own.machine.get("hostname"), own.pid, own.rank

    merged_in = {identity(own): path for path, report in reports.items() for own in report.ranks.values()}
    for path, report in reports.items():
        if not report.ranks and (merged := merged_in.get(identity(report))):
            raise TimerError(f"{merged!r} already holds the process of {path!r}. Leave one of them out.")
