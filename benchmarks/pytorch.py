"""A timer around each layer of a transformer, and around one tiny kernel."""

import importlib.util
import time

from cupy.cuda import get_current_stream, runtime

from benchmarks.harness import compare, enabled_manager, read, target

LAYERS, PASSES = 8, 8


class BareBlock:
    """The driver calls that a timer cannot do without, in a `with` block that keeps no account of them."""

    def __init__(self, torch):
        self.torch_stream = torch._C._cuda_getCurrentRawStream
        self.events = [runtime.eventCreate() for _ in range(2 * LAYERS * PASSES)]
        self.unused = iter(self.events)

    def __enter__(self):
        self.stream = get_current_stream(0).ptr or self.torch_stream(0)
        runtime.streamIsCapturing(self.stream)
        runtime.eventRecord(next(self.unused), self.stream)
        time.perf_counter()

    def __exit__(self, kind, error, traceback):
        time.perf_counter()
        runtime.streamIsCapturing(self.stream)
        runtime.eventRecord(next(self.unused), self.stream)

    def read(self):
        self.unused = iter(self.events)
        return list(map(runtime.eventElapsedTime, self.events[::2], self.events[1::2]))


def transformer(torch, batch, length, dtype="bfloat16", rounds=100):
    place = {"device": "cuda", "dtype": getattr(torch, dtype)}
    layers = [
        torch.nn.TransformerEncoderLayer(1024, 16, 4096, batch_first=True, **place) for _ in range(LAYERS)
    ]
    title = f"Transformer layer, {batch} x {length} x 1024, {dtype}"
    around_each(
        torch, title, [layer.eval() for layer in layers], torch.randn(batch, length, 1024, **place), rounds
    )


def around_each(torch, title, layers, x, rounds):
    named = [(f"layer {index}", layer) for index, layer in enumerate(layers)]
    manager, staged, finish = enabled_manager(), enabled_manager(), torch.cuda.synchronize
    pairs, block = [], BareBlock(torch)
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

    def bare_blocks(count):
        for _ in range(count):
            for _, layer in named:
                with block:
                    layer(x)
        finish()
        block.read()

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
        "floor: a with block of driver calls": bare_blocks,
        "floor: two events, never read": bare_events,
    }
    with torch.no_grad():
        *others, blocks, chained, _, _, _ = compare(
            title,
            untimed,
            methods,
            count=PASSES,
            rounds=rounds,
            regions_each=LAYERS,
            final_reads={
                "runtimemeasure, with": lambda: read(manager, "layer 0", PASSES * (rounds + 1)),
                "runtimemeasure, next": lambda: read(staged, "layer 7", PASSES * (rounds + 1)),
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
    transformer(torch, 4, 256, rounds=60)
    transformer(torch, 8, 512, rounds=40)
    transformer(torch, 1, 128, "float32", rounds=40)
    around_each(torch, "One tiny PyTorch kernel", [torch.relu] * LAYERS, torch.ones(64, device="cuda"), 500)
