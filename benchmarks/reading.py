"""Each read and each format, on a small report and a large one, and the import."""

import contextlib
import io
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import runtimemeasure
from benchmarks.harness import enabled_manager, seconds, target
from runtimemeasure import Report, TimerError


def filled(names, runs, **settings):
    manager = enabled_manager(**settings)
    labels = [f"timer {index}" for index in range(names)]
    for _ in manager.steps(range(runs)):
        for label in labels:
            with manager.regular_timer(label):
                pass
    return manager


def reads(manager, folder):
    report = manager.report()
    actions = {
        "get_timing": lambda: manager.get_timing("timer 0"),
        "report": manager.report,
        "print_all": lambda: manager.print_all(file=io.StringIO()),
        "findings": lambda: report.findings,
        "to_scalars": report.to_scalars,
        "to_rows": report.to_rows,
        "notebook": report._repr_html_,
        **{
            suffix: lambda s=suffix: report.save(folder / f"r.{s}")
            for suffix in ("txt", "csv", "html", "json")
        },
        "load": lambda: Report.load(folder / "r.json"),
    }
    timings = {}
    for name, action in actions.items():
        with contextlib.suppress(TimerError):  # The page needs its extra.
            timings[name] = min(seconds(action) for _ in range(3))
    return timings


def import_ms(then="pass"):
    """From a bare interpreter with its bytecode cached, so that no start-up file has imported anything."""
    code = (
        f"import time; t = time.perf_counter(); import runtimemeasure; {then}; print(time.perf_counter() - t)"
    )
    with tempfile.TemporaryDirectory() as cache:
        command = [sys.executable, "-S", "-X", f"pycache_prefix={cache}", "-c", f"import os; {code}"]
        paths = [str(Path(runtimemeasure.__file__).parents[1]), *sys.path]
        environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths), "PYTHONDONTWRITEBYTECODE": ""}
        return min(float(subprocess.check_output(command, env=environment)) for _ in range(8)) * 1e3


def main():
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        results = {names: reads(filled(names, 100), folder) for names in (1, 1000, 10_000)}
        print(f"\n{'Reads of 100 runs a name, ms':<30}" + "".join(f"{names:>8,} names" for names in results))
        for action in results[1]:
            print(
                f"  {action:<28}" + "".join(f"{timings[action] * 1e3:>14.2f}" for timings in results.values())
            )
        target("s to build and print 1,000 names", results[1000]["print_all"], 0.5)
        for runs in (10**6, 10**7):
            report = filled(9, runs // 10, timeline=True).report()
            target(f"s to save the trace of {runs:,} runs", seconds(report.save, folder / "r.trace.json"), 5)
    target("ms for the import", import_ms(), 25)
    enabling_ms = import_ms("runtimemeasure.manager.enable()")
    print(f"       with the first enable(), which loads NumPy: {enabling_ms:.0f}")
