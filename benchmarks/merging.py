"""Time and memory to merge the reports of many ranks, and the bytes that each rank sends."""

import gc
import pickle
import tempfile
import time
import tracemalloc
from dataclasses import replace
from pathlib import Path

import numpy as np

from runtimemeasure import Report, RuntimeMeasurement, Statistics
from runtimemeasure.results.report import ReadOnly, Tree

NAMES = 200
# (ranks, runs of each name). A report is at its largest at 1,000 runs, the most that it keeps one by one.
CASES = [(1024, 10), (1024, 100), (1024, 1000), (1024, 10_000), (10_240, 10)]


def generate(runs: int) -> Report:
    """A solver's report: ten stages with their children, each run once in every step."""
    random = np.random.default_rng(0)
    tree = {}
    for index in range(NAMES):
        name, stage = f"timer {index}", f"timer {index - index % 20}"
        durations = random.lognormal(random.uniform(-4, 2), 0.1, runs)
        tree[(name,) if name == stage else (stage, name)] = RuntimeMeasurement(
            name, runs=Statistics.of(durations), per_step=Statistics.of(durations), calls=runs
        )
    return Report(ReadOnly((timer.name, timer) for timer in tree.values()), Tree(tree))


def measure_merge(ranks: int, runs: int) -> None:
    sent = pickle.dumps(generate(runs))
    # Each rank gets objects of its own, as after a gather. Only their arrays are shared, so that
    # the benchmark runs on a small machine.
    arrays: list[pickle.PickleBuffer] = []
    skeleton = pickle.dumps(pickle.loads(sent), protocol=5, buffer_callback=arrays.append)
    reports = [replace(pickle.loads(skeleton, buffers=arrays), rank=rank) for rank in range(ranks)]

    start = time.perf_counter()
    merged = Report.merge(reports)
    seconds = time.perf_counter() - start
    assert all(timer.count == ranks * runs for timer in merged.values())

    tracemalloc.start()
    received = pickle.loads(sent)
    gc.collect()
    received_mb = tracemalloc.get_traced_memory()[0] * ranks / 1e6
    del received
    tracemalloc.reset_peak()
    Report.merge(reports)
    merge_mb = tracemalloc.get_traced_memory()[1] / 1e6
    tracemalloc.stop()
    print(f"{ranks:>7,} {runs:>7,} {seconds:>8.2f} {merge_mb:>9.0f} {received_mb:>11,.0f} {len(sent):>13,}")


def measure_load(ranks: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(runs).save(path := Path(folder, "rank.json"))
        start = time.perf_counter()
        Report.merge([Report.load(path) for _ in range(ranks)])
        seconds = time.perf_counter() - start
        size = path.stat().st_size
    print(f"Loading and merging {ranks:,} files of {size:,} bytes ({runs} runs a name): {seconds:.1f} s")


def main() -> None:
    print(f"Merging reports of {NAMES} names")
    print("  ranks    runs  merge s  merge MB  reports MB  bytes a rank")
    for ranks, runs in CASES:
        measure_merge(ranks, runs)
    measure_load(1024, 100)


if __name__ == "__main__":
    main()
