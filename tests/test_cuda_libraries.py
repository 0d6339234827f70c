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


def test_first_use_inside_torch_cuda_graph_records_every_replay():
    result = run_python("""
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
            graph.replay()
        report = manager.report()
        print([m.count for m in report.values()], x[0].item(), report["sleep"].min_ms > 0.09)
    """)
    assert result.stdout == "[500, 500, 500] 501.0 True\n", result.stderr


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
