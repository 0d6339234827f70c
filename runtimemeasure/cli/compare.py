"""`runtimemeasure compare`."""

from __future__ import annotations

import math
from collections.abc import Callable

from runtimemeasure.cli.errors import plain_errors
from runtimemeasure.formats import units
from runtimemeasure.formats.notes import listed
from runtimemeasure.formats.tables import ESSENTIAL, Column, Document, Label, Table
from runtimemeasure.formats.text import print_document
from runtimemeasure.results import comparing
from runtimemeasure.results.comparing import Comparison, Verdict
from runtimemeasure.results.report import Report

REGRESSION = 1
_NOT_COMPARED = (Verdict.ONLY_IN_BASE, Verdict.ONLY_IN_NEW, Verdict.BACKEND_CHANGED, Verdict.TOO_FEW_RUNS)


@plain_errors()
def compare(base: str, new: str, limit_percent: float) -> int:
    """Compare two saved reports' medians, and exit with 1 where a timer became slower."""
    rows = comparing.compare(Report.load(base), Report.load(new), limit_percent)
    facts = [("base", base), ("new", new), ("result", _result(rows, limit_percent))]
    print_document(Document(facts=facts, tables=[_table(rows)] if rows else []))
    return REGRESSION if any(row.fails for row in rows) else 0


def _result(rows: list[Comparison], limit_percent: float) -> str:
    compared = sum(row.verdict not in _NOT_COMPARED for row in rows)
    if not compared:
        return f"nothing was compared: no timer has {comparing.MIN_RUNS} runs on one backend in both reports"
    slower = [row.name for row in rows if row.fails]
    count = f"{len(slower):,} of {compared:,} compared became slower beyond {limit_percent:g}% and the noise"
    return f"FAIL: {count}: {listed(slower)}" if slower else f"pass: {count}"


def _table(rows: list[Comparison]) -> Table:
    def column(title: str, field: str, as_text: Callable[[float], str], priority: int = ESSENTIAL) -> Column:
        values = [getattr(row, field) for row in rows]
        return Column(title, list(map(as_text, values)), values, priority)

    columns = [
        column("base", "base_ms", units.duration, priority=1),
        column("new", "new_ms", units.duration),
        column("change", "change_percent", lambda value: _percent(value, "+")),
        column("noise", "noise_percent", _percent, priority=2),
        Column("runs", [f"{row.base_count:,}/{row.new_count:,}" for row in rows], priority=3),
        Column("verdict", [row.verdict.upper() if row.fails else row.verdict for row in rows]),
    ]
    return Table("median", [Label(row.name) for row in rows], columns)


def _percent(value: float, sign: str = "") -> str:
    return f"{value:{sign},.1f}%" if math.isfinite(value) else units.ABSENT
