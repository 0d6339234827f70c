"""The HTML page and the notebook view, in a real browser."""

import os
import shutil
import sys
from dataclasses import replace

import numpy as np
import pytest
from reports import AWKWARD_NAMES, report_of, solver, timeline_of_steps, timer
from selenium import webdriver
from selenium.webdriver.common.by import By

from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable
from runtimemeasure.formats import charts
from runtimemeasure.results.report import Report
from runtimemeasure.results.statistics import Statistics
from runtimemeasure.results.timeline import NONE, SLICE, Timeline, Track

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run")


@pytest.fixture(scope="module")
def browser():
    chromium, driver = shutil.which("chromium"), shutil.which("chromedriver")
    if not (chromium and driver):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("chromium and chromedriver are not on PATH")
    options = webdriver.ChromeOptions()
    options.binary_location = chromium
    options.set_capability("goog:loggingPrefs", {"browser": "ALL"})
    sandbox = ["--no-sandbox"] if os.geteuid() == 0 else []
    for argument in ("--headless", "--window-size=1280,900", "--disable-dev-shm-usage", *QUIET, *sandbox):
        options.add_argument(argument)
    # Given the driver's path, Selenium downloads nothing.
    with webdriver.Chrome(options, webdriver.ChromeService(driver)) as browser:
        yield browser


@pytest.fixture
def show(browser, tmp_path):
    """Open a report's page. A script error, or a request that the page's policy blocks, fails the test."""

    def show(report):
        report.save(path := tmp_path / "report.html")
        browser.get(path.as_uri())
        return path

    yield show
    assert [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
    return browser.execute_script(script, selector)


def timer_names(browser):
    return texts(browser, ".timers td:first-child")


def plotted(browser, chart):
    return browser.execute_script("return document.getElementById(arguments[0]).data", chart)


def click_title(browser, title):
    browser.find_element(By.XPATH, f"//section[@id='table-0']//button[.='{title}']").click()


def test_the_page_draws_every_chart_and_loads_nothing_else(browser, show):
    report = solver()
    show(report)
    assert timer_names(browser) == [path[-1] for path in report.tree]
    assert any("halo" in label for label in texts(browser, "#tree-0 .slicetext"))
    assert any("stencil" in label for label in texts(browser, "#tree-1 .slicetext"))
    assert len(texts(browser, "#families .point")) == len(report.families)
    assert sum(plotted(browser, "distribution")[0]["y"]) == report["advance"].count
    assert sum(plotted(browser, "steps")[0]["y"]) * 1e3 == pytest.approx(report.steps.total_ms)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_columns_sort_by_value_and_a_third_click_brings_the_tree_back(browser, show):
    show(report_of(timer("a", [900.0]), timer(("a", "b"), [0.95]), timer("open"), timer("c", [2000.0])))
    click_title(browser, "total")
    assert timer_names(browser) == ["c", "a", "a / b", "open"]
    click_title(browser, "total")
    assert timer_names(browser) == ["a / b", "a", "c", "open"]
    click_title(browser, "total")
    assert timer_names(browser) == ["a", "b", "open", "c"]


def test_clicking_a_row_draws_that_timers_distribution(browser, show):
    show(report_of(timer("a", [5.0, 6.0]), timer("b", [0.0, 1.0, 1.0, 1.0, 2.0]), timer("open", open=1)))
    rows = browser.find_elements(By.CSS_SELECTOR, ".timers tbody tr")
    rows[1].click()
    assert texts(browser, "#chosen, #zeros") == ["Distribution of b", "Runs of 0 ns, not drawn: 1."]
    assert list(filter(None, plotted(browser, "distribution")[0]["y"])) == [3, 1]
    rows[2].click()
    assert plotted(browser, "distribution")[0]["y"] == []


def awkward_report():
    timers = [timer(name, [1.0], family=name, unit=name, quantity=1, open=1) for name in AWKWARD_NAMES]
    return report_of(*timers, user_metadata={name: name for name in AWKWARD_NAMES})


def test_names_stay_text_in_the_pages_tables_and_charts(browser, show):
    show(awkward_report())
    names = [printable(name) for name in AWKWARD_NAMES]
    assert timer_names(browser) == texts(browser, "dt")[-len(names) :] == names
    boxes = texts(browser, "#tree-0 .slicetext")
    assert all(any(box.startswith(name) for box in boxes) for name in names)
    assert texts(browser, "#families .ytick")[0].startswith("<b>bold</b> &amp; [red]")
    assert browser.execute_script("return [window.hacked, document.images.length]") == [None, 0]


def test_names_stay_text_in_the_notebook_view(browser, tmp_path):
    path = tmp_path / "notebook.html"
    path.write_text('<meta charset="utf-8">' + awkward_report()._repr_html_(), encoding="utf-8")
    browser.get(path.as_uri())
    assert texts(browser, "table:nth-of-type(2) td:first-child") == list(map(printable, AWKWARD_NAMES))
    assert texts(browser, "script, img, b") == []


def test_a_merged_page_names_the_slowest_rank_and_draws_each_ranks_steps(browser, show):
    show(Report.merge(solver(rank, load=2 if rank == 1 else 1) for rank in range(3)))
    stencil = dict(
        zip(texts(browser, "#table-1 th"), texts(browser, "#table-1 tr:nth-child(3) td"), strict=True)
    )
    assert (stencil["Total per rank"], stencil["ranks"], stencil["slowest"]) == ("stencil", "3/3", "1")
    assert texts(browser, "#table-2 td:first-child") == ["share of the loop", "bytes per step", "bandwidth"]
    assert [line["name"] for line in plotted(browser, "steps")] == [f"rank {r}, host" for r in range(3)]


def test_a_huge_report_makes_a_small_page_that_still_finds_any_name_and_a_single_slow_step(browser, show):
    step_ms = np.ones(500_000)
    step_ms[123_456] = 70.0
    timers = [timer(f"name {n}", [n + 1.0, n + 2.0]) for n in range(10_000)]
    path = show(report_of(*timers, step_ms=step_ms, timeline=timeline_of_steps(step_ms)))
    assert path.stat().st_size < 12e6
    assert len(texts(browser, "body *")) < 10_000
    assert max(plotted(browser, "steps")[0]["y"]) == pytest.approx(0.070)
    shown = len(timer_names(browser))
    browser.find_element(By.CSS_SELECTOR, ".timers .more").click()
    assert len(timer_names(browser)) > shown
    browser.find_element(By.CSS_SELECTOR, ".timers input").send_keys("name 9876")
    assert timer_names(browser) == ["name 9876"]


def test_an_empty_page_says_why(browser, show):
    show(Report(was_enabled=False))
    assert "manager.enable()" in texts(browser, "header p")[0]


@pytest.mark.parametrize("package", ["jinja2", "plotly.offline"])
def test_a_missing_package_is_named_and_the_notebook_view_needs_neither(package, monkeypatch, tmp_path):
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(TimerError, match="pip install plotly jinja2"):
        solver().save(tmp_path / "report.html")
    assert "stencil" in solver()._repr_html_()


@pytest.mark.parametrize("count", [5, 800, 50_000])
def test_a_distributions_bars_match_numpys_histogram(count):
    values = np.random.default_rng(count).lognormal(0, 0.3, count)
    chart = charts.distribution(Statistics.of(values))
    edges = chart["from_ms"] * (1 - 1e-12) * chart["ratio"] ** np.arange(len(chart["counts"]) + 1)
    assert chart["counts"] == np.histogram(values, edges)[0].tolist()
    assert sum(chart["counts"]) == count


def test_a_device_tree_keeps_its_host_parents_without_their_time():
    report = report_of(timer("frame", [100.0]), timer(("frame", "blur"), [8.0], "cuda"))
    _, cuda = charts.call_trees(report)
    assert [(box["name"], box["width"], box["detail"]) for box in cuda["boxes"][1:]] == [
        ("frame", 8.0, ""),
        ("blur", 8.0, "8.00 ms, 100%"),
    ]


def test_device_time_per_step_counts_nested_runs_once():
    # path, track, step, start, duration
    slices = [(NONE, 0, 0, 0, 1), (0, 1, 0, 0, 5), (1, 1, 0, 0, 4), (0, 1, 0, 5, 2), (0, 1, NONE, 9, 50)]
    tracks = (Track("main", "host"), Track("stream", "cuda"))
    timeline = Timeline(np.array(slices, SLICE), (("outer",), ("outer", "inner")), tracks, 0.0)
    lines = charts.step_times(replace(solver(), timeline=timeline))["lines"]
    assert [(line["backend"], line["mean_ms"]) for line in lines] == [("host", [1.0]), ("cuda", [7.0])]
