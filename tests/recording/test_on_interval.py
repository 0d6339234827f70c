"""Callbacks with what has finished since the last one."""

import functools
import gc
import itertools
import math
import threading
import tracemalloc

import numpy as np
import pytest
from figures import assert_describes, near, spend
from interleaving import ctrl_c, run_with_break_in
from rigs import enabled_manager
from simulated_queue import simulated  # noqa: F401
from subprocesses import run_python

from runtimemeasure import Report, TimerError, TimerWarning
from runtimemeasure.core.runs import Run
from runtimemeasure.native import IS_COMPILED


@pytest.fixture
def gpu(simulated):  # noqa: F811
    return simulated


def in_thread(job):
    (thread := threading.Thread(target=job)).start()
    thread.join()


def test_each_call_comes_right_after_its_last_step_and_has_exactly_its_steps(clock, manager):
    reports = []
    with manager.on_interval(reports.append, steps=5):
        for index in manager.steps(range(23)):
            assert len(reports) == index // 5
            with manager.regular_timer("outer", quantity=1000):
                clock.advance(0.5)
                spend(manager, clock, "inner", index + 1, calls=2)
    assert [report.steps_seen for report in reports] == [5, 5, 5, 5, 3]
    for first, report in zip(range(0, 23, 5), reports, strict=True):
        inner = np.arange(first, min(first + 5, 23)) + 1
        count, outer = len(inner), report["outer"]
        for statistics in (outer, outer.per_step, report.steps, report.whole_steps):
            assert_describes(statistics, inner + 0.5)
        assert_describes(report.tree["outer", "inner"].per_step, inner)
        assert (outer.in_steps.quantity, outer.self_ms) == near((1000 * count, 0.5 * count))
        assert report["inner"].calls == 2 * count
        assert (report.paced.steps, report.paced.ms, report.wall_ms) == near((count, *[outer.total_ms] * 2))
    assert manager.report()["inner"].count == 23


@pytest.mark.parametrize("host_ms", [0.01, 2])
def test_intervals_hold_whole_steps_with_the_host_far_ahead(clock, manager, gpu, host_ms):
    reports, device_ms = [], np.random.default_rng(0).uniform(10, 30, 400)
    with manager.on_interval(reports.append, steps=20):
        for index in manager.steps(range(400)):
            gpu.spend(manager, "kernel", device_ms[index], quantity=7)
            spend(manager, clock, "load", host_ms * (1 + index / 400))
        assert len(reports) <= 3
        gpu.finish()
    assert len(reports) == 20
    for first, report in zip(range(0, 400, 20), reports, strict=True):
        own, loads = device_ms[first : first + 20], host_ms * (1 + np.arange(first, first + 20) / 400)
        for statistics in (report["kernel"], report["kernel"].per_step, report.whole_steps):
            assert_describes(statistics, own)
        assert_describes(report["load"], loads)
        assert_describes(report["load"].per_step, loads)
        assert (*report.paced, report.wall_ms, report.loop_ms) == near((20, own.sum(), 0, *[own.sum()] * 2))
        assert report["kernel"].in_steps.quantity == 140
        assert [step.index for step in report.slowest_steps] == (first + np.argsort(-own)[:10]).tolist()
        for step in report.slowest_steps:
            assert dict(step.times) == near({("kernel",): step.ms, ("load",): loads[step.index - first]})
    assert sum(report["kernel"].lags.samples for report in reports) == manager.report()["kernel"].lags.samples


def test_a_run_between_steps_keeps_its_place_among_them_with_the_host_ahead(clock, manager, gpu):
    reports = []
    with manager.on_interval(reports.append, steps=2):
        for index in range(8):
            spend(manager, clock, "before", 0.01 * (index + 1))
            with manager.step():
                gpu.spend(manager, "kernel", 50)
                clock.advance(0.01)
        gpu.finish()
    assert [report["before"].total_ms for report in reports] == near([0.03, 0.07, 0.11, 0.15])
    assert all(report["before"].in_steps.total_ms == 0 for report in reports)


def test_nothing_waits_for_a_gated_device_and_the_last_call_counts_what_is_pending(device):
    manager, reports, early = enabled_manager(), [], []
    handle, removed_early = (
        manager.on_interval(reports.append, steps=3),
        manager.on_interval(early.append, steps=3),
    )
    with device.gate():
        for _ in manager.steps(range(9)):
            with manager.regular_timer("host"), device.scope(manager, "work"):
                device.work(0.1)
        removed_early.remove()
        assert not reports
    assert [(r["host"].count, r["work"].count, r["work"].pending, r.steps_seen) for r in early] == [
        (9, 0, 9, 0)
    ]
    whole = manager.report()
    handle.remove()
    assert [(r["host"].count, r["work"].count, r.paced.steps) for r in reports] == [(3, 3, 3)] * 3
    assert sum(report["work"].total_ms for report in reports) == near(whole["work"].total_ms)


def test_seconds_end_at_the_next_end_of_a_step_and_both_limits_take_the_earlier(clock, manager):
    by_time, by_both = [], []
    with (
        manager.on_interval(by_time.append, seconds=1),
        manager.on_interval(by_both.append, steps=4, seconds=1),
    ):
        for ms in manager.steps([100] * 5 + [600] * 4):
            spend(manager, clock, "a", ms / 2)
            spend(manager, clock, "a", ms / 2)
    assert [(report.steps_seen, report["a"].count) for report in by_time] == [(6, 12), (2, 4), (1, 2)]
    assert [report.steps_seen for report in by_both] == [4, 3, 2]


def test_without_steps_seconds_are_checked_by_timers_and_steps_never_come(clock, manager):
    by_time, by_steps = [], []
    with manager.on_interval(by_time.append, seconds=1), manager.on_interval(by_steps.append, steps=1):
        for _ in range(10):
            spend(manager, clock, "a", 300)
        assert (len(by_time), len(by_steps)) == (2, 0)
    assert [(r["a"].count, near(r.wall_ms)) for r in by_time + by_steps] == [
        (4, 1200),
        (4, 1200),
        (2, 600),
        (10, 3000),
    ]


def test_warmup_and_unmeasured_steps_count_towards_an_intervals_length(clock, manager, gpu):
    manager.configure(warmup_steps=8)
    reports = []
    with manager.on_interval(reports.append, steps=8):
        for _ in manager.steps(range(40), every=4):
            gpu.spend(manager, "kernel", 10)
            clock.advance(1)
        gpu.finish()
    assert [(r.steps_seen, r["kernel"].warmup_count) for r in reports] == [(8, 8)] + [(8, 0)] * 4
    for report in reports[1:]:
        assert_describes(report["kernel"].per_step, [10, 10])
        assert (report.paced.ms / report.paced.steps, report["kernel"].steady_ms) == near((10, 80))


def test_a_run_that_outlasts_its_step_is_counted_when_it_ends_and_in_no_step(clock, manager):
    reports = []
    with manager.on_interval(reports.append, steps=2):
        for index in manager.steps(range(4)):
            if index == 2:
                manager.stop_regular_timer("a")
            spend(manager, clock, "a", 3)
            if index == 1:
                manager.start_regular_timer("a")
                clock.advance(7)
    for report, runs, per_step in zip(reports, ([3, 3], [7, 3, 3]), ([3], [3, 3]), strict=True):
        assert_describes(report["a"], runs)
        assert_describes(report["a"].per_step, per_step)


def test_drops_numbered_runs_and_definitions_arrive_and_the_warning_is_left_for_a_read(clock, manager):
    reports = []
    with manager.on_interval(reports.append, steps=3):
        for ms in manager.steps([1, 2, 3]):
            if ms == 2:
                manager.start_regular_timer("a")
            spend(manager, clock, "a", ms)
            with manager.regular_timer("b", numbered=True):
                clock.advance(ms)
            manager.define("b", family="io", unit="B")
    (report,) = reports
    assert (report["a"].dropped, report["b"].family, report["b"].runs_ms) == (1, "io", near((1, 2, 3)))
    assert_describes(report["a"].per_step, [1, 3])
    with pytest.warns(TimerWarning, match="started again"):
        manager.report()


def test_the_step_that_is_open_at_registration_is_not_a_whole_one(clock, manager):
    reports = []
    for index in manager.steps(range(6)):
        spend(manager, clock, "a", 1)
        if index == 1:
            handle = manager.on_interval(reports.append, steps=2)
        spend(manager, clock, "a", 1)
    assert [(report["a"].count, report["a"].per_step.min_ms) for report in reports] == [
        (5, near(2)),
        (4, near(2)),
    ]
    handle.remove()


def test_resets_take_nothing_from_an_interval_but_the_pending_runs(clock, manager, gpu):
    reports = []
    with manager.on_interval(reports.append, steps=4):
        for index in manager.steps(range(4)):
            spend(manager, clock, "a", 1)
            gpu.spend(manager, "kernel", 5)
            if index == 1:
                manager.reset()
            gpu.finish()
            manager.report(reset=True)
    (report,) = reports
    assert_describes(report["a"].per_step, [1] * 4)
    assert_describes(report["kernel"].per_step, [5] * 3)
    assert report["kernel"].dropped == 1


def test_a_name_that_changes_its_backend_after_a_reset_is_kept_apart(clock, manager, gpu):
    reports = []
    with manager.on_interval(reports.append, seconds=60):
        spend(manager, clock, "a", 1)
        manager.reset()
        gpu.spend(manager, "a", 5)
        gpu.finish()
    assert {name: timer.total_ms for name, timer in reports[0].items()} == near({"a": 1, "a [opencl]": 5})


def test_a_callback_may_call_the_manager_and_its_time_is_in_no_step(clock, manager):
    counts = []

    def log(report):
        spend(manager, clock, "log", 100)
        in_thread(lambda: counts.append(manager.report()["a"].count))
        if len(counts) == 3:
            handle.remove()

    handle = manager.on_interval(log, steps=2)
    for _ in manager.steps(range(10)):
        spend(manager, clock, "a", 1)
    assert counts == [2, 4, 6, 6]
    report = manager.report()
    assert_describes(report.whole_steps, [1] * 10)
    assert report.paced.outside_ms == near(400)


def test_a_callback_that_raises_warns_once_and_is_called_again(clock, manager):
    reports = []

    def fail(report):
        reports.append(report)
        raise OSError("disk full")

    with pytest.warns(TimerWarning, match="disk full") as caught, manager.on_interval(fail, steps=1):
        list(manager.steps(range(3)))
    assert (len(caught), len(reports)) == (1, 3)


def test_ctrl_c_in_a_callback_reaches_the_program_and_repeats_nothing(clock, manager):
    totals = []

    def log(report):
        totals.append(report["a"].total_ms)
        if len(totals) == 1:
            raise KeyboardInterrupt

    def train(durations):
        for ms in manager.steps(durations):
            spend(manager, clock, "a", ms)

    with manager.on_interval(log, steps=1):
        with pytest.raises(KeyboardInterrupt):
            train([1, 2])
        train([3])
    assert totals == near([1, 3])


@pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")
def test_wherever_ctrl_c_lands_later_intervals_are_right(clock):
    def train(manager, ms, count):
        for _ in manager.steps(range(count)):
            spend(manager, clock, "a", ms)
            spend(manager, clock, "a", ms)

    for point in itertools.count():
        manager, reports = enabled_manager(), []
        with manager.on_interval(reports.append, steps=2):
            train(manager, 1, 1)
            try:
                run_with_break_in(point, functools.partial(train, manager, 1, 1), ctrl_c)
                break
            except KeyboardInterrupt:
                train(manager, 1, 3)
                train(manager, 3, 4)
        assert {round(ms) for report in reports for ms in (report["a"].min_ms, report["a"].max_ms)} == {1, 3}
        last = [report for report in reports if report.steps_seen == 2][-1]
        assert_describes(last["a"].per_step, [6, 6])
        assert_describes(last.whole_steps, [6, 6])
    assert point > 20 or IS_COMPILED


def test_no_other_thread_makes_the_call(clock, manager, gpu):
    threads = []
    with manager.on_interval(lambda _: threads.append(threading.current_thread()), steps=1, seconds=0.001):
        for _ in manager.steps(range(3)):
            gpu.spend(manager, "kernel", 5)
        gpu.finish()
        in_thread(manager.report)
        in_thread(lambda: spend(manager, clock, "worker", 50))
        assert not threads
        spend(manager, clock, "a", 50)
        assert len(threads) >= 3
    assert set(threads) == {threading.current_thread()}


def test_after_remove_there_is_no_call_and_an_empty_interval_gets_none(clock, manager):
    reports = []
    handle = manager.on_interval(reports.append, steps=2)
    list(manager.steps(range(2)))
    handle.remove()
    list(manager.steps(range(2)))
    handle.remove()
    assert len(reports) == 1


def test_merged_intervals_add_up_and_a_final_report_replaces_them(clock, manager, gpu):
    reports = []
    with manager.on_interval(reports.append, steps=1):
        for index in manager.steps(range(6)):
            spend(manager, clock, "a", 1)
            if index % 3 == 0:  # The steps between are over in the same moment.
                gpu.spend(manager, "kernel", 20)
        gpu.finish()
    clock.advance(1)
    merged = Report.merge(reports[::-1])
    assert (merged["a"].count, merged.steps_seen, merged.wall_ms, len(merged.ranks)) == near((6, 6, 41, 0))
    assert Report.merge([*reports, manager.report()])["a"].count == 6


def test_an_interval_survives_a_file(clock, manager, tmp_path):
    with manager.on_interval(lambda report: report.save(tmp_path / "r.json"), steps=2):
        for ms in manager.steps([1, 2, 3, 4]):
            spend(manager, clock, "a", ms)
    assert_describes(Report.load(tmp_path / "r.json")["a"].per_step, [3, 4])


def test_a_late_source_may_reuse_one_run_and_report_busy_time_and_losses(clock, manager):
    recorder, book, places, reports = manager._recorder, manager._collector.book, [], []
    recorder.followers.append(lambda place, run: places.append(place))
    recorder.commands_seen_from = -math.inf
    scratch = Run()
    with manager.on_interval(reports.append, steps=1):
        for count in manager.steps([3, 2000]):
            with manager.regular_timer("launch"):
                place = places[-1]
                scratch.node, scratch.step = (
                    book.tree.place(place.node, "kernel", place.node.backend),
                    place.step,
                )
                for index in range(count):
                    scratch.ms, scratch.counted = index + 1, False
                    book.count([scratch])
                    book.cover(place, clock(), clock() + 0.001)
                    clock.advance(2)
                book.lose(book.ledger_of(scratch.node), count, "a buffer was full")
    for count, report in zip([3, 2000], reports, strict=True):
        assert_describes(report.tree["launch", "kernel"], range(1, count + 1))
        assert (report["kernel"].dropped, report["launch"].busy_ms) == near((count, count))


def test_a_giant_step_takes_no_memory(clock, manager):
    def run(count):
        for _ in range(count):
            spend(manager, clock, "a", 0.001)

    reports = []
    with manager.on_interval(reports.append, steps=1), manager.step():
        run(20_000)
        tracemalloc.start()
        run(30_000)
        gc.collect()
        grown = tracemalloc.get_traced_memory()[0]
        tracemalloc.stop()
    assert grown < 600_000
    assert (reports[0]["a"].count, reports[0]["a"].per_step.total_ms) == near((50_000, 50))


def test_too_many_runs_behind_an_unfinished_step_are_counted_as_dropped(clock, manager, gpu):
    reports = []
    with manager.on_interval(reports.append, steps=2):
        with manager.step():
            gpu.spend(manager, "kernel", 1000)
            manager.add_sample("a", 2)
        with manager.step():
            for _ in range(410_000):
                manager.add_sample("a", 1)
        gpu.finish()
    timer = reports[0]["a"]
    assert 10_000 <= timer.dropped == 410_001 - timer.count < 10_010
    assert_describes(timer.per_step, [2])
    assert manager.report()["a"].count == 410_001


@pytest.mark.parametrize(
    "limits", [{}, {"steps": 0}, {"steps": 1.5}, {"seconds": 0}, {"seconds": math.nan}, {"seconds": "1"}]
)
def test_bad_limits_are_an_error_at_the_call(manager, limits):
    with pytest.raises(TimerError, match=r"steps|seconds"):
        manager.on_interval(print, **limits)


def test_the_last_call_comes_at_exit_and_a_forked_child_makes_none():
    result = run_python("""
        import os, sys
        from runtimemeasure import manager

        manager.enable()
        manager.on_interval(lambda report: print(report["a"].count, flush=True), steps=2)
        for _ in manager.steps(range(3)):
            manager.add_sample("a", 1)
        if hasattr(os, "fork"):
            if not os.fork():
                for _ in manager.steps(range(5)):
                    manager.add_sample("a", 1)
                sys.exit()
            assert os.wait()[1] == 0
    """)
    assert (result.returncode, result.stdout.split()) == (0, ["2", "1"]), result.stderr


def test_scalars_of_each_interval_go_through_tensorboard(clock, manager, tmp_path):
    pytest.importorskip("tensorboard")
    from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
    from tensorboard.summary import Writer
    from tensorboard.util.tensor_util import make_ndarray

    writer, indices = Writer(str(tmp_path)), iter(range(9))

    def log(report):
        index = next(indices)
        for key, value in report.to_scalars().items():
            writer.add_scalar(key, value, index)

    with manager.on_interval(log, steps=2):
        for ms in manager.steps([1, 3, 5, 7]):
            with manager.regular_timer("forward"):
                spend(manager, clock, "attention", ms)
    writer.close()
    events = EventAccumulator(str(tmp_path)).Reload().Tensors("forward/attention/mean_ms")
    assert [float(make_ndarray(event.tensor_proto)) for event in events] == pytest.approx([2, 6])


def test_a_short_interval_without_steps_is_on_time(clock, manager):
    reports = []
    with manager.on_interval(reports.append, seconds=0.01):
        for _ in range(200):
            spend(manager, clock, "a", 1)
    assert max(report.wall_ms for report in reports) < 13.5
