"""CUDA streams, threads, faults and several GPUs."""

import gc
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_tools import IS_FAKE, Stream, gate, new_stream, runtime, spin
from rigs import enabled_manager
from subprocesses import run_python

from runtimemeasure import TimerError, TimerWarning
from runtimemeasure.backends import cuda, cuda_device, cuda_streams

fake_only = pytest.mark.skipif(not IS_FAKE, reason="needs the fake runtime")


class Foreign:
    def __init__(self, stream):
        self._stream = stream

    def __cuda_stream__(self):
        return 0, self._stream.ptr


@pytest.mark.parametrize("ms", [0.02, 0.1, 5])
def test_a_kernel_of_known_length_reads_within_5_us_and_1_percent(manager, ms):
    stream = new_stream()
    with gate(stream):
        for _ in range(21):
            with manager.cuda_timer("kernel", stream):
                spin(ms, stream)
    assert manager.get_timing("kernel").median_ms == pytest.approx(ms, abs=0.005 + ms / 100)


@pytest.mark.parametrize("disguise", [lambda s: s, lambda s: s.ptr, Foreign], ids=["cupy", "raw", "protocol"])
@pytest.mark.parametrize("make", [new_stream, lambda: Stream.null, lambda: Stream.ptds])
def test_any_kind_of_stream_is_timed(manager, make, disguise):
    stream = make()
    manager.start_cuda_timer("job", disguise(stream))
    spin(20, stream)
    manager.stop_cuda_timer("job", disguise(stream))
    assert manager.get_timing("job").total_ms >= 19.9


@pytest.mark.parametrize("bad", [-1, True, 1.5, "0"])
def test_a_bad_stream_is_an_error(manager, bad):
    with pytest.raises(TimerError, match="Pass a CUDA stream"):
        manager.start_cuda_timer("job", bad)


def test_the_current_stream_is_found_at_each_call_and_kept_for_the_stop(manager):
    timed = manager.cuda_timer("decorated")(lambda: spin(20))
    for stream in (new_stream(), new_stream()):
        with stream:
            timed()
            manager.start_cuda_timer("job")
            spin(20)
        manager.stop_cuda_timer("job")
    assert [(m.count, m.min_ms >= 19.9) for m in manager.report().values()] == [(2, True), (2, True)]


def test_next_follows_a_change_of_current_stream(manager):
    with manager.cuda_timer("first") as stage, new_stream():
        stage.next("second")
        spin(20)
    assert manager.get_timing("second").total_ms >= 19.9


def test_pytorchs_current_stream_wins_only_where_cupy_has_none(manager, monkeypatch):
    theirs, ours = new_stream(), new_stream()
    torch = types.SimpleNamespace(
        cuda=types.SimpleNamespace(is_initialized=lambda: True),
        _C=types.SimpleNamespace(_cuda_getCurrentRawStream=lambda device: theirs.ptr),
    )
    monkeypatch.setitem(sys.modules, "torch", torch)
    monkeypatch.setattr(cuda, "_torch_stream", cuda._look_for_torch)
    with manager.cuda_timer("torch"):
        spin(20, theirs)
    with ours, manager.cuda_timer("cupy"):
        spin(50)
    report = manager.report()
    assert report["torch"].total_ms >= 19.9
    assert report["cupy"].total_ms >= 49.9


def test_a_foreign_stream_lives_as_long_as_it_is_needed(manager):
    stream = Foreign(new_stream())
    alive = weakref.ref(stream)
    manager.start_cuda_timer("job", stream)
    del stream
    gc.collect()
    assert alive() is not None
    manager.stop_cuda_timer("job")
    assert manager.get_timing("job").count == 1
    assert alive() is None


def test_a_per_thread_stream_cannot_be_stopped_from_another_thread(manager):
    manager.start_cuda_timer("job", Stream.ptds)
    with ThreadPoolExecutor(1) as pool:
        pool.submit(manager.stop_cuda_timer, "job").result()
    with pytest.warns(TimerWarning, match="per-thread"):
        assert manager.get_timing("job").dropped == 1


def test_the_driver_says_which_device_a_raw_stream_is_on():
    stream = new_stream()
    assert cuda_streams.ask_driver_for_device(stream.ptr) == runtime.getDevice() == 0


def test_a_fault_keeps_finished_runs_and_the_programs_own_exit():
    result = run_python("""
        import atexit, sys, time, warnings
        from cuda_tools import launch, new_stream, spin
        from runtimemeasure import manager
        from runtimemeasure.backends.clock import keep_forever
        import cuda_tools

        manager.enable()
        stream = new_stream()
        keep_forever((stream, cuda_tools._kernels(0)))

        @atexit.register
        def show():
            print([(m.name, m.count, m.dropped, m.pending) for m in manager.report(timeout=None).values()])

        with manager.regular_timer("host"):
            with manager.cuda_timer("good", stream):
                spin(1, stream)
            stream.synchronize()
            time.sleep(0.02)
            try:
                with manager.cuda_timer("bad", stream):
                    launch("crash", stream)
                    stream.synchronize()
            except RuntimeError as error:
                print(error.status, error.__context__)
            with manager.cuda_timer("after", stream) as stage:
                stage.next("after")
            sys.exit(7)
    """)
    rows = [("host", 1, 0, 0), ("good", 1, 0, 0), ("bad", 0, 1, 0), ("after", 0, 2, 0)]
    assert (result.returncode, result.stdout) == (7, f"700 None\n{rows}\n"), result.stderr
    assert "cudaErrorIllegalAddress" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_cupy_is_an_error_that_names_it():
    result = run_python("""
        import sys
        sys.modules["cupy"] = None
        from runtimemeasure import manager
        manager.enable()
        manager.start_cuda_timer("job")
    """)
    assert "TimerError: Timer 'job'" in result.stderr
    assert "cupy-cuda13x" in result.stderr


@fake_only
def test_events_are_pooled_and_stages_share_them(manager):
    from fake_gpu import calls

    stream = new_stream()
    calls.clear()
    for _ in range(500):
        with manager.cuda_timer("a", stream) as stage:
            stage.next("b")
            stage.next("c")
    assert manager.report()["c"].count == 500
    assert calls["eventRecord"] == 500 * 4
    assert calls["eventCreate"] < 100


@fake_only
def test_an_unread_private_manager_returns_its_events():
    from fake_gpu import events

    stream, before = new_stream(), len(events)
    for _ in range(300):
        private = enabled_manager()
        with private.cuda_timer("job", stream):
            pass
        del private
        gc.collect(1)
    assert len(events) - before < 300


@fake_only
@pytest.mark.parametrize("disguise", [lambda s: s, lambda s: s.ptr, Foreign], ids=["cupy", "raw", "protocol"])
def test_events_belong_to_the_streams_gpu_whichever_is_current(manager, disguise):
    manager.configure(timeline=True)
    runtime.setDevice(1)
    try:
        stream = new_stream()
        manager.start_cuda_timer("default")
        runtime.setDevice(0)
        manager.start_cuda_timer("created", disguise(stream))
        assert runtime.getDevice() == 0
        runtime.setDevice(1)
        spin(20, stream)
        spin(10)
    finally:
        runtime.setDevice(0)
    manager.stop_cuda_timer("created")
    manager.stop_cuda_timer("default")
    report = manager.report()
    assert runtime.getDevice() == 0
    assert report["created"].total_ms >= 19.9
    assert report["default"].total_ms >= 9.9
    assert "Fake GPU 1" in report.metadata["devices"]


def test_a_view_of_a_stream_does_not_displace_its_owner(manager):
    owner = new_stream()
    view = types.SimpleNamespace(__cuda_stream__=lambda handle=owner.ptr: (0, handle))
    manager.start_cuda_timer("view", view)
    manager.start_cuda_timer("owner", owner)
    manager.stop_cuda_timer("view", view)
    alive = weakref.ref(owner)
    del owner
    assert alive() is not None
    manager.stop_cuda_timer("owner")
    assert [m.count for m in manager.report().values()] == [1, 1]


def test_a_skipped_start_replaces_the_open_run_of_its_stream_only(manager):
    first, second = new_stream(), new_stream()
    manager.start_cuda_timer("stale", first)
    manager.start_cuda_timer("kept", first)
    manager.disable()
    manager.start_cuda_timer("stale", first.ptr)
    manager.stop_cuda_timer("stale", first.ptr)
    with second:
        manager.start_cuda_timer("kept")
    manager.stop_cuda_timer("kept", first)
    with pytest.warns(TimerWarning, match="started again"):
        assert [(m.count, m.dropped) for m in manager.report().values()] == [(0, 1), (1, 0)]


def test_a_read_straight_after_a_faulting_launch_returns():
    result = run_python("""
        import os
        from cuda_tools import launch, new_stream
        from runtimemeasure import manager

        manager.enable()
        stream = new_stream()
        with manager.cuda_timer("bad", stream):
            launch("crash", stream)
        print(manager.get_timing("bad", timeout=None).dropped, flush=True)
        os._exit(0)
    """)
    assert result.stdout == "1\n", result.stderr


def test_the_timeline_stays_aligned_through_many_anchors(manager, monkeypatch):
    monkeypatch.setattr(cuda_device, "REALIGN_S", 0.001)
    manager.configure(timeline=True)
    stream = new_stream()
    for _ in range(100):
        with manager.regular_timer("host"):
            with manager.cuda_timer("device", stream):
                spin(1, stream)
            stream.synchronize()
    timeline = manager.report().timeline
    host, device = (timeline.slices[timeline.slices["path"] == index] for index in range(2))
    lead = device["start_ms"] - host["start_ms"]
    assert np.median(lead) >= -0.1
    assert np.median(host["duration_ms"] - lead - device["duration_ms"]) >= -0.1
