"""`to_rows`, the CSV, and the formats that share their figures."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from reports import AWKWARD_NAMES, report_of, solver, timer

from runtimemeasure.formats.text import render
from runtimemeasure.results.report import Report


@pytest.fixture
def saved(tmp_path):
    def saved(report, suffix=".csv"):
        report.save(path := tmp_path / f"report{suffix}")
        return path

    return saved


def test_there_is_a_flat_row_per_call_path_with_numpys_figures():
    runs = np.random.default_rng(0).lognormal(0, 1, 300)
    report = report_of(
        timer("a", [1000.0]),
        timer(("a", "copy"), runs, quantity=600),
        timer("b"),
        timer(("b", "copy"), [1.0]),
    )
    rows = report.to_rows()
    assert [(row["path"], row["name"], row["depth"]) for row in rows] == [
        ("a", "a", 0),
        ("a / copy", "copy", 1),
        ("b", "b", 0),
        ("b / copy", "copy", 1),
    ]
    assert {type(value) for row in rows for value in row.values()} <= {str, int, float, type(None)}
    expected = {
        "count": 300,
        "total_ms": runs.sum(),
        "share": runs.sum() / 1001,
        "median_ms": np.median(runs),
        "mean_ms": runs.mean(),
        "std_ms": runs.std(),
        "min_ms": runs.min(),
        "p95_ms": np.percentile(runs, 95),
        "max_ms": runs.max(),
        "throughput": 600 / runs.sum() * 1000,
    }
    assert {key: rows[1][key] for key in expected} == pytest.approx(expected)


@pytest.mark.parametrize("report", [solver(), Report.merge([solver(0), solver(1)])], ids=["one", "merged"])
def test_pandas_reads_the_csv_back_as_the_rows(report, saved):
    read = pd.read_csv(saved(report))
    rows = pd.DataFrame(report.to_rows())
    assert list(read.columns) == list(rows.columns)
    pd.testing.assert_frame_equal(
        read.dropna(axis=1, how="all"),
        rows.where(rows.notna(), np.nan).dropna(axis=1, how="all"),
        check_dtype=False,
        rtol=1e-12,
    )


def test_an_empty_csv_still_has_its_columns(saved):
    read = pd.read_csv(saved(Report()))
    assert (len(read), list(read.columns)) == (0, list(solver().to_rows()[0]))


def test_a_spreadsheet_finds_no_formula_in_the_csv(saved):
    names = ["=1+1", "+1", "-1", "@SUM(A1)", " =1", "\t=1", "\r=1"]
    read = pd.read_csv(saved(report_of(*(timer(name, [1.0], family=name, unit=name) for name in names))))
    for key in ("path", "name", "family", "unit"):
        assert list(read[key]) == ["'=1+1", "'+1", "'-1", "'@SUM(A1)", "' =1", r"\t=1", r"\r=1"]


def test_awkward_names_are_untouched_in_the_rows_and_keep_to_one_line_of_the_csv(saved):
    report = report_of(*(timer(name, [1.0]) for name in AWKWARD_NAMES))
    assert tuple(row["name"] for row in report.to_rows()) == AWKWARD_NAMES
    path = saved(report)
    assert len(path.read_text("utf-8").splitlines()) == len(AWKWARD_NAMES) + 1
    assert {AWKWARD_NAMES[4], "畳み込み", r"lone \ud800 surrogate"} <= set(pd.read_csv(path)["name"])


def test_a_merged_csv_has_the_spread_over_ranks_and_the_communication_figures(saved):
    def rank(number, halo_ms):
        halo = timer("halo", [halo_ms] * 2, steps=2, family="communication", unit="B", quantity=6e6)
        return report_of(halo, timer("solve", [1.0]), step_ms=[10.0] * 2, rank=number)

    merged = Report.merge([rank(0, 1.0), rank(1, 3.0), report_of(rank=2)])
    halo, solve = pd.read_csv(saved(merged)).to_dict("records")
    expected = {
        "ranks": 2,
        "rank_min_ms": 2.0,
        "rank_mean_ms": 4.0,
        "rank_max_ms": 6.0,
        "slowest_rank": 1,
        "imbalance": 1.5,
        "communication_loop_share_min": 0.1,
        "communication_loop_share_max": 0.3,
        "communication_bytes_per_step_mean": 3e6,
        "communication_bytes_per_s_min": 1e9,
        "communication_bytes_per_s_mean": 2e9,
    }
    assert {key: halo[key] for key in expected} == pytest.approx(expected)
    assert np.isnan(solve["communication_loop_share_min"])


def test_the_text_file_holds_the_table(saved):
    assert saved(report := solver(), ".txt").read_text("utf-8") == f"{report}\n"


def test_the_notebook_shows_the_cells_of_the_widest_text():
    report = Report.merge([solver(0), solver(1)])
    view = ElementTree.fromstring(report._repr_html_())
    shown = [[cell.text.strip() for cell in row if cell.text] for row in view.iter("tr")]
    lines = [line.strip() for line in render(report, 200).splitlines()[1:] if line.strip("-")]
    lines = [line for line in lines if not line.startswith("* ")]  # Notes are not cells.
    assert shown == [re.split(" {2,}", line) for line in lines]
