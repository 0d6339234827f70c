"""What `watch` adds to a GPT-2 training step, and timers to a compiled model: python -m benchmarks.watch

Without a GPU, a tiny GPT-2 stands in, and the hooks read the host's clock in place of events.
"""

import copy
import time
import warnings

import torch
import transformers
from torch import nn

from benchmarks.harness import compare, enabled_manager, read, target
from runtimemeasure.pytorch import watch

GPU = torch.cuda.is_available()
DEVICE = "cuda" if GPU else "cpu"
finish = torch.cuda.synchronize if GPU else lambda: None


def gpt2():
    sizes = {} if GPU else {"n_embd": 8, "n_head": 2, "vocab_size": 64, "bos_token_id": 0, "eos_token_id": 0}
    with torch.device(DEVICE):
        return transformers.GPT2LMHeadModel(transformers.GPT2Config(use_cache=False, **sizes)).train()


def twin(model):
    """Other modules on the same weights."""
    return copy.deepcopy(model, {id(parameter): parameter for parameter in model.parameters()})


def training(model, tokens, then=lambda: None):
    def steps(count):
        for _ in range(count):
            with torch.autocast(DEVICE, torch.bfloat16, enabled=GPU):
                loss = model(tokens, labels=tokens).loss
            loss.backward()
            model.zero_grad()
        finish()
        then()

    return steps


def with_hooks(model, names):
    """The usual way: four hooks on each module, each with a fresh event. Returns the call that reads them."""
    pairs = []

    def mark():
        if not GPU:
            return time.perf_counter()
        event = torch.cuda.Event(enable_timing=True)
        event.record()
        return event

    def hooks():
        starts = []
        return lambda *_: starts.append(mark()), lambda *_: pairs.append((starts.pop(), mark()))

    for name, module in model.named_modules():
        if not name or name in names:
            start, stop = hooks()
            module.register_forward_pre_hook(start)
            module.register_forward_hook(stop)
            start, stop = hooks()
            module.register_full_backward_pre_hook(start)
            module.register_full_backward_hook(stop)

    def read_pairs():
        while pairs:
            start, stop = pairs.pop()
            _ = start.elapsed_time(stop) if GPU else stop - start

    return read_pairs


def watched(model, tokens, depth):
    """Training steps under `watch`, their manager, and the names of their timers."""
    model, manager = twin(model), enabled_manager()
    watch(model, depth=depth, manager=manager)
    steps = training(model, tokens)
    steps(1)
    return steps, manager, set(manager.report(reset=True))


def host_bound(model, depth, title, rounds):
    tokens = torch.randint(64, (1, 32 if GPU else 4), device=DEVICE)
    ours, manager, names = watched(model, tokens, depth)
    hooked = twin(model)
    modules = sum(not name.endswith(" backward") for name in names)
    theirs, added, _ = compare(
        f"Host-bound GPT-2 step, {title} ({modules} modules)",
        training(model, tokens),
        {
            "full backward hooks and fresh events": training(hooked, tokens, with_hooks(hooked, names)),
            "runtimemeasure, watch": ours,
        },
        count=1,
        rounds=rounds,
        final_reads={"runtimemeasure, watch": lambda: read(manager, "transformer.h.0 backward", rounds + 1)},
    ).values()
    target("watch / hooks", added / theirs, 1 / 2)


def device_bound(model, rounds=20, count=2):
    tokens = torch.randint(64, (16, 1024), device=DEVICE)
    ours, manager, _ = watched(model, tokens, 2)
    runs = count * (rounds + 1)
    added, untimed = compare(
        "Device-bound GPT-2 step, 16 x 1024 tokens",
        training(model, tokens),
        {"runtimemeasure, watch": ours},
        count=count,
        rounds=rounds,
        final_reads={"runtimemeasure, watch": lambda: read(manager, "transformer.h.0 backward", runs)},
    ).values()
    target("watch, in percent of the step", 100 * added / untimed, 1)


def compiled():
    manager = enabled_manager()
    timer = manager.cuda_timer if GPU else manager.regular_timer
    layers = [nn.Linear(256, 256, device=DEVICE) for _ in range(12)]
    x = torch.randn(8, 256, device=DEVICE)

    def plain(x):
        for layer in layers:
            x = layer(x).relu()
        return x

    def plain_again(x):
        for layer in layers:
            x = layer(x).relu()
        return x

    def timed(x):
        for index, layer in enumerate(layers):
            with timer(f"layer {index}"):
                x = layer(x).relu()
        return x

    def passes(function):
        options = {"mode": "reduce-overhead"} if GPU else {"backend": "aot_eager"}
        function = torch.compile(function, fullgraph=True, **options)

        def run(count):
            for _ in range(count):
                function(x)
            finish()

        return run

    with torch.no_grad():
        noise, added, untimed = compare(
            "A compiled model of 12 layers",
            passes(plain),
            {"noise: the same, compiled again": passes(plain_again), "a timer on each layer": passes(timed)},
            count=20,
            rounds=100,
        ).values()
    target("timers, in us, beside twice the noise or 2%", added, max(2 * abs(noise), 0.02 * untimed))


def main():
    model = gpt2()
    with warnings.catch_warnings(action="ignore"):  # Full backward hooks warn of GPT-2's inputs and outputs.
        host_bound(model, 2, "default depth", rounds=150)
        host_bound(model, 99, "all modules", rounds=40)
    if GPU:
        device_bound(model)
    compiled()


if __name__ == "__main__":
    main()
