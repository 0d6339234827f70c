"""Time and memory to merge the reports of many ranks, and the bytes that each rank sends."""

import pickle
import resource
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import numpy as np

from runtimemeasure import Report, RuntimeMeasurement, Statistics
from runtimemeasure.results.report import CallTree, ReadOnly

NAMES = 200
# (ranks, runs of each name). A report is at its largest at 1,000 runs, the most that it keeps one by one.
CASES = [(1024, 10), (1024, 100), (1024, 1000), (1024, 10_000), (10_240, 10)]


def generate(runs: int) -> Report:
    """A solver's report: ten stages with their children, each run once in every step."""
    random = np.random.default_rng(0)
    tree = {}
    for index in range(NAMES):
        name, stage = f"timer {index}", f"timer {index - index % 20}"
        durations = random.lognormal(random.uniform(-4, 2), random.uniform(0.02, 0.5), runs)
        tree[(name,) if name == stage else (stage, name)] = RuntimeMeasurement(
            name, runs=Statistics.of(durations), per_step=Statistics.of(durations), calls=runs
        )
    return Report(ReadOnly((timer.name, timer) for timer in tree.values()), CallTree(tree))


def merge_here(ranks: int, runs: int) -> None:
    """Each rank's report arrives as objects of its own, as from a file."""
    sent, before_mb = pickle.dumps(generate(runs)), peak_mb()
    start = time.perf_counter()
    merged = Report.merge(replace(pickle.loads(sent), rank=rank) for rank in range(ranks))
    seconds = time.perf_counter() - start
    assert all(timer.count == ranks * runs for timer in merged.values())
    print(f"{ranks:>7,} {runs:>7,} {seconds:>8.1f} {peak_mb() - before_mb:>9,.0f} {len(sent):>13,}")


def peak_mb() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def measure_load(ranks: int, runs: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        generate(runs).save(path := Path(folder, "rank.json"))
        start = time.perf_counter()
        Report.merge(Report.load(path) for _ in range(ranks))
        seconds = time.perf_counter() - start
        size = path.stat().st_size
    print(f"Loading and merging {ranks:,} files of {size:,} bytes ({runs} runs a name): {seconds:.1f} s")


def main() -> None:
    print(f"Merging reports of {NAMES} names")
    print("  ranks    runs  seconds   peak MB  bytes a rank")
    for ranks, runs in CASES:
        # A process's peak never falls, so each case has its own.
        subprocess.run([sys.executable, "-m", "benchmarks.merging", str(ranks), str(runs)], check=True)
    measure_load(1024, 100)


if __name__ == "__main__":
    merge_here(*map(int, sys.argv[1:]))
