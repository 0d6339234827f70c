"""A timer around each layer of a transformer."""

import importlib.util
import time

from cupy.cuda import runtime

from benchmarks.harness import compare, enabled_manager, read, target

LAYERS, PASSES, ROUNDS = 8, 8, 150


def transformer(torch, batch, length):
    layers = [
        torch.nn.TransformerEncoderLayer(
            1024, 16, 4096, batch_first=True, device="cuda", dtype=torch.bfloat16
        )
        for _ in range(LAYERS)
    ]
    named = [(f"layer {index}", layer.eval()) for index, layer in enumerate(layers)]
    x = torch.randn(batch, length, 1024, device="cuda", dtype=torch.bfloat16)
    manager, staged, finish = enabled_manager(), enabled_manager(), torch.cuda.synchronize
    pairs = []
    pool = [runtime.eventCreate() for _ in range(2 * PASSES)]

    def untimed(count):
        for _ in range(count):
            for _, layer in named:
                layer(x)
        finish()

    def megatron(count):
        total = 0.0
        for _ in range(count):
            for _, layer in named:
                finish()
                began = time.perf_counter()
                layer(x)
                finish()
                total += time.perf_counter() - began

    def deepspeed(count):
        for _ in range(count):
            for _, layer in named:
                start = torch.cuda.Event(enable_timing=True)
                start.record()
                layer(x)
                stop = torch.cuda.Event(enable_timing=True)
                stop.record()
                pairs.append((start, stop))
        finish()
        while pairs:
            start, stop = pairs.pop()
            start.elapsed_time(stop)

    def bare_events(count):
        for index in range(count):
            for _, layer in named:
                runtime.eventRecord(pool[index], 0)
                layer(x)
                runtime.eventRecord(pool[index + count], 0)
        finish()

    def ours(count):
        for _ in range(count):
            for name, layer in named:
                with manager.cuda_timer(name):
                    layer(x)
        finish()

    def stages(count):
        (first, first_layer), *rest = named
        for _ in range(count):
            with staged.cuda_timer(first) as stage:
                first_layer(x)
                for name, layer in rest:
                    stage.next(name)
                    layer(x)
        finish()

    methods = {
        "synchronise at both ends (Megatron-LM)": megatron,
        "fresh torch events (DeepSpeed)": deepspeed,
        "runtimemeasure, with": ours,
        "runtimemeasure, next": stages,
        "floor: two events, never read": bare_events,
    }
    with torch.no_grad():
        *others, blocks, chained, _, _ = compare(
            f"Transformer layer, {batch} x {length} x 1024",
            untimed,
            methods,
            count=PASSES,
            rounds=ROUNDS,
            regions_each=LAYERS,
            final_reads={
                "runtimemeasure, with": lambda: read(manager, "layer 0", PASSES * (ROUNDS + 1)),
                "runtimemeasure, next": lambda: read(staged, "layer 7", PASSES * (ROUNDS + 1)),
            },
        ).values()
    target("with / the better of the others", blocks / min(others), 1 / 2)
    target("next / the better of the others", chained / min(others), 1 / 2)


def main():
    if not importlib.util.find_spec("torch"):
        print("\nLeaving out pytorch, which needs torch.")
        return
    import torch

    transformer(torch, 1, 128)
    transformer(torch, 8, 512)
