"""Merging the reports of one process: intervals add up, and a later checkpoint replaces an earlier one."""

import itertools
from dataclasses import replace

import numpy as np
import pytest
from reports import MACHINE, report_of, timer
from rigs import enabled_manager
from subprocesses import run_python

from runtimemeasure import Report, RuntimeMeasurementsManager, TimerError
from runtimemeasure.results import thinning
from runtimemeasure.results.report import TimeSpan

PHASES = ("startup_ms", "warmup_ms", "loop_ms", "finish_ms", "outside_steps_ms")
_lengths_ms = itertools.count(1.0, 1 / 1024)


def work(manager, clock, name="work", runs=10):
    """Runs of which no two are equally long, as in a real program."""
    for _ in range(runs):
        with manager.regular_timer(name):
            clock.advance(next(_lengths_ms))


def series(manager, clock, resets):
    reports = []
    for reset in resets:
        work(manager, clock)
        reports.append(manager.report(reset=reset))
    return reports


def as_version_1(report, second=5):
    date = f"2025-01-02T03:04:{second:02}+00:00"
    return replace(report, recorder_id=None, spans=(), machine=MACHINE | {"date": date})


@pytest.fixture(params=[lambda report: report, as_version_1], ids=["version 2", "version 1"])
def written(request):
    return request.param


@pytest.mark.parametrize("resets", list(itertools.product([False, True], repeat=3)), ids=str)
def test_any_series_in_any_order_holds_each_run_and_millisecond_once(clock, manager, written, resets):
    for reports in itertools.permutations(map(written, series(manager, clock, resets))):
        merged = Report.merge(reports)
        assert (merged["work"].count, dict(merged.ranks), merged["work"].imbalance) == (30, {}, 1)
        assert (merged.wall_ms, merged["work"].total_ms) == pytest.approx((clock.now_ms, clock.now_ms))


def test_series_of_several_ranks_are_added_up_rank_by_rank(clock, written):
    reports, walls_ms = [], []
    for rank, resets in enumerate([(False, False, False), (True, False, True)]):
        began_ms = clock.now_ms
        reports += [written(replace(own, rank=rank)) for own in series(enabled_manager(), clock, resets)]
        walls_ms.append(clock.now_ms - began_ms)
    merged = Report.merge(reports[::2] + reports[1::2])
    assert {rank: own["work"].count for rank, own in merged.ranks.items()} == {0: 30, 1: 30}
    assert [own.wall_ms for own in merged.ranks.values()] == pytest.approx(walls_ms)
    assert merged.wall_ms == pytest.approx(max(walls_ms))


def test_a_merge_takes_its_own_parts_again_without_change(clock, manager, written):
    reports = list(map(written, series(manager, clock, [True] * 3)))
    assert Report.merge([*reports, Report.merge(reports)])["work"].count == 30


def test_a_missing_interval_is_no_wall_time_and_can_be_added_later(clock, manager, tmp_path):
    first, second, third = series(manager, clock, [True] * 3)
    Report.merge([first, third]).save(tmp_path / "ends.json")
    ends = Report.load(tmp_path / "ends.json")
    assert ends.wall_ms == pytest.approx(first.wall_ms + third.wall_ms)
    whole = Report.merge([ends, second, third])
    assert (whole["work"].count, whole.wall_ms) == (30, pytest.approx(clock.now_ms))


@pytest.mark.parametrize("cuts", [*itertools.combinations(range(7), 2), range(7)], ids=str)
def test_intervals_add_up_to_the_report_of_a_manager_that_never_reset(clock, cuts):
    whole, cut = managers = enabled_manager(), enabled_manager()
    for manager in managers:
        manager.configure(warmup_steps=2)
    intervals = []
    for index in range(7):
        clock.advance(1)
        if index in cuts:
            intervals.append(cut.report(reset=True))
        clock.advance(2)
        if 0 < index < 6:
            name = "rare" if index == 4 else "usual"
            with whole.step(), cut.step(), whole.regular_timer(name), cut.regular_timer(name):
                clock.advance(index)
    expected, last = (manager.report() for manager in managers)
    merged = Report.merge([*intervals, last])
    assert [getattr(merged, key) for key in PHASES] == pytest.approx(
        [getattr(expected, key) for key in PHASES]
    )
    assert merged.to_rows() == [pytest.approx(row, nan_ok=True) for row in expected.to_rows()]
    assert (merged.steps_seen, merged.loop_steps, merged["rare"].per_step.count) == (5, 3, 3)


def test_timelines_are_joined_on_one_clock(manager):
    manager.configure(timeline=True)
    intervals = []
    for name in "aba":
        with manager.regular_timer(name):
            pass
        intervals.append(manager.report())
        manager.reset()
    for index, own in enumerate(intervals):
        intervals[index] = replace(own, timeline=replace(own.timeline, origin_unix_s=float(index)))
    timeline = Report.merge(intervals).timeline
    assert [timeline.paths[path] for path in timeline.slices["path"]] == [("a",), ("b",), ("a",)]
    own_ms = [own.timeline.slices["start_ms"][0] for own in intervals]
    assert timeline.slices["start_ms"] == pytest.approx(np.add(own_ms, [0, 1000, 2000]))


def interval(start_s, end_s, *timers, **fields):
    return report_of(*timers, recorder_id="one", spans=(TimeSpan(start_s, end_s),), **fields)


def test_a_run_that_finished_later_is_no_longer_pending_or_open():
    first = interval(0, 1, timer("a", pending=2, open=1), timer("b", pending=1))
    merged = Report.merge([first, interval(1, 2, timer("a", [1.0, 1.0], open=1))])
    assert [(own.count, own.pending, own.open) for own in merged.values()] == [(2, 0, 1), (0, 0, 0)]


def test_a_rank_keeps_its_number_after_leaving_its_group():
    assert Report.merge([interval(0, 1, rank=3), interval(0, 2)]).rank == 3


def test_intervals_that_overlap_in_part_are_refused_unless_another_holds_both():
    overlapping = [interval(0, 2), interval(1, 3)]
    with pytest.raises(TimerError, match="overlap in part"):
        Report.merge(overlapping)
    assert Report.merge([*overlapping, whole := interval(0, 3)]) is whole


def test_a_report_from_before_measuring_began_adds_nothing(clock):
    early = (late := RuntimeMeasurementsManager.isolated()).report()
    late.enable()
    work(late, clock)
    merged = Report.merge([late.report(), early])
    assert (merged["work"].count, merged.was_enabled) == (10, True)


def test_version_1_reports_with_one_process_id_and_time_between_them_are_two_processes(clock, manager):
    (report,) = series(manager, clock, [False])
    merged = Report.merge([as_version_1(report, second) for second in (5, 50)])
    assert (len(merged.ranks), merged["work"].count) == (2, 20)


def test_version_1_intervals_of_thousands_of_runs_are_not_taken_for_checkpoints():
    random = np.random.default_rng(0)
    reports = [report_of(timer("a", random.lognormal(-3, 0.1, 2000)), pid=7) for _ in range(20)]
    assert Report.merge(reports)["a"].count == 40_000


def test_version_1_intervals_that_a_coarse_clock_made_equal_are_not_taken_for_checkpoints():
    reports = [report_of(timer("a", [0.001] * 10, "cuda", host_ms=ms), pid=7) for ms in (0.31, 0.32)]
    assert Report.merge(reports)["a"].count == 20


def test_version_1_checkpoints_of_thousands_of_runs_replace_each_other():
    runs = np.random.default_rng(0).lognormal(-3, 0.1, 3000)
    reports = [report_of(timer("a", runs[:n]), pid=7, startup_ms=n / 10) for n in (500, 2000, 3000)]
    assert Report.merge(reports)["a"].count == 3000


def test_a_forked_child_is_another_process():
    code = """import os
from runtimemeasure import manager
ids = [manager.report().recorder_id]
if os.fork() == 0:
    os._exit(manager.report().recorder_id in ids)
print(os.wait()[1], manager.report().recorder_id in ids)"""
    assert run_python(code).stdout == "0 True\n"


def test_one_process_is_charged_to_a_merges_budget_once(clock, manager, written, monkeypatch):
    monkeypatch.setattr(thinning, "BUDGET_BYTES", 4000)
    checkpoints = []
    for _ in range(4):
        work(manager, clock, runs=200)
        checkpoints.append(written(manager.report()))
    assert Report.merge(checkpoints)["work"].median_ms == checkpoints[-1]["work"].median_ms


def test_a_binned_interval_is_no_repeat_of_an_exact_one(clock, manager):
    intervals = []
    for runs in (200, 201):
        work(manager, clock, runs=runs)
        intervals.append(as_version_1(manager.report(reset=True)))
    assert Report.merge([thinning.thinned(intervals[0]), intervals[1]])["work"].count == 401
