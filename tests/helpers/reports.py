"""Reports built straight from the result types, for tests of what is done with a report."""

import numpy as np

from runtimemeasure import Report
from runtimemeasure.labels import Track
from runtimemeasure.results.measurement import RuntimeMeasurement, Sums, pool
from runtimemeasure.results.report import CallTree, ReadOnly
from runtimemeasure.results.statistics import Statistics
from runtimemeasure.results.timeline import NONE, SLICE, Timeline

AWKWARD_NAMES = (
    "<b>bold</b> &amp; [red]red[/red]",
    "</script><script>window.hacked = 1</script>",
    "<img src=x onerror='window.hacked = 1'>",
    "=1+1",
    'quote " comma , {{ 7 * 7 }} %{value}',
    "line\nbreak\x1b[31m\x00",
    "lone \ud800 surrogate",
    "畳み込み",
    "размытие",
)

MACHINE = {
    "date": "2025-01-02T03:04:05+00:00",
    "os": "Linux 6.8",
    "cpu": "Test CPU",
    "hostname": "node1",
    "devices": ["Test GPU"],
    "drivers": ["Test driver 1.2"],
    "versions": {"python": "3.12.0"},
}


def timer(path, durations_ms=(), backend="host", *, steps=0, **fields):
    """A (path, measurement) pair. With `steps`, the runs are dealt evenly to that many measured steps."""
    path = (path,) if isinstance(path, str) else path
    runs = Statistics.of(durations_ms)
    defaults = {"host_ms": runs.total_ms, "self_ms": runs.total_ms, "calls": runs.count, "quantity": 0}
    if runs.count:
        defaults |= {"first_ms": float(durations_ms[0]), "last_ms": float(durations_ms[-1])}
    fields = defaults | fields
    if steps:
        fields["per_step"] = Statistics.of([part.sum() for part in np.array_split(durations_ms, steps)])
        fields["in_steps"] = Sums(runs.total_ms, *(fields[key] for key in Sums._fields[1:]))
    return path, RuntimeMeasurement(path[-1], backend, runs=runs, **fields)


def report_of(*timers, step_ms=(), **fields):
    """A report of `timer`s. `step_ms` is each measured step's host time; by default they fill the loop."""
    by_name = {}
    for _, measurement in timers:
        by_name.setdefault(measurement.name, []).append(measurement)
    steps = Statistics.of(step_ms)
    defaults = {"steps_seen": steps.count, "loop_steps": steps.count, "loop_ms": steps.total_ms}
    return Report(
        by_name=ReadOnly((name, pool(parts) if parts[1:] else parts[0]) for name, parts in by_name.items()),
        tree=CallTree.in_order(dict(timers)),
        steps=steps,
        **defaults | {"machine": MACHINE} | fields,
    )


def timeline_of_steps(step_ms):
    """Steps back to back on one thread, the first half of each spent in a timer called "work"."""
    count = len(step_ms)
    slices = np.zeros(2 * count, SLICE)
    slices["path"][:count] = NONE
    slices["step"] = np.tile(np.arange(count), 2)
    slices["start_ms"] = np.tile(np.cumsum(step_ms) - step_ms, 2)
    slices["duration_ms"] = np.concatenate([step_ms, np.divide(step_ms, 2)])
    return Timeline(slices, (("work",),), (Track("MainThread", "host"),), 1.7e9)


def solver(rank=None, *, load=1.0, steps=200):
    """A simulation with a bit of everything; `load` scales its kernels."""
    random = np.random.default_rng(rank or 0)

    def around(ms, count=steps, spread=0.08):
        return ms * random.lognormal(0, spread, count)

    stencil, boundary = around(1.2 * load, 2 * steps), around(0.04, 2 * steps)
    advance = (stencil + boundary).reshape(steps, 2).sum(axis=1) + 0.02
    halo, checkpoint = around(0.3, spread=0.3), around(9.0, steps // 50)
    step_ms = advance + halo + around(0.25)
    step_ms[49::50] += checkpoint
    kernel = {"backend": "opencl", "steps": steps, "family": "kernel", "host_ms": steps * 0.03}
    return report_of(
        timer("read mesh", [84.0], family="io"),
        timer("advance", advance, "opencl", steps=steps, self_ms=steps * 0.02, host_ms=steps * 0.07),
        timer(("advance", "stencil"), stencil, **kernel, unit="cells", quantity=steps * 8e6),
        timer(("advance", "boundary"), boundary, **kernel),
        timer("halo", halo, steps=steps, family="communication", unit="B", quantity=steps * 1.6e6),
        timer("checkpoint", checkpoint, steps=steps, family="io", unit="B", quantity=len(checkpoint) * 16e6),
        step_ms=step_ms,
        startup_ms=120.0,
        finish_ms=15.0,
        user_metadata={"cells": 4_000_000, "scheme": "leapfrog"},
        timeline=timeline_of_steps(step_ms),
        rank=rank,
    )
