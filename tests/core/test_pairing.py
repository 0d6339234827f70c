"""Which run a stop closes, and whose child a run is."""

import pytest
from figures import assert_describes, near, spend

from runtimemeasure import TimerError, TimerWarning


def test_overlapping_timers_keep_their_own_times_and_share_only_the_overlap(clock, manager):
    for _ in range(3):
        manager.start_regular_timer("a")
        clock.advance(1)
        manager.start_regular_timer("b")
        clock.advance(2)
        manager.stop_regular_timer("a")
        clock.advance(4)
        manager.stop_regular_timer("b")
    tree = manager.report().tree
    assert_describes(tree["a"], [3] * 3)
    assert_describes(tree["a", "b"], [6] * 3)
    assert tree["a"].self_ms == near(3)


def test_a_name_is_pooled_over_its_paths(clock, manager):
    spend(manager, clock, "copy", 1)
    with manager.regular_timer("frame"):
        spend(manager, clock, "copy", 2)
    report = manager.report()
    assert_describes(report["copy"], [1, 2])
    assert_describes(report.tree["frame", "copy"], [2])


def test_a_name_already_on_the_path_returns_to_its_node(manager):
    manager.start_regular_timer("a")
    for current, following in ["ab", "ba"] * 50:
        manager.start_regular_timer(following)
        manager.stop_regular_timer(current)
    assert {path: m.count for path, m in manager.report().tree.items()} == {("a",): 50, ("a", "b"): 50}


def test_a_timer_left_open_stops_being_a_parent_when_its_scope_ends(clock, manager):
    with manager.regular_timer("scope"):
        manager.start_regular_timer("left")
    assert manager.depth() == 0
    spend(manager, clock, "later", 3)
    manager.stop_regular_timer("left")
    tree = manager.report().tree
    assert list(tree) == [("scope",), ("scope", "left"), ("later",)]
    assert tree["scope", "left"].total_ms == near(3)


def test_a_second_stop_is_an_error_and_counts_nothing(clock, manager):
    spend(manager, clock, "a", 1)
    with pytest.raises(TimerError, match="'a' is not running"):
        manager.stop_regular_timer("a")
    assert_describes(manager.get_timing("a"), [1])


def test_a_misspelt_stop_suggests_the_name_and_leaves_the_run_open(manager):
    manager.start_regular_timer("gradient")
    with pytest.raises(TimerError, match=r"'gradeint'.*'gradient'"):
        manager.stop_regular_timer("gradeint")
    assert manager.is_running("gradient")
    assert list(manager.report()) == ["gradient"]


@pytest.mark.parametrize(("off", "on"), [("disable", "enable"), ("pause", "resume")])
def test_the_stop_of_a_skipped_start_is_ignored(manager, off, on):
    getattr(manager, off)()
    manager.start_regular_timer("a")
    getattr(manager, on)()
    manager.stop_regular_timer("a")
    assert not manager.report()


def test_a_second_start_drops_the_first_and_later_runs_are_right(clock, manager):
    for ms in (1, 100, 2):
        manager.start_numbered_regular_timer("outer")
        manager.start_regular_timer("inner")
        clock.advance(ms)
        if ms != 100:  # As if an exception had skipped the stops.
            manager.stop_regular_timer("inner")
            manager.stop_numbered_regular_timer("outer")
    with pytest.warns(TimerWarning, match="started again"):
        report = manager.report()
    assert list(report.tree) == [("outer",), ("outer", "inner")]
    assert report["outer"].runs_ms == near((1, float("nan"), 2))
    for timing in report.values():
        assert_describes(timing, [1, 2])
        assert (timing.dropped, timing.open) == (1, 0)


def test_a_skipped_second_start_still_drops_the_first(clock, manager):
    manager.start_regular_timer("a")
    manager.disable()
    spend(manager, clock, "a", 1)
    with pytest.warns(TimerWarning, match="started again"):
        timing = manager.get_timing("a")
    assert (timing.count, timing.dropped) == (0, 1)


def test_a_name_keeps_one_backend(manager):
    manager.start_regular_timer("a")
    for stop in (manager.stop_cl_timer, manager.stop_cuda_timer):
        with pytest.raises(TimerError, match=r"'a'.*host"):
            stop("a")
    manager.stop_regular_timer("a")
    assert manager.get_timing("a").count == 1


@pytest.mark.parametrize("name", [None, 3, b"a", ["a"]], ids=repr)
def test_a_name_must_be_text(manager, name):
    for method in (manager.start_regular_timer, manager.stop_regular_timer, manager.get_timing):
        with pytest.raises(TimerError, match="string"):
            method(name)
    assert manager.depth() == 0
    assert not manager.report()
