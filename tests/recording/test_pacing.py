"""A step lasts until the devices are done with it; the slowest steps; and the union of busy time."""

import numpy as np
import pytest
from figures import assert_describes, near, spend
from hypothesis import given, settings
from hypothesis import strategies as st
from rigs import enabled_manager
from simulated_queue import SimulatedQueue, simulated  # noqa: F401

from runtimemeasure.recording.coverage import Coverage


@pytest.fixture
def gpu(simulated):  # noqa: F811
    return simulated


def slowest(report):
    return [(step.index, near(step.ms)) for step in report.slowest_steps]


def ten_slowest(durations, first=0):
    return sorted(enumerate(durations, first), key=lambda item: -item[1])[:10]


def whole_steps(host_ms, device_ms):
    """Each step queues its work and then spends its host time."""
    host = device = 0
    ends = [0]
    for on_host, on_device in zip(host_ms, device_ms, strict=True):
        device, host = max(device, host) + on_device, host + on_host
        ends.append(max(host, device))
    return np.diff(ends).tolist()


@pytest.mark.parametrize("host_scale", [0.01, 1, 100], ids=["host ahead", "level", "device idle"])
@pytest.mark.parametrize("count", [7, 600])
def test_a_step_lasts_until_host_and_device_are_both_done(clock, manager, gpu, host_scale, count):
    random = np.random.default_rng(count)
    host_ms, device_ms = random.uniform(1, 9, count) * host_scale, random.uniform(1, 9, count)
    for index in manager.steps(range(count)):
        gpu.spend(manager, "kernel", device_ms[index])
        spend(manager, clock, "host", host_ms[index])
    gpu.finish()
    report, expected = manager.report(), whole_steps(host_ms, device_ms)
    assert_describes(report.whole_steps, expected)
    assert (*report.paced, report.loop_ms) == near((count, sum(expected), 0, sum(expected)))
    assert slowest(report) == ten_slowest(expected)
    for step in report.slowest_steps:
        assert dict(step.times) == near({("kernel",): device_ms[step.index], ("host",): host_ms[step.index]})


def test_the_slowest_steps_of_a_long_host_loop_have_each_paths_time(clock, manager):
    durations = np.random.default_rng(0).uniform(0.001, 0.01, (5000, 2))
    for outer, inner in manager.steps(durations.tolist()):
        with manager.regular_timer("outer"):
            clock.advance(outer)
            spend(manager, clock, "inner", inner)
    report = manager.report()
    assert slowest(report) == ten_slowest(durations.sum(axis=1))
    for step in report.slowest_steps:
        assert dict(step.times) == near({("outer",): step.ms, ("outer", "inner"): durations[step.index, 1]})
    manager.reset("inner")
    assert {path for step in manager.report().slowest_steps for path in step.times} == {("outer",)}


def test_a_step_waits_for_the_slower_of_two_queues(clock, manager, gpu):
    other = SimulatedQueue(clock)
    for first, second in manager.steps([(5, 1), (1, 9), (7, 2)]):
        gpu.spend(manager, "first", first)
        other.spend(manager, "second", second)
    clock.advance(100)
    assert_describes(manager.report().whole_steps, [5, 5, 3])


def test_steps_that_the_device_has_not_finished_are_in_no_paced_figure(clock, manager, gpu):
    for _ in manager.steps(range(10)):
        gpu.spend(manager, "kernel", 20)
    clock.advance(70)
    report = manager.report(timeout=0)
    assert (report.steps_seen, *report.paced, len(report.slowest_steps)) == near((10, 3, 60, 0, 3))


def test_warmup_on_the_device_is_not_charged_to_the_first_step(clock, manager, gpu):
    manager.configure(warmup_steps=2)
    for ms in manager.steps([500, 300, 10, 12, 11]):
        gpu.spend(manager, "kernel", ms)
        clock.advance(0.1)
    gpu.finish()
    report = manager.report()
    assert report.paced == near((3, 33, 0))
    assert slowest(report) == [(3, 12), (4, 11), (2, 10)]


@pytest.mark.parametrize("host_ms", [0.2, 25])
@pytest.mark.parametrize("warmup_steps", [0, 2])
def test_sampled_steps_have_the_pace_of_all_steps(clock, manager, gpu, host_ms, warmup_steps):
    manager.configure(warmup_steps=warmup_steps)
    for _ in manager.steps(range(200), every=8):
        gpu.spend(manager, "kernel", 10)
        clock.advance(host_ms)
    gpu.finish()
    report, each = manager.report(), max(10, host_ms)
    assert report.paced.steps > 180
    assert report.paced.ms / report.paced.steps == near(each)
    assert_describes(report.whole_steps, [each] * report.steps.count)


@pytest.mark.parametrize("every", [1, 4])
def test_a_pause_is_outside_the_steps(clock, manager, every):
    for _ in manager.steps(range(8), every=every):
        clock.advance(2)
        with manager.paused():
            clock.advance(5)
    report = manager.report()
    assert report.paced == near((8, 56, 40))
    assert_describes(report.whole_steps, [2] * (8 // every))


def test_a_pause_that_the_device_works_through_shortens_no_step(clock, manager, gpu):
    for _ in manager.steps(range(6)):
        gpu.spend(manager, "kernel", 20)
        with manager.paused():
            clock.advance(3)
    gpu.finish()
    report = manager.report()
    assert report.paced == near((6, 120, 0))
    assert_describes(report.whole_steps, [20] * 6)


def test_a_pause_in_which_the_host_waits_for_the_device_hides_none_of_its_work(clock, manager, gpu):
    for _ in manager.steps(range(6)):
        gpu.spend(manager, "kernel", 20)
        with manager.paused():
            gpu.finish()
            clock.advance(50)
    report = manager.report()
    assert report.paced == near((6, 420, 300))
    assert_describes(report.whole_steps, [20] * 6)


def test_a_gap_between_steps_counts_only_while_the_device_is_idle(clock, manager, gpu):
    for gap_ms in (4, 30, 0):
        with manager.step():
            gpu.spend(manager, "kernel", 10)
        clock.advance(gap_ms)
    gpu.finish()
    report = manager.report()
    assert report.paced == near((3, 44, 14))
    assert_describes(report.whole_steps, [10] * 3)


def test_reports_that_reset_share_out_the_steps_with_the_host_ahead(clock, manager, gpu):
    device_ms, reports = np.random.default_rng(1).uniform(5, 9, 60), []
    for index in manager.steps(range(60)):
        gpu.spend(manager, "kernel", device_ms[index])
        spend(manager, clock, "host", 3)
        if index % 7 == 6:
            reports.append(manager.report(timeout=0, reset=True))
    gpu.finish()
    first = 0
    for report in [*reports, manager.report()]:
        own = device_ms[first : first + report.paced.steps]
        assert report.paced.ms == near(own.sum())
        assert slowest(report) == ten_slowest(own, first)
        for step in report.slowest_steps:
            assert dict(step.times) == near({("kernel",): step.ms, ("host",): 3})
        first += len(own)
    assert first == 60


def test_a_step_that_waits_through_a_cut_can_be_the_slowest_after_it(clock, manager, gpu):
    for _ in manager.steps(range(12)):
        clock.advance(100)
    manager.report()
    with manager.step():
        gpu.spend(manager, "kernel", 1)
    with manager.step():
        spend(manager, clock, "host", 0.5)
    manager.report(timeout=0, reset=True)
    gpu.finish()
    assert [step.index for step in manager.report().slowest_steps] == [12, 13]


@pytest.mark.parametrize("name", [None, "kernel"])
def test_work_from_before_a_reset_is_charged_to_no_later_step(clock, manager, gpu, name):
    for _ in manager.steps(range(5)):
        gpu.spend(manager, "kernel", 100)
    manager.reset(name)
    for ms in manager.steps([3, 2]):
        gpu.spend(manager, "kernel", ms)
    gpu.finish()
    report = manager.report()
    assert slowest(report) == [(5, 3), (6, 2)]
    assert report.paced.ms / report.paced.steps == near(2.5)


def test_work_from_before_the_loop_is_not_charged_to_its_first_step(clock, manager, gpu):
    gpu.work(400)
    for ms in manager.steps([3, 2]):
        gpu.spend(manager, "first", ms)
        gpu.spend(manager, "second", ms)
    gpu.finish()
    report = manager.report()
    assert (slowest(report), report.paced) == ([(0, 6), (1, 4)], near((2, 10, 0)))


def test_timed_work_between_steps_is_not_charged_to_the_next(clock, manager, gpu):
    for index in range(60):
        with manager.step():
            gpu.spend(manager, "first", 4)
            gpu.spend(manager, "second", 6)
            clock.advance(0.1)
        if index % 20 == 9:
            gpu.spend(manager, "evaluate", 500)
    gpu.finish()
    report = manager.report()
    assert_describes(report.whole_steps, [10] * 60)
    assert report.paced == near((60, 2100, 1500))


def test_time_while_disabled_is_not_charged_to_a_step(clock, manager, gpu):
    for index in manager.steps(range(30)):
        gpu.spend(manager, "kernel", 10)
        clock.advance(1)
        if index in (4, 24):
            (manager.disable if index == 4 else manager.enable)()
    gpu.finish()
    report = manager.report()
    assert_describes(report.whole_steps, [10] * 10)
    assert (report.paced.steps, report.paced.ms - report.paced.outside_ms) == near((10, 100))


def test_steps_behind_a_gate_are_paced_once_it_opens(device):
    manager, works = enabled_manager(), []
    with device.gate():
        for _ in manager.steps(range(6)):
            with device.scope(manager, "work"):
                works.append(device.work())
        assert manager.report(timeout=0).paced.steps == 0
    report = manager.report()
    assert report.paced.steps == report.whole_steps.count == 6
    assert report.whole_steps.total_ms >= 0.9 * sum(work() for work in works)


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(st.lists(st.tuples(st.integers(0, 60), st.integers(0, 12))))
def test_coverage_is_the_union_in_any_order(stretches):
    coverage, covered = Coverage(), set()
    for start, length in stretches:
        coverage.add(start, start + length)
        covered.update(range(start, start + length))
        assert coverage.total_s == len(covered)
    copy = coverage.copy()
    copy.add(0, 100)
    assert (copy.total_s, coverage.total_s) == (100, len(covered))


@pytest.mark.parametrize("lag", [0, 1000, 20_000])
def test_coverage_of_two_queues_is_the_union_or_says_that_it_is_partial(lag):
    random, count = np.random.default_rng(lag), 30_000
    starts, lengths = (
        np.arange(count) * 10 + random.integers(0, 9, (2, count)),
        random.integers(1, 5, (2, count)),
    )
    coverage, covered = Coverage(), np.zeros(count * 10 + 20, bool)
    for index in range(count + lag):
        for queue, at in enumerate((index, index - lag)):
            if 0 <= at < count:
                start, end = int(starts[queue, at]), int(starts[queue, at] + lengths[queue, at])
                coverage.add(start, end)
                covered[start:end] = True
    assert coverage.is_partial == (lag > 1000)
    assert coverage.is_partial or coverage.total_s == covered.sum()


@pytest.mark.parametrize("every", [1, 4])
def test_device_work_from_before_a_loop_is_not_its_time_per_step(clock, manager, gpu, every):
    gpu.work(300)
    for _ in manager.steps(range(40), every=every):
        gpu.spend(manager, "kernel", 5)
    gpu.finish()
    paced = manager.report().paced
    assert paced.ms / paced.steps == near(5)
