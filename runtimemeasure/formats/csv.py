"""A row per call path, for pandas and for spreadsheets."""

from __future__ import annotations

import csv
import math
from dataclasses import replace
from typing import TextIO

from runtimemeasure.escaping import printable
from runtimemeasure.formats.rows import to_rows
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import CallTree, ReportData

# Without it, Excel reads UTF-8 as the system's code page.
BYTE_ORDER_MARK = "\ufeff"
FORMULA_STARTS = ("=", "+", "-", "@")


def write(report: ReportData, file: TextIO) -> None:
    file.write(BYTE_ORDER_MARK)
    writer = csv.writer(file)
    writer.writerow(_column_names(report))
    writer.writerows(map(_cell, row.values()) for row in to_rows(report))


def _column_names(report: ReportData) -> list[str]:
    """Taken from a blank row, so that an empty report has them too."""
    (row,) = to_rows(replace(report, tree=CallTree([(("",), RuntimeMeasurement(""))])))
    return list(row)


def _cell(value: object) -> object:
    if isinstance(value, str):
        text = printable(value)
        return "'" + text if text.lstrip().startswith(FORMULA_STARTS) else text
    return None if isinstance(value, float) and math.isnan(value) else value
