"""A device whose stamps are not nanoseconds. A real driver's stamps are scaled, and are the reference."""

import itertools
import time

import pytest
from opencl_devices import cl

from runtimemeasure import Stopwatch, TimerWarning
from runtimemeasure.backends import opencl, opencl_device

APPLE = 125 / 3
true_stamp = cl.Event.get_profiling_info


def true_ms(event):
    return (true_stamp(event, cl.profiling_info.END) - true_stamp(event, cl.profiling_info.START)) / 1e6


@pytest.fixture
def new_device(opencl_rig, monkeypatch):
    """Makes the device an unknown one, whose tick is so many nanoseconds."""

    def become(tick_ns):
        origin = true_stamp(opencl_rig.first, cl.profiling_info.END) - 10**10

        def scaled(event, which):
            return (stamp := true_stamp(event, which)) and round((stamp - origin) / tick_ns)

        monkeypatch.setattr(cl.Event, "get_profiling_info", scaled)
        opencl_device._devices.clear()

    yield become
    opencl_device._devices.clear()
    opencl._context_clocks.clear()


@pytest.fixture
def opencl_rig(opencl):
    opencl.first = opencl.launch(0)
    opencl.finish()
    return opencl


@pytest.mark.parametrize("tick_ns", [1, APPLE])
@pytest.mark.parametrize("way", ["region", "event", "event with no queue", "stopwatch"])
def test_the_very_first_run_is_right(manager, opencl_rig, new_device, tick_ns, way):
    rig = opencl_rig
    new_device(tick_ns)
    began = time.perf_counter()
    if way == "stopwatch":
        with Stopwatch(on=rig.queue) as watch:
            event = rig.launch(20)
        ms = watch.total_ms
    else:
        if way == "region":
            with manager.cl_timer("job", rig.queue):
                event = rig.launch(20)
        else:
            manager.add_cl_event("job", event := rig.launch(20), queue=rig.queue if way == "event" else None)
        ms = manager.get_timing("job").total_ms
    longest_ms = true_ms(event) * 1.001 if way.startswith("event") else (time.perf_counter() - began) * 1e3
    assert true_ms(event) * 0.98 <= ms <= longest_ms


def test_scaled_runs_are_placed_where_they_happened(manager, opencl_rig, new_device):
    new_device(APPLE)
    manager.configure(timeline=True)
    for name in ("first", "second"):
        with manager.regular_timer(f"{name} on the host"):
            manager.add_cl_event(name, opencl_rig.launch(20), queue=opencl_rig.queue)
            opencl_rig.finish()
        time.sleep(0.1)
    timeline = manager.report().timeline
    starts = {timeline.paths[row["path"]][-1]: row["start_ms"] for row in timeline.slices}
    assert starts["first"] < starts["second on the host"] - 1 < starts["second"]


@pytest.mark.parametrize("tick_ns", [0.001, 0.5, 10])
def test_a_clock_at_an_unknown_rate_gives_no_number(manager, opencl_rig, new_device, tick_ns):
    new_device(tick_ns)
    with manager.cl_timer("job", opencl_rig.queue):
        opencl_rig.launch()
    with pytest.warns(TimerWarning, match="times the host's rate"):
        timing = manager.get_timing("job")
    assert (timing.count, timing.dropped) == (0, 1)


@pytest.mark.parametrize("tick_ns", [1, APPLE])
def test_a_host_that_is_held_up_raises_no_false_alarm(manager, opencl_rig, new_device, monkeypatch, tick_ns):
    new_device(tick_ns)
    enqueue = cl._cl._enqueue_marker_with_wait_list
    delays = itertools.cycle([(0.02, 0), (0, 0.005), (0.001, 0.001), (0, 0.03), (0.002, 0)])

    def held_up(*arguments):
        before, after = next(delays)
        time.sleep(before)
        marker = enqueue(*arguments)
        time.sleep(after)
        return marker

    monkeypatch.setattr(opencl_device, "_enqueue_marker_with_wait_list", held_up)
    manager.add_cl_event("job", event := opencl_rig.launch(), queue=opencl_rig.queue)
    assert manager.get_timing("job").total_ms == pytest.approx(true_ms(event), rel=1e-3)


def test_the_check_does_not_wait_for_the_programs_queue(manager, opencl_rig, new_device):
    other = opencl_rig.another()
    new_device(APPLE)
    with opencl_rig.gate():
        with manager.cl_timer("stuck", opencl_rig.queue):
            pass
        manager.add_cl_event("free", event := other.launch(), queue=other.queue)
        assert manager.get_timing("free").total_ms == pytest.approx(true_ms(event), rel=1e-3)
        assert manager.get_timing("stuck", timeout=0).pending == 1


def commands_start_ms(manager, rig):
    """How long after its launch a command is placed, and how long it can have taken to start."""
    manager.configure(timeline=True)
    manager.reset()
    time.sleep(0.002)
    with manager.regular_timer("host"):
        manager.add_cl_event("command", rig.launch(0), queue=rig.queue)
        rig.finish()
    report = manager.report()
    starts = {report.timeline.paths[row["path"]][-1]: row["start_ms"] for row in report.timeline.slices}
    return starts["command"] - starts["host"], report["host"].total_ms


@pytest.mark.parametrize("shifted", ["QUEUED", "QUEUED SUBMIT START END"], ids=["stamped late", "suspend"])
def test_commands_stay_in_place_when_stamps_leap(manager, opencl_rig, new_device, monkeypatch, shifted):
    new_device(1)
    with manager.cl_timer("first", opencl_rig.queue):
        pass
    manager.report()
    commands_start_ms(manager, opencl_rig)
    stamp, leaping = (
        cl.Event.get_profiling_info,
        [getattr(cl.profiling_info, name) for name in shifted.split()],
    )
    leap_ns = 500_000_000 if shifted == "QUEUED" else 3600 * 10**9
    monkeypatch.setattr(
        cl.Event, "get_profiling_info", lambda e, which: stamp(e, which) + leap_ns * (which in leaping)
    )
    time.sleep(0.2)
    start_ms, longest_ms = commands_start_ms(manager, opencl_rig)
    assert -50 < start_ms < longest_ms + 50
