"""`runtimemeasure compare`."""

from __future__ import annotations

import math
from collections.abc import Callable

from runtimemeasure.cli.errors import fail, plain_errors
from runtimemeasure.formats.notes import listed, notes_on
from runtimemeasure.formats.tables import ESSENTIAL, Column, Document, Label, Table
from runtimemeasure.formats.text import print_document
from runtimemeasure.report import Report
from runtimemeasure.results import comparing, units
from runtimemeasure.results.comparing import Comparison, Verdict
from runtimemeasure.results.costs import lost_runs

REGRESSION = 1


@plain_errors()
def compare(base: str, new: str, limit_percent: float) -> int:
    """Compare two saved reports. Exit with 1 where a timer became slower, and 2 where that cannot be told."""
    reports = {path: Report.load(path) for path in (base, new)}
    rows = comparing.compare(reports[base], reports[new], limit_percent)
    slower = [row.name for row in rows if row.fails]
    obstacle = None if slower else _obstacle(rows, reports)
    result = f"no verdict: {obstacle}" if obstacle else _result(rows, slower, limit_percent)
    facts = [("base", base), ("new", new), ("result", result)]
    print_document(Document(facts=facts, tables=[_table(rows, reports[new])] if rows else []))
    if obstacle:
        fail(f"No verdict: {obstacle}.")
    return REGRESSION if slower else 0


def _obstacle(rows: list[Comparison], reports: dict[str, Report]) -> str | None:
    """Why finding nothing slower is no pass."""
    if lost := [row.name for row in rows if row.verdict is Verdict.RUNS_LOST]:
        return f"most new runs were dropped or unfinished for {listed(lost)}"
    if any(row.was_judged for row in rows):
        return None
    if empty := [path for path, report in reports.items() if not report]:
        return f"nothing was compared, as {empty[0]!r} has no timers"
    return f"nothing was compared, as no timer has {comparing.MIN_RUNS} runs on one backend in both reports"


def _result(rows: list[Comparison], slower: list[str], limit_percent: float) -> str:
    compared = sum(row.was_judged for row in rows)
    count = f"{len(slower):,} of {compared:,} compared became slower beyond {limit_percent:g}% and the noise"
    return f"FAIL: {count}: {listed(slower)}" if slower else f"pass: {count}"


def _table(rows: list[Comparison], new: Report) -> Table:
    def column(title: str, field: str, as_text: Callable[[float], str], priority: int = ESSENTIAL) -> Column:
        values = [getattr(row, field) for row in rows]
        return Column(title, list(map(as_text, values)), values, priority)

    columns = [
        Column("figure", list(map(_figure, rows))),
        column("base", "base_ms", units.duration, priority=1),
        column("new", "new_ms", units.duration),
        column("change", "change_percent", lambda value: _percent(value, "+")),
        column("noise", "noise_percent", _percent, priority=2),
        Column("runs", [f"{row.base_count:,}/{row.new_count:,}" for row in rows], priority=3),
        Column("verdict", [row.verdict.upper() if row.fails else row.verdict for row in rows]),
    ]
    notes = notes_on([timer for timer in new.values() if lost_runs(timer)])
    return Table("Timer", [Label(row.name) for row in rows], columns, notes)


def _figure(row: Comparison) -> str:
    return row.figure if row.rank is None else f"{row.figure}, rank {row.rank}"


def _percent(value: float, sign: str = "") -> str:
    return f"{value:{sign},.1f}%" if math.isfinite(value) else units.ABSENT
