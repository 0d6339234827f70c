"""`reset` and `report(reset=True)`."""

import pytest
from figures import assert_describes, near, phases, spend

from runtimemeasure import Report, TimerWarning


def test_a_reset_of_one_name_leaves_the_others_and_the_wall_time(clock, manager):
    manager.configure(timeline=True)
    with manager.step(), manager.regular_timer("parent"):
        spend(manager, clock, "child", 2)
    manager.reset("parent")
    manager.reset("unknown")
    report = manager.report()
    assert (report["parent"].count, report.tree["parent", "child"].count) == (0, 1)
    assert (report.wall_ms, report.steps_seen, len(report.timeline.slices)) == near((2, 1, 2))


def test_a_full_reset_forgets_runs_steps_and_the_wall_time(clock, manager):
    for _ in manager.steps(range(3)):
        spend(manager, clock, "a", 5)
    manager.reset()
    assert not manager.report()
    with manager.step():
        spend(manager, clock, "a", 1)
    report = manager.report()
    assert_describes(report["a"].per_step, [1])
    assert (report.wall_ms, report.steps_seen, report["a"].first_ms) == near((1, 1, 1))


@pytest.mark.parametrize(
    "reset",
    [lambda m: m.reset(), lambda m: m.reset("a"), lambda m: m.report(reset=True)],
    ids=["all", "name", "report"],
)
def test_definitions_settings_open_timers_and_served_warmup_stay(clock, manager, reset):
    manager.configure(warmup_runs=1, warmup_steps=1)
    manager.define("a", family="io")
    manager.set_metadata(size=3)
    with manager.step():
        spend(manager, clock, "a", 100)
    spend(manager, clock, "a", 50)
    with manager.regular_timer("a"):
        clock.advance(1)
        reset(manager)
        with manager.step():
            spend(manager, clock, "new", 2)
            spend(manager, clock, "new", 4)
    report = manager.report()
    assert_describes(report["a"], [7])
    assert_describes(report.tree["a", "new"], [4])
    assert (report["a"].family, report.metadata["size"], report.steps.count) == ("io", 3, 1)


def test_reports_with_reset_divide_the_runs_steps_and_wall_time_among_them(clock, manager):
    reports = []
    for ms in manager.steps(range(1, 21)):
        with manager.regular_timer("a", numbered=True, quantity=2):
            clock.advance(ms)
            if ms % 6 == 0:
                reports.append(manager.report(timeout=0, reset=True))
    reports.append(manager.report(reset=True))
    assert [ms for report in reports for ms in report["a"].runs_ms] == near(list(range(1, 21)))
    assert sum(report.wall_ms for report in reports) == near(210)
    assert sum(report.loop_ms for report in reports) == near(210)
    whole = Report.merge(reports)
    for statistics in (whole.steps, whole["a"], whole["a"].per_step):
        assert_describes(statistics, range(1, 21))
    assert whole["a"].quantity == 40
    assert not manager.report()
    assert phases(manager.report()) == (0, 0, 0, 0)


def test_a_step_that_is_cut_by_a_report_keeps_its_time_in_per_step(clock, manager):
    reports = []
    for ms in manager.steps([1, 2, 4]):
        spend(manager, clock, "a", ms)
        reports.append(manager.report(reset=True))
    clock.advance(1)
    reports.append(manager.report(reset=True))
    assert_describes(Report.merge(reports).steps, [1, 2, 4])
    assert_describes(Report.merge(reports)["a"].per_step, [1, 2, 4])


def test_a_warning_raised_as_an_error_loses_nothing_to_the_reset(clock, manager):
    manager.start_regular_timer("a")
    spend(manager, clock, "a", 1)
    with pytest.raises(TimerWarning):
        manager.report(reset=True)
    timing = manager.report(reset=True)["a"]
    assert (timing.count, timing.dropped) == (1, 1)


def test_forgotten_drops_do_not_warn(clock, manager):
    manager.start_regular_timer("a")
    spend(manager, clock, "a", 1)
    manager.reset("a")
    assert manager.get_timing("a").dropped == 0


def test_a_full_reset_frees_a_name_for_another_backend(manager, queue):
    manager.add_sample("a", 1)
    manager.reset()
    manager.start_cl_timer("a", queue)
    assert manager.get_timing("a").backend == "opencl"
