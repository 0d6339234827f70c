"""PyTorch, Numba and cuda.core themselves, on a real GPU."""

import pytest
from cuda_tools import IS_FAKE, Stream, runtime, spin
from subprocesses import run_python

if IS_FAKE:
    pytest.skip("needs a real GPU", allow_module_level=True)

torch = pytest.importorskip("torch")
pytestmark = pytest.mark.filterwarnings("ignore::DeprecationWarning")


def numba_stream():
    return pytest.importorskip("numba.cuda").stream()


def core_stream():
    device = pytest.importorskip("cuda.core").Device(0)
    device.set_current()
    return device.create_stream()


def test_a_generic_torch_stream_is_timed(manager):
    stream = torch.Stream(device="cuda")
    with manager.cuda_timer("job", stream), stream:
        torch.cuda._sleep(50_000_000)
    assert manager.get_timing("job").total_ms > 10


def test_timers_go_on_after_numba_closes_its_context():
    pytest.importorskip("numba.cuda")
    result = run_python("""
        import numpy as np
        from numba import cuda
        from runtimemeasure import manager

        manager.enable()
        for name in ("before", "after"):
            with manager.cuda_timer(name):
                cuda.to_device(np.ones(9)).copy_to_host()
            manager.report()
            cuda.close()
        print([m.count for m in manager.report().values()])
    """)
    assert (result.returncode, result.stdout) == (0, "[1, 1]\n"), result.stderr


def test_a_context_of_the_programs_own_has_its_own_events_and_may_be_destroyed():
    result = run_python("""
        from runtimemeasure import manager
        from runtimemeasure.backends.cuda.driver import call, make

        manager.enable()
        with manager.cuda_timer("primary"):
            pass
        for _ in range(3):
            context = make("cuCtxCreate_v2", 0, 0)
            with manager.cuda_timer("own", make("cuStreamCreate", 1)):
                pass
            manager.report()
            manager.start_cuda_timer("across")
            call("cuCtxDestroy_v2", context)
            manager.stop_cuda_timer("across")
        print([(m.count, m.dropped) for m in manager.report().values()])
    """)
    assert (result.returncode, result.stdout) == (0, "[(1, 0), (3, 0), (0, 3)]\n"), result.stderr


@pytest.mark.parametrize("make", [torch.cuda.Stream, torch.cuda.default_stream, numba_stream, core_stream])
def test_a_librarys_stream_is_timed(manager, make):
    stream = make()
    with manager.cuda_timer("job", stream):
        spin(20, Stream.from_external(stream))
    assert manager.get_timing("job").total_ms >= 19.9


def test_the_default_follows_torch_cuda_stream(manager):
    start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
    with torch.cuda.stream(torch.cuda.Stream()), manager.cuda_timer("job"):
        start.record()
        torch.cuda._sleep(50_000_000)
        stop.record()
    total_ms = manager.get_timing("job").total_ms
    assert total_ms >= start.elapsed_time(stop) > 10
    assert runtime.getDevice() == 0


def test_first_use_inside_torch_cuda_graph_needs_no_cupy_and_records_every_replay():
    result = run_python("""
        import sys
        sys.modules["cupy"] = None
        import torch
        from runtimemeasure import manager

        manager.enable()
        x = torch.ones(1 << 20, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph), manager.cuda_timer("model"), manager.cuda_timer("add") as stage:
            x += 1
            stage.next("sleep")
            torch.cuda._sleep(200_000)
        for _ in range(500):
            with manager.cuda_timer("decode"):
                graph.replay()
        report = manager.report()
        assert report.tree["decode", "model", "sleep"].count == 500
        print([m.count for m in report.values()], x[0].item(), report["sleep"].min_ms > 0.09)
    """)
    assert result.stdout == "[500, 500, 500, 500] 501.0 True\n", result.stderr


def test_a_pytorch_fault_comes_through_unchanged():
    result = run_python("""
        import atexit, torch
        from runtimemeasure import manager

        manager.enable()
        atexit.register(lambda: print(manager.get_timing("bad").dropped))
        x = torch.ones(4, device="cuda")
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph), manager.cuda_timer("captured"):
            x += 1
        del graph
        with manager.cuda_timer("bad"):
            x[torch.tensor([99], device="cuda")].item()
    """)
    assert (result.returncode, result.stdout) == (1, "1\n"), result.stderr
    assert "device-side assert" in result.stderr
    assert "During handling" not in result.stderr
    assert "Exception ignored" not in result.stderr
