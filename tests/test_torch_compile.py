"""Timers around and inside torch.compile: on the GPU where there is one, else on the host."""

import importlib.util
import json
import os

import pytest
from subprocesses import run_python

if not importlib.util.find_spec("torch") and not os.environ.get("RUNTIMEMEASURE_TEST_TORCH"):
    pytest.skip("needs PyTorch", allow_module_level=True)

PROGRAM = """
import json, sys, time
from runtimemeasure import manager
assert "torch" not in sys.modules
import torch

gpu = torch.cuda.is_available()
word, x = ("cuda", torch.zeros(4, device="cuda")) if gpu else ("regular", torch.zeros(4))
start, stop, scope = (getattr(manager, f"{verb}{word}_timer") for verb in ("start_", "stop_", ""))

@torch.library.custom_op("test::slow", mutates_args=())
def slow(x: torch.Tensor, ms: int) -> torch.Tensor:
    torch.cuda._sleep(ms * 2_000_000) if gpu else time.sleep(ms / 1e3)
    return x + 1

slow.register_fake(lambda x, ms: torch.empty_like(x))
middle = scope("decorator")(lambda x: slow(x, 2))

def pair(x):
    x = slow(x, 30)
    start("pair")
    x = slow(x, 2)
    stop("pair")
    return slow(x, 30)

def block(x):
    with scope("before") as stage:
        x = slow(x, 30)
        stage.next("block")
        x = slow(x, 2)
    return slow(x, 30)

def compiled(function, **options):
    return torch.compile(function, backend="inductor" if gpu else "aot_eager", **options)

assert compiled(pair, fullgraph=True)(x)[0] == 3  # Never enabled: no graph break.
manager.enable()
whole = compiled(lambda x: slow(x, 2) + 2, fullgraph=True, **({"mode": "reduce-overhead"} if gpu else {}))
inside = [compiled(function) for function in (pair, block, lambda x: slow(middle(slow(x, 30)), 30))]
for _ in range(7):
    with scope("around"):
        y = whole(x)
    assert [y[0], *(function(x)[0] for function in inside)] == [3] * 4
print(json.dumps({m.name: [m.count, m.dropped, m.median_ms] for m in manager.report().values()}))
"""


def test_timers_around_and_inside_a_compiled_function_time_just_their_own_work():
    result = run_python(PROGRAM)
    assert result.returncode == 0, result.stderr
    timers = json.loads(result.stdout)
    for name in ("around", "pair", "block", "decorator"):
        count, dropped, median_ms = timers[name]
        assert (count, dropped) == (7, 0)
        assert 1.9 < median_ms < 29
