"""Unedited PyTorch, CuPy, Numba, Triton and JAX programs on a real GPU, against torch.profiler."""

import json
import shutil
import subprocess
import sys

import pytest
from cuda_tools import IS_FAKE
from subprocesses import run_python

from runtimemeasure import Report
from runtimemeasure.native import IS_COMPILED

if IS_FAKE or not IS_COMPILED:
    pytest.skip("needs a real GPU and the compiled build", allow_module_level=True)

WORK = {
    "gpt2": """
        import transformers
        model = transformers.GPT2LMHeadModel(transformers.GPT2Config(n_layer=4)).cuda()
        optimizer = torch.optim.AdamW(model.parameters())
        tokens = torch.randint(50_000, (8, 512), device="cuda")
        def work():
            loss = model(tokens, labels=tokens).loss
            with manager.regular_timer("backward"):
                loss.backward()
            optimizer.step()
            optimizer.zero_grad()
            loss.item()
    """,
    "cupy": """
        import cupy
        x = cupy.ones((4096, 4096), "complex64")
        def work():
            cupy.abs(cupy.fft.ifft2(cupy.fft.fft2(x) * x)).sum().get()
    """,
    "jax": """
        import jax
        x, function = jax.numpy.ones((4096, 4096)), jax.jit(lambda x: jax.numpy.tanh(x @ x) @ x)
        def work():
            function(x).block_until_ready()
    """,
}
COMPARISON = """
        def repeat():
            for _ in range(10):
                work()
            torch.cuda.synchronize()

        torch.ones(1, device="cuda")
        repeat()
        manager.enable()
        manager.configure(kernels=True)
        with manager.regular_timer("work"):
            repeat()
        report = manager.report(reset=True)
        print(report, file=sys.stderr)
        ours = [m for path, m in report.tree.items() if m.backend == "cuda" and path[0] == "work"]
        with torch.profiler.profile(activities=[torch.profiler.ProfilerActivity.CUDA]) as profile:
            repeat()
        theirs = [e for e in profile.events() if e.device_type.name == "CUDA" and not e.is_user_annotation]
        print(json.dumps({
            "counts": [sum(m.count for m in ours), len(theirs)],
            "ms": [sum(m.total_ms for m in ours), sum(e.device_time_total for e in theirs) / 1e3],
            "paths": [list(path) for path in report.tree],
            "notices": manager.report().notices,
        }))
"""


@pytest.mark.parametrize("library", WORK)
def test_counts_and_times_are_torch_profilers(library):
    head = "\n        import json, sys, torch\n        from runtimemeasure import manager"
    result = run_python(head + WORK[library] + COMPARISON, XLA_PYTHON_CLIENT_PREALLOCATE="false")
    assert result.returncode == 0, result.stderr
    found = json.loads(result.stdout)
    print(library, found["counts"], found["ms"], result.stderr)
    assert found["counts"][0] == found["counts"][1] > 0
    assert found["ms"][0] == pytest.approx(found["ms"][1], rel=0.02)
    assert "torch.profiler took" in found["notices"][0]
    assert {path[0] for path in found["paths"]} == {"work"}
    if library == "gpt2":
        assert len([path for path in found["paths"] if path[1:2] == ["backward"]]) > 10
        assert ["work", "wait:stream_synchronize"] in found["paths"]


def test_a_timer_around_a_jax_function_reads_its_work_by_default():
    result = run_python(
        """
        import time, jax
        from runtimemeasure import manager

        manager.enable()
        x, function = jax.numpy.ones((8192, 8192)), jax.jit(lambda x: (x @ x) @ x @ x)
        function(x).block_until_ready()
        for _ in range(9):
            with manager.regular_timer("waited"):
                with manager.cuda_timer("jit"):
                    y = function(x)
                y.block_until_ready()
        report = manager.report()
        print(list(report), report["jit"].median_ms / report["waited"].median_ms)
        """,
        XLA_PYTHON_CLIENT_PREALLOCATE="false",
    )
    names, _, ratio = result.stdout.rpartition(" ")
    assert names == "['waited', 'jit']", result.stderr
    assert 0.85 < float(ratio) <= 1


def run_unedited(program, folder, *under):
    (folder / "program.py").write_text(
        f"import faulthandler\nfaulthandler.dump_traceback_later(30, exit=True)\n{program}"
    )
    command = [*under, sys.executable, "-m", "runtimemeasure", "run", "-o", "out.json", "program.py"]
    with open(folder / "errors", "w") as errors:  # A pipe would wait for a child that hangs.
        status = subprocess.run(command, cwd=folder, stdout=errors, stderr=errors, timeout=60).returncode
    assert status == 0, (folder / "errors").read_text()
    return Report.load(folder / "out.json")


def test_run_sees_a_child_that_was_forked_before_cuda_began(tmp_path):
    program = """
import multiprocessing, torch

def child():
    torch.ones(8, device="cuda").exp().sum().item()

process = multiprocessing.get_context("fork").Process(target=child, daemon=True)
process.start()
process.join(20)
assert process.exitcode == 0
torch.ones(8, device="cuda").log().sum().item()
data = torch.utils.data.DataLoader(range(4), num_workers=2, multiprocessing_context="fork")
assert sum(batch.cuda().item() for batch in data) == 6
"""
    assert any("log" in name for name in run_unedited(program, tmp_path))
    assert any("exp" in name for child in tmp_path.glob("out.*.json") for name in Report.load(child))


@pytest.mark.parametrize(("library", "place"), [("torch", ", device='cuda'"), ("cupy", "")])
def test_run_sees_an_unedited_subprocess(tmp_path, library, place):
    child = f"import {library} as x; float(x.exp(x.ones(8{place})).sum())"
    run_unedited(
        f"import subprocess, sys; subprocess.run([sys.executable, '-c', {child!r}], check=True)", tmp_path
    )
    assert any("exp" in name for child in tmp_path.glob("out.pid*.json") for name in Report.load(child))
    assert "TimerWarning" not in (tmp_path / "errors").read_text()


def test_run_sees_numba_and_triton(tmp_path):
    program = """
import torch, triton, triton.language as tl
import numpy
numpy.row_stack = numpy.vstack  # Numba's CUDA target still asks for it.
from numba import cuda

@triton.jit
def by_triton(x):
    tl.store(x, 2.0)

@cuda.jit
def by_numba(x):
    x[1] = 3.0

x = torch.ones(8, device="cuda")
for _ in range(3):
    by_triton[(1,)](x)
    by_numba[1, 1](x)
"""
    report = run_unedited(program, tmp_path)
    assert [m.count for name, m in report.items() if "by_triton" in name or "by_numba" in name] == [3, 3], (
        report
    )


@pytest.mark.parametrize("imported_first", ["torch", "triton.profiler"])
def test_run_gives_way_to_proton(tmp_path, imported_first):
    program = f"""
import {imported_first}, torch
x = torch.ones(8, device="cuda")
x.log().sum().item()
import triton.profiler as proton
proton.start("profile")
x.exp().sum().item()
proton.finalize()
"""
    report = run_unedited(program, tmp_path)
    assert "Proton took" in report.notices[0]
    assert any("log" in name for name in report)
    assert "exp" in (tmp_path / "profile.hatchet").read_text()


def test_a_proton_that_is_running_keeps_its_kernels(tmp_path):
    result = run_python(f"""
        import torch, triton.profiler as proton
        from runtimemeasure import manager
        proton.start({str(tmp_path / "profile")!r})
        manager.configure(kernels=True)
        torch.ones(8, device="cuda").exp().sum().item()
        proton.finalize()
        print(*manager.report().notices)
    """)
    assert "Proton is running" in result.stdout, result.stderr
    assert "exp" in (tmp_path / "profile.hatchet").read_text()


def test_run_gives_way_to_the_profiler_of_jax(tmp_path):
    program = """
import os
os.environ["XLA_PYTHON_CLIENT_PREALLOCATE"] = "false"
import jax
x = jax.numpy.ones((64, 64))
jax.numpy.exp(x).block_until_ready()
with jax.profiler.trace("trace"):
    jax.numpy.tanh(x).block_until_ready()
"""
    report = run_unedited(program, tmp_path)
    assert "JAX's profiler took" in report.notices[0]
    assert any("exp" in name for name in report)
    (trace,) = tmp_path.glob("trace/**/*.xplane.pb")
    assert b"Stream #" in trace.read_bytes()


@pytest.mark.skipif(not shutil.which("ncu"), reason="needs Nsight Compute")
def test_run_gives_way_to_nsight(tmp_path):
    program = """
import cupy
from runtimemeasure import manager
with manager.cuda_timer("own"):
    cupy.ones(8)
"""
    report = run_unedited(program, tmp_path, "ncu", "--clock-control", "none", "--section", "LaunchStats")
    assert "Nsight" in report.notices[0]
    assert report["own"].count == 1
    assert "cupy_fill" in (tmp_path / "errors").read_text()
