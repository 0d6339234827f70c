"""Shares and figures per step cover the same runs above and below the line."""

import math
from dataclasses import replace

import pytest
from figures import near, spend
from rigs import enabled_manager

from runtimemeasure import Report
from runtimemeasure.formats import charts
from runtimemeasure.results import shares
from runtimemeasure.results.comparing import WHOLE_STEP, compare
from runtimemeasure.results.report import Paced


def rows(report):
    return {row["path"]: row for row in report.to_rows()}


def test_a_lone_timer_has_its_share_of_the_wall_time(clock, manager):
    manager.define("log", family="io")
    for _ in manager.steps(range(10)):
        spend(manager, clock, "log", 0.2)
        clock.advance(99.8)
    report = manager.report()
    assert (rows(report)["log"]["share"], charts.families(report)[0]["share"]) == near((0.002, 0.002))
    assert str(report).startswith("Wall time 1.00 s. Timers cover 0.2% on the host.")


def test_a_run_from_outside_the_report_has_no_share(clock, manager):
    with manager.regular_timer("epoch"):
        clock.advance(100)
        manager.report(reset=True)
        clock.advance(10)
    assert math.isnan(rows(manager.report())["epoch"]["share"])


@pytest.mark.parametrize("reads_first", [True, False])
def test_every_interval_has_one_call_and_its_tokens_per_step(clock, manager, reads_first):
    intervals = []
    for step in manager.steps(range(1, 21)):
        if reads_first and step % 5 == 0:
            intervals.append(manager.report(reset=True, timeout=0))
        spend(manager, clock, "train", 10, quantity=1000)
        if not reads_first and step % 5 == 0:
            intervals.append(manager.report(reset=True, timeout=0))
    clock.advance(1)
    intervals.append(manager.report())
    for report in (*intervals, whole := Report.merge(intervals)):
        row = rows(report)["train"]
        assert (row["calls_per_step"], row["quantity_per_step"], row["loop_share"]) == near((1, 1000, 1))
    assert (whole.paced, whole.whole_steps.count) == (near((20, 200, 0)), 20)


def test_the_last_empty_fetch_is_no_part_of_a_step(clock, manager):
    def batches():
        for batch in (1, 2, 3, 4, None):
            spend(manager, clock, "fetch", 1)
            if batch:
                yield batch

    for _ in manager.steps(batches()):
        clock.advance(3)
    row = rows(manager.report())["fetch"]
    assert (row["count"], row["calls_per_step"], row["loop_share"]) == near((5, 1, 0.25))


def epoch(manager, clock, first_ms, steps=12, every=1):
    manager.define("epoch", family="loop")
    manager.define("train", family="work")
    with manager.regular_timer("epoch"):
        for step in manager.steps(range(steps), every=every):
            spend(manager, clock, "train", first_ms if step < 2 else 9.7)
            clock.advance(0.3)
    return manager.report()


@pytest.mark.parametrize("every", [1, 4])
def test_a_parent_loses_the_warm_up_that_its_child_loses_and_a_sample_is_scaled_up(clock, manager, every):
    manager.configure(warmup_steps=2)
    report = epoch(manager, clock, 75, steps=42, every=every)
    assert [row["share"] for row in report.to_rows()] == near([1, 0.97])
    assert rows(report)["epoch / train"]["loop_share"] == near(0.97)
    assert shares.Shares(report).families() == near({("loop", "host"): 0.03, ("work", "host"): 0.97})
    assert [box["width"] for box in charts.call_trees(report)[0]["boxes"]] == near([400, 400, 388])
    assert "with 151 ms of warm-up. Of the rest, timers cover 100%" in str(report)
    assert (report["epoch"].total_ms, report.findings) == (near(550.6), ())


def test_warm_up_runs_leave_the_wall_time_too(clock, manager):
    manager.configure(warmup_runs=1)
    for ms in (500, 9, 9, 9):
        spend(manager, clock, "jit", ms)
    clock.advance(3)
    assert rows(report := manager.report())["jit"]["share"] == near(0.9)
    assert report.findings == ()


def test_a_scaled_child_never_exceeds_its_parent(clock, manager):
    with manager.regular_timer("epoch"):
        for _ in manager.steps(range(8), every=4):
            with manager.regular_timer("train"):
                clock.advance(12 if manager.is_running("train") else 10)
    report = manager.report()
    assert report["train"].steady_ms > report["epoch"].steady_ms
    assert [row["share"] for row in report.to_rows()] == near([1, 1])


def test_a_comparison_leaves_out_the_warm_up_inside_a_parent(clock):
    def run(first_ms):
        (manager := enabled_manager()).configure(warmup_steps=2)
        epoch(manager, clock, first_ms)
        for _ in range(5):
            report = epoch(manager, clock, 9.7)
        return report

    assert {row.verdict for row in compare(run(10), run(5000))} == {"moved under 5 µs"}


def test_a_comparison_takes_a_step_from_the_steps_that_the_device_has_finished(clock, manager):
    base = epoch(manager, clock, 9.7)
    (row,) = [r for r in compare(base, replace(base, paced=Paced(6, 300, 60))) if r.name == WHOLE_STEP]
    assert (row.base_ms, row.new_ms) == near((10, 40))


def test_steps_that_the_device_has_not_finished_have_no_wall_time_yet(manager, device):
    with device.gate():
        for _ in manager.steps(range(6)):
            with device.scope(manager, "train"):
                device.work(5)
        early = manager.report(reset=True, timeout=0)
    device.finish()
    late = manager.report()
    assert (early.steps_seen, early.paced.steps) == (6, 0)
    assert math.isnan(rows(early)["train"]["loop_share"])
    assert "step_ms" not in early.to_scalars()
    for report in (late, Report.merge([early, late])):
        assert (report.paced.steps, rows(report)["train"]["calls_per_step"]) == (6, 1)
        assert 0 < rows(report)["train"]["loop_share"] <= 1.02
        assert "wall time 6" in " ".join(str(report).split())


def test_with_the_host_far_ahead_each_interval_shows_a_full_device(manager, device):
    with device.gate():
        for _ in manager.steps(range(20)):
            with device.scope(manager, "train", quantity=1000):
                device.work(20)
    if getattr(device, "queue", None):
        device.queue.flush()
    intervals = []
    while sum(report.paced.steps for report in intervals) < 20:
        if manager.report(timeout=0).paced.steps >= min(5, 20 - sum(r.paced.steps for r in intervals)):
            intervals.append(manager.report(reset=True, timeout=0))
    # The first also waited for the gate.
    for report in intervals[1:]:
        row = rows(report)["train"]
        assert (row["calls_per_step"], row["quantity_per_step"]) == (1, 1000)
        assert 0.6 < row["loop_share"] < 1.02
        assert report.to_scalars()["step_ms"] == pytest.approx(report["train"].mean_ms, rel=0.7)
    assert 0.5 < rows(Report.merge(intervals))["train"]["loop_share"] < 1.02
