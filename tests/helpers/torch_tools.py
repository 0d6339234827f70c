"""PyTorch for the tests: on the GPU where there is one. Importing this skips a module without PyTorch."""

import functools
import importlib.util
import os
import warnings

import pytest

if not importlib.util.find_spec("torch") and not os.environ.get("RUNTIMEMEASURE_TEST_TORCH"):
    pytest.skip("needs PyTorch", allow_module_level=True)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import torch
    import torch._dynamo
    import torch.utils.checkpoint

nn, checkpoint = torch.nn, torch.utils.checkpoint.checkpoint
GPU = torch.cuda.is_available()
DEVICE, WORD, BACKEND = ("cuda", "cuda", "cuda") if GPU else ("cpu", "regular", "host")

# PyTorch's warnings about its own code are not ours to fail on.
torch_warnings = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning",
    "ignore::FutureWarning",
    "ignore:.*(cuBLAS|TensorFloat32|not a leaf Tensor):UserWarning",
)


def timer(manager, name=None):
    return getattr(manager, f"{WORD}_timer")(name)


def use_autograds_threads(monkeypatch):
    """Make backward passes on `DEVICE` run on a thread of autograd's. The CPU's only do 60 passes deep."""
    if GPU:
        return
    ours, plain = torch.autograd.Variable._execution_engine, torch._C._ImperativeEngine()

    def inside(depth, job):
        if not depth:
            return job()
        results = []
        with torch.enable_grad():
            y = torch.ones((), requires_grad=True) * 2
        y.register_hook(lambda gradient: results.append(inside(depth - 1, job)))
        plain.run_backward((y,), (torch.ones(()),), False, False, (), True, True)
        return results[0]

    class Engine(torch._C._ImperativeEngine):
        def run_backward(self, *args, **kwargs):
            depth = 61 if torch._C._current_graph_task_id() < 0 else 0
            return inside(depth, functools.partial(ours.run_backward, *args, **kwargs))

    monkeypatch.setattr(torch.autograd.Variable, "_execution_engine", Engine())


def rows_of(manager):
    """Each call path's figures."""
    return manager.report().tree


def table_of(manager):
    """For a failure's message."""
    return "\n" + "\n".join(
        f"{' > '.join(path)} [{row.backend}] count {row.count} calls {row.calls} dropped {row.dropped} "
        f"total {row.total_ms:.3f} median {row.median_ms:.3f} self {row.self_ms:.3f} host {row.host_ms:.3f}"
        for path, row in rows_of(manager).items()
    )


def counts_of(manager):
    return {" > ".join(path): row.count for path, row in rows_of(manager).items()}
