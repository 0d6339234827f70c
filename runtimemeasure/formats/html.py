"""A report as one HTML file that needs no network: its data, the files in `page/`, and Plotly."""

from __future__ import annotations

from typing import Any, TextIO

from runtimemeasure.escaping import printable
from runtimemeasure.formats import charts
from runtimemeasure.formats.breakdowns import Breakdowns
from runtimemeasure.formats.sections import FAMILIES, TIMERS, describe
from runtimemeasure.formats.tables import Table
from runtimemeasure.formats.views import View
from runtimemeasure.optional import require
from runtimemeasure.results.report import ReportData

PACKAGES = "Plotly and Jinja2 (pip install plotly jinja2)"
NAMES_IN_TITLE = 3
LONGEST_TITLE_NAME = 30


def write(report: ReportData, file: TextIO) -> None:
    jinja2 = require("jinja2", "the page", PACKAGES)
    plotly = require("plotly.offline", "the page", PACKAGES).get_plotlyjs()
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("runtimemeasure.formats", "page"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters["printable"] = printable
    document = describe(report, View(every_command=True))
    paths = list(report.tree)
    breakdowns = Breakdowns(report)
    data = {
        "tables": [_table_data(table) for table in document.tables],
        "trees": charts.call_trees(report),
        "ranks": charts.rank_times(report),
        "distributions": [charts.distribution(report.tree[path].runs) for path in paths],
        "families": charts.families(report),
        "steps": charts.step_times(report, breakdowns),
        "slowest_steps": breakdowns.slowest(),
        "step_paths": breakdowns.paths(),
        "finding_rows": [each.path and paths.index(each.path) for each in document.findings],
    }
    environment.globals |= {"TIMERS": TIMERS, "FAMILIES": FAMILIES}
    page = environment.get_template("page.html")
    subject = _subject(report)
    title = _title(report, subject)
    file.write(page.render(title=title, subject=subject, document=document, data=data, plotly=plotly))


def _subject(report: ReportData) -> str:
    """The longest outermost timers, which say what program this is."""
    outermost = [m for path, m in report.tree.items() if len(path) == 1]
    longest = sorted(outermost, key=lambda m: -m.total_ms)[:NAMES_IN_TITLE]
    return ", ".join(_shortened(m.name) for m in outermost if m in longest)


def _shortened(name: str) -> str:
    return name if len(name) <= LONGEST_TITLE_NAME else name[:LONGEST_TITLE_NAME] + "\N{HORIZONTAL ELLIPSIS}"


def _title(report: ReportData, subject: str) -> str:
    """Tells one run's tab, bookmark or printout from another's."""
    rank = None if report.rank is None else f"rank {report.rank}"
    parts = [subject or "Runtime report", rank, report.machine.get("date"), report.machine.get("hostname")]
    return " \N{MIDDLE DOT} ".join(str(part) for part in parts if part)


def _table_data(table: Table) -> dict[str, Any]:
    return {
        "title": table.title,
        "names": [printable(label.text) for label in table.labels],
        "depths": [label.depth for label in table.labels],
        "columns": [
            column._asdict() | {"cells": list(map(printable, column.cells))} for column in table.columns
        ],
    }
