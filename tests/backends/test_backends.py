"""The behaviour that every backend and driver shares.

A region is at least the work inside it and at most the host time around it, however noisy the machine.
"""

import math
import threading
import time

import numpy as np
import pytest
from rigs import SLACK

from runtimemeasure import TimerError, TimerWarning
from runtimemeasure.recording import device_runs


def host_ms(since):
    return (time.perf_counter() - since) * 1e3


def test_a_run_lies_between_its_work_and_the_host_time_around_it(manager, rig):
    began = time.perf_counter()
    rig.start(manager, "work")
    work = rig.work(5)
    rig.stop(manager, "work", calls=3, quantity=1000)
    timing = manager.get_timing("work")
    assert work() * SLACK <= timing.total_ms <= host_ms(began) / SLACK
    assert (timing.backend, timing.count, timing.calls, timing.quantity) == (rig.backend, 1, 3, 1000)
    assert timing.first_ms == timing.last_ms == timing.self_ms == timing.total_ms
    assert 0 < timing.host_ms <= host_ms(began)


def test_numbered_runs_are_kept_apart_in_order(manager, rig):
    works = []
    for amount in (8, 1, 4):
        rig.start(manager, "pass", numbered=True)
        works.append(rig.work(amount))
        rig.stop(manager, "pass", numbered=True)
    timing = manager.get_timing("pass")
    assert all(ms >= work() * SLACK for ms, work in zip(timing.runs_ms, works, strict=True))
    assert timing.median_ms == np.median(timing.runs_ms)
    assert (timing.first_ms, timing.last_ms) == (timing.runs_ms[0], timing.runs_ms[-1])


def test_self_times_of_nested_stages_add_up_to_their_root(manager, rig):
    for _ in range(40):
        with rig.scope(manager, "frame"):
            own = rig.work(0.1)
            with rig.scope(manager, "a", quantity=2) as stage:
                rig.work(0.1)
                stage.next("b")
                stage.add_quantity(5)
                rig.work(0.1)
    report = manager.report()
    assert list(report.tree) == [("frame",), ("frame", "a"), ("frame", "b")]
    assert [(m.count, m.quantity) for m in report.values()] == [(40, 0), (40, 80), (40, 200)]
    assert sum(m.self_ms for m in report.values()) == pytest.approx(report["frame"].total_ms, rel=1e-3)
    assert report["frame"].self_ms >= own() * SLACK


def test_overlapping_timers_each_cover_their_own_work(manager, rig):
    for _ in range(3):
        rig.start(manager, "a")
        first = rig.work()
        rig.start(manager, "b")
        shared = rig.work()
        rig.stop(manager, "a")
        last = rig.work()
        rig.stop(manager, "b")
    report = manager.report()
    assert list(report.tree) == [("a",), ("a", "b")]
    assert report["a"].last_ms >= (first() + shared()) * SLACK
    assert report["b"].last_ms >= (shared() + last()) * SLACK
    assert 0 <= report["a"].self_ms < report["a"].total_ms


def test_a_decorator_applied_while_disabled_times_the_outermost_call(manager, rig):
    manager.disable()

    @rig.scope(manager, "descend")
    def descend(levels):
        return [rig.work(), *(descend(levels - 1) if levels else ())]

    descend(0)
    manager.enable()
    works = descend(2)
    timing = manager.get_timing("descend")
    assert timing.count == 1
    assert timing.total_ms >= sum(work() for work in works) * SLACK


def test_a_run_is_recorded_if_it_started_while_enabled(manager, rig):
    rig.start(manager, "kept")
    manager.disable()
    rig.start(manager, "skipped")
    rig.stop(manager, "kept")
    manager.enable()
    rig.stop(manager, "skipped")
    assert {name: m.count for name, m in manager.report().items()} == {"kept": 1}


def test_a_second_start_drops_the_first_and_keeps_its_place(manager, rig):
    rig.start(manager, "job", numbered=True)
    rig.start(manager, "job", numbered=True)
    rig.stop(manager, "job")
    with pytest.warns(TimerWarning, match="started again"):
        timing = manager.get_timing("job")
    assert (timing.count, timing.dropped) == (1, 1)
    assert [math.isnan(ms) for ms in timing.runs_ms] == [True, False]


def test_a_pause_is_left_out(manager, rig):
    began = time.perf_counter()
    with rig.scope(manager, "solve"):
        before = rig.work()
        with manager.paused(), rig.scope(manager, "unseen"):
            left_out = rig.work(30)
        after = rig.work()
    report = manager.report()
    assert list(report) == ["solve"]
    assert (before() + after()) * SLACK <= report["solve"].total_ms <= host_ms(began) - left_out() * SLACK


def test_a_stop_during_a_pause_ends_the_run_where_the_pause_began(manager, rig):
    began = time.perf_counter()
    rig.start(manager, "solve")
    manager.pause()
    left_out = rig.work(30)
    rig.stop(manager, "solve")
    manager.resume()
    assert manager.get_timing("solve").total_ms <= host_ms(began) - left_out() * SLACK


def test_warm_up_runs_are_left_out_but_give_the_first_time(manager, rig):
    manager.configure(warmup_runs=2)
    works = []
    for amount in (20, 1, 1, 1):
        with rig.scope(manager, "kernel"):
            works.append(rig.work(amount))
    timing = manager.get_timing("kernel")
    assert timing.count == 2
    assert timing.first_ms >= works[0]() * SLACK


def test_threads_time_one_name_without_mixing(manager, device):
    rigs = [device, device.another(), device.another()]

    def run(rig):
        for _ in range(100):
            with rig.scope(manager, "job"):
                rig.work(0.01)

    threads = [threading.Thread(target=run, args=(rig,)) for rig in rigs]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    timing = manager.get_timing("job")
    assert (timing.count, timing.dropped, timing.pending) == (300, 0, 0)


def test_timers_never_wait_and_reads_give_up_on_a_stuck_device(manager, device):
    with device.gate():
        for _ in range(50):
            with device.scope(manager, "stuck") as stage:
                device.work(0.01)
                stage.next("also")
        assert manager.get_timing("stuck", timeout=0).pending == 50
        with pytest.warns(TimerWarning, match="100 runs are still pending"):
            assert manager.report(timeout=0.05)["also"].count == 0
    timing = manager.get_timing("stuck")
    assert (timing.count, timing.pending) == (50, 0)


def test_a_stuck_queue_does_not_hold_up_another_name(manager, device):
    other = device.another()
    with device.gate():
        with device.scope(manager, "stuck"):
            pass
        with manager.regular_timer("host"):
            pass
        assert manager.get_timing("host", timeout=None).count == 1
    with other.scope(manager, "free"):
        pass
    assert manager.get_timing("free").count == 1


def test_device_time_goes_to_the_stage_that_did_the_work(manager, device):
    with device.gate():
        with device.scope(manager, "heavy") as stage:
            heavy = device.work(20)
            stage.next("light")
            time.sleep(0.05)
        opened = time.perf_counter()
    report = manager.report()
    assert report["heavy"].total_ms >= heavy() * SLACK
    assert report["light"].total_ms <= host_ms(opened) - heavy() * SLACK
    assert report["light"].host_ms >= 50


def test_one_name_can_be_open_on_two_queues(manager, device):
    other = device.another()
    device.start(manager, "job")
    other.start(manager, "job")
    with pytest.raises(TimerError, match="ambiguous"):
        getattr(manager, f"stop_{device.word}_timer")("job")
    device.stop(manager, "job")
    with pytest.raises(TimerError, match="another queue or stream"):
        device.stop(manager, "job")
    getattr(manager, f"stop_{device.word}_timer")("job")
    assert manager.get_timing("job").count == 2


def test_a_child_on_another_queue_is_not_taken_from_self_time(manager, device):
    other = device.another()
    with device.scope(manager, "outer"), other.scope(manager, "inner"):
        device.work()
        other.work()
    outer = manager.report()["outer"]
    assert outer.self_ms == outer.total_ms


def test_a_host_parent_loses_only_its_childs_host_time(manager, device):
    with manager.regular_timer("frame"), device.scope(manager, "kernel"):
        device.work(5)
    frame, kernel = manager.report().values()
    assert frame.self_ms == pytest.approx(frame.total_ms - kernel.host_ms)


def test_a_name_keeps_its_backend(manager, device):
    manager.add_sample("name", 1)
    with pytest.raises(TimerError, match="'name' belongs to the host"):
        device.start(manager, "name")


def test_a_disabled_timer_touches_nothing(manager, device):
    manager.disable()
    device.arguments = (object(),)
    device.start(manager, "x")
    device.stop(manager, "x")
    with device.scope(manager, "y") as stage:
        stage.next("z")
    manager.add_cl_event("e", None)
    assert not manager.report()


def test_a_wrong_target_is_an_error_that_names_the_timer(manager, device):
    device.arguments = ("queue",)
    with pytest.raises(TimerError, match="Timer 'x': Pass a"):
        device.start(manager, "x")
    assert manager.depth() == 0


def test_timer_calls_collect_without_any_read(manager, device):
    for _ in range(30):
        for _ in range(20):
            with device.scope(manager, "job"):
                pass
        device.finish()
    assert len(manager._collector.pending_runs()) <= 80


def test_runs_past_the_pending_limit_are_dropped(manager, device, monkeypatch):
    monkeypatch.setattr(device_runs, "PENDING_LIMIT", 20)
    with device.gate():
        for _ in range(30):
            with device.scope(manager, "job"):
                pass
    with pytest.warns(TimerWarning, match="already waiting"):
        timing = manager.get_timing("job")
    assert (timing.count, timing.drop_causes) == (20, ((device_runs.TOO_MANY_PENDING, 10),))


def test_reset_forgets_pending_runs_and_keeps_open_ones(manager, device):
    with device.gate():
        with device.scope(manager, "old"):
            pass
        with device.scope(manager, "open"):
            manager.reset()
    assert {name: m.count for name, m in manager.report().items()} == {"open": 1}


def test_a_report_with_reset_leaves_pending_runs_for_the_next(manager, device):
    with device.gate():
        with manager.step(), device.scope(manager, "job"):
            device.work()
        first = manager.report(timeout=0, reset=True)["job"]
    second = manager.report(reset=True)["job"]
    assert (first.count, first.pending, first.per_step.count) == (0, 1, 0)
    assert (second.count, second.pending, second.per_step.count) == (1, 0, 1)
    assert second.per_step.total_ms == second.total_ms


def test_late_device_work_lands_in_its_own_step(manager, device):
    with device.gate():
        for step in manager.steps(range(60)):
            for _ in range(step % 3):
                with device.scope(manager, "job", numbered=True):
                    device.work(0.1)
    timing = manager.get_timing("job")
    runs = iter(timing.runs_ms)
    expected = [sum(next(runs) for _ in range(step % 3)) for step in range(60)]
    assert timing.per_step.count == 60
    assert timing.per_step.std_ms == pytest.approx(np.std(expected))
    assert timing.per_step.max_ms == pytest.approx(max(expected))


def test_the_loop_lasts_until_its_device_work_has_ended(manager, device):
    with manager.step(), device.scope(manager, "first"):
        pass
    device.finish()
    with device.gate():
        with manager.step(), device.scope(manager, "job"):
            work = device.work(20)
        time.sleep(0.03)
    device.finish()
    time.sleep(0.1)
    report = manager.report()
    assert report.loop_ms >= 25 + work() * SLACK
    assert report.finish_ms >= 90


def test_the_timeline_shows_the_device_behind_the_host(manager, device):
    manager.configure(timeline=True)
    with device.scope(manager, "first"):
        pass
    device.finish()
    with device.gate():
        with manager.regular_timer("submit"), device.scope(manager, "job"):
            device.work(2)
        time.sleep(0.03)
    device.finish()
    manager.add_sample("finished", 0)
    timeline = manager.report().timeline
    slices = {timeline.paths[row["path"]][-1]: row for row in timeline.slices}
    job = slices["job"]
    assert timeline.tracks[job["track"]].backend == device.backend
    assert slices["submit"]["start_ms"] + 25 <= job["start_ms"]
    assert job["start_ms"] + job["duration_ms"] <= slices["finished"]["start_ms"] + 5


def test_a_fence_makes_host_time_cover_the_device(manager, device):
    manager.configure(fence=True)
    with device.scope(manager, "job"):
        work = device.work(10)
    timing = manager.get_timing("job", timeout=0)
    assert timing.count == 1
    assert timing.host_ms >= work() * SLACK


def test_verbose_writes_a_line_for_each_finished_run(manager, rig, capsys):
    manager.configure(verbose=True)
    for _ in range(3):
        with rig.scope(manager, "job"):
            pass
    manager.report()
    assert capsys.readouterr().err.count(f"'job' [{rig.backend}]") == 3


def test_nvtx_ranges_are_accepted_by_the_real_library(manager, rig):
    pytest.importorskip("nvtx")
    manager.configure(nvtx=True)
    with rig.scope(manager, "caf\u00e9\0") as stage:
        stage.next("b")
    assert [m.count for m in manager.report().values()] == [1, 1]


def test_many_pauses_in_one_run_hold_few_marks(manager, device):
    works = []
    with device.scope(manager, "epoch") as stage:
        for _ in range(100):
            works.append(device.work(0.05))
            with manager.paused():
                device.finish()
        assert len(stage.run.span._gaps) <= 6
    assert manager.get_timing("epoch").total_ms >= sum(work() for work in works) * SLACK


def test_the_quantity_of_a_skipped_stage_does_not_reach_the_next(manager, rig):
    manager.pause()
    with rig.scope(manager, "a", quantity=100) as stage:
        manager.resume()
        stage.next("b")
    assert manager.get_timing("b").quantity == 0


def test_a_read_keeps_waiting_while_other_names_finish(manager, device):
    with device.gate(), device.scope(manager, "outer"):
        for _ in range(80):
            with device.scope(manager, "inner"):
                device.work(10)
    assert manager.get_timing("outer", timeout=0.5).count == 1


def test_resetting_a_pending_child_leaves_its_parents_self_time_right(manager, device):
    with device.gate():
        with device.scope(manager, "parent"), device.scope(manager, "child"):
            work = device.work(10)
        manager.reset("child")
    parent = manager.get_timing("parent")
    assert parent.self_ms <= parent.total_ms - work() * SLACK
