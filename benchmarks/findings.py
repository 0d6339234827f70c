"""How often the findings name a planted cause, and how often they raise an alarm over a healthy program.

`python -m benchmarks.findings [GROUP...]` runs the groups host, opencl, mpi and cuda; by default, all that
this machine can. Every program uses the default settings.
"""

import functools
import importlib.util
import subprocess
import sys
import tempfile
import time
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import NamedTuple

import numpy as np

from benchmarks.harness import enabled_manager
from runtimemeasure import Report

REPEATS = {"host": 10, "opencl": 10, "mpi": 10, "cuda": 3}
STEPS = 60
SLOW_STEP = 37


class Case(NamedTuple):
    """`planted` is the kind that it must get, with `words` in the text. Any kind not `allowed` is false."""

    program: Callable
    planted: str | None = None
    words: tuple[str, ...] = ()
    allowed: tuple[str, ...] = ()


def pause(ms):
    if ms:
        time.sleep(ms / 1e3)


# Host timers


def training(manager, *, stall=None, untimed_ms=0, first_ms=0, save_every=None, every=1):
    for step in manager.steps(range(STEPS * every), every=every):
        with manager.regular_timer("load"):
            pause(1 + 100 * (stall == "load" and step == SLOW_STEP))
        with manager.regular_timer("train"), manager.regular_timer("forward"):
            pause(2 + first_ms * (step == 0))
        if save_every and step % save_every == 0:
            with manager.regular_timer("save"):
                pause(25)
        pause(untimed_ms + 100 * (stall == "untimed" and step == SLOW_STEP))


def warmed_up(manager):
    manager.configure(warmup_steps=2)
    with manager.regular_timer("epoch"):
        training(manager, first_ms=150)


def script(manager, untimed_ms=0):
    for name in ("read", "solve", "write"):
        with manager.regular_timer(name):
            pause(30)
    pause(untimed_ms)


def host_cases():
    def having(**keywords):
        return functools.partial(training, **keywords)

    return {
        "a stall in a timer": Case(having(stall="load"), "slow_step", ("Step 37", "'load'")),
        "a stall in no timer": Case(having(stall="untimed"), "slow_step", ("Step 37", "no timer")),
        "two thirds of a step untimed": Case(having(untimed_ms=6), "untimed"),
        "most of a script untimed": Case(functools.partial(script, untimed_ms=300), "untimed"),
        "a slow first run": Case(having(first_ms=150), "first_run", ("'train / forward'",)),
        "an even loop": Case(training),
        "a sampled loop": Case(having(every=4)),
        "a save in every fourth step": Case(having(save_every=4)),
        "a slow first run in the warm-up": Case(warmed_up),
        "a script": Case(script),
    }


# OpenCL


def opencl_cases():
    import pyopencl as cl

    from benchmarks.opencl import BUSY
    from examples.opencl_device import profiling_queue

    queue = profiling_queue()
    kernel = cl.Kernel(cl.Program(queue.context, BUSY).build(), "busy")
    result = np.zeros(1, "f4")
    buffer = cl.Buffer(queue.context, cl.mem_flags.COPY_HOST_PTR, hostbuf=result)

    def launch(ms):
        """On a CPU, about that long."""
        return kernel(queue, (1,), None, buffer, np.int32(ms * 500_000))

    launch(0).wait()

    def loop(manager, kernel_ms=2, *, read=None, host=None, host_ms=10, stall_ms=0, events=False):
        manager.define("read file", family="io")
        for step in manager.steps(range(STEPS)):
            ms = kernel_ms + stall_ms * (step == SLOW_STEP)
            if events:
                manager.add_cl_event("solve", launch(ms), queue=queue)
            else:
                with manager.cl_timer("solve", queue):
                    launch(ms)
                    if read == "inside":
                        cl.enqueue_copy(queue, result, buffer)
            if read == "after":
                cl.enqueue_copy(queue, result, buffer)
            if host:
                with manager.regular_timer(host):
                    queue.flush()
                    pause(host_ms)
        queue.finish()

    def slow_launches(manager):
        for _ in manager.steps(range(STEPS)):
            with manager.cl_timer("solve", queue):
                for _ in range(4):
                    pause(1)
                    launch(0)
        queue.finish()

    def untimed_kernel(manager):
        for _ in manager.steps(range(STEPS)):
            manager.add_cl_event("prepare", launch(0), queue=queue)
            with manager.regular_timer("solve"):
                launch(3).wait()

    def two_kernels(manager):
        for ms in (100, *[1] * 20):
            manager.add_cl_event("launch", launch(ms), queue=queue)
        queue.finish()

    def having(*arguments, **keywords):
        return lambda manager: loop(manager, *arguments, **keywords)

    device, host = ("device_bound",), ("host_bound",)
    return {
        "the host runs ahead": Case(loop, "device_bound"),
        "the same, by events": Case(having(events=True), "device_bound"),
        "a read after each step": Case(having(read="after"), "device_bound"),
        "a slow file": Case(having(0.5, host="read file"), "host_bound"),
        "slow host work of no family": Case(having(0.5, host="prepare"), "host_bound"),
        "slow launches": Case(slow_launches, "host_bound"),
        "one long kernel": Case(having(stall_ms=100), "slow_step", ("Step 37", "'solve'"), device),
        "a stage that ends in a read": Case(having(read="inside"), allowed=device),
        "a host timer waits for an untimed kernel": Case(untimed_kernel, allowed=device),
        "a big kernel, then small ones": Case(two_kernels, allowed=device),
        "host work beside a short kernel": Case(having(1, host="prepare", host_ms=4), allowed=host),
    }


# MPI


def ranks_program(folder):
    """Run by each rank: every case in turn, as often as the group is repeated."""
    from mpi4py import MPI

    world = MPI.COMM_WORLD
    for repeat in range(REPEATS["mpi"]):
        for name in MPI_CASES:
            world.Barrier()
            manager = enabled_manager()
            if name != "a slow rank, with no family":
                manager.define("exchange", family="communication")
            for step in manager.steps(range(STEPS // 2)):
                with manager.regular_timer("compute"):
                    is_slow = world.rank == 1 and name.startswith("a slow rank")
                    stalls = world.rank == 1 and name == "a stall on one rank" and step == 17
                    pause(4 + 4 * is_slow + 100 * stalls)
                with manager.regular_timer("allreduce" if "no family" in name else "exchange"):
                    world.allreduce(1)
            with manager.regular_timer("check"):
                pause(3 * (world.rank == 0))
            if (report := manager.gather(world)) is not None:
                report.save(Path(folder) / name / f"{repeat}.json")


MPI_CASES = {
    "a slow rank": ("slow_rank", ("Rank 1", "'compute'", "waiting")),
    "a slow rank, with no family": ("slow_rank", ("Rank 1", "'compute'")),
    "a stall on one rank": ("slow_step", ("rank 1", "step 17", "'compute'"), ("slow_rank",)),
    "even ranks, and a short check on one": (),
}


def mpi_reports():
    with tempfile.TemporaryDirectory() as folder:
        code = f"from benchmarks.findings import ranks_program; ranks_program({folder!r})"
        mpiexec = Path(sys.executable).with_name("mpiexec")
        subprocess.run([mpiexec, "-n", "2", sys.executable, "-c", code], check=True)
        for name, expected in MPI_CASES.items():
            yield name, Case(ranks_program, *expected), list(map(Report.load, Path(folder, name).iterdir()))


# CUDA


def cuda_cases():
    import torch

    def products(size, layout):
        a, b = (torch.randn(size, size, device="cuda", dtype=torch.bfloat16) for _ in range(2))
        for _ in range(20):  # Loads cuBLAS, which is no part of any case.
            a @ b
        torch.cuda.synchronize()

        def program(manager):
            if layout == "a step each":
                for _ in manager.steps(range(300)):
                    with manager.cuda_timer("product"):
                        a @ b
            elif layout == "a timer each":
                for _ in range(300):
                    with manager.cuda_timer("product"):
                        a @ b
            elif layout == "one timer":
                with manager.cuda_timer("products"):
                    for _ in range(300):
                        a @ b
            else:
                for _ in manager.steps(range(20)):
                    with manager.cuda_timer("products"):
                        for _ in range(300):
                            c = a @ b
                        if layout == "steps that end in a read":
                            c[0, 0].item()
                    if layout == "steps with a read after":
                        c[0, 0].item()
            torch.cuda.synchronize()

        return program

    layouts = ("a step each", "a timer each", "one timer", "steps of 300", "steps with a read after")
    cases = {}
    for size, verdict in ((2048, "device_bound"), (64, "host_bound")):
        cases |= {f"size {size}, {layout}": Case(products(size, layout), verdict) for layout in layouts}
        layout = "steps that end in a read"
        cases[f"size {size}, {layout}"] = Case(products(size, layout), allowed=(verdict,))
    return cases


def reports_of(group):
    if group == "mpi":
        yield from mpi_reports()
        return
    for name, case in {"host": host_cases, "opencl": opencl_cases, "cuda": cuda_cases}[group]().items():
        reports = []
        for _ in range(REPEATS[group]):
            case.program(manager := enabled_manager())
            reports.append(manager.report())
        yield name, case, reports


def describe(report):
    """The verdicts, and the figures that they rest on."""
    lines = [f"wall {report.wall_ms:.3f} ms, {report.paced}"]
    lines += [
        f"{m.name}: total {m.total_ms:.3f} ms, host {m.host_ms:.3f} ms, {m.lags}"
        for m in report.values()
        if m.backend != "host"
    ]
    lines += [f"{finding.kind}: {finding.text}" for finding in report.findings] or ["no finding"]
    return "\n".join(f"      {line}" for line in lines)


def judge(group):
    counts = Counter()
    print(f"\nFindings: {group}")
    for name, case, reports in reports_of(group):
        kind = "planted" if case.planted else "healthy"
        found = alarms = 0
        details = []
        for report in reports:
            findings = report.findings
            is_found = any(f.kind == case.planted and all(w in f.text for w in case.words) for f in findings)
            is_false = any(f.kind not in (case.planted, *case.allowed) for f in findings)
            found, alarms = found + is_found, alarms + is_false
            if group == "cuda" or is_false or (case.planted and not is_found and not details):
                details.append(describe(report))
        counts.update({kind: len(reports), "found": found, f"{kind} alarms": alarms})
        verdict = f"found in {found} of {len(reports)}" if case.planted else f"healthy, {len(reports)} runs"
        print(f"  {name:<44}{verdict}; {alarms} with a false finding", *details, sep="\n", flush=True)
    print(
        f"  Found {counts['found']} of {counts['planted']} planted causes; "
        f"{counts['planted alarms']} of those runs, and {counts['healthy alarms']} of {counts['healthy']} "
        "healthy ones, had a false finding."
    )


def available(group):
    if group == "cuda":
        has_packages = all(map(importlib.util.find_spec, ("cupy", "torch")))
        return has_packages and importlib.import_module("torch").cuda.is_available()
    return importlib.util.find_spec({"host": "numpy", "opencl": "pyopencl", "mpi": "mpi4py"}[group])


def main(*groups):
    for group in groups or filter(available, REPEATS):
        judge(group)


if __name__ == "__main__":
    main(*sys.argv[1:])
