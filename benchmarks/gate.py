"""How often `compare` passes unchanged code, and catches a planted regression, over real runs.

`python -m benchmarks.gate FOLDER` keeps the reports in FOLDER and reuses those that are there, so that
two versions of the rules can be held against the same runs.
"""

import itertools
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from typing import NamedTuple

from runtimemeasure import Report
from runtimemeasure.results.comparing import compare

EXAMPLES = Path(__file__).parents[1] / "examples"
REPEATS = 12

BLUR = "blur(queue, frame.shape, None, a, b)"
GRADIENT = "gradient(queue, frame.shape, None, b, a)"
DIFFUSE = "strip.diffuse()"
LAUNCH = (
    "event = self.diffuse_kernel(self.queue, (columns, rows), None, self.now, self.next, np.float32(RATE))"
)
RECORD = 'manager.add_cl_event("diffuse", event, queue=self.queue, quantity=columns * rows)'


class Regression(NamedTuple):
    """An edit to a program, and the timer that must fail for it."""

    timer: str
    old: str
    new: str


class Program(NamedTuple):
    script: str
    launcher: list[str]
    arguments: list[str]
    regressions: dict[str, Regression]


def more_work(stage, launch):
    again = launch.replace("frame.shape", "(SIZE, SIZE * 3 // 10)")
    return Regression(stage, launch, f"{launch}; {again}")


PINNED = ["taskset", "-c", "0"]
TWO_RANKS = [str(Path(sys.executable).with_name("mpiexec")), "-n", "2", "-bind-to", "core"]
PROGRAMS = {
    "image pipeline": Program(
        "image_pipeline.py",
        PINNED,
        [],
        {
            "30% more blur": more_work("blur", BLUR),
            "30% more gradient": more_work("gradient", GRADIENT),
            "a stall in every tenth gradient": Regression(
                "gradient", GRADIENT, f"for _ in range(1 if index % 10 else 60): {GRADIENT}"
            ),
        },
    ),
    "heat solver": Program(
        "heat_solver.py",
        PINNED,
        ["--steps", "500"],
        {
            "twenty times the launches": Regression(
                "diffuse", RECORD, f"for _ in range(20): {LAUNCH}; {RECORD}"
            ),
            "twice the launches": Regression("diffuse", RECORD, f"{RECORD}; {LAUNCH}; {RECORD}"),
        },
    ),
    "heat solver on two ranks": Program(
        "heat_solver.py",
        TWO_RANKS,
        ["--steps", "500"],
        {"four fifths of the rows on one rank": Regression("diffuse", "arguments.slow_rank\n", "1\n")},
    ),
}


def report_of(program, regression, folder):
    """One job, each process pinned to a core as the docs advise."""
    if not folder.exists():
        source = (EXAMPLES / program.script).read_text()
        if regression:
            assert source.count(regression.old) == 1
            source = source.replace(regression.old, regression.new)
        folder.mkdir(parents=True)
        (folder / "program.py").write_text(source)
        subprocess.run(
            [*program.launcher, sys.executable, folder / "program.py", *program.arguments],
            env=os.environ
            | {
                "PYTHONPATH": os.pathsep.join([str(EXAMPLES), *sys.path]),
                "POCL_MAX_PTHREAD_COUNT": "1",
                "RUNTIMEMEASURE_OUTPUT": str(folder / "r.json"),
            },
            stdout=subprocess.DEVNULL,
            check=True,
        )
    return Report.merge(map(Report.load, folder.glob("r*.json")))


def measure(title, program, folder):
    versions = {"unchanged": None, **program.regressions}
    rounds = [
        [report_of(program, edit, folder / title / what / str(repeat)) for what, edit in versions.items()]
        for repeat in range(REPEATS)
    ]
    for merged in (1, 3):
        print(f"\ncompare on the {title}, {merged} a side")
        same, *slower = (
            [Report.merge(side[at : at + merged]) for at in range(0, REPEATS, merged)]
            for side in zip(*rounds, strict=True)
        )
        passed = [not any(row.fails for row in compare(*pair)) for pair in itertools.permutations(same, 2)]
        print(f"  passes {sum(passed)} of {len(passed)} unchanged pairs")
        for (what, regression), reports in zip(program.regressions.items(), slower, strict=True):
            caught = [
                any(row.fails and row.name == regression.timer for row in compare(*pair))
                for pair in itertools.product(same, reports)
            ]
            print(f"  catches {sum(caught)} of {len(caught)} with {what}", flush=True)


def main(kept=None):
    with tempfile.TemporaryDirectory() as scratch:
        for title, program in PROGRAMS.items():
            measure(title, program, Path(kept or scratch).absolute())


if __name__ == "__main__":
    main(*sys.argv[1:])
