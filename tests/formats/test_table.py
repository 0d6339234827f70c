"""The printed table."""

import io
import math
import os
import re
import subprocess
import sys
import unicodedata
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import AWKWARD_NAMES, report_of, solver, timer
from subprocesses import HELPERS

from runtimemeasure import Report, TimerError
from runtimemeasure.formats.text import print_measurement, print_report, render
from runtimemeasure.formats.views import View
from runtimemeasure.results import units

MS_PER = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


def table(report, title, **view):
    """The rows of one printed table, each as its name and its cells by column title."""
    (block,) = [
        block for block in render(report, 200, View(**view)).split("\n\n") if block.startswith(title + "  ")
    ]
    titles, _, *lines = block.splitlines()
    spans = [match.span() for match in re.finditer(r"\S+( \S+)*", titles)][1:]
    rows = []
    for line in (line for line in lines if not line.startswith("* ")):
        name, *cells = re.finditer(r"\S+( \S+)*", line)
        under = {
            titles[start:end]: cell[0]
            for cell in cells
            for start, end in spans
            if cell.start() < end and cell.end() > start
        }
        rows.append({"name": line[: name.end()], **under})
    return rows


def column(report, title, key, **view):
    return [row.get(key) for row in table(report, title, **view)]


def to_ms(cell):
    digits, unit = cell.split()
    return float(digits.replace(",", "")) * MS_PER[unit]


def cells_wide(line):
    return sum(2 if unicodedata.east_asian_width(char) in "WF" else 1 for char in line)


def prose(report):
    return " ".join(str(report).split())


def printed(function, *arguments):
    function(*arguments, file := io.StringIO())
    return file.getvalue()


def test_three_plain_timers_give_a_three_row_table():
    report = report_of(timer("load", [1500.0]), timer("solve", [200.0, 300.0]), timer("save", [0.004]))
    assert str(replace(report, startup_ms=2500.0)).splitlines() == [
        "Wall time 2.50 s. Timers cover 80.0% on the host.",
        "",
        "Timer  backend  count    total  share   median      std      p95      max",
        "-------------------------------------------------------------------------",
        "load   host         1  1.50 s   60.0%  1.50 s      0 ns  1.50 s   1.50 s",
        "solve  host         2   500 ms  20.0%   250 ms  50.0 ms   295 ms   300 ms",
        "save   host         1  4.00 us   0.0%  4.00 us     0 ns  4.00 us  4.00 us",
    ]


def test_the_figures_are_numpys_to_three_digits():
    runs = np.random.default_rng(1).lognormal(0, 1, 500)
    (row,) = table(report_of(timer("blur", runs, "cuda", host_ms=7.0, self_ms=3.0)), "Timer")
    assert (row["backend"], row["count"]) == ("cuda", "500")
    expected = {"total": runs.sum(), "median": np.median(runs), "mean": runs.mean(), "std": runs.std()}
    expected |= {"p95": np.percentile(runs, 95), "max": runs.max(), "host": 7.0, "self": 3.0}
    assert {key: to_ms(row[key]) for key in expected} == pytest.approx(expected, rel=0.005)


@given(st.floats(1e-6, 1e12))
def test_a_duration_reads_back_within_half_a_percent_in_a_sensible_unit(ms):
    digits, unit = (cell := units.duration(ms)).split()
    assert to_ms(cell) == pytest.approx(ms, rel=0.0051)
    assert unit == "s" or 1 <= float(digits) < 1000


@pytest.mark.parametrize(
    ("per_second", "unit", "text"),
    [
        (12, "B", "12 B/s"),
        (6.88e6, "B", "6.88 MB/s"),
        (999.6e6, "B", "1.00 GB/s"),
        (4.2e12, "B", "4.20 TB/s"),
        (6.88e6, "cells", "6.88 M cells/s"),
        (float("nan"), "B", "-"),
    ],
)
def test_a_rate_takes_the_prefix_that_fits(per_second, unit, text):
    assert units.rate(per_second, unit) == text


def test_a_share_is_of_the_wall_time_on_every_backend():
    report = report_of(
        timer("main", open=1),
        timer(("main", "frame"), [80.0]),
        timer(("main", "frame", "blur"), [30.0], "cuda"),
        timer(("main", "frame", "blur", "log"), [8.0]),
        timer(("main", "save"), [20.0]),
        timer("fft", [10.0], "cuda"),
        startup_ms=200.0,
    )
    assert "Wall time 200 ms. Timers cover 50.0% on the host, 20.0% on cuda." in prose(report)
    assert [(row["name"], row["share"]) for row in table(report, "Timer")] == [
        ("main", "-"),
        ("  frame", "40.0%"),
        ("    blur", "15.0%"),
        ("      log", "4.0%"),
        ("  save", "10.0%"),
        ("fft", "5.0%"),
    ]


@pytest.mark.parametrize("width", [40, 60, 80, 100])
def test_a_narrow_table_leaves_columns_out_and_cuts_no_number(width):
    report = report_of(timer("outer", [123456.0] * 1200, "cuda"), timer(("outer", "inner"), [0.0123], "cuda"))
    narrow, wide = render(report, width), render(report, 200)
    assert max(map(len, narrow.splitlines())) <= width
    for narrow_line, wide_line in zip(narrow.splitlines()[2:], wide.splitlines()[2:], strict=True):
        assert set(re.split(" {2,}", narrow_line)) <= set(re.split(" {2,}", wide_line))
    assert "148,147 s" in narrow


def test_every_section_fits_80_columns():
    merged = Report.merge(solver(rank) for rank in range(3))
    merged = replace(merged, user_metadata={"k" * 100: "v" * 300, "shape": list(range(100))})
    assert max(map(len, str(merged).splitlines())) <= 80


def test_long_and_deep_names_stay_whole_and_cost_the_others_no_column():
    long = "".join(f"part{n}_" for n in range(40))
    deep = [timer(tuple(f"level{n}" for n in range(depth + 1)), [1.0]) for depth in range(50)]
    text = str(report_of(timer(long, [1.0]), *deep))
    assert max(map(len, text.splitlines())) <= 80
    assert long in text.replace("\n", "")
    assert "[49] level49" in text
    assert "p95" in str(report_of(timer(long, [1.0]), timer("short", [1.0])))


def test_wide_scripts_line_up():
    report = report_of(*(timer(name, [1.0]) for name in ["畳み込み", "размытие", "blur"]))
    assert len({cells_wide(line) for line in str(report).splitlines()}) == 1


def test_awkward_names_stay_text():
    text = str(report_of(*(timer(name, [1.0], open=1) for name in AWKWARD_NAMES)))
    assert all(line.isprintable() for line in text.split("\n"))
    for shown in ("[red]red[/red]", r"line\nbreak\x1b[31m\x00", r"lone \ud800 surrogate"):
        assert shown in text


@settings(deadline=None)
@given(st.text(st.characters(exclude_categories=())), st.integers(1, 120))
def test_any_text_at_any_width_gives_no_control_character(name, width):
    report = report_of(timer(name, [1.0], family=name, unit=name, quantity=2), user_metadata={name: name})
    categories = {unicodedata.category(char) for char in render(report, width).replace("\n", "")}
    assert not categories & {"Cc", "Cs", "Zl", "Zp"}


def test_notes_name_what_the_figures_leave_out():
    report = report_of(
        timer("main", open=1),
        timer("copy", [1.0], "opencl", pending=3, drop_causes=(("the command failed", 2),)),
        timer("setup", warmup_count=1),
        notices=("Some commands went unseen.",),
    )
    for note in (
        "Still open, and not counted yet: main.",
        "Pending on a device: copy (3 runs).",
        "Dropped: copy (2 runs), because the command failed.",
        "Warm-up only: setup (1 run).",
        "* Some commands went unseen.",
    ):
        assert note in prose(report)


def test_a_slow_first_run_that_is_not_in_the_figures_is_not_mentioned():
    report = report_of(
        timer("a", [1.0] * 3, first_ms=900.0, warmup_count=1), timer("b", [1.0], first_ms=900.0)
    )
    assert "900" not in str(report)


def test_notes_stay_short_for_thousands_of_timers():
    timers = [timer(f"t{n}", open=1, pending=1, drop_causes=((f"error {n}", 1),)) for n in range(3000)]
    lines = str(report_of(*timers)).splitlines()
    assert len(lines) < 3000 + 25
    assert "and 2,992 more" in " ".join(" ".join(lines).split())


@pytest.mark.parametrize(("was_enabled", "why"), [(True, "no timer has run"), (False, "manager.enable()")])
def test_an_empty_report_is_one_line_that_says_why(was_enabled, why):
    (line,) = printed(print_report, Report(was_enabled=was_enabled, rank=3)).splitlines()
    assert line.startswith("Rank 3")
    assert why in line


def test_the_header_comes_with_steps_or_metadata_and_a_rank_is_always_labelled():
    plain = timer("a", [1.0])
    assert str(report_of(plain, rank=0)).startswith("Rank 0\n\nTimer")
    assert "Devices Test GPU Drivers Test driver 1.2" in prose(report_of(plain, step_ms=[1.0]))
    assert "cells 4000 dims [1, 2]" in prose(report_of(plain, user_metadata={"cells": 4000, "dims": [1, 2]}))


def asynchronous_loop(**fields):
    """Ten steps that take the host 1 ms each to launch, and the loop 10 ms each to finish."""
    return report_of(
        timer("main", [130.0]),
        timer(("main", "setup"), [20.0], family="io"),
        timer(("main", "solve"), [4.0] * 20, "cuda", steps=10, family="kernel", unit="cells", quantity=4e8),
        timer(("main", "log"), [0.5] * 10, steps=10, family="io", unit="B", quantity=1e7),
        step_ms=[1.0] * 10,
        **{"startup_ms": 25.0, "loop_ms": 100.0} | fields,
    )


def test_the_loop_is_shared_out_by_its_wall_time_with_host_and_device_apart():
    rows = table(asynchronous_loop(), "In the loop")
    assert [
        [row.get(key) for key in ("name", "backend", "per step", "of loop", "calls/step")] for row in rows
    ] == [
        ["main", None, None, None, None],
        ["  solve", "cuda", "8.00 ms", "80.0%", "2"],
        ["  log", "host", "500 us", "5.0%", "1"],
        ["other", "cuda", "2.00 ms", "20.0%", None],
        ["other", "host", "9.50 ms", "95.0%", None],
    ]


def test_a_steps_host_time_is_labelled_and_shown_beside_its_wall_time():
    report = asynchronous_loop()
    assert [(row["name"], row["mean"]) for row in table(report, "Step")] == [
        ("wall time", "10.0 ms"),
        ("host time", "1.00 ms"),
    ]
    assert column(report, "Phase", "share") == ["20.0%", "80.0%", "100%"]
    assert "sample" not in str(report)


def test_a_sample_says_so_and_is_scaled_by_the_steps_that_were_measured():
    report = asynchronous_loop(loop_steps=160, steps_seen=160, loop_ms=1600.0)
    assert "This is a sample: 10 of 160 steps" in prose(report)
    assert column(report, "In the loop", "of loop")[1] == "80.0%"


def test_overlapping_timers_leave_other_absent_rather_than_negative():
    timers = [timer(name, [8.0], "cuda", steps=1) for name in "ab"]
    report = report_of(*timers, step_ms=[10.0])
    assert column(report, "In the loop", "per step") == ["8.00 ms", "8.00 ms", "-"]
    assert "they overlap" in prose(report)


def test_steps_that_were_all_warm_up_are_named():
    assert "Warm-up only: every step so far (3)" in prose(report_of(steps_seen=3, warmup_ms=5.0))


def test_a_familys_share_of_the_loop_leaves_out_its_runs_before_the_loop():
    assert [list(row.values()) for row in table(asynchronous_loop(), "Family")] == [
        ["kernel", "cuda", "80.0 ms", "64.0%", "8.00 ms", "80.0%"],
        ["io", "host", "25.0 ms", "20.0%", "500 us", "5.0%"],
    ]


def test_rates_are_in_the_quantitys_unit():
    assert column(asynchronous_loop(), "Throughput", "rate") == ["5.00 G cells/s", "2.00 GB/s"]
    assert column(report_of(timer("a", [500.0], quantity=6)), "Throughput", "rate") == ["12/s"]


def test_a_merged_table_points_at_the_slowest_rank_and_counts_no_absent_rank_as_zero():
    ranks = [report_of(timer("solve", [ms]), rank=rank) for rank, ms in enumerate([10.0, 40.0, 10.0])]
    merged = Report.merge([*ranks, report_of(timer("write", [5.0]), rank=3)])
    assert [list(row.values()) for row in table(merged, "Total per rank")] == [
        ["solve", "host", "3/4", "10.0 ms", "20.0 ms", "40.0 ms", "1", "2.00x"],
        ["write", "host", "1/4", "5.00 ms", "5.00 ms", "5.00 ms", "3", "1.00x"],
    ]


def test_a_merged_loop_and_its_communication_are_worked_out_rank_by_rank():
    def rank(number, halo_ms, step_ms):
        halo = timer("halo", [halo_ms] * 4, steps=4, family="communication", unit="B", quantity=8e6)
        return report_of(halo, step_ms=[step_ms] * 4, rank=number)

    merged = Report.merge([rank(0, 1.0, 10.0), rank(1, 4.0, 20.0)])
    assert [list(row.values())[2:] for row in table(merged, "Communication per rank")] == [
        ["10.0%", "15.0%", "20.0%"],
        ["2.00 MB", "2.00 MB", "2.00 MB"],
        ["500 MB/s", "1.25 GB/s", "2.00 GB/s"],
        ["0.0%", "37.5%", "75.0%"],
    ]
    assert column(merged, "Step", "mean")[0] == "15.0 ms"
    assert column(merged, "In the loop", "per step") == ["2.50 ms", "12.5 ms"]


def network():
    return report_of(
        timer("load", [5.0]),
        timer("model", [60.0]),
        timer(("model", "layer 10"), [10.0, 10.0]),
        timer(("model", "layer 10", "norm"), [1.0]),
        timer(("model", "layer 2"), [30.0]),
        timer(("model", "layer 2", "norm"), [2.0]),
        timer(("model", "head"), [1.0, 1.0, 1.0]),
        timer("idle", open=1),
        startup_ms=100.0,
    )


@pytest.mark.parametrize(
    ("sort", "names"),
    [
        ("total", "model, layer 2, norm, layer 10, norm, head, load, idle"),
        ("median_ms", "model, layer 2, norm, layer 10, norm, head, load, idle"),
        ("count", "load, model, head, layer 10, norm, layer 2, norm, idle"),
        ("name", "idle, load, model, head, layer 2, norm, layer 10, norm"),
    ],
)
def test_sorting_keeps_children_under_their_parents(sort, names):
    assert ", ".join(map(str.strip, column(network(), "Timer", "name", sort=sort))) == names


def test_top_keeps_the_costliest_under_each_parent_and_sums_the_rest():
    rows = table(network(), "Timer", top=1)
    assert [[row.get(key) for key in ("name", "count", "total", "share", "median")] for row in rows] == [
        ["model", "1", "60.0 ms", "60.0%", "60.0 ms"],
        ["  layer 2", "1", "30.0 ms", "30.0%", "30.0 ms"],
        ["    norm", "1", "2.00 ms", "2.0%", "2.00 ms"],
        ["  (2 more)", "5", "23.0 ms", "23.0%", None],
        ["(2 more)", "1", "5.00 ms", "5.0%", None],
    ]


def test_the_rest_never_adds_host_time_to_device_time_and_shortens_every_table():
    report = Report.merge([solver(0), solver(1)])
    rows = table(report, "In the loop", top=1)
    assert [(row["name"], row["backend"]) for row in rows[:4]] == [
        ("advance", "opencl"),
        ("  stencil", "opencl"),
        ("  (1 more)", "opencl"),
        ("(3 more)", "host"),
    ]
    host_ms = (report["halo"].total_ms + report["checkpoint"].total_ms) / 400
    assert to_ms(rows[3]["per step"]) == pytest.approx(host_ms, rel=0.005)
    assert column(report, "Total per rank", "name", top=1) == ["advance", "  stencil"]
    mixed = report_of(timer("a", [9.0]), timer("b", [2.0]), timer("c", [3.0], "cuda"))
    assert column(mixed, "Timer", "total", top=1) == ["9.00 ms", "2.00 ms", "3.00 ms"]


def test_flat_lists_each_name_once_over_all_its_paths():
    rows = {row["name"]: row for row in table(network(), "Timer", flat=True)}
    assert list(rows) == list(network())
    assert [rows["norm"][key] for key in ("count", "total", "share")] == ["2", "3.00 ms", "3.0%"]


@pytest.mark.parametrize("view", [{"sort": "speed"}, {"sort": []}, {"top": 0}, {"top": 1.5}, {"top": True}])
def test_an_unknown_column_or_an_impossible_top_is_an_error_with_nothing_recorded_too(manager, view):
    with pytest.raises(TimerError, match=r"Sort by one of name, .*total|whole number"):
        manager.print_all(**view)


def with_commands(count):
    kernels = [
        timer(
            ("solve", f"kernel:k{n}"), [n + 1.0], "cuda", steps=1, automatic=True, family="kernel", host_ms=0
        )
        for n in range(count)
    ]
    wait = timer("wait:sync", [30.0], steps=1, automatic=True)
    solve = timer("solve", [80.0], "cuda", steps=1, family="kernel", busy_ms=78.0 if count else math.nan)
    return report_of(solve, timer("log", [5.0], steps=1), *kernels, *[wait][:count], step_ms=[100.0])


def test_the_table_has_the_costliest_commands_and_the_rows_have_them_all():
    report = with_commands(12)
    assert [(row["name"], row["total"], row.get("busy")) for row in table(report, "Timer")][:7] == [
        ("solve", "80.0 ms", "78.0 ms"),
        ("  kernel:k11", "12.0 ms", None),
        ("  kernel:k10", "11.0 ms", None),
        ("  kernel:k9", "10.0 ms", None),
        ("  kernel:k8", "9.00 ms", None),
        ("  kernel:k7", "8.00 ms", None),
        ("  (7 more)", "28.0 ms", None),
    ]
    assert len(table(report, "Timer", top=20)) == len(report.to_rows()) == 15
    assert report.to_rows()[0]["busy_ms"] == 78


def test_automatic_rows_change_no_figure_of_the_programs_own():
    plain, detailed = with_commands(0), with_commands(12)
    assert str(plain).splitlines()[0] == str(detailed).splitlines()[0]
    assert plain.families == detailed.families == {("kernel", "cuda"): 80}
    assert table(plain, "Family") == table(detailed, "Family")
    assert all(row in table(detailed, "In the loop") for row in table(plain, "In the loop"))
    assert column(plain, "Timer", "share") == column(detailed, "Timer", "share")[::7]


def test_automatic_rows_alone_have_shares_of_the_wall_time():
    timers = [timer(f"kernel:{n}", [4.0 * n], "cuda", automatic=True, family="kernel") for n in (1, 3)]
    report = report_of(*timers, startup_ms=200.0)
    assert column(report, "Timer", "share") == ["6.0%", "2.0%"]
    assert column(report, "Family", "share") == ["8.0%"]
    assert "Timers cover 8.0% on cuda." in prose(report)


def test_printing_a_name_shows_it_alone_with_every_numbered_run():
    runs = (1.0, math.nan, *[2.0] * 1500)
    report = report_of(timer("frame", [1.0] + [2.0] * 1500, runs_ms=runs), timer("another", [1.0]))
    summary, listing = printed(print_measurement, report, "frame").split("\n\n")
    assert "count 1,501 total 3.00 s" in " ".join(summary.split())
    assert "another" not in summary
    lines = [line.split(maxsplit=1) for line in listing.splitlines()[2:]]
    assert lines == [["1", "1.00 ms"], ["2", "-"], *([str(n), "2.00 ms"] for n in range(3, 1503))]


def test_printing_an_unknown_name_is_one_line():
    (line,) = printed(print_measurement, solver(), "typo\n").splitlines()
    assert r"Nothing was recorded for 'typo\n'" in line


def test_printing_is_one_write_and_a_flush_to_the_standard_output_of_the_moment(monkeypatch):
    calls = []

    class Writer:
        write = calls.append

        def flush(self):
            calls.append("flush")

    monkeypatch.setattr(sys, "stdout", Writer())
    print_report(report := solver(rank=1))
    assert calls == [f"{report}\n", "flush"]


def test_an_ascii_stream_gets_escapes_that_still_line_up():
    file = io.TextIOWrapper(io.BytesIO(), "ascii")
    print_report(report_of(timer("畳み", [0.001]), timer("blur", [0.001])), file)
    lines = file.buffer.getvalue().decode().splitlines()
    assert lines[2].startswith(r"\u7573\u307f")
    assert len(set(map(len, lines))) == 1


def print_at_exit(stdout):
    program = (
        "import atexit, reports\n"
        "def show():\n"
        "    from runtimemeasure.formats.text import print_report\n"
        "    print_report(reports.solver())\n"
        "atexit.register(show)"
    )
    environment = os.environ | {"COLUMNS": "130", "FORCE_COLOR": "1", "TERM": "xterm"}
    command = [sys.executable, "-c", program]
    return subprocess.Popen(command, stdout=stdout, env=environment, cwd=HELPERS, text=True)


def test_a_pipe_gets_plain_80_column_text_at_exit_whatever_the_environment_says():
    assert print_at_exit(subprocess.PIPE).communicate()[0] == f"{solver()}\n"


def test_a_terminal_gets_its_own_width_and_bold_titles():
    reader, writer = os.openpty()
    with print_at_exit(writer), open(reader, closefd=False) as terminal:
        lines = [terminal.readline() for _ in render(solver(), 130).splitlines()]
    os.close(reader)
    os.close(writer)
    assert any(line.startswith("\x1b[1mTimer") for line in lines)
    assert re.sub(r"\x1b\[\dm", "", "".join(lines)) == render(solver(), 130) + "\n"
