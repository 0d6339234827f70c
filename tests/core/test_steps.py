"""Time steps, sampling and phases."""

import re

import numpy as np
import pytest
from figures import assert_describes, near, phases, spend
from interleaving import thread

from runtimemeasure import RuntimeMeasurementsManager, TimerError, TimerWarning


def test_steps_are_marked_by_calls_blocks_or_a_loop_and_a_new_one_ends_the_last(clock, manager):
    manager.start_step()
    clock.advance(1)
    manager.start_step()
    clock.advance(2)
    manager.end_step()
    clock.advance(100)
    with manager.step():
        clock.advance(3)
    for ms in manager.steps([4, 5]):
        clock.advance(ms)
    assert_describes(manager.report().steps, [1, 2, 3, 4, 5])
    with pytest.raises(TimerError, match="start_step"):
        manager.end_step()


def test_a_step_includes_its_fetch_but_the_last_fetch_is_no_step(clock, manager):
    def loader():
        for ms in (1, 2):
            spend(manager, clock, "load", ms)
            yield
        spend(manager, clock, "load", 100)

    for _ in range(2):
        for _ in manager.steps(loader()):
            clock.advance(10)
    report = manager.report()
    assert_describes(report.steps, [11, 12] * 2)
    assert_describes(report["load"].per_step, [1, 2] * 2)
    assert (report.steps_seen, report["load"].count, report.finish_ms) == near((4, 6, 100))


@pytest.mark.parametrize("last", range(4))
def test_leaving_a_sampled_loop_early_ends_its_step_and_its_sampling(clock, manager, last):
    for index in manager.steps(range(100), every=4):
        if index == last:
            break
    spend(manager, clock, "after", 3)
    report = manager.report()
    assert (report.steps_seen, report["after"].count, report.finish_ms) == near((last + 1, 1, 3))


@pytest.mark.parametrize("count", [10, 1000, 3000])
def test_per_step_agrees_with_numpy_by_name_and_by_path(clock, manager, count):
    values = np.random.default_rng(count).integers(0, 9, (count, 3))
    values[: count // 2, 2] = 0  # The second path appears late.
    spend(manager, clock, "a", 100)
    for index, (first, second, nested) in enumerate(manager.steps(values.tolist())):
        for ms in filter(None, (first, second)):
            spend(manager, clock, "a", ms)
        if nested:
            with manager.regular_timer("parent"):
                spend(manager, clock, "a", nested)
        if index % 700 == 3:
            manager.report()
    report = manager.report()
    assert_describes(report.steps, values.sum(axis=1))
    assert_describes(report["a"].per_step, values.sum(axis=1))
    assert_describes(report.tree["a"].per_step, values[:, :2].sum(axis=1))
    assert_describes(report.tree["parent", "a"].per_step, values[:, 2])
    assert_describes(report["parent"].per_step, values[:, 2])


def test_a_run_belongs_to_the_step_in_which_it_started(clock, manager):
    with thread() as other:
        with manager.step():
            other(manager.start_regular_timer, "a")
            spend(manager, clock, "a", 5)
        for _ in manager.steps(range(900)):
            spend(manager, clock, "a", 1)
        assert_describes(manager.get_timing("a").per_step, [1] * 900)
        other(manager.stop_regular_timer, "a")
    assert_describes(manager.get_timing("a").per_step, [5 + 905] + [1] * 900)


def test_a_step_with_a_dropped_run_is_left_out_for_that_name_only(clock, manager):
    for ms in manager.steps([1, 2, 3]):
        spend(manager, clock, "b", ms)
        if ms == 2:
            manager.start_regular_timer("a")
        spend(manager, clock, "a", ms)
    with pytest.warns(TimerWarning):
        report = manager.report()
    assert_describes(report["a"].per_step, [1, 3])
    assert_describes(report["b"].per_step, [1, 2, 3])


def test_warmup_steps_are_left_out_and_phases_divide_the_wall_time(clock):
    manager = RuntimeMeasurementsManager.isolated()
    manager.configure(warmup_steps=2)
    clock.advance(1000)
    manager.enable()
    spend(manager, clock, "setup", 7)
    assert phases(manager.report()) == near((7, 0, 0, 0))
    for ms in manager.steps([50, 40, 1, 2]):
        spend(manager, clock, "a", ms)
    manager.disable()
    clock.advance(9)
    manager.enable()
    report = manager.report()
    assert (*phases(report), report.wall_ms) == near((7, 90, 3, 9, 109))
    assert (report.steps_seen, report["a"].first_ms) == near((4, 50))
    for statistics in (report.steps, report["a"], report["a"].per_step):
        assert_describes(statistics, [1, 2])


def measured_items(count, every, warmup_steps=0):
    manager = RuntimeMeasurementsManager.isolated()
    manager.enable()
    manager.configure(warmup_steps=warmup_steps)
    measured = []
    for index in manager.steps(range(count), every=every):
        with manager.regular_timer("a"):
            assert manager.is_enabled()
            measured += [index] if manager.is_running("a") else []
    return measured, manager.report()


def test_every_measures_one_step_in_each_block_alike_on_all_ranks():
    measured, report = measured_items(800, every=8)
    assert [index // 8 for index in measured] == list(range(100))
    assert {index % 8 for index in measured} == set(range(8))
    assert measured == measured_items(800, every=8)[0]
    assert (report.steps_seen, report.steps.count, report["a"].per_step.count) == (800, 100, 100)


def test_sampling_begins_after_the_warmup():
    measured, report = measured_items(3 + 40, every=4, warmup_steps=3)
    assert measured[:3] == [0, 1, 2]
    assert [(index - 3) // 4 for index in measured[3:]] == list(range(10))
    assert report["a"].count == 10


def test_a_timer_may_span_unmeasured_steps(clock, manager):
    manager.start_regular_timer("loop")
    for _ in manager.steps(range(12), every=4):
        spend(manager, clock, "a", 1)
    manager.stop_regular_timer("loop")
    report = manager.report()
    assert (report["loop"].total_ms, report["a"].total_ms, report.loop_ms) == near((12, 3, 12))


@pytest.mark.parametrize("every", [0, -1, 1.5, None])
def test_a_bad_every_is_an_error_at_the_call(manager, every):
    with pytest.raises(TimerError, match="every"):
        manager.steps([], every=every)


def test_toggling_inside_a_step_is_legal(clock, manager):
    manager.start_step()
    manager.disable()
    clock.advance(1)
    manager.end_step()
    manager.start_step()
    manager.enable()
    clock.advance(2)
    manager.end_step()
    assert_describes(manager.report().steps, [1])


def test_pauses_and_gaps_between_steps_have_their_own_row_in_the_loop(clock, manager):
    for _ in range(2):
        for _ in manager.steps(range(5)):
            spend(manager, clock, "work", 2)
            with manager.paused():
                clock.advance(5)
        clock.advance(30)
    report = manager.report()
    assert (report.loop_ms, report.outside_steps_ms) == near((100, 80))
    assert re.search(r"not in a step +host +8.00 ms +80.0%\nother +host +0 ns", str(report))
