"""Which tables a report has, and what is in them. A table or column with nothing in it is left out."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any

from runtimemeasure.formats.notes import listed, notes_on, notices
from runtimemeasure.formats.rows import Row, figures, rows_by_name, to_rows
from runtimemeasure.formats.tables import ESSENTIAL, Column, Document, Label, Table
from runtimemeasure.formats.views import View
from runtimemeasure.labels import Path
from runtimemeasure.results import shares, units
from runtimemeasure.results.communication import COMMUNICATION, Range, communication
from runtimemeasure.results.findings import find
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import HOST, divide

TIMERS = "Timer"
FAMILIES = "Family"
# The share of the loop from which the time outside steps is shown apart.
WORTH_A_ROW = 0.01


def describe(report: ReportData, view: View | None = None) -> Document:
    if not report and not report.steps_seen:
        return _nothing(report, "Nothing was recorded", "no timer has run, or none since the last reset")
    view = view or View()
    rows = view.arrange(_rows(report, view.flat))
    steady = shares.Shares(report)
    tables = [
        _timers(report, rows),
        _ranks(report, rows),
        _communication(report),
        _phases(report),
        _steps(report),
        _loop(report, rows),
        _families(report, steady),
        _rates(rows),
    ]
    has_header = report.steps_seen or report.user_metadata or report.ranks
    facts = _facts(report) if has_header else ()
    return Document(_whose(report), facts, _filled(tables), _summary(report, steady), find(report))


def describe_name(report: ReportData, name: str) -> Document:
    """Every figure of one name, a line each, and its numbered runs."""
    if name not in report:
        return _nothing(report, f"Nothing was recorded for '{name}'", "no timer of that name has run")
    m = report[name]
    rows = [figures(m)]
    extremes = [_column("min", rows, "min_ms"), _column("first", rows, "first_ms")]
    columns = [*_run_columns(rows), *extremes, *(_rate_columns(rows) if m.quantity else ())]
    columns = [column for column in columns if any(column.cells)]
    summary = Column(m.backend, [c.cells[0] for c in columns], [math.nan] * len(columns))
    tables = [
        Table(name, [Label(c.title) for c in columns], [summary], notes_on([m])),
        _numbered_runs(m),
    ]
    return Document(_whose(report), (), _filled(tables))


def _rows(report: ReportData, flat: bool) -> dict[Path, Row]:
    timers = {(name,): m for name, m in report.items()} if flat else report.tree
    rows = rows_by_name(report) if flat else to_rows(report)
    return {
        path: row | {"in_loop": shares.in_loop(m)}
        for (path, m), row in zip(timers.items(), rows, strict=True)
    }


def _summary(report: ReportData, steady: shares.Shares) -> str:
    if not report.wall_ms:
        return ""
    text = f"Wall time {units.bare_duration(report.wall_ms)}{' (the longest)' if report.ranks else ''}"
    warmup_ms = sum(own.wall_ms for own in shares.processes(report)) - steady.wall_ms
    is_warm = warmup_ms > WORTH_A_ROW * steady.wall_ms
    if is_warm:
        text += f", with {units.bare_duration(warmup_ms / len(shares.processes(report)))} of warm-up"
    parts = [
        f"{units.percent(ms / steady.wall_ms) if ms <= steady.wall_ms * shares.ROUNDING else 'over 100%'} "
        f"on {'the host' if backend == HOST else backend}"
        for backend, ms in sorted(steady.backends_ms().items(), key=lambda item: (item[0] != HOST, item[0]))
        if steady.wall_ms
    ]
    if not parts:
        return text + "."
    return f"{text}. {'Of the rest, timers' if is_warm else 'Timers'} cover {', '.join(parts)}."


def _filled(tables: list[Table]) -> list[Table]:
    return [t._replace(columns=[c for c in t.columns if any(c.cells)]) for t in tables if t.labels]


def _whose(report: ReportData) -> str:
    if report.ranks:
        by_pid = all(key == own.pid for key, own in report.ranks.items())
        one, many = ("process", "processes") if by_pid else ("rank", "ranks")
        return f"Merged from {len(report.ranks):,} {many if len(report.ranks) > 1 else one}"
    return "" if report.rank is None else f"Rank {report.rank}"


def _nothing(report: ReportData, what: str, why: str) -> Document:
    why = why if report.was_enabled else "measuring is off. Call manager.enable()"
    sentence = ": ".join(filter(None, [_whose(report), what, why])) + "."
    return Document(" ".join([sentence, *notices(report)]))


def _facts(report: ReportData) -> list[tuple[str, str]]:
    machine = report.machine
    facts = {
        "Date": machine.get("date", ""),
        "Machine": ", ".join(str(machine[key]) for key in ("hostname", "cpu", "os") if machine.get(key)),
        "Devices": listed([str(device) for device in machine.get("devices", ())]),
        "Drivers": listed([str(driver) for driver in machine.get("drivers", ())]),
    }
    return [(key, str(value)) for key, value in facts.items() if value] + [
        (key, value if isinstance(value, str) else json.dumps(value, ensure_ascii=False))
        for key, value in report.user_metadata.items()
    ]


def _timers(report: ReportData, rows: list[Row]) -> Table:
    count, total, *rest = _run_columns(rows)
    columns = [_backends(rows), count, total, _column("share", rows, "share", units.percent, 2), *rest]
    notes = notes_on(report.values()) + notices(report)
    if any(row["share"] > 1 + WORTH_A_ROW for row in rows):
        notes.append("A share above 100% is of runs that overlap, or that were measured elsewhere.")
    return Table(TIMERS, _tree(rows), columns, notes)


def _run_columns(rows: list[Row]) -> list[Column]:
    # A timer with no finished run has no total, rather than one of 0.
    rows = [row if row["count"] else {"count": 0, "total_ms": math.nan} for row in rows]
    # A command's own event and a graph's replay have no host time.
    on_device = [row if row.get("backend") != "host" and row.get("host_ms") else {} for row in rows]
    with_busy_time = [{} if math.isnan(row.get("busy_ms", math.nan)) else row for row in rows]
    columns = [
        _column("count", rows, "count", units.whole),
        _column("total", rows, "total_ms"),
        _column("busy", with_busy_time, "busy_ms", priority=3),
        _column("host", on_device, "host_ms", priority=4),
        _column("self", rows, "self_ms", priority=9),
        _column("median", rows, "median_ms", priority=3),
        _column("mean", rows, "mean_ms", priority=8),
        _column("std", rows, "std_ms", priority=7),
        _column("p95", rows, "p95_ms", priority=5),
        _column("max", rows, "max_ms", priority=6),
    ]
    repeats_total = all(row["self_ms"] == row["total_ms"] for row in rows if "self_ms" in row)
    return [c for c in columns if not (c.title == "self" and repeats_total)]


def _numbered_runs(m: RuntimeMeasurement) -> Table:
    rows = [{"ms": ms} for ms in m.runs_ms]
    return Table("Run", [Label(str(n + 1)) for n in range(len(rows))], [_column("time", rows, "ms")])


def _ranks(report: ReportData, rows: list[Row]) -> Table:
    rows = [row for row in rows if report.ranks and "is_rest" not in row]
    columns = [
        _backends(rows),
        _column("ranks", rows, "ranks", lambda count: f"{count}/{len(report.ranks)}", 3),
        _column("min", rows, "rank_min_ms", priority=5),
        _column("mean", rows, "rank_mean_ms", priority=4),
        _column("max", rows, "rank_max_ms"),
        _column("slowest", rows, "slowest_rank", str),
        _column("imbalance", rows, "imbalance", units.ratio),
    ]
    notes = []
    if any(row["family"] == COMMUNICATION for row in rows):
        notes.append("Communication includes waiting, so its slowest rank is often the one with least work.")
    return Table("Total per rank", _tree(rows), columns, notes)


def _communication(report: ReportData) -> Table:
    forms: dict[str, Callable[[float], str]] = {
        "share of the loop": units.percent,
        "bytes per step": partial(units.amount, unit=units.BYTES),
        "bandwidth": partial(units.rate, unit=units.BYTES),
        "waiting for others": units.percent,
    }
    rows: list[Row] = [
        {"name": name, "backend": backend, "form": form, **over_ranks._asdict()}
        for backend, ranges in communication(report).items()
        for (name, form), over_ranks in zip(forms.items(), ranges, strict=True)
        if not math.isnan(over_ranks.mean)
    ]
    columns = [
        Column(key, [row["form"](row[key]) for row in rows], [row[key] for row in rows])
        for key in Range._fields
    ]
    return Table("Communication per rank", _tree(rows), [_backends(rows), *columns])


def _phases(report: ReportData) -> Table:
    phases = {
        "start-up": report.startup_ms,
        "warm-up": report.warmup_ms,
        "loop": report.loop_ms,
        "finish": report.finish_ms,
        "wall time": report.wall_ms,
    }
    rows = [
        {"name": name, "ms": ms, "share": divide(ms, report.wall_ms)}
        for name, ms in phases.items()
        if ms and report.steps_seen
    ]
    columns = [_column("time", rows, "ms"), _column("share", rows, "share", units.percent)]
    notes = []
    if report.steps_seen and not report.loop_steps:
        notes.append(f"Warm-up only: every step so far ({report.steps_seen:,}).")
    return Table("Phase (longest rank)" if report.ranks else "Phase", _tree(rows), columns, notes)


def _steps(report: ReportData) -> Table:
    has_devices = any(m.backend != HOST for m in report.values())
    rows = [
        {"name": "wall time", "count": shares.paced(report).steps, "mean_ms": shares.loop_step_ms(report)},
        figures(RuntimeMeasurement("with devices", runs=report.whole_steps)) if has_devices else {"count": 0},
        figures(RuntimeMeasurement("host time", runs=report.steps)),
    ]
    rows = [row for row in rows if row["count"]]
    columns = [
        _column("count", rows, "count", units.whole),
        _column("mean", rows, "mean_ms"),
        _column("median", rows, "median_ms", priority=1),
        _column("std", rows, "std_ms", priority=2),
        _column("p95", rows, "p95_ms", priority=3),
        _column("max", rows, "max_ms", priority=4),
    ]
    notes = []
    if report.steps.count < report.loop_steps:
        notes.append(
            f"This is a sample: {report.steps.count:,} of {report.loop_steps:,} steps were measured, "
            "and the timers hold no runs from the others."
            + (" Shares are scaled up to all steps." if report.paced else "")
        )
    return Table("Step", _tree(rows), columns, notes)


def _loop(report: ReportData, rows: list[Row]) -> Table:
    rows = _in_the_loop(rows)
    step_ms = shares.loop_step_ms(report)
    notes = []
    covered = shares.covered_step_ms(report)
    if rows and (outside_ms := step_ms - shares.inside_step_ms(report)) > step_ms * WORTH_A_ROW:
        share = outside_ms / step_ms
        rows.append(
            {"name": "not in a step", "backend": "host", "step_mean_ms": outside_ms, "loop_share": share}
        )
        covered["host"] = covered.get("host", 0.0) + outside_ms
    for backend, covered_ms in covered.items():
        other_ms = max(step_ms - covered_ms, 0.0)
        if covered_ms > step_ms and not math.isclose(covered_ms, step_ms):
            other_ms = math.nan
            notes.append(
                f"The {backend} timers add up to more than a step: they overlap, "
                "or the measured steps are slower than the rest."
            )
        share = divide(other_ms, step_ms)
        rows.append({"name": "other", "backend": backend, "step_mean_ms": other_ms, "loop_share": share})
    columns = [
        _backends(rows),
        _column("per step", rows, "step_mean_ms"),
        _column("std", rows, "step_std_ms", priority=3),
        _column("max", rows, "step_max_ms", priority=4),
        _column("of loop", rows, "loop_share", units.percent),
        _column("calls/step", rows, "calls_per_step", units.number, 2),
    ]
    return Table("In the loop", _tree(rows), columns, notes)


def _in_the_loop(rows: list[Row]) -> list[Row]:
    """A timer around the whole loop has no time per step, but says where the rows under it are."""
    kept: list[Row] = []
    for row in reversed(rows):
        if row["in_loop"]:
            kept.append(row)
        elif kept and kept[-1]["depth"] > row["depth"]:
            kept.append({"name": row["name"], "depth": row["depth"]})
    return kept[::-1]


def _families(report: ReportData, steady: shares.Shares) -> Table:
    parts = steady.families()
    per_step = shares.family_step_ms(report)
    step_ms = shares.loop_step_ms(report)
    rows: list[Row] = []
    for (family, backend), ms in sorted(report.families.items(), key=lambda item: (item[0][1], -item[1])):
        row = {"name": family, "backend": backend, "ms": ms, "share": parts[family, backend]}
        if (family_ms := per_step.get((family, backend))) is not None:
            row |= {"step_ms": family_ms, "loop_share": divide(family_ms, step_ms)}
        rows.append(row)
    columns = [
        _backends(rows),
        _column("self", rows, "ms"),
        _column("share", rows, "share", units.percent),
        _column("per step", rows, "step_ms", priority=3),
        _column("of loop", rows, "loop_share", units.percent, 2),
    ]
    return Table(FAMILIES, _tree(rows), columns)


def _rates(rows: list[Row]) -> Table:
    rows = [row for row in rows if row.get("quantity")]
    return Table("Throughput", [Label(row["path"]) for row in rows], [_backends(rows), *_rate_columns(rows)])


def _rate_columns(rows: list[Row]) -> list[Column]:
    def column(title: str, key: str, form: Callable[[float, str | None], str], priority: int) -> Column:
        cells = [form(row[key], row["unit"]) if row[key] else "" for row in rows]
        return Column(title, cells, [row[key] for row in rows], priority)

    columns = [
        column("rate", "throughput", units.rate, ESSENTIAL),
        column("quantity", "quantity", units.amount, 2),
    ]
    if any(row["quantity_per_step"] > 0 for row in rows):
        columns.append(column("per step", "quantity_per_step", units.amount, 3))
    return columns


def _tree(rows: Sequence[Row]) -> list[Label]:
    return [Label(row["name"], row.get("depth", 0)) for row in rows]


def _backends(rows: Sequence[Row]) -> Column:
    return Column("backend", [row.get("backend", "") for row in rows], priority=1)


def _column(
    title: str,
    rows: Sequence[Row],
    key: str,
    form: Callable[[Any], str] = units.duration,
    priority: int = ESSENTIAL,
) -> Column:
    """A row that lacks `key` gets a blank cell."""
    values = [row.get(key) for row in rows]
    cells = ["" if value is None else form(value) for value in values]
    return Column(title, cells, [math.nan if value is None else value for value in values], priority)
