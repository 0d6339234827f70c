"""What seeing every CUDA kernel adds. CUPTI leaves a cost behind, so each method has its own processes."""

import json
import random
import statistics
import subprocess
import sys
import tempfile
import time

from benchmarks.harness import enabled_manager, target

METHODS = "untimed", "kernels", "kernels, every=16", "floor", "Proton", "torch.profiler"
PROCESSES = 3
# Its cost for each command is steady long before the others', and a full-length run would take minutes.
TORCH_PROFILER_SHARE = 40


def workloads(torch):
    """Each with the number of times that it is repeated."""
    x, graph = torch.ones(64, device="cuda"), torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        for _ in range(100):
            x.add_(0)
    layers = [
        torch.nn.TransformerEncoderLayer(256, 4, 512, batch_first=True, device="cuda") for _ in range(4)
    ]
    model, batch = torch.nn.Sequential(*layers), torch.randn(4, 32, 256, device="cuda")
    optimizer = torch.optim.AdamW(model.parameters())

    def train():
        model(batch).sum().backward()
        optimizer.step()
        optimizer.zero_grad()

    return {
        "a step of 100 tiny kernels": (lambda: [torch.relu(x) for _ in range(100)], 1600),
        "a host-bound training step": (train, 240),
        "a graph of 100 tiny kernels": (graph.replay, 3200),
    }


def measure(method):
    import torch

    manager = enabled_manager()

    def loop(work, count):
        for _ in manager.steps(range(count), every=16) if "every" in method else range(count):
            work()
        torch.cuda.synchronize()

    def ours(work, count):
        loop(work, count)
        assert any(m.count for m in manager.report(reset=True).values())

    def with_proton(work, count):
        import triton.profiler as proton

        with tempfile.TemporaryDirectory() as folder:
            proton.start(f"{folder}/profile")
            loop(work, count)
            proton.finalize()

    def with_torch_profiler(work, count):
        with torch.profiler.profile() as profile:
            loop(work, count)
        profile.key_averages()

    others = {"untimed": loop, "floor": loop, "Proton": with_proton, "torch.profiler": with_torch_profiler}
    run = others.get(method, ours)
    if method == "floor":  # CUPTI writes its records, and no manager is there to count them.
        from runtimemeasure.integrations.cupti_kernels import Following

        Following()
    manager.configure(kernels=run is ours)
    us = {}
    for name, (work, count) in workloads(torch).items():
        count //= TORCH_PROFILER_SHARE if run is with_torch_profiler else 1
        run(work, max(2, count // 10))
        began = time.perf_counter()
        run(work, count)
        us[name] = (time.perf_counter() - began) / count * 1e6
    return us


def growth_mb():
    import psutil
    import torch

    replay, _ = workloads(torch)["a graph of 100 tiny kernels"]
    manager = enabled_manager(kernels=True)
    sizes = []
    for count in (3000, 100_000):
        for _ in range(count):
            replay()
        torch.cuda.synchronize()
        sizes.append(psutil.Process().memory_info().rss / 1e6)
    assert sum(m.count for m in manager.report().values() if m.backend == "cuda") >= 10_300_000
    return sizes[1] - sizes[0]


def apart(what):
    command = [sys.executable, "-W", "ignore", "-m", "benchmarks.kernels", what]
    return json.loads(subprocess.run(command, stdout=subprocess.PIPE, check=True).stdout.splitlines()[-1])


def main(processes=PROCESSES):
    turns = [*METHODS[:-1] * processes, METHODS[-1]]
    random.Random(0).shuffle(turns)
    results = [(method, apart(method)) for method in turns]
    for work in results[0][1]:
        each = {method: [us[work] for used, us in results if used == method] for method in METHODS}
        untimed = statistics.mean(each["untimed"])
        added = {method: statistics.mean(each[method]) - untimed for method in METHODS}
        print(f"\nKernels, {work} (untimed: {untimed:.2f} us)")
        for method in METHODS:
            print(f"  {method:<24}{added[method]:>12.2f} us  (each: {[round(us, 2) for us in each[method]]})")
        target("kernels / Proton", added["kernels"] / added["Proton"], 0.5 if "graph" in work else 0.8)
        target("kernels / floor", added["kernels"] / added["floor"], 1.15)
        target("every=16 / Proton", added["kernels, every=16"] / added["Proton"], 0.5)
        target("kernels / torch.profiler", added["kernels"] / added["torch.profiler"], 0.1)
    target("MB of growth over 10 million kernels", apart("memory"), 20)


if __name__ == "__main__":
    print(json.dumps(growth_mb() if sys.argv[1] == "memory" else measure(sys.argv[1])))
