"""A report as one HTML file that needs no network: its data, the files in `page/`, and Plotly."""

from __future__ import annotations

from typing import Any, TextIO

from runtimemeasure.escaping import printable
from runtimemeasure.formats import charts
from runtimemeasure.formats.sections import FAMILIES, TIMERS, describe
from runtimemeasure.formats.tables import Table
from runtimemeasure.optional import require
from runtimemeasure.results.report import Report

PACKAGES = "Plotly and Jinja2 (pip install plotly jinja2)"


def write(report: Report, file: TextIO) -> None:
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
    document = describe(report)
    data = {
        "tables": [_table_data(table) for table in document.tables],
        "trees": charts.call_trees(report),
        "distributions": [charts.distribution(m.runs) for m in report.tree.values()],
        "families": charts.families(report),
        "steps": charts.step_times(report),
    }
    page = environment.get_template("page.html")
    file.write(page.render(document=document, data=data, plotly=plotly, TIMERS=TIMERS, FAMILIES=FAMILIES))


def _table_data(table: Table) -> dict[str, Any]:
    return {
        "title": table.title,
        "names": [printable(label.text) for label in table.labels],
        "depths": [label.depth for label in table.labels],
        "columns": [
            {"title": column.title, "cells": list(map(printable, column.cells)), "values": column.values}
            for column in table.columns
        ],
    }
