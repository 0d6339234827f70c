"""`watch` on real models, in the example and in the docs' recipes."""

import copy
import importlib.util
import re
import statistics
from pathlib import Path

import pytest
from subprocesses import run_python
from torch_tools import BACKEND, DEVICE, GPU, rows_of, table_of, timer, torch

from runtimemeasure.pytorch import watch

pytestmark = pytest.mark.filterwarnings("ignore", "error::runtimemeasure.TimerWarning")
ROOT = Path(__file__).parents[2]


def encoder():
    width, shape = (1024, (16, 512)) if GPU else (256, (4, 96))
    layers = [torch.nn.TransformerEncoderLayer(width, 4, 4 * width, batch_first=True) for _ in range(4)]
    x = torch.randn(*shape, width)
    return torch.nn.Sequential(*layers), lambda model: model(x).square().mean(), 1


def gpt2(reentrant=None):
    transformers = pytest.importorskip("transformers")
    sizes = {} if GPU else {"n_layer": 4, "n_embd": 192, "vocab_size": 256}
    config = transformers.GPT2Config(use_cache=False, attn_implementation="eager", **sizes)
    model = transformers.GPT2LMHeadModel(config)
    if reentrant is not None:
        model.gradient_checkpointing_enable({"use_reentrant": reentrant})
    tokens = torch.randint(256, (4, 512) if GPU else (2, 64))
    return model, lambda model: model(tokens, labels=tokens).loss, 2


def resnet():
    model = pytest.importorskip("torchvision").models.resnet18()
    images = torch.randn((256, 3, 224, 224) if GPU else (2, 3, 64, 64))
    return model, lambda model: model(images).square().mean(), 2


MODELS = {
    "encoder": encoder,
    "GPT-2": gpt2,
    "GPT-2, checkpointed": lambda: gpt2(False),
    "GPT-2, reentrant": lambda: gpt2(True),
    "ResNet": resnet,
}


def step(model, loss_of, manager):
    torch.manual_seed(0)
    model.zero_grad()
    # The other attention kernels add up their gradients in no fixed order.
    with torch.nn.attention.sdpa_kernel(torch.nn.attention.SDPBackend.MATH):
        loss = loss_of(model)
        with timer(manager, "backward"):
            loss.backward()
    return [loss, *(parameter.grad for parameter in model.parameters())]


@pytest.mark.parametrize("name", MODELS)
def test_results_are_identical_and_the_layers_add_up_to_the_backward_pass(manager, monkeypatch, name):
    monkeypatch.setattr(torch.backends.cudnn, "deterministic", True)
    with torch.device(DEVICE):
        model, loss_of, depth = MODELS[name]()
    expected = step(copy.deepcopy(model.train()), loss_of, manager)
    watch(model, depth=depth, manager=manager)
    shares = []
    for _ in range(5 if GPU else 15):
        manager.reset()
        torch.testing.assert_close(step(model, loss_of, manager), expected, rtol=0, atol=0)
        rows = rows_of(manager)
        parents = {path[:-1] for path in rows}
        layers = [row for path, row in rows.items() if path[0] == "backward" and path not in parents]
        shares.append(sum(row.total_ms for row in layers) / rows["backward"].total_ms)

    table, root = table_of(manager), type(model).__name__
    print(f"{name}: the layers' share of the backward pass: {shares}")
    assert {path[0] for path in rows} == {root, "backward"}, table
    assert {(row.count, row.dropped, row.backend) for row in rows.values()} == {(1, 0, BACKEND)}, table
    backward = {
        tuple(part.removesuffix(" backward") for part in path[1:]) for path in rows if path[0] != root
    }
    assert backward - {()} == {path for path in rows if path[0] == root}, table
    # Where other programs share the CPU, the gaps between layers can be of any length.
    assert 0.9 <= (statistics.median if GPU else max)(shares) <= 1.0001, f"{shares}{table}"


def test_the_example_times_every_layer_of_every_step():
    result = run_python(
        f"import runpy; runpy.run_path({str(ROOT / 'examples/transformer.py')!r}, None, '__main__')"
    )
    assert result.returncode == 0, result.stderr
    layers = ["embed", "layers.0", "layers.1", "layers.2", "head"]
    backward = [f"{name} backward" for name in ["Transformer", *layers[::-1]]]
    names = ["forward", "Transformer", *layers, "backward", *backward, "optimizer"]
    rows = re.findall(r"^ *(\w[\w. ]*?) +(?:(?:host|cuda) +)?50 ", result.stdout, re.MULTILINE)
    assert [name for name in rows if name in names] == names, result.stdout
    assert "TimerWarning" not in result.stderr


def test_the_samples_and_recipes_in_the_docs_run(tmp_path):
    page = (ROOT / "docs/pytorch.md").read_text()
    needs = {"lightning": ["lightning"], "transformers": ["transformers", "accelerate"]}
    absent = [name for name, packages in needs.items() if not all(map(importlib.util.find_spec, packages))]
    samples = re.findall(r"^```python\n(.*?)^```", page, re.DOTALL | re.MULTILINE)
    code = "\n".join(sample for sample in samples if not any(f"import {name}" in sample for name in absent))
    result = run_python(f"import os\nos.chdir({str(tmp_path)!r})\n{code}", HF_HUB_OFFLINE="1")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "TimerWarning" not in result.stderr
    if absent:
        pytest.skip(f"ran all but the recipes for {' and '.join(absent)}")
