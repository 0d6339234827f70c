import math

import numpy as np
import pytest
import reports
from reports import report_of, timer

from runtimemeasure import Report, TimerError
from runtimemeasure.results.comparing import WHOLE_STEP, Figure, Verdict, compare


def compared(base_ms, new_ms, *limit):
    (result,) = compare(report_of(timer("a", base_ms)), report_of(timer("a", new_ms)), *limit)
    return result


def test_a_comparison_gives_the_medians_their_change_and_the_noise():
    runs = np.linspace(9, 11, 101)
    result = compared(runs, runs[::2] + 3)
    assert (result.name, result.base_count, result.new_count) == ("a", 101, 51)
    assert (result.base_ms, result.new_ms, result.change_ms) == pytest.approx((10, 13, 3))
    assert (result.change_percent, result.noise_ms, result.noise_percent) == pytest.approx((30, 1, 10))


@pytest.mark.parametrize(
    ("base_ms", "new_ms", "verdict"),
    [
        ([1.0] * 5, [1.3] * 5, Verdict.SLOWER),
        ([1.3] * 5, [1.0] * 5, Verdict.FASTER),
        ([1.0] * 5, [1.1] * 5, Verdict.WITHIN_LIMIT),
        ([1.0] * 9, [1.0] * 7 + [90.0] * 2, Verdict.WITHIN_NOISE),
        ([0.001] * 5, [0.0059] * 5, Verdict.TOO_SMALL),
        ([1.0] * 4, [9.0] * 50, Verdict.TOO_FEW_RUNS),
        ([1.0] * 50, [9.0] * 4, Verdict.TOO_FEW_RUNS),
        ([1.0] * 50, [], Verdict.TOO_FEW_RUNS),
        ([0.0] * 5, [1.0] * 5, Verdict.SLOWER),
        (np.linspace(1, 3, 100_000), np.linspace(1.5, 3.5, 100_000), Verdict.WITHIN_NOISE),
        ([1.0, 1.1, 1.2, 1.3, 1.4], [1.3, 1.4, 1.5, 1.6, 1.7], Verdict.WITHIN_NOISE),
    ],
)
def test_only_a_name_slower_beyond_limit_and_noise_fails(base_ms, new_ms, verdict):
    result = compared(base_ms, new_ms)
    assert (result.verdict, result.fails) == (verdict, verdict is Verdict.SLOWER)


def test_the_limit_can_be_set():
    assert [compared([1.0] * 5, [1.1] * 5, limit).fails for limit in (0, 9, 11)] == [True, True, False]


@pytest.mark.parametrize("limit", [-1, math.nan])
def test_a_limit_that_is_no_percentage_is_refused(limit):
    with pytest.raises(TimerError, match="0 or more"):
        compare(Report(), Report(), limit)


def test_missing_names_and_changed_backends_are_listed_and_never_fail():
    base = report_of(timer("gone", [1.0] * 5), timer("moved", [1.0] * 5, "cuda"))
    new = report_of(timer("added", [9.0] * 5), timer("moved", [9.0] * 5))
    gone, moved, added = results = compare(base, new)
    assert [(result.name, result.verdict, result.fails) for result in results] == [
        ("gone", Verdict.ONLY_IN_BASE, False),
        ("moved", Verdict.BACKEND_CHANGED, False),
        ("added", Verdict.ONLY_IN_NEW, False),
    ]
    assert (gone.base_ms, moved.new_ms, added.new_ms) == (1, 9, 9)
    assert np.isnan([gone.new_ms, gone.change_percent, added.base_ms, added.noise_percent]).all()


def test_merged_repeats_count_the_drift_between_processes_as_noise():
    base, new = (
        Report.merge(report_of(timer("a", [level] * 50)) for level in levels)
        for levels in ([1.0, 1.0, 2.0], [1.0, 2.0, 2.0])
    )
    assert compare(base, new)[0].verdict is Verdict.WITHIN_NOISE


def test_noisy_unchanged_code_passes_and_thirty_percent_slower_fails():
    random = np.random.default_rng(0)

    def process(ms):
        """A level of its own, jitter in each run, and one run in ten stalled."""
        stalls = np.where(random.random(100) < 0.1, 5, 1)
        return ms * random.lognormal(0, 0.025) * random.lognormal(0, 0.08, 100) * stalls

    assert sum(compared(process(1), process(1)).fails for _ in range(200)) <= 2
    assert sum(compared(process(1), process(1.3)).fails for _ in range(200)) >= 190


@pytest.mark.parametrize(
    ("spread", "major_ms", "fails"), [(0.1, 50, False), (0.001, 50, True), (0.1, 1, True)]
)
def test_only_a_stage_that_is_both_minor_and_unsteady_gets_more_room(spread, major_ms, fails):
    def program(minor_ms):
        runs = minor_ms * np.linspace(1 - spread, 1 + spread, 101)
        return reports.report_of(reports.timer("minor", runs), reports.timer("major", [major_ms] * 101))

    assert [row.fails for row in compare(program(1), program(1.3))] == [fails, False]


def steady(ms, count=100):
    return ms * np.linspace(0.98, 1.02, count)


def failures(base, new):
    return [(row.name, row.figure, row.rank) for row in compare(base, new) if row.fails]


def job(*ranks_runs, repeats=1):
    ranks = [report_of(timer("a", runs), rank=rank) for rank, runs in enumerate(ranks_runs)]
    return Report.merge(ranks * repeats)


def loop(runs, steps, step_ms=1000.0, **fields):
    return report_of(timer("a", runs, steps=steps), step_ms=steady(step_ms, steps), **fields)


@pytest.mark.parametrize("repeats", [1, 3])
@pytest.mark.parametrize("ranks", [2, 64])
def test_one_slow_rank_fails_and_is_named(ranks, repeats):
    even = [steady(1)] * ranks
    base, new = job(*even, repeats=repeats), job(*even[1:], steady(5), repeats=repeats)
    assert failures(base, new) == [("a", Figure.MEDIAN, ranks - 1)]


@pytest.mark.parametrize(("slowdown", "repeats", "fails"), [(2.5, 1, False), (3.5, 1, True), (2.5, 3, True)])
def test_a_rank_that_may_have_shared_its_core_fails_only_if_it_repeats(slowdown, repeats, fails):
    even = [steady(1)] * 4
    base, new = job(*even, repeats=repeats), job(*even[1:], steady(slowdown), repeats=repeats)
    assert bool(failures(base, new)) is fails


def test_a_wait_that_moves_from_a_few_runs_of_a_rank_to_most_passes():
    seldom = [0.01] * 80 + [1.0] * 20
    assert not failures(job(seldom, seldom), job(seldom, [0.3] * 100))


def test_one_rank_with_more_launches_fails():
    base, new = job(steady(1), steady(1)), job(steady(1, 500), steady(1))
    assert failures(base, new) == [("a", Figure.TOTAL, 0)]


def test_an_old_imbalance_that_moves_to_another_rank_passes():
    assert not failures(job(steady(1), steady(5)), job(steady(5), steady(1)))


@pytest.mark.parametrize("ms", [0.002, 1.0])
def test_twenty_times_the_launches_fail_at_the_same_median(ms):
    result = compared(steady(ms), steady(ms, 2000))
    assert (result.verdict, result.figure) == (Verdict.SLOWER, Figure.TOTAL)
    assert (result.base_ms, result.new_ms) == pytest.approx((100 * ms, 2000 * ms))
    assert failures(loop(steady(ms), 50), loop(steady(ms, 2000), 50)) == [("a", Figure.PER_STEP, None)]


@pytest.mark.parametrize("stalls", [1, 5, 40])
def test_a_total_that_grows_behind_the_same_median_fails(stalls):
    new = np.full(100, 4.0)
    new[-stalls:] += 2600 / stalls
    result = compared([4.0] * 100, new)
    assert (result.verdict, result.base_ms, result.new_ms) == (Verdict.SLOWER, 400, 3000)


@pytest.mark.parametrize(("index", "stall_ms"), [(0, 5000), (50, 300)], ids=["compile", "hiccup"])
def test_a_slow_first_run_or_one_short_stall_passes(index, stall_ms):
    new = steady(4)
    new[index] += stall_ms
    assert not compared(steady(4), new).fails
    assert not failures(loop(steady(4), 100, 5), loop(new, 100, 5, loop_ms=500 + stall_ms))


@pytest.mark.parametrize(("repeats", "verdict"), [(1, Verdict.WITHIN_NOISE), (3, Verdict.SLOWER)])
def test_a_tail_that_a_busy_machine_could_cause_fails_only_if_it_repeats(repeats, verdict):
    base, new = job([10.0] * 100, repeats=repeats), job([10.0] * 80 + [85.0] * 20, repeats=repeats)
    assert compare(base, new)[0].verdict is verdict


def test_jitter_under_five_microseconds_a_run_does_not_add_up_to_a_failure():
    assert not compared(steady(0.001, 100_000), steady(0.002, 100_000)).fails


def test_more_steps_or_more_repeats_of_the_same_work_pass():
    assert not failures(loop(steady(1), 50), loop(steady(1, 2000), 1000))
    assert not failures(job(steady(1)), job(steady(1), repeats=3))


def test_one_disturbed_repeat_of_three_passes():
    base, new = (
        Report.merge(report_of(timer("a", steady(1, count))) for count in counts)
        for counts in ([100, 100, 100], [100, 900, 100])
    )
    assert not failures(base, new)


def test_untimed_work_in_a_step_fails_unless_it_is_paused():
    base = loop(steady(1), 100, step_ms=20)
    assert failures(base, loop(steady(1), 100, step_ms=80)) == [(WHOLE_STEP, Figure.PER_STEP, None)]
    assert not failures(base, loop(steady(1), 100, step_ms=20, loop_ms=8000, outside_steps_ms=6000))


def test_runs_that_were_lost_count_towards_the_total():
    lossy = report_of(timer("a", steady(1, 60), drop_causes=(("x", 30),), pending=10))
    assert not failures(lossy, report_of(timer("a", steady(1))))


@pytest.mark.parametrize(
    ("base_lost", "new_runs", "verdict"),
    [
        (0, [], Verdict.RUNS_LOST),
        (0, steady(1, 10), Verdict.RUNS_LOST),
        (0, steady(2, 10), Verdict.SLOWER),
        (900, [], Verdict.TOO_FEW_RUNS),
    ],
)
def test_a_timer_that_has_newly_lost_most_of_its_runs_is_no_pass(base_lost, new_runs, verdict):
    base, new = (
        report_of(timer("a", steady(1), pending=base_lost)),
        report_of(timer("a", new_runs, pending=90)),
    )
    assert compare(base, new)[0].verdict is verdict
