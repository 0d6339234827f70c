"""Leaving time out of open timers and steps."""

import pytest
from figures import assert_describes, near, spend
from interleaving import tasks, thread

from runtimemeasure import TimerError


def test_a_pause_is_left_out_of_open_timers_and_the_step_but_not_the_wall_time(clock, manager):
    for pause_ms in (100, 0, 100):
        with manager.step(), manager.regular_timer("outer"):
            clock.advance(1)
            with manager.regular_timer("inner"), manager.paused():
                clock.advance(pause_ms)
                assert manager.host_elapsed_ms("outer") == near(1)
            spend(manager, clock, "inner", 2)
    report = manager.report()
    for statistics in (report["outer"], report["outer"].per_step, report.steps):
        assert_describes(statistics, [3] * 3)
    assert (report["outer"].self_ms, report["inner"].total_ms, report.wall_ms) == near((3, 6, 209))


def test_runs_started_in_a_pause_are_not_recorded(clock, manager):
    with manager.paused():
        spend(manager, clock, "plain", 1)
        manager.add_sample("sample", 1)
        with manager.regular_timer("scope") as stage:
            stage.next("stage")
    assert not manager.report()


def test_pauses_nest_and_end_on_an_exception(clock, manager):
    with manager.regular_timer("a"):
        with manager.paused():
            with pytest.raises(KeyError), manager.paused():
                raise KeyError
            clock.advance(100)
        clock.advance(1)
    assert_describes(manager.get_timing("a"), [1])


def test_pairs_that_straddle_a_pause_leave_the_stack_whole(clock, manager):
    with manager.regular_timer("root"):
        manager.start_regular_timer("into")
        clock.advance(1)
        manager.pause()
        clock.advance(100)
        manager.stop_regular_timer("into")
        manager.start_regular_timer("out of")
        manager.resume()
        clock.advance(2)
        manager.stop_regular_timer("out of")
        spend(manager, clock, "after", 4)
    assert {path: m.self_ms for path, m in manager.report().tree.items()} == near(
        {("root",): 2, ("root", "into"): 1, ("root", "after"): 4}
    )


def test_a_pause_belongs_to_its_own_thread_or_task(clock, manager):
    with thread() as other, tasks(2) as (first, second):
        for paused, running in ((other, first), (first, second), (second, other)):
            running(manager.start_step)
            running(manager.start_regular_timer, "a")
            paused(manager.pause)
            running(spend, manager, clock, "b", 2)
            paused(manager.resume)
            running(manager.stop_regular_timer, "a")
            running(manager.end_step)
    report = manager.report()
    for statistics in (report["a"], report["b"], report.steps):
        assert_describes(statistics, [2] * 3)


def test_a_pause_holds_across_toggles(clock, manager):
    with manager.regular_timer("a"):
        manager.disable()
        with manager.paused():
            manager.enable()
            spend(manager, clock, "b", 100)
        clock.advance(1)
    assert {name: m.total_ms for name, m in manager.report().items()} == near({"a": 1})


def test_a_resume_without_a_pause_is_an_error(clock, manager):
    with pytest.raises(TimerError, match="pause"):
        manager.resume()
    spend(manager, clock, "a", 1)
    assert manager.get_timing("a").count == 1


def test_a_step_begun_in_a_pause_is_seen_but_not_measured(manager):
    with manager.paused(), manager.step():
        pass
    report = manager.report()
    assert (report.steps_seen, report.steps.count) == (1, 0)
