"""`runtimemeasure show`."""

from __future__ import annotations

from runtimemeasure.cli.errors import fail, plain_errors
from runtimemeasure.formats.files import split_suffix
from runtimemeasure.formats.text import print_report
from runtimemeasure.report import Report


@plain_errors()
def show(
    paths: list[str], outputs: list[str], sort: str | None, top: int | None, flat: bool, width: int | None
) -> int:
    """Print, merge or convert saved reports."""
    if outputs and (sort, top, flat, width) != (None, None, False, None):
        fail("--sort, --top, --flat and --width shape the printed table, so they do not go with -o.")
    if width is not None and width < 1:
        fail(f"--width is a number of columns, 1 or more; got {width}.")
    for output in outputs:
        split_suffix(output)
    paths = list(dict.fromkeys(paths))
    report = Report.merge(map(Report.load, paths)) if len(paths) > 1 else Report.load(paths[0])
    for output in outputs:
        report.save(output)
    if not outputs:
        print_report(report, sort=sort, top=top, flat=flat, width=width)
    return 0
