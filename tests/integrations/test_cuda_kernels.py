"""Every CUDA command under the timer open at its launch. Without a GPU, the records are generated."""

import ctypes
import math
import sys
import threading
import time
import types

import pytest
from cuda_tools import IS_FAKE, capture, gate, new_stream, replay, spin
from subprocesses import run_python

from runtimemeasure import TimerWarning
from runtimemeasure.backends.cuda.driver import call, make
from runtimemeasure.backends.cupti.library import Library
from runtimemeasure.backends.cupti.naming import short_name
from runtimemeasure.native import IS_COMPILED
from runtimemeasure.recording.commands import UNTIMED_THREAD

compiled_only = pytest.mark.skipif(not IS_COMPILED, reason="CUPTI's callbacks must be compiled")
fake_only = pytest.mark.skipif(not IS_FAKE, reason="needs the fake CUPTI")
SPIN = "kernel:spin"


@pytest.fixture
def stream():
    return new_stream()


@pytest.fixture(params=["alone", "after another profiler"])
def seeing(manager, stream, request, monkeypatch):
    if not IS_COMPILED:
        pytest.skip("CUPTI's callbacks must be compiled")
    if request.param != "alone":
        status_of = Library.status_of
        monkeypatch.setattr(Library, "status_of", lambda *a: 39 if a[1] == "Subscribe" else status_of(*a))
    manager.configure(kernels=True)
    with manager.paused(), manager.cuda_timer("unused", stream):  # The first marker allocates.
        pass
    yield manager
    manager.configure(kernels=False)


def spins(manager):
    return {path[:-1]: m.count for path, m in manager.report().tree.items() if path[-1] == SPIN}


def test_kernels_land_under_the_timer_open_at_their_launch_however_late_they_run(seeing, stream):
    with gate(stream):
        spin(0.1, stream)
        for _ in range(21):
            with seeing.regular_timer("host"):
                spin(0.01, stream)
                with seeing.cuda_timer("device", stream) as stage:
                    spin(0.1, stream)
                    stage.next("empty")
    assert spins(seeing) == {(): 1, ("host",): 21, ("host", "device"): 21}
    tree = seeing.report().tree
    assert tree["host", "device", SPIN].median_ms == pytest.approx(0.1, abs=0.002)
    assert tree["host", "device"].self_ms == tree["host", "device"].total_ms
    assert tree["host", "empty"].busy_ms == 0
    own_ms = tree["host", SPIN].total_ms + tree["host", "device", SPIN].total_ms
    assert tree["host"].busy_ms == pytest.approx(own_ms, rel=0.01)


def test_many_buffers_of_kernels_are_all_counted(seeing, stream):
    for name in "abab":
        with seeing.regular_timer(name):
            for _ in range(1500):
                spin(0, stream)
    assert spins(seeing) == {("a",): 3000, ("b",): 3000}


def test_busy_time_counts_overlapping_kernels_once(seeing, stream):
    other = new_stream()
    with gate(stream), gate(other), seeing.regular_timer("both"):
        spin(50, stream)
        spin(50, other)
    assert 49.9 < seeing.get_timing("both").busy_ms < 80


def test_copies_fills_and_waits_have_rows(seeing, stream):
    address, host = make("cuMemAlloc_v2", 4096), ctypes.create_string_buffer(4096)
    with seeing.regular_timer("io"):
        call("cuMemcpyHtoDAsync_v2", address, host, 4096, stream.ptr)
        call("cuMemsetD32Async", address, 7, 256, stream.ptr)
        call("cuMemcpyDtoHAsync_v2", host, address, 64, stream.ptr)
    with seeing.regular_timer("blocked"):
        spin(200, stream)
        stream.synchronize()
    tree = seeing.report().tree
    sizes = {path[1]: m.quantity for path, m in tree.items() if path[0] == "io" and "copy:" in path[-1]}
    assert sizes == {"copy:to_device": 4096, "copy:fill": 1024, "copy:to_host": 64}
    if seeing.report().notices:
        assert "waits are not listed" in seeing.report().notices[0]
        return
    wait = tree["blocked", "wait:stream_synchronize"]
    assert (wait.count, wait.backend) == (1, "host")
    assert 50 < wait.total_ms <= tree["blocked"].total_ms == tree["blocked"].self_ms


def test_kernels_in_a_graph_are_under_its_launch_and_ours_are_left_out(seeing, stream):
    with capture(stream) as graph, seeing.cuda_timer("captured"):
        spin(0.01)
        time.sleep(0.3)  # The background thread reads meanwhile.
        spin(0.01)
    with seeing.regular_timer("decode"):
        replay(graph, stream, 30)
    assert spins(seeing) == {("decode",): 60}
    assert [name for name in seeing.report() if name.startswith("kernel:")] == [SPIN]


def test_kernels_obey_pauses_disable_and_reset(seeing, stream):
    def launch(times):
        for _ in range(times):
            spin(0, stream)

    with gate(stream):
        launch(32)
        seeing.reset()
        launch(1)
        with seeing.paused():
            launch(2)
        launch(4)
        seeing.disable()
        launch(8)
        seeing.enable()
        launch(16)
    assert spins(seeing) == {(): 21}


def test_kernels_obey_steps(seeing, stream):
    seeing.configure(warmup_steps=1)
    for _ in seeing.steps(range(41), every=4):
        spin(0.1, stream)
        spin(0.1, stream)
    timing = seeing.report()[SPIN]
    assert (timing.count, timing.warmup_count, timing.per_step.count) == (20, 2, 10)
    assert timing.per_step.median_ms == pytest.approx(0.2, abs=0.005)


def in_thread(work, name=b"plain"):
    def named():
        ctypes.CDLL(None).prctl(15, name)
        work()
        done.set()
        finish.wait()

    done, finish = threading.Event(), threading.Event()
    threading.Thread(target=named, daemon=True).start()
    done.wait()
    return finish


def test_each_threads_kernels_go_under_its_own_timers_and_autograds_under_its_callers(seeing, stream):
    def timed():
        with seeing.regular_timer("theirs"):
            spin(0, stream)

    with seeing.regular_timer("ours"):
        threads = [in_thread(timed), in_thread(lambda: spin(0, stream))]
        threads.append(in_thread(lambda: (spin(0, stream), spin(0, stream)), b"pt_autograd_0"))
    assert spins(seeing) == {(): 1, ("theirs",): 1, ("ours",): 2}
    assert [notice for notice in seeing.report().notices if "thread" in notice] == [UNTIMED_THREAD]
    assert math.isnan(seeing.get_timing("ours").busy_ms)
    for finish in threads:
        finish.set()


def test_a_parent_that_is_uncertain_is_not_guessed(seeing, stream):
    with seeing.regular_timer("ours"):
        threads = [in_thread(lambda: (spin(0, stream), seeing.start_regular_timer("theirs")))]
        threads.append(in_thread(lambda: spin(0, stream), b"pt_autograd_0"))
        seeing.stop_regular_timer("theirs")
    assert spins(seeing) == {(): 2}
    assert any("several threads" in notice for notice in seeing.report().notices)
    for finish in threads:
        finish.set()


def test_a_timer_with_no_stream_follows_commands_that_all_went_elsewhere(seeing, stream):
    with gate(stream), seeing.cuda_timer("elsewhere"):
        spin(5, stream)
        spin(5, stream)
    with seeing.cuda_timer("named", new_stream()):
        spin(300, stream)
    assert seeing.get_timing("elsewhere").total_ms == pytest.approx(10, rel=0.02)
    assert seeing.get_timing("named").total_ms < 250


def test_beside_jax_that_is_the_default_or_the_runs_are_dropped(manager, stream, monkeypatch):
    monkeypatch.setitem(sys.modules, "jax._src.xla_bridge", types.SimpleNamespace(_backends={"cuda": None}))
    with gate(stream), manager.cuda_timer("jit"):
        spin(14, stream)
    if IS_COMPILED:
        assert {name: m.total_ms for name, m in manager.report().items()} == pytest.approx(
            {"jit": 14}, rel=0.02
        )
        manager.configure(kernels=True)
        manager.configure(kernels=False)
    else:
        with pytest.warns(TimerWarning, match="JAX.*compiled build"):
            assert manager.get_timing("jit").dropped == 1


def test_records_are_read_while_no_timer_is_called(seeing, stream):
    spin(0, stream)
    stream.synchronize()
    deadline = time.monotonic() + 20
    while not seeing._collector.book.ledgers and time.monotonic() < deadline:
        time.sleep(0.01)
    assert seeing._collector.book.ledgers


def test_it_can_be_turned_off_and_on(seeing, stream):
    for on in (True, False, True):
        seeing.configure(kernels=on)
        with seeing.regular_timer(str(on)):
            spin(0, stream)
    assert spins(seeing) == {("True",): 2}
    assert math.isnan(seeing.get_timing("False").busy_ms)


@fake_only
def test_it_gives_way_to_a_profiler_and_says_so(manager, stream, monkeypatch):
    import fake_cupti

    def prepare():
        return set(fake_cupti.enabled), "subscriber" in fake_cupti.callbacks

    profiler = types.ModuleType("profiler")
    profiler._prepare_profiler, profiler._is_profiler_enabled = prepare, False
    monkeypatch.setitem(sys.modules, "torch.autograd.profiler", profiler)
    manager.configure(kernels=True)
    spin(0, stream)
    assert profiler._prepare_profiler() == (set(), False)
    with manager.cuda_timer("after", stream):
        spin(0, stream)
    report = manager.report()
    manager.configure(kernels=False)
    assert (spins(manager), report["after"].count) == ({(): 1} if IS_COMPILED else {}, 1)
    assert math.isnan(report["after"].busy_ms)
    assert ("torch.profiler took" if IS_COMPILED else "compiled build") in report.notices[0]
    assert profiler._prepare_profiler is prepare


@compiled_only
@fake_only
@pytest.mark.parametrize(
    ("before", "notice"),
    [
        ("manager.configure(kernels=True); import triton.profiler.profile", "Proton took"),
        ("import triton.profiler.profile; manager.configure(kernels=True)", "Proton took"),
        ("manager.configure(kernels=True); manager.configure(kernels=False)", ""),
    ],
)
def test_proton_starts_with_our_copy_of_cupti(tmp_path, before, notice):
    (package := tmp_path / "triton" / "profiler").mkdir(parents=True)
    (package.parent / "__init__.py").touch()
    (package / "profile.py").write_text(
        "import os, types\n"
        "flags = types.SimpleNamespace(profiling_on=False)\n"
        "find = lambda: os.readlink(os.environ['TRITON_CUPTI_LIB_PATH'] + '/libcupti.so')\n"
        "libproton = types.SimpleNamespace(start=find)\n"
    )
    result = run_python(
        f"""
        import os, sys, cuda_tools, fake_cupti
        from runtimemeasure import manager
        sys.path.insert(0, {str(tmp_path)!r})
        manager.enable()
        {before}
        from triton.profiler.profile import libproton
        print("libcupti.so.1" in libproton.start(), os.environ["TRITON_CUPTI_LIB_PATH"])
        print(fake_cupti.enabled, "subscriber" in fake_cupti.callbacks, *manager.report().notices)
        """,
        TRITON_CUPTI_LIB_PATH="theirs",
    )
    assert result.stdout.startswith("True theirs\nset() False"), result.stderr
    assert notice in result.stdout


@compiled_only
@fake_only
def test_lost_records_are_counted(seeing, stream):
    import fake_cupti

    with seeing.regular_timer("a"):
        fake_cupti.dropped = 7
        spin(0, stream)
    with pytest.warns(TimerWarning, match="faster than"):
        report = seeing.report()
    assert (sum(m.dropped for m in report.values()), math.isnan(report["a"].busy_ms)) == (7, True)


@compiled_only
@fake_only
@pytest.mark.parametrize(
    ("fault", "cause"),
    [
        ("fake_cupti.version = 140_000", "version is 140000"),
        ("fake_driver.libraries.pop('libcupti'); library._candidates = list", "install nvidia-cuda-cupti"),
        ("os.environ['CUDA_INJECTION64_PATH'] = 'x'", "Nsight"),
        ("os.environ['NV_NSIGHT_INJECTION_PORT_BASE'] = '49152'", "Nsight"),
    ],
)
def test_without_cupti_the_report_says_why_and_timers_work(fault, cause):
    result = run_python(f"""
        import os, cuda_tools, fake_cupti, fake_driver
        from runtimemeasure import manager
        from runtimemeasure.backends.cupti import library
        {fault}
        manager.enable()
        manager.configure(kernels=True)
        with manager.cuda_timer("a"):
            cuda_tools.spin(1)
        print([m.count for m in manager.report().values()], *manager.report().notices)
    """)
    assert result.stdout.startswith("[1] CUDA commands went unseen because"), result.stderr
    assert cause in result.stdout


@compiled_only
@pytest.mark.parametrize("has_graph", [False, True])
def test_turning_it_off_detaches_unless_that_would_break_a_graph(has_graph):
    result = run_python(f"""
        from cuda_tools import capture, new_stream, replay, spin
        from runtimemeasure import manager
        from runtimemeasure.backends.cupti import library

        manager.enable()
        stream = new_stream()
        for _ in range(2):
            manager.configure(kernels=True)
            spin(1, stream)
            if {has_graph}:
                graph = None
                with capture(stream) as graph:
                    spin(1)
                replay(graph, stream)
            manager.configure(kernels=False)
            replay(graph, stream, 3) if {has_graph} else spin(1, stream)
            stream.synchronize()
        print(manager.get_timing("kernel:spin").count, "Finalize" in library.load()._functions)
    """)
    assert (result.returncode, result.stdout) == (0, "4 False\n" if has_graph else "2 True\n"), result.stderr


@compiled_only
def test_a_read_after_a_fault_returns():
    result = run_python("""
        import os, cuda_tools
        from runtimemeasure import manager

        manager.enable()
        stream = cuda_tools.new_stream()
        manager.configure(kernels=True)
        with manager.cuda_timer("bad", stream):
            cuda_tools.launch("crash", stream)
        print(manager.get_timing("bad", timeout=None).dropped, flush=True)
        os._exit(0)
    """)
    assert result.stdout == "1\n", result.stderr


@pytest.mark.parametrize(
    ("symbol", "name"),
    [
        ("cupy_add__float32_float32_float32", "cupy_add__float32_float32_float32"),
        ("_Z6kernelPf", "kernel"),
        ("_ZN2at4cuda12_GLOBAL__N_111spin_kernelEl", "spin_kernel"),
        (
            "_ZN2at6native29vectorized_elementwise_kernelILi4ENS0_15CUDAFunctor_addIfEESt5arrayIPcLm3EEEEviT0_T1_",
            "vectorized_elementwise_kernel<CUDAFunctor_add>",
        ),
        ("_ZN8__main__8by_numbaB2v1B4cw51Ei", "by_numba"),
        ("_Zbroken", "_Zbroken"),
    ],
)
def test_names_are_what_a_person_would_say(symbol, name):
    assert short_name(symbol.encode()) == name
