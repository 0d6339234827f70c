"""The HTML page and the notebook view, in a real browser."""

import base64
import os
import re
import shutil
import sys
from dataclasses import replace
from itertools import pairwise

import numpy as np
import pytest
from figures import spend
from reports import AWKWARD_NAMES, report_of, solver, timeline_of_steps, timer
from selenium import webdriver
from selenium.webdriver.common.by import By
from selenium.webdriver.common.keys import Keys
from selenium.webdriver.support.wait import WebDriverWait

from runtimemeasure import Report
from runtimemeasure.errors import TimerError
from runtimemeasure.escaping import printable
from runtimemeasure.formats import charts
from runtimemeasure.formats.breakdowns import Breakdowns
from runtimemeasure.labels import Track
from runtimemeasure.results.statistics import Statistics
from runtimemeasure.results.timeline import NONE, SLICE, Timeline

QUIET = ("--disable-background-networking", "--disable-component-update", "--disable-sync", "--no-first-run")
DESKTOP, PHONE = 1280, 390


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

    def show(report, width=DESKTOP, scheme="light"):
        report.save(path := tmp_path / "report.html")
        set_screen(browser, width)
        set_scheme(browser, scheme)
        browser.get(path.as_uri())
        return path

    yield show
    assert [entry["message"] for entry in browser.get_log("browser") if entry["level"] == "SEVERE"] == []


def set_screen(browser, width):
    is_phone = width <= PHONE
    screen = {"width": width, "height": 800, "deviceScaleFactor": 1, "mobile": is_phone}
    browser.execute_cdp_cmd("Emulation.setDeviceMetricsOverride", screen)
    browser.execute_cdp_cmd("Emulation.setTouchEmulationEnabled", {"enabled": is_phone})


def set_scheme(browser, scheme):
    features = [{"name": "prefers-color-scheme", "value": scheme}]
    browser.execute_cdp_cmd("Emulation.setEmulatedMedia", {"features": features})


def wait_until(browser, condition):
    WebDriverWait(browser, 20, poll_frequency=0.05).until(lambda _: condition())


def find(browser, selector):
    return browser.find_element(By.CSS_SELECTOR, selector)


def boxes(browser, selector):
    """Where on the screen the matching elements are, except those that are hidden."""
    script = """return [...document.querySelectorAll(arguments[0])]
        .filter((node) => node.checkVisibility()).map((node) => node.getBoundingClientRect().toJSON())"""
    return browser.execute_script(script, selector)


def texts(browser, selector):
    script = "return [...document.querySelectorAll(arguments[0])].map((node) => node.textContent)"
    return browser.execute_script(script, selector)


def timer_names(browser):
    return texts(browser, ".timers td.name")


def plotted(browser, chart):
    return browser.execute_script("return document.querySelector(arguments[0]).data", chart)


def open_row(browser, name):
    (row := find(browser, f".timers td[title='{name}']")).click()
    return row


def cut_off(browser):
    """The text of the cells that reach past their table's frame or the page."""
    return browser.execute_script(
        """return [...document.querySelectorAll("th, td")].filter((cell) => {
            const [own, frame, body] = [cell, cell.closest(".frame"), document.body]
                .map((node) => node.getBoundingClientRect().right);
            return own > Math.min(frame, body) + 1 || cell.scrollWidth > cell.clientWidth + 1;
        }).map((cell) => cell.textContent)"""
    )


def merged_solver():
    return Report.merge(solver(rank, load=2 if rank == 1 else 1) for rank in range(3))


def layers(count):
    paths = [(f"layer {n}", *part) for n in range(count) for part in ((), ("MLP",), ("attention",))]
    return report_of(*(timer(path, [4.0 / len(path) ** 2]) for path in paths))


def click_title(browser, title):
    browser.find_element(By.XPATH, f"//section[@id='table-0']//button[.='{title}']").click()


def test_the_page_draws_every_chart_and_loads_nothing_else(browser, show):
    report = solver()
    show(report)
    assert timer_names(browser) == [path[-1] for path in report.tree]
    assert any("halo" in label for label in texts(browser, "#tree-0 .slicetext"))
    assert any("stencil" in label for label in texts(browser, "#tree-1 .slicetext"))
    assert len(texts(browser, "#families .point")) == len(report.families)
    assert sum(plotted(browser, "#steps")[0]["y"]) == pytest.approx(report.steps.total_ms)
    assert browser.execute_script("return performance.getEntriesByType('resource')") == []


def test_columns_sort_by_value_and_a_third_click_brings_the_tree_back(browser, show):
    show(report_of(timer("a", [900.0]), timer(("a", "b"), [0.95]), timer("open"), timer("c", [2000.0])))
    click_title(browser, "total")
    assert timer_names(browser) == ["c", "a", "a / b", "open"]
    click_title(browser, "total")
    assert timer_names(browser) == ["a / b", "a", "c", "open"]
    click_title(browser, "total")
    assert timer_names(browser) == ["a", "b", "open", "c"]


def test_a_row_opens_and_closes_its_distribution_by_click_or_key(browser, show):
    show(report_of(timer("a", [5.0, 6.0]), timer("b", [0.0, 1.0, 1.0, 1.0, 2.0]), timer("open", open=1)))
    open_row(browser, "b")
    click_title(browser, "total")
    assert texts(browser, "tr:has(+ .detail) .name") == ["b"]
    assert texts(browser, ".detail p") == ["Runs by duration. Runs of 0 ns, not drawn: 1."]
    assert list(filter(None, plotted(browser, ".detail .chart")[0]["y"])) == [3, 1]
    find(browser, "tr[aria-expanded=true]").send_keys(Keys.ENTER)
    open_row(browser, "open")
    assert texts(browser, ".detail p, .detail svg") == ["No run has finished."]


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_clicked_rows_chart_is_on_the_screen_with_its_row(browser, show, width):
    show(layers(16), width)
    browser.execute_script("document.querySelector('[title=\"layer 12\"]').scrollIntoView(false)")
    open_row(browser, "layer 12")
    row, chart = boxes(browser, "tr[aria-expanded=true], .detail .chart")
    assert 0 <= row["top"] < chart["top"] < chart["bottom"] - 100 < chart["bottom"] <= 800


def test_one_run_or_equal_runs_are_one_bar_at_their_time(browser, show):
    runs = {"one": [2.0], "equal": [0.25] * 5, "binned": [7.0] * 5000, "rounded": [0.1 + 0.2, 0.3]}
    show(report_of(*(timer(name, ms) for name, ms in runs.items())))
    for name in runs:
        open_row(browser, name)
    assert texts(browser, ".detail .xtick") == ["2 ms", "250 us", "7 ms", "300 us"]
    bars, ticks = boxes(browser, ".detail .point path"), boxes(browser, ".detail .xtick")
    for bar, tick in zip(bars, ticks, strict=True):
        assert bar["height"] > 100
        assert bar["left"] < tick["left"] + tick["width"] / 2 < bar["right"]


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_every_time_axis_has_units_on_ticks_that_differ_and_stand_apart(browser, show, width):
    spans = [(5, 5.01), (0.8, 1.3), (2, 25), (0.02, 40), (1e-5, 1e5), (2e6, 9e6)]
    show(report_of(*(timer(str(n), np.geomspace(*span, 50)) for n, span in enumerate(spans))), width)
    for n in range(len(spans)):
        row = open_row(browser, n)
        ticks, places = texts(browser, ".detail .xtick"), boxes(browser, ".detail .xtick text")
        assert len(set(ticks)) == len(ticks) >= 2
        assert all(re.fullmatch(r"[\d.,]+ [num]?s", tick) for tick in ticks), ticks
        assert all(left["right"] < right["left"] for left, right in pairwise(places))
        row.click()


def awkward_report():
    timers = [timer(name, [1.0], family=name, unit=name, quantity=1, open=1) for name in AWKWARD_NAMES]
    return report_of(*timers, user_metadata={name: name for name in AWKWARD_NAMES}, startup_ms=10.0)


def test_names_stay_text_in_the_pages_tables_and_charts(browser, show):
    show(awkward_report())
    names = [printable(name) for name in AWKWARD_NAMES]
    assert timer_names(browser) == texts(browser, "dt")[-len(names) :] == names
    labels = texts(browser, "#tree-0 .slicetext")
    assert all(any(label.startswith(name) for label in labels) for name in names)
    assert texts(browser, "#families .ytick")[0].startswith("<b>bold</b> &amp; [red]")
    assert browser.execute_script("return [window.hacked, document.images.length]") == [None, 0]


def test_names_stay_text_in_a_finding(browser, show):
    show(report := report_of(timer(name := "".join(AWKWARD_NAMES), [900.0, 1.0, 1.0])))
    assert printable(name) in texts(browser, ".findings a")[0]
    assert all(line.isprintable() for line in str(report).split("\n"))
    assert browser.execute_script("return [window.hacked, document.images.length]") == [None, 0]


def test_names_stay_text_in_the_title_the_filter_and_the_chart_of_ranks(browser, show):
    names = ["</title><img src=x>", "<b>b</b> &amp; %{x}", "lone \ud800"]
    timers = [*(timer(name, [9.0]) for name in names), *(timer(str(n), [1.0]) for n in range(20))]
    show(Report.merge(report_of(*timers, rank=rank) for rank in range(2)))
    names = list(map(printable, names))
    assert browser.title.startswith(", ".join(names))
    assert texts(browser, "h1") == [f"Runtime report: {', '.join(names)}"]
    assert set(names) < set(texts(browser, "#ranks-0 .legendtext"))
    find(browser, ".timers input").send_keys("<img src=x>")
    assert "<img src=x>" in find(browser, ".timers .matches").text
    assert texts(browser, "img, b") == []


def test_names_stay_text_in_the_notebook_view(browser, tmp_path):
    path = tmp_path / "notebook.html"
    path.write_text('<meta charset="utf-8">' + awkward_report()._repr_html_(), encoding="utf-8")
    browser.get(path.as_uri())
    assert texts(browser, "table:nth-of-type(2) td:first-child") == list(map(printable, AWKWARD_NAMES))
    assert texts(browser, "script, img, b") == []


def test_a_merged_page_names_the_slowest_rank_and_draws_each_ranks_steps(browser, show):
    show(merged_solver())
    stencil = dict(
        zip(texts(browser, "#table-1 th"), texts(browser, "#table-1 tr:nth-child(3) td"), strict=True)
    )
    assert (stencil["Total per rank"], stencil["ranks"], stencil["slowest"]) == ("stencil", "3/3", "1")
    assert texts(browser, "#table-2 td:first-child") == [
        "share of the loop",
        "bytes per step",
        "bandwidth",
        "waiting for others",
    ]
    assert [line["name"] for line in plotted(browser, "#steps")] == [f"rank {r}, host" for r in range(3)]


def test_a_huge_report_makes_a_small_page_that_still_finds_any_name_and_a_single_slow_step(browser, show):
    step_ms = np.ones(500_000)
    step_ms[123_456] = 70.0
    timers = [timer(f"name {n}", [n + 1.0, n + 2.0]) for n in range(10_000)]
    path = show(report_of(*timers, step_ms=step_ms, timeline=timeline_of_steps(step_ms)))
    assert path.stat().st_size < 12e6
    assert len(texts(browser, "body *")) < 10_000
    assert max(plotted(browser, "#steps")[0]["y"]) == pytest.approx(70)
    shown = len(timer_names(browser))
    find(browser, ".timers .more-rows").click()
    assert len(timer_names(browser)) > shown
    find(browser, ".timers input").send_keys("name 9876")
    assert timer_names(browser) == ["name 9876"]


def test_a_merged_page_draws_each_ranks_time_on_each_backend(browser, show):
    show(report := merged_solver())
    assert texts(browser, "#ranks-1 .ytick") == ["rank 0", "rank 1", "rank 2"]
    host, opencl = ({bar["name"]: bar["x"] for bar in plotted(browser, f"#ranks-{n}")} for n in range(2))
    assert set(host) == {"read mesh", "halo", "checkpoint"}
    assert opencl["stencil"] == pytest.approx([own["stencil"].total_ms for own in report.ranks.values()])
    totals = [own["advance"].total_ms for own in report.ranks.values()]
    assert np.sum(list(opencl.values()), axis=0) == pytest.approx(totals)


def test_children_that_exceed_their_parent_are_drawn_to_scale_and_explained(browser, show):
    children = [timer(("pool", "a"), [20.0]), timer(("pool", "b"), [10.0])]
    show(report_of(timer("pool", [10.0]), *children, timer("save", [15.0])))
    labels, shapes = texts(browser, "#tree-0 text.slicetext"), boxes(browser, "#tree-0 .surface")
    widths = {label: shape["width"] for label, shape in zip(labels, shapes, strict=True)}
    assert widths["pool10.0 ms, drawn as 30.0 ms"] == pytest.approx(2 * widths["save15.0 ms"], rel=0.02)
    assert widths["a20.0 ms"] == pytest.approx(2 * widths["b10.0 ms"], rel=0.02)
    assert "add_sample" in find(browser, "#tree-0 + .note").text


def test_the_filter_takes_words_in_any_order_and_says_what_it_found(browser, show):
    show(layers(20))
    field = find(browser, ".timers input")

    def search(text):
        field.send_keys(Keys.CONTROL, "a", Keys.NULL, text)
        return timer_names(browser), find(browser, ".timers .matches").text

    assert search("mlp ")[0] == [f"layer {n} / MLP" for n in range(20)]
    assert search("17 mlp") == (["layer 17 / MLP"], "Rows that match “17 mlp”: 1 of 60.")
    assert search(" mlp  17")[0] == ["layer 17 / MLP"]
    assert search("conv(") == ([], "No row matches “conv(”.")
    names, message = search(" ")
    assert (names[:2], message) == (["layer 0", "MLP"], "")


def test_numbers_in_names_sort_by_value(browser, show):
    show(report_of(*(timer(name, [1.0]) for name in ("layer 10", "h.11.mlp", "Layer 2", "h.9.mlp"))))
    click_title(browser, "Timer")
    assert timer_names(browser) == ["h.9.mlp", "h.11.mlp", "Layer 2", "layer 10"]


def test_the_title_names_the_longest_timers_the_rank_and_the_run(browser, show):
    show(solver(rank=3))
    assert browser.title == "read mesh, advance, halo · rank 3 · 2025-01-02T03:04:05+00:00 · node1"


@pytest.mark.parametrize("width", [320, PHONE, 768, DESKTOP])
def test_no_table_or_chart_is_cut_off(browser, show, width):
    deep = [timer(("a_long_name_without_spaces_" * 3,) * depth, [1.0]) for depth in range(1, 15)]
    solvers = [solver(rank) for rank in range(2)]
    show(Report.merge([*solvers, report_of(*deep, rank=2)]), width)
    open_row(browser, "halo")
    assert len(boxes(browser, "table")) == 8
    assert cut_off(browser) == []
    assert max(box["right"] for box in boxes(browser, "section, .main-svg, .legend, .xtick")) <= width
    assert bool(boxes(browser, ".more-columns")) == (width < DESKTOP)


def test_a_phone_shows_the_main_columns_and_scrolls_the_rest_under_the_names(browser, show):
    show(solver(), PHONE)
    assert {"Timer", "count", "total"} <= set(texts(browser, ".timers th:not([hidden])"))
    assert "std" in texts(browser, ".timers th[hidden]")
    names = [box["left"] for box in boxes(browser, ".timers .name")]
    find(browser, ".timers .more-columns").click()
    browser.execute_script("document.querySelector('.timers .frame').scrollLeft = 1e4")
    click_title(browser, "max")
    open_row(browser, "halo")
    assert texts(browser, ".timers th[hidden]") == []
    assert [box["left"] for box in boxes(browser, ".timers .name")] == pytest.approx(names, abs=1)
    for box in boxes(browser, ".timers th:last-child, .detail .main-svg"):
        assert 0 <= box["left"] < box["right"] <= PHONE


@pytest.mark.parametrize("distance", [85, 150, 10_000])
def test_scrolling_sideways_leaves_no_figure_half_under_the_names(browser, show, distance):
    show(solver(), PHONE)
    find(browser, ".timers .more-columns").click()
    browser.execute_script("document.querySelector('.timers .frame').scrollTo(arguments[0], 0)", distance)
    names, first, *others = boxes(browser, ".timers th")
    assert first["left"] < names["right"]
    assert min(abs(title["left"] - names["right"]) for title in others) < 2


def test_tables_and_charts_follow_the_windows_width(browser, show):
    show(solver())
    set_screen(browser, 500)
    wait_until(browser, lambda: max(box["right"] for box in boxes(browser, ".main-svg")) <= 500)
    assert cut_off(browser) == []


def touch(browser, selector, *moves):
    """Put a finger on the middle of an element, move it up by each of `moves`, and lift it.

    Returns the page's scroll position before the touch.
    """
    browser.execute_script("document.querySelector(arguments[0]).scrollIntoView({block: 'center'})", selector)
    box, start = boxes(browser, selector)[0], browser.execute_script("return scrollY")
    x, y = box["x"] + box["width"] / 2, box["y"] + box["height"] / 2
    for kind, offset in [("touchStart", 0), *(("touchMove", move) for move in moves)]:
        points = [{"x": x, "y": y - offset}]
        browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": kind, "touchPoints": points})
    browser.execute_cdp_cmd("Input.dispatchTouchEvent", {"type": "touchEnd", "touchPoints": []})
    return start


@pytest.mark.parametrize("chart", ["#tree-0", "#ranks-0", "#steps", ".detail .chart"])
def test_a_swipe_on_a_chart_scrolls_the_page(browser, show, chart):
    show(merged_solver(), PHONE)
    open_row(browser, "halo")
    start = touch(browser, chart, 30, 60, 90, 120)
    wait_until(browser, lambda: browser.execute_script("return scrollY") != start)
    assert browser.execute_script("return scrollY") > start


def test_a_tap_on_a_box_zooms_the_tree(browser, show):
    show(solver(), PHONE)
    touch(browser, "#tree-0 .slice:nth-child(2) .surface")
    wait_until(browser, lambda: "level" in plotted(browser, "#tree-0")[0])
    assert plotted(browser, "#tree-0")[0]["level"] == "box1"


def lightness(browser):
    """From 0 to 255: the backgrounds of a table and of a chart, then the text of each."""
    script = """const style = (selector) => getComputedStyle(document.querySelector(selector));
        return [style("tr").backgroundColor, style("#steps .main-svg").backgroundColor,
                style("td").color, style("#steps .xtick text").fill]"""
    return [np.mean(list(map(int, re.findall(r"\d+", rgb)))) for rgb in browser.execute_script(script)]


def test_tables_and_charts_follow_the_systems_theme(browser, show):
    show(solver(), scheme="dark")
    assert max(lightness(browser)[:2]) < 60 < 200 < min(lightness(browser)[2:])
    set_scheme(browser, "light")
    wait_until(browser, lambda: min(lightness(browser)[:2]) > 200)
    assert max(lightness(browser)[2:]) < 60


def test_print_is_light_and_has_every_row_and_column_within_the_paper(browser, show):
    extra = [timer(f"layer {n}", [1.0]) for n in range(200)]
    show(report := Report.merge([solver(0), report_of(*extra, rank=1)]), PHONE, "dark")
    on_screen = timer_names(browser)
    pdf = base64.b64decode(browser.print_page())
    assert len(re.findall(rb"/Type /Page\b", pdf)) >= 8
    assert timer_names(browser) == on_screen
    browser.execute_script("dispatchEvent(new Event('beforeprint'))")
    assert len(timer_names(browser)) == len(report.tree) > len(on_screen)
    assert texts(browser, "th[hidden]") == cut_off(browser) == boxes(browser, "input, .more-rows") == []
    assert boxes(browser, "#steps .main-svg")[0]["width"] == boxes(browser, "body")[0]["width"]
    assert min(lightness(browser)[:2]) > 200


def stalled(clock, manager, steps=100):
    """Step 37 stalls in the last of 70 timers, and step 12 is a little slow in none."""
    manager.configure(timeline=True)
    for step in manager.steps(range(steps)):
        with manager.regular_timer("train"):
            for n in range(69):
                spend(manager, clock, f"layer {n}", 0.1)
            spend(manager, clock, "<i>head", 1 + 200 * (step == 37) + 0.01 * step)
        clock.advance(5 * (step == 12))
    return manager.report()


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_finding_heads_the_page_and_leads_to_its_row_past_a_filter(browser, show, clock, manager, width):
    show(report := stalled(clock, manager), width)
    assert texts(browser, ".findings a") == [finding.text for finding in report.findings]
    assert boxes(browser, ".findings")[0]["bottom"] < min(800, boxes(browser, "main")[0]["top"])
    find(browser, ".timers input").send_keys("layer")
    find(browser, ".findings a").click()
    assert texts(browser, "tr[aria-expanded=true] .name") == ["<i>head"]
    row, chart = boxes(browser, "tr[aria-expanded=true], .detail .chart")
    assert 0 <= row["top"] < chart["bottom"] <= 800


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_the_slowest_steps_show_where_their_time_went_with_no_timeline(browser, show, clock, manager, width):
    show(replace(stalled(clock, manager), timeline=None), width)
    assert texts(browser, "#slowest figcaption")[0].startswith("Step 37: 208 ms.")
    assert texts(browser, "#slowest li span")[2:4] == ["train / <i>head (host)", "201 ms, median 1.51 ms"]
    find(browser, "#slowest button:nth-child(2)").click()
    assert texts(browser, "#slowest figcaption")[0].startswith("Step 12: 13 ms.")
    assert texts(browser, "#slowest li span")[-2:] == ["in no timer", "5 ms"]
    assert max(box["right"] for box in boxes(browser, "#slowest *")) <= width


@pytest.mark.parametrize("width", [PHONE, DESKTOP])
def test_a_click_on_a_step_in_the_chart_shows_where_its_time_went(browser, show, clock, manager, width):
    manager.configure(timeline=True)
    for step in manager.steps(range(20)):
        spend(manager, clock, "work", 10 + step)
        clock.advance(1)
    show(manager.report(), width)
    point = "#steps .points .point:nth-child(4)"
    if width == PHONE:
        touch(browser, point)
    else:
        browser.execute_script("document.querySelector('#steps').scrollIntoView({block: 'center'})")
        webdriver.ActionChains(browser).move_to_element(find(browser, point)).pause(0.2).click().perform()
    wait_until(browser, lambda: texts(browser, "#clicked-step figcaption") == ["Step 3: 14 ms of host time."])
    assert texts(browser, "#clicked-step span") == [
        "work (host)",
        "13 ms, median 19.5 ms",
        "in no timer",
        "1 ms",
    ]


def test_a_block_of_steps_leads_to_its_slowest():
    step_ms = np.ones(5000)
    step_ms[1233] = 8.0
    report = report_of(timer("work", step_ms / 2), step_ms=step_ms, timeline=timeline_of_steps(step_ms))
    chart = charts.step_times(report, Breakdowns(report))
    step = chart["breakdowns"][0][chart["lines"][0]["slowest"][1233 // 5]]
    assert (step["index"], step["ms"], step["parts"], step["untimed_ms"]) == (1233, 8, [(4, 0)], 4)


def test_the_page_has_every_automatic_row(browser, show):
    kernels = [timer(f"kernel:{n}", [n + 1.0], "cuda", automatic=True) for n in range(20)]
    show(report := report_of(*kernels, startup_ms=500.0))
    assert timer_names(browser) == list(report)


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
    assert [(box["name"], box["width"], box["time"]) for box in cuda["boxes"][1:]] == [
        ("frame", 8.0, ""),
        ("blur", 8.0, "8.00 ms"),
    ]


def test_of_many_ranks_the_chart_keeps_the_slow_one_although_all_take_equally_long():
    def rank_report(rank):
        work_ms = 9.0 if rank == 77 else 2.0
        return report_of(timer("work", [work_ms]), timer("wait", [10 - work_ms]), rank=rank)

    (chart,) = charts.rank_times(Report.merge(map(rank_report, range(200))))
    assert (len(chart["ranks"]), chart["left_out"]) == (32, 168)
    assert chart["ranks"][-1] == "rank 199"
    assert chart["parts"][0]["ms"][chart["ranks"].index("rank 77")] == 9.0


def test_a_ranks_bar_counts_nested_time_once_and_names_processes_as_such():
    path = ("frame", "blur", "log")
    nested = [timer(path[:1], [10.0]), timer(path[:2], [50.0], "cuda"), timer(path, [4.0])]
    host, _ = charts.rank_times(Report.merge([report_of(*nested, pid=7), report_of(nested[0], pid=8)]))
    assert host["ranks"] == ["process 7", "process 8"]
    assert host["parts"] == [{"name": "frame", "ms": [6.0, 10.0]}, {"name": "log", "ms": [4.0, 0.0]}]


def test_device_time_per_step_counts_nested_runs_once():
    # path, track, step, start, duration
    slices = [(NONE, 0, 0, 0, 1), (0, 1, 0, 0, 5), (1, 1, 0, 0, 4), (0, 1, 0, 5, 2), (0, 1, NONE, 9, 50)]
    tracks = (Track("main", "host"), Track("stream", "cuda"))
    timeline = Timeline(np.array(slices, SLICE), (("outer",), ("outer", "inner")), tracks, 0.0)
    report = replace(solver(), timeline=timeline)
    lines = charts.step_times(report, Breakdowns(report))["lines"]
    assert [(line["backend"], line["mean_ms"]) for line in lines] == [("host", [1.0]), ("cuda", [7.0])]
