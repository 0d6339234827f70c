"""How often `compare` passes unchanged code, and catches a stage made 30% slower, over real runs."""

import itertools
import os
import re
import subprocess
import sys
import tempfile
from pathlib import Path

from runtimemeasure import Report
from runtimemeasure.results.comparing import compare

EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS = 12
STAGES = ("blur", "gradient")


def slowed(source, stage):
    """Launch a stage again, over 30% of the image."""
    launch = re.search(rf"{stage}\(queue, frame.shape.*", source)[0]
    return source.replace(launch, f"{launch}; {launch.replace('frame.shape', '(SIZE, SIZE * 3 // 10)')}")


def report_of(source, folder):
    """One process, pinned to a core as the docs advise."""
    (folder / "program.py").write_text(source)
    subprocess.run(
        ["taskset", "-c", "0", sys.executable, folder / "program.py"],
        env=os.environ
        | {
            "PYTHONPATH": str(EXAMPLES),
            "POCL_MAX_PTHREAD_COUNT": "1",
            "RUNTIMEMEASURE_OUTPUT": str(folder / "r.json"),
        },
        stdout=subprocess.DEVNULL,
        check=True,
    )
    return Report.load(folder / "r.json")


def main():
    source = (EXAMPLES / "image_pipeline.py").read_text()
    sources = [source, *(slowed(source, stage) for stage in STAGES)]
    with tempfile.TemporaryDirectory() as folder:
        rounds = [[report_of(each, Path(folder)) for each in sources] for _ in range(REPEATS)]
    for merged in (1, 3):
        print(f"\ncompare on the image pipeline, {merged} a side")
        same, *slower = (
            [Report.merge(side[at : at + merged]) for at in range(0, REPEATS, merged)]
            for side in zip(*rounds, strict=True)
        )
        passed = [not any(row.fails for row in compare(*pair)) for pair in itertools.permutations(same, 2)]
        print(f"  passes {sum(passed)} of {len(passed)} unchanged pairs")
        for stage, reports in zip(STAGES, slower, strict=True):
            rows = [
                row
                for pair in itertools.product(same, reports)
                for row in compare(*pair)
                if row.name == stage
            ]
            print(f"  catches {sum(row.fails for row in rows)} of {len(rows)} with a slower {stage}")
