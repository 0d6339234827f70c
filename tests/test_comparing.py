import math

import numpy as np
import pytest
import reports
from reports import report_of, timer

from runtimemeasure import Report, TimerError
from runtimemeasure.results.comparing import Verdict, compare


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
        ([1.0] * 9, [1.0] * 7 + [900.0] * 2, Verdict.TOO_SMALL),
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
