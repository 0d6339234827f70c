"""`to_rows`, the CSV, and the formats that share their figures."""

import re
from xml.etree import ElementTree

import numpy as np
import pandas as pd
import pytest
from reports import AWKWARD_NAMES, report_of, solver, timer

from runtimemeasure import Report
from runtimemeasure.formats.text import render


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
        startup_ms=4000.0,
    )
    rows = report.to_rows()
    assert [(row["path"], row["name"], row["depth"]) for row in rows] == [
        ("a", "a", 0),
        ("a / copy", "copy", 1),
        ("b", "b", 0),
        ("b / copy", "copy", 1),
    ]
    assert {type(value) for row in rows for value in row.values()} <= {str, bool, int, float, type(None)}
    expected = {
        "count": 300,
        "total_ms": runs.sum(),
        "share": runs.sum() / 4000,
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
    lines = [line.strip() for line in render(report, 200).split("\n\n", 1)[1].splitlines() if line.strip("-")]
    lines = [line for line in lines if not line.startswith("* ")]  # Notes are not cells.
    assert shown == [re.split(" {2,}", line) for line in lines]


def test_the_notebook_starts_with_the_wall_time_and_the_findings_as_text():
    report = report_of(timer("<b>", [900.0, 1.0, 1.0]), startup_ms=1000.0)
    view = ElementTree.fromstring(report._repr_html_())
    assert view[0].text == "Wall time 1.00 s. Timers cover 90.2% on the host."
    assert [item.text for item in view[1]] == [finding.text for finding in report.findings] != []


def test_scalars_are_finite_floats_by_call_path():
    report = report_of(
        timer("forward", [4.0, 6.0], steps=2, quantity=2000),
        timer(("forward", "attention"), [1.0, 2.0], "cuda", steps=2),
        timer("stuck", pending=1),
        step_ms=[10.0, 10.0],
    )
    scalars = report.to_scalars()
    assert all(type(value) is float and np.isfinite(value) for value in scalars.values())
    expected = {"forward/attention/mean_ms": 1.5, "forward/share": 0.5, "forward/quantity_per_step": 1000}
    expected |= {"stuck/pending": 1, "wall_ms": 20, "steps": 2, "step_ms": 10}
    assert {key: scalars[key] for key in expected} == expected
    assert not {"stuck/mean_ms", "forward/attention/throughput", "forward/depth"} & set(scalars)
    assert Report().to_scalars() == {"wall_ms": 0}


def test_no_two_paths_share_a_scalar_and_no_key_has_an_awkward_character():
    paths = ["a", ("a", "b"), "a/b", "k #2", "k !2", "wall_ms", *AWKWARD_NAMES]
    scalars = report_of(*(timer(path, [n + 1.0]) for n, path in enumerate(paths))).to_scalars()
    assert sorted(ms for key, ms in scalars.items() if key.endswith("/total_ms")) == [
        *range(1, len(paths) + 1)
    ]
    assert all(char.isalnum() or char in "_-. :/" for key in scalars for char in key)
