"""The traps of OpenCL drivers."""

import gc
import os
import sys
import time
import weakref

import numpy as np
import pytest
from opencl_devices import ALL_DEVICES, DEVICES, PROFILING, cl
from rigs import OpenCLRig, own_ms
from subprocesses import run_python

from runtimemeasure import TimerError, TimerWarning
from runtimemeasure.backends import opencl as backend
from runtimemeasure.backends.clock import Unreadable

OUT_OF_ORDER = cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE


def out_of_order(rig):
    if not rig.device.queue_properties & OUT_OF_ORDER:
        pytest.skip("the driver has no out-of-order queues")
    return rig.another(PROFILING | OUT_OF_ORDER)


def test_the_drivers_that_ci_installs_are_found():
    expected = os.environ.get("RUNTIMEMEASURE_TEST_DRIVERS", "").split()
    assert [name for name in expected if not any(name in found for found in ALL_DEVICES)] == []


def test_an_event_is_timed_exactly(manager, opencl):
    events = [opencl.launch(0.2) for _ in range(5)]
    for event in events:
        manager.add_cl_event("kernel", event, queue=opencl.queue, quantity=4)
    timing = manager.get_timing("kernel")
    assert timing.total_ms == pytest.approx(sum(map(own_ms, events)))
    assert (timing.count, timing.quantity, timing.host_ms) == (5, 20, 0)


@pytest.mark.parametrize("with_queue", [True, False])
def test_an_event_is_taken_from_the_self_time_of_the_region_around_it(manager, opencl, with_queue):
    if opencl.is_simulator and not with_queue:
        pytest.skip("Oclgrind cannot be asked for an event's queue")
    with manager.cl_timer("region", opencl.queue):
        event = opencl.launch()
        manager.add_cl_event("kernel", event, queue=opencl.queue if with_queue else None)
    region = manager.report()["region"]
    assert region.self_ms == pytest.approx(region.total_ms - own_ms(event))


def test_a_queue_without_profiling_is_refused_with_the_remedy(manager, opencl):
    plain = opencl.another(properties=0)
    with pytest.raises(TimerError, match=r"'blur'.*PROFILING_ENABLE"):
        manager.start_cl_timer("blur", plain.queue)
    if opencl.is_simulator:
        return  # Oclgrind stamps the events of any queue.
    manager.add_cl_event("kernel", plain.launch(0), queue=plain.queue)
    with pytest.warns(TimerWarning, match="PROFILING_ENABLE"):
        timing = manager.get_timing("kernel")
    assert (timing.count, timing.dropped) == (0, 1)


def test_something_that_is_not_an_event_is_an_error(manager):
    with pytest.raises(TimerError, match=r"'kernel'.*Event"):
        manager.add_cl_event("kernel", None)


def test_an_out_of_order_queue_with_work_in_flight_is_timed_whole(manager, opencl):
    rig = out_of_order(opencl)
    rig.launch(30)
    with manager.cl_timer("first", rig.queue) as stage:
        first = rig.launch(10)
        stage.next("second")
        second = rig.launch(5)
    report = manager.report()
    assert report["first"].total_ms >= own_ms(first) * 0.98
    assert report["second"].total_ms >= own_ms(second) * 0.98


def test_later_work_cannot_overtake_a_stop_on_an_out_of_order_queue(manager, opencl):
    rig = out_of_order(opencl)
    with manager.cl_timer("job", rig.queue):
        job = rig.launch(2)
    later = [rig.launch(10) for _ in range(4)]
    rig.finish()
    assert min(event.profile.start for event in later) >= job.profile.end
    assert manager.get_timing("job").total_ms >= own_ms(job) * 0.98


@pytest.mark.parametrize("in_order", [True, False])
def test_fills_can_stand_in_for_markers_as_on_intel_gpus(manager, opencl, monkeypatch, in_order):
    rig = opencl if in_order else out_of_order(opencl)
    monkeypatch.setattr(backend.device_of(rig.device, rig.queue), "marks_with_fills", True)
    began = time.perf_counter()
    rig.launch(10)
    with manager.cl_timer("job", rig.queue):
        event = rig.launch(5)
    total_ms = manager.get_timing("job").total_ms
    assert own_ms(event) * 0.98 <= total_ms <= (time.perf_counter() - began) * 1e3


def test_a_stuck_event_does_not_hide_those_behind_it(manager, opencl):
    other = opencl.another()
    with opencl.gate():
        manager.add_cl_event("stuck", opencl.launch(0))
        manager.add_cl_event("free", other.launch(0))
        other.finish()
        assert manager.get_timing("free").count == 1
        assert manager.get_timing("stuck", timeout=0).pending == 1


def test_a_failed_command_is_dropped(manager, opencl):
    if opencl.is_simulator:
        pytest.skip("Oclgrind stamps failed commands")
    failure = cl.UserEvent(opencl.context)
    manager.add_cl_event("kernel", opencl.launch(0, wait_for=[failure]), queue=opencl.queue)
    manager.add_cl_event("user", failure)
    failure.set_status(-5)
    with pytest.warns(TimerWarning) as caught:
        report = manager.report()
    assert [(m.count, m.dropped) for m in report.values()] == [(0, 1), (0, 1)]
    assert "status -5" in " ".join(str(warning.message) for warning in caught)


def test_runs_outlive_the_with_block_of_their_queue(manager, opencl):
    with cl.CommandQueue(opencl.context, properties=PROFILING) as queue:
        with manager.cl_timer("inside", queue):
            pass
        manager.start_cl_timer("across", queue)
    manager.stop_cl_timer("across", queue)
    del queue
    assert [m.count for m in manager.report().values()] == [1, 1]


def test_another_wrapper_of_a_queue_is_the_same_queue(manager, opencl):
    manager.start_cl_timer("job", opencl.queue)
    manager.stop_cl_timer("job", cl.CommandQueue.from_int_ptr(opencl.queue.int_ptr))
    assert manager.get_timing("job").count == 1


def test_a_queue_is_held_only_while_it_has_runs(manager, opencl):
    queue = cl.CommandQueue(opencl.context, properties=PROFILING)
    before = sys.getrefcount(queue)
    for _ in range(3):
        with manager.cl_timer("outer", queue), manager.cl_timer("inner", queue):
            pass
    assert sys.getrefcount(queue) > before
    manager.report()
    assert sys.getrefcount(queue) == before


def test_a_transfer_lets_go_of_its_host_buffer_once_read(manager, opencl):
    host = np.zeros(1, "f4")
    alive = weakref.ref(host)
    with opencl.gate():
        manager.add_cl_event("up", cl.enqueue_copy(opencl.queue, opencl.buffer, host, is_blocking=False))
        del host
        manager.reset()  # Freeing the event now would block for ever.
        assert alive() is not None
    opencl.finish()
    assert not manager.report()
    gc.collect()
    assert alive() is None


class Stamped:
    def __init__(self, start, end):
        self.stamps = {cl.profiling_info.START: start, cl.profiling_info.END: end}

    def get_info(self, _):
        return 0

    def get_profiling_info(self, which):
        return self.stamps[which]


@pytest.mark.parametrize(("start", "end"), [(0, 0), (2, 3), (0, 10**12), (10**9, 10**8), (10**9, 2**64 - 5)])
def test_impossible_stamps_are_refused(start, end):
    with pytest.raises(Unreadable, match="impossible"):
        backend.EventClock(None, "", None, None).between(None, Stamped(start, end))
    with pytest.raises(Unreadable, match="impossible"):
        backend.EventClock(None, "", None, None).between(Stamped(0, start), Stamped(0, end))


@pytest.mark.parametrize("name", sorted(ALL_DEVICES.keys() - DEVICES.keys()))
def test_a_driver_without_a_timer_gives_no_numbers(manager, name):
    rig = OpenCLRig(ALL_DEVICES[name])
    with manager.cl_timer("region", rig.queue):
        manager.add_cl_event("kernel", rig.launch(0), queue=rig.queue)
    with pytest.warns(TimerWarning, match="impossible"):
        report = manager.report()
    assert [(m.count, m.dropped) for m in report.values()] == [(0, 1), (0, 1)]


@pytest.fixture
def in_new_process(cl_device, opencl):
    if opencl.is_simulator:
        pytest.skip("Oclgrind cannot flush a queue that waits for a user event")
    name = next(name for name, device in DEVICES.items() if device == cl_device)
    prelude = f"""
        import os, signal, sys, numpy
        from opencl_devices import DEVICES, cl
        from rigs import OpenCLRig
        from runtimemeasure import manager
        manager.enable()
        rig = OpenCLRig(DEVICES[{name!r}])
    """
    return lambda code: run_python(prelude + code)


def test_a_forked_child_starts_empty_and_does_not_wait_for_its_parent(in_new_process):
    result = in_new_process("""
        manager.add_sample("parent", 1)
        with rig.gate():
            copy = cl.enqueue_copy(rig.queue, rig.buffer, numpy.zeros(1, "f4"), is_blocking=False)
            manager.add_cl_event("up", copy)
            del copy
            manager.start_regular_timer("open")
            with manager.step(), manager.cl_timer("around", rig.queue), manager.paused():
                child = os.fork()
            manager.stop_regular_timer("open")
            if not child:
                manager.add_sample("child", 1)
                print(*manager.report(timeout=None), flush=True)
                os._exit(0)
            os.waitpid(child, 0)
        print(*(m.count for m in manager.report().values()))
    """)
    assert result.stdout == "child\n1 1 1 1\n", result.stderr


def test_ctrl_c_ends_a_read_that_would_wait_for_ever(in_new_process):
    result = in_new_process("""
        signal.signal(signal.SIGALRM, signal.default_int_handler)
        with rig.gate():
            with manager.cl_timer("stuck", rig.queue):
                pass
            try:
                signal.setitimer(signal.ITIMER_REAL, 0.05)
                manager.report(timeout=None)
            except KeyboardInterrupt:
                print("interrupted")
        print(manager.get_timing("stuck").count)
    """)
    assert result.stdout == "interrupted\n1\n", result.stderr
