"""CUDA streams, threads, faults and several GPUs."""

import ctypes
import gc
import sys
import types
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from cuda_tools import IS_FAKE, Stream, capture, gate, new_stream, replay, runtime, spin
from rigs import enabled_manager
from subprocesses import run_python

from runtimemeasure import Stopwatch, TimerError, TimerWarning
from runtimemeasure.backends.cuda import clocks, contexts, streams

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
    monkeypatch.setitem(sys.modules, "torch.cuda", types.SimpleNamespace(_initialized=True))
    monkeypatch.setitem(
        sys.modules, "torch._C", types.SimpleNamespace(_cuda_getCurrentRawStream=lambda _: theirs.ptr)
    )
    monkeypatch.setattr(streams, "_of_torch", None)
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


@pytest.mark.parametrize(
    "attributes",
    [lambda h: {"cuda_stream": h}, lambda h: {"ptr": h}, lambda h: {"handle": ctypes.c_void_p(h)}],
    ids=["PyTorch 2.9", "CuPy 13", "an older Numba"],
)
def test_a_stream_without_the_protocol_is_timed(manager, attributes):
    stream = new_stream()
    older = type("Stream", (), attributes(stream.ptr))()
    stopwatch = Stopwatch(on=older)
    with manager.cuda_timer("job", older):
        spin(20, stream)
    assert min(manager.get_timing("job").total_ms, stopwatch.stop()) >= 19.9
    with pytest.raises(TimerError, match="Pass a CUDA stream"):
        manager.start_cuda_timer("job", type("Array", (), attributes(stream.ptr))())


def test_threads_that_fill_a_stuck_stream_leave_the_others_running():
    result = run_python("""
        import faulthandler, threading, time
        from cuda_tools import gate, new_stream
        from runtimemeasure import manager

        faulthandler.dump_traceback_later(60, exit=True)
        manager.enable()
        stuck, free = new_stream(), new_stream()

        def work(stream):
            for _ in range(1500):
                with manager.cuda_timer("job", stream):
                    pass

        work(free)
        threads = [threading.Thread(target=work, args=[stream]) for stream in (stuck, free) * 3]
        with gate(stuck):
            for thread in threads:
                thread.start()
            time.sleep(0.5)  # Long enough to fill it. This thread must still be able to open the gate.
        for thread in threads:
            thread.join()
        print(manager.get_timing("job").count)
    """)
    assert result.stdout == "10500\n", result.stderr


def test_a_thread_with_no_context_is_timed_and_left_without_one(manager):
    stream = new_stream()

    def work():
        for target in (stream, None):
            with manager.cuda_timer("job", target):
                pass
        return contexts.has_current()

    with ThreadPoolExecutor(1) as pool:
        assert not pool.submit(work).result()
    assert manager.get_timing("job").count == 2


@fake_only
def test_timing_another_gpu_makes_no_context_on_the_first():
    result = run_python("""
        import threading
        from cuda_tools import new_stream, runtime
        import fake_gpu
        from runtimemeasure import manager

        manager.enable()
        runtime.setDevice(1)
        stream = new_stream()

        def work():
            with manager.cuda_timer("named", stream), manager.cuda_timer("default"):
                pass

        (thread := threading.Thread(target=work)).start()
        thread.join()
        print([m.count for m in manager.report().values()], list(fake_gpu.contexts))
    """)
    assert result.stdout == "[1, 1] [1]\n", result.stderr


def test_timers_outlive_a_device_reset():
    result = run_python("""
        import os, cuda_tools
        from runtimemeasure import manager
        from runtimemeasure.backends.cuda.driver import call

        manager.enable()
        stream = cuda_tools.new_stream()
        with cuda_tools.capture(stream) as graph, manager.cuda_timer("captured"):
            cuda_tools.spin(0.01)
        cuda_tools.replay(graph, stream)
        for _ in manager.steps(range(9)):
            with manager.cuda_timer("before"):
                pass
        manager.report()
        manager.start_cuda_timer("across")
        call("cuDevicePrimaryCtxReset_v2", 0)
        manager.stop_cuda_timer("across")
        for _ in manager.steps(range(9)):
            with manager.cuda_timer("after"):
                pass
        print({m.name: (m.count, m.dropped) for m in manager.report().values()}, flush=True)
        os._exit(0)
    """)
    counts = {"captured": (1, 0), "before": (9, 0), "across": (0, 1), "after": (9, 0)}
    assert result.stdout == f"{counts}\n", result.stderr
    assert "context was reset" in result.stderr


def test_the_query_that_flushes_on_windows_leaves_a_capture_whole(manager, monkeypatch):
    monkeypatch.setattr(clocks, "MUST_QUERY", True)
    stream, other = new_stream(), new_stream()
    with gate(other), capture(stream) as graph:
        spin(0.01)
        with manager.cuda_timer("job", other):
            pass
        assert manager.get_timing("job", timeout=0).pending == 1
    replay(graph, stream)
    assert manager.get_timing("job").count == 1


def test_lags_tell_a_device_that_is_behind_from_one_that_was_waited_for(manager):
    stream = new_stream()

    def lags_of(name, waits):
        # Lags go unsampled until the clocks are lined up, which takes another second if the host was held up.
        for _ in range(100):
            for _ in range(9):
                with manager.cuda_timer(name, stream):
                    spin(20, stream)
                    if waits:
                        stream.synchronize()
            if (lags := manager.get_timing(name).lags).samples >= 8:
                break
        return lags

    lags_of("first", waits=True)
    behind, waited = lags_of("behind", waits=False), lags_of("waited for", waits=True)
    assert min(behind.behind_at_stop, waited.samples - waited.behind_at_stop) >= 5
    assert behind.kept_up == waited.kept_up == 0


def test_a_host_that_is_held_up_while_lining_up_the_clocks_places_no_run_before_its_start():
    result = run_python("""
        import time
        from cuda_tools import new_stream, spin
        from rigs import enabled_manager
        from runtimemeasure.backends.cuda import contexts

        def held_up(name, *arguments, call=contexts.call):
            time.sleep(0.005 * (name == "cuEventRecord"))
            return call(name, *arguments)

        contexts.call, manager, stream = held_up, enabled_manager(), new_stream()
        manager.configure(timeline=True)
        for _ in range(9):
            with manager.regular_timer("host"), manager.cuda_timer("kernel", stream):
                spin(1, stream)
            stream.synchronize()
        timeline = manager.report().timeline
        host, kernel = (
            timeline.slices["start_ms"][timeline.slices["path"] == timeline.paths.index(path)]
            for path in [("host",), ("host", "kernel")]
        )
        print((host - kernel).max())
    """)
    assert float(result.stdout) < 0.5, result.stderr


def test_a_fault_keeps_finished_runs_and_the_programs_own_exit():
    result = run_python("""
        import atexit, sys, time, warnings
        from cuda_tools import launch, new_stream, spin
        from runtimemeasure import manager
        from runtimemeasure.lifetimes import keep_forever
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
    assert "CUDA_ERROR_ILLEGAL_ADDRESS" in result.stderr
    assert "Traceback" not in result.stderr


def test_a_missing_driver_is_an_error_that_names_it():
    result = run_python("""
        import ctypes
        from runtimemeasure import manager
        ctypes.CDLL = lambda name, load=ctypes.CDLL: load("missing " + name)
        manager.enable()
        with manager.paused(), manager.cuda_timer("skipped"):
            pass
        manager.start_cuda_timer("job")
    """)
    assert "TimerError: Timer 'job'" in result.stderr
    assert "NVIDIA's driver" in result.stderr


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
    assert 500 * 4 <= calls["cuEventRecord"] < 500 * 4 + 20  # A few are anchors.
    assert calls["cuEventCreate"] < 100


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
    monkeypatch.setattr(contexts, "REALIGN_S", 0.001)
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
