"""`busy_ms` on OpenCL. The union of the commands' own events is the reference."""

import math
import time

import numpy as np
import pytest
from opencl_devices import cl
from opencl_hooking import busy_as, timing_kernels

from runtimemeasure import TimerWarning
from runtimemeasure.recording.coverage import Coverage


@pytest.fixture
def rig(manager, opencl):
    with timing_kernels(manager):
        yield opencl


def test_idle_time_is_left_out_at_every_level(manager, rig):
    inner, rest = [], []
    with manager.regular_timer("outer"):
        for _ in range(3):
            with manager.cl_timer("inner", rig.queue):
                inner += [rig.launch(), rig.launch(0)]
                time.sleep(0.005)
            rest.append(cl.enqueue_copy(rig.queue, np.empty(1, "f4"), rig.buffer))
    with manager.regular_timer("idle"):
        pass
    report = manager.report()
    assert report["inner"].busy_ms == busy_as(inner)
    assert report["outer"].busy_ms == report.busy_ms == busy_as(inner + rest)
    assert report["idle"].busy_ms == 0
    assert math.isnan(report["kernel:busy"].busy_ms)


@pytest.mark.parametrize(("count", "amounts"), [(5, (4, 3, 1)), (5000, (0.01, 0.06))], ids=["few", "backlog"])
def test_queues_that_overlap_count_once(manager, rig, count, amounts):
    rigs = [rig.another() for _ in amounts]
    manager.reset()
    if rig.is_simulator:
        pytest.skip("Oclgrind runs one command at a time")
    gate = cl.UserEvent(rig.context)
    with manager.regular_timer("all"):
        events = [
            each.launch(amount, wait_for=None if index else [gate])
            for index in range(count)
            for each, amount in zip(rigs, amounts, strict=True)
        ]
    gate.set_status(cl.command_execution_status.COMPLETE)
    for each in rigs:
        each.finish()
    assert manager.report()["all"].busy_ms == busy_as(events)


def test_a_copy_that_blocks_is_not_laid_over_the_next_kernel(manager, rig):
    events = []
    with manager.regular_timer("all"):
        time.sleep(0.01)
        for _ in range(3):
            events += [rig.launch(5), cl.enqueue_copy(rig.queue, np.empty(1, "f4"), rig.buffer)]
    assert manager.report()["all"].busy_ms == busy_as(events)


def test_a_name_on_two_paths_has_both(manager, rig):
    events = {}
    for parent in ("first", "second"):
        with manager.regular_timer(parent), manager.regular_timer("shared"):
            events[parent] = rig.launch()
    report = manager.report()
    assert report.tree["second", "shared"].busy_ms == busy_as([events["second"]])
    assert report["shared"].busy_ms == busy_as(events.values())


@pytest.mark.parametrize("setting", ["warmup_runs", "warmup_steps"])
def test_warm_up_is_left_out_as_from_the_total(manager, rig, setting):
    manager.configure(**{setting: 2})
    events = []
    for _ in manager.steps(range(5)):
        with manager.regular_timer("stage"):
            events.append(rig.launch())
    stage = manager.report()["stage"]
    assert (stage.count, stage.busy_ms) == (3, busy_as(events[2:]))


def test_a_sample_covers_its_own_runs_and_not_the_timer_around_it(manager, rig):
    measured = []
    with manager.regular_timer("epoch"):
        for _ in manager.steps(range(12), every=4):
            with manager.regular_timer("stage"):
                event = rig.launch()
                measured += [event] * manager.is_running("stage")
    report = manager.report()
    assert (report["stage"].count, report["stage"].busy_ms) == (len(measured), busy_as(measured))
    assert report.busy_in_steps_ms == busy_as(measured)
    assert math.isnan(report["epoch"].busy_ms)
    assert math.isnan(report.busy_ms)


def test_it_is_known_only_for_runs_that_were_watched_throughout(manager, opencl):
    manager.start_regular_timer("early")
    with timing_kernels(manager):
        manager.stop_regular_timer("early")
        with manager.regular_timer("inside"):
            event = opencl.launch()
        manager.configure(kernels=True)
        manager.start_regular_timer("late")
    manager.stop_regular_timer("late")
    report = manager.report()
    assert report["inside"].busy_ms == busy_as([event])
    assert all(math.isnan(report[name].busy_ms) for name in ("early", "late"))


def test_a_run_that_outlasts_disable_has_none(manager, rig):
    with manager.regular_timer("cut"):
        manager.disable()
        rig.launch()
    manager.enable()
    with manager.regular_timer("whole"):
        event = rig.launch()
    report = manager.report()
    assert math.isnan(report["cut"].busy_ms)
    assert report["whole"].busy_ms == busy_as([event])


def test_there_is_none_once_c_code_can_queue_commands(manager, rig):
    with manager.cl_timer("before", rig.queue):
        event = rig.launch()
    with manager.regular_timer("library"):
        assert cl.CommandQueue.from_int_ptr(rig.queue.int_ptr) == rig.queue
    report = manager.report()
    assert report["before"].busy_ms == busy_as([event])
    assert math.isnan(report["library"].busy_ms)
    assert report.notices[0].startswith("test_busy took an OpenCL queue's raw handle")


def test_a_dropped_command_leaves_the_timers_around_it_none(manager, opencl):
    if opencl.is_simulator:
        pytest.skip("Oclgrind stamps the events of any queue")
    unprofiled = opencl.another(properties=0)
    with timing_kernels(manager):
        with manager.regular_timer("mixed"):
            opencl.launch()
            unprofiled.launch()
        with manager.regular_timer("sound"):
            event = opencl.launch()
        with pytest.warns(TimerWarning, match="PROFILING_ENABLE"):
            report = manager.report()
    assert math.isnan(report["mixed"].busy_ms)
    assert math.isnan(report.busy_ms)
    assert report["sound"].busy_ms == busy_as([event])


def test_pending_commands_are_waited_for_or_leave_none(manager, rig):
    with rig.gate():
        with manager.regular_timer("host"):
            event = rig.launch(20)
        report = manager.report(timeout=0)
        assert math.isnan(report["host"].busy_ms)
        assert math.isnan(report.busy_ms)
    assert manager.get_timing("host").busy_ms == busy_as([event])


def test_a_run_that_a_read_cuts_in_two_leaves_none(manager, rig):
    with manager.regular_timer("stage"):
        rig.launch()
    with manager.regular_timer("stage"):
        rig.launch()
        assert math.isnan(manager.report(reset=True)["stage"].busy_ms)
    assert math.isnan(manager.report()["stage"].busy_ms)


def test_a_run_that_was_added_whole_has_none(manager, rig):
    manager.add_cl_event("mine", rig.launch(), queue=rig.queue)
    assert math.isnan(manager.get_timing("mine").busy_ms)


def test_a_command_from_before_what_is_remembered_leaves_none():
    coverage = Coverage()
    for start in range(0, 20_000, 2):
        coverage.add(start, start + 1)
    coverage.add(19_990, 19_992)
    assert (coverage.total_s, coverage.is_partial) == (10_001, False)
    copy = coverage.copy()
    copy.add(0, 1)
    assert copy.is_partial
