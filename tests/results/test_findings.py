"""Findings name a planted cause, and are silent about a healthy program and in doubt."""

import math
import pickle
from dataclasses import replace

import pytest
from figures import near, spend
from launching import mpiexec, run_program
from reports import report_of, timer
from rigs import CudaRig, enabled_manager

from runtimemeasure import Report
from runtimemeasure.backends.registry import CUDA
from runtimemeasure.results.measurement import Lags
from runtimemeasure.results.report import SlowStep
from runtimemeasure.results.statistics import Statistics


def found(report):
    return [(finding.kind, finding.path) for finding in report.findings]


def text(report):
    (finding,) = report.findings
    return finding.text


def loop(clock, delays=(), steps=100, untimed_ms=0.0):
    """`delays` maps a step and a timer, or None for no timer, to extra time."""
    manager, delays = enabled_manager(), dict(delays)
    for step in manager.steps(range(steps)):
        spend(manager, clock, "load", 2 + delays.get((step, "load"), 0))
        with manager.regular_timer("train"):
            for name in ("forward", "backward"):
                spend(manager, clock, name, 4 + delays.get((step, name), 0))
        clock.advance(untimed_ms + delays.get((step, None), 0))
    return manager.report()


@pytest.mark.parametrize(
    "delays",
    [{}, {(7, "load"): 15}, {(step, "load"): 50 for step in range(1, 100, 4)}],
    ids=["even", "a hiccup", "every fourth step"],
)
def test_a_healthy_loop_has_no_finding(clock, delays):
    assert loop(clock, delays).findings == Report().findings == ()


def test_a_slow_step_is_named_with_its_innermost_timer(clock):
    report = loop(clock, {(37, "backward"): 200})
    assert found(report) == [("slow_step", ("train", "backward"))]
    assert text(report) == (
        "Step 37 took 210 ms against a median of 10.0 ms, and 204 ms of it was in 'train / backward'."
    )
    assert str(report).splitlines()[1].startswith("- Step 37 took")
    assert pickle.loads(pickle.dumps(report.findings)) == report.findings


@pytest.mark.parametrize(
    ("delays", "ending"),
    [
        ({(37, None): 2000}, "2.00 s of the delay was in no timer."),
        ({(37, "load"): 90, (37, "forward"): 90, (37, None): 20}, "spread over several timers."),
        ({(37, "load"): 200, (80, "load"): 150}, "in 'load'; step 80 took over half as long."),
    ],
)
def test_a_slow_step_says_what_held_it_and_is_the_only_finding(clock, delays, ending):
    assert text(loop(clock, delays)).endswith(ending)


def test_a_slow_step_keeps_its_number_through_intervals_and_a_file(clock, manager, tmp_path):
    intervals = []
    for step in manager.steps(range(3000)):
        spend(manager, clock, "load", 500 if step == 1234 else 1)
        if step % 1000 == 0:
            intervals.append(manager.report(reset=True))
    Report.merge([*intervals, manager.report()]).save(tmp_path / "all.json")
    report = Report.load(tmp_path / "all.json")
    step = report.slowest_steps[0]
    assert (len(report.slowest_steps), step.index, step.ms, step.times["load",]) == near((10, 1234, 500, 500))
    assert text(report).startswith("Step 1234 ")


def test_a_device_that_held_up_the_host_is_the_cause():
    ms = [2.0] * 9 + [100.0]
    report = report_of(
        timer("wait", ms, steps=10),
        timer("solve", ms, "cuda", steps=10),
        step_ms=ms,
        whole_steps=Statistics.of(ms),
        slowest_steps=(SlowStep(9, 100.0, {("wait",): 100.0, ("solve",): 99.0}),),
    )
    assert found(report) == [("slow_step", ("solve",))]


def test_a_slow_first_run_is_one_finding_and_findings_come_costliest_first(clock):
    report = loop(clock, {(0, "forward"): 300, (50, "load"): 100}, untimed_ms=20)
    assert found(report) == [("untimed", None), ("first_run", ("train", "forward")), ("slow_step", ("load",))]
    assert "took 304 ms against a median of 4.00 ms" in report.findings[1].text


def test_only_a_compile_that_was_seen_is_called_one():
    runs = [900.0, 1.0, 1.0, 1.0]
    solve = timer("solve", runs, "opencl")
    assert "compil" not in text(report_of(solve))
    build = timer(("solve", "compile:program"), [880.0], automatic=True)
    assert "compiling took 880 ms" in text(report_of(solve, build))


@pytest.mark.parametrize(
    "other",
    [
        timer("launch", [900.0, 1.0, 1.0, 1.0], "opencl", host_ms=0),
        timer("launch", [900.0, 1.0, 1.0, 1.0], "cuda", host_ms=0.04),
        timer("kernel:k", [900.0, 1.0, 1.0, 1.0], "cuda", automatic=True),
        timer("solve", [900.0, 1.0, 1.0, 1.0, 800.0]),
    ],
    ids=["an event", "no host time", "a command", "it comes again"],
)
def test_a_different_kernel_is_no_slow_first_run(other):
    assert report_of(other).findings == ()


def test_untimed_time_is_given_for_a_step_or_the_whole_program(clock):
    assert text(loop(clock, untimed_ms=30)) == "No timer covers 75.0% of a step: 30.0 ms of its 40.0 ms."
    spend(manager := enabled_manager(), clock, "solve", 100)
    clock.advance(900)
    assert text(manager.report()) == "No timer covers 90.0% of the wall time: 900 ms of 1.00 s."


@pytest.mark.parametrize("fields", [{"open": 1}, {"pending": 1}, {"drop_causes": (("it failed", 1),)}])
def test_a_timers_unknown_time_is_not_called_untimed(fields):
    assert report_of(timer("a", [1.0]), timer("b", **fields), startup_ms=1000.0).findings == ()


def ranks(work_ms, wait="halo", family="communication", **fields):
    def rank(number, ms):
        waiting_ms = max(work_ms) - ms + 1
        return report_of(
            timer("step", [ms + waiting_ms] * 100, steps=100),
            timer(("step", "compute"), [ms] * 100, steps=100),
            timer(("step", wait), [waiting_ms] * 100, steps=100, family=family),
            timer("check", [0.01 if number else 3.0]),
            step_ms=[ms + waiting_ms] * 100,
            **{"rank": number, "pid": 100 + number} | fields,
        )

    return Report.merge(rank(*each) for each in enumerate(work_ms))


def test_the_slow_rank_is_found_by_time_lost_and_the_waiting_is_told():
    report = ranks([4.0, 10.0])
    assert found(report) == [("slow_rank", ("step", "compute"))]
    assert text(report) == (
        "Rank 1 is behind by 600 ms in 'step / compute', which takes 1.00 s there and 400 ms on the other "
        "rank; 75.0% of the communication time is waiting."
    )
    assert report.to_rows()[2]["communication_waiting_share_max"] == near(6 / 7)


@pytest.mark.parametrize(("work_ms", "wait"), [([4.0, 10.0], "MPI_Allreduce"), ([4.0, 10.0, 4.0, 4.0], "x")])
def test_with_no_family_a_name_or_a_majority_tells_who_waits(work_ms, wait):
    assert text(ranks(work_ms, wait, None)).startswith("Rank 1 is behind by 600 ms in 'step / compute'")


def test_no_rank_is_blamed_when_even_or_in_doubt_or_among_workers():
    for report in (ranks([9.0, 10.0]), ranks([4.0, 10.0], "x", None), ranks([4.0, 10.0], rank=None)):
        assert report.findings == ()


def test_a_stall_is_put_down_to_the_rank_that_had_it(clock):
    def rank(number):
        (manager := enabled_manager()).define("halo", family="communication")
        for step in manager.steps(range(500)):
            spend(manager, clock, "compute", 4 + 100 * (step == 17 and number == 1))
            spend(manager, clock, "halo", 1 + 101 * (step == 17 and number == 0))
        return replace(manager.report(), rank=number)

    report = Report.merge(map(rank, range(2)))
    assert found(report) == [("slow_step", ("compute",))]
    assert text(report).startswith("On rank 1, step 17 took 105 ms")
    assert [step.index for step in report.slowest_steps].count(17) == 1


def test_a_slow_rank_is_found_under_mpi(tmp_path):
    program = """
        import time
        from mpi4py import MPI
        manager.enable()
        manager.define("exchange", family="communication")
        for _ in manager.steps(range(20)):
            with manager.regular_timer("compute"):
                time.sleep(0.03 if MPI.COMM_WORLD.rank == 1 else 0.003)
            with manager.regular_timer("exchange"):
                MPI.COMM_WORLD.Barrier()
        if report := manager.gather():
            report.save("all.json")
    """
    run_program(program, tmp_path, mpiexec(2))
    (finding,) = [f for f in Report.load(tmp_path / "all.json").findings if f.kind == "slow_rank"]
    assert (finding.path, finding.text.split()[:2]) == (("compute",), ["Rank", "1"])


def device_loop(step_ms, run_ms, host_ms, lags, *others, **fields):
    run = timer("run", [run_ms] * 300, "cuda", steps=300, host_ms=300 * host_ms, lags=lags)
    steps = [step_ms] * 300
    return report_of(run, *others, step_ms=steps, whole_steps=Statistics.of(steps), **fields)


def verdict(report):
    return next((f.kind for f in report.findings if f.kind.endswith("_bound")), None)


@pytest.mark.parametrize(
    ("step_ms", "run_ms", "host_ms", "lags", "expected"),
    [
        pytest.param(0.03, 0.028, 0.011, Lags(48, 38, 39, 9, 60.0), "device_bound", id="the host runs ahead"),
        pytest.param(5.0, 5.0, 5.0, Lags(48, 48, 48, 0, 9600.0), "device_bound", id="the queue is full"),
        pytest.param(7.6, 7.5, 2.7, Lags(48, 0, 48, 0, 230.0), "device_bound", id="a read after each step"),
        pytest.param(0.02, 0.011, 0.011, Lags(48, 0, 0, 48, 0.2), "host_bound", id="tiny kernels"),
        pytest.param(0.016, 0.013, 0.007, Lags(48, 0, 0, 48, 0.2), "host_bound", id="mostly marks"),
        pytest.param(0.045, 0.03, 0.009, Lags(48, 0, 0, 48, 1.0), None, id="a read after each short kernel"),
        pytest.param(2.8, 2.7, 2.7, Lags(48, 0, 0, 30, 0.2), "host_bound", id="many tiny kernels"),
        pytest.param(7.6, 7.5, 7.5, Lags(48, 0, 0, 0, 0.2), None, id="it ends in a read"),
        pytest.param(20.0, 5.0, 0.01, Lags(48, 0, 48, 0, 240.0), None, id="the host then works elsewhere"),
        pytest.param(50.0, 50.0, 50.0, Lags(48, 48, 48, 0, 9.6), None, id="barely behind"),
        pytest.param(5.0, 9.0, 0.01, Lags(48, 0, 48, 0, 400.0), None, id="runs overlap"),
    ],
)
def test_lags_give_a_verdict_only_where_they_prove_it(step_ms, run_ms, host_ms, lags, expected):
    assert verdict(device_loop(step_ms, run_ms, host_ms, lags)) == expected


@pytest.mark.parametrize(("family", "expected"), [("io", "host_bound"), (None, None)])
def test_a_host_timer_may_be_waiting_for_untimed_device_work_unless_it_is_io(family, expected):
    load = timer("load", [9.0] * 300, steps=300, family=family)
    assert verdict(device_loop(10.0, 1.0, 0.01, Lags(48, 0, 48, 0, 48.0), load)) == expected


@pytest.mark.parametrize(("busy", "expected"), [(0.98, "device_bound"), (0.65, None), (0.11, "host_bound")])
def test_busy_time_tells_apart_loops_whose_host_and_device_times_are_equal(busy, expected):
    report = device_loop(50.0, 50.0, 50.0, Lags(), busy_in_steps_ms=busy * 50 * 300)
    assert verdict(report) == verdict(Report.merge(replace(report, rank=n) for n in range(3))) == expected
    assert not expected or f"{busy:.1%} of the steps' time" in text(report)


@pytest.mark.parametrize("busy_ms", [math.nan, 299 * 0.028])
def test_a_cold_start_does_not_decide_the_pace(busy_ms):
    report = replace(
        device_loop(0.03, 0.028, 0.011, Lags(48, 38, 39, 9, 60.0), busy_in_steps_ms=busy_ms),
        whole_steps=Statistics.of([400.0, *[0.03] * 299]),
        slowest_steps=(SlowStep(0, 400.0, {("run",): 0.028}),),
    )
    assert found(report) == [("slow_step", None), ("device_bound", ("run",))]
    assert "without step 0" in report.findings[1].text


def test_busy_time_needs_neither_steps_nor_timers():
    kernel = timer("kernel:k", [0.8] * 100, "cuda", automatic=True, host_ms=0)
    assert text(report_of(kernel, startup_ms=1000.0, busy_ms=80.0)) == (
        "The host sets the pace: the device was busy for only 8.0% of the wall time (1.00 s)."
    )
    solve = timer("solve", [100.0], busy_ms=95.0)
    inside = timer(("solve", "kernel:k"), [95.0], "cuda", automatic=True, host_ms=0)
    report = report_of(solve, inside, startup_ms=1000.0, busy_ms=95.0)
    assert "device sets the pace: it was busy for 95.0% of the time in 'solve'" in report.findings[1].text


def test_a_real_device_with_a_backlog_sets_the_pace(manager, device):
    with device.gate():
        for _ in manager.steps(range(20)):
            with device.scope(manager, "solve"):
                device.work(10)
    assert ("device_bound", ("solve",)) in found(manager.report())


def test_a_stage_that_waits_for_a_real_device_is_not_called_host_bound(manager, device):
    for _ in manager.steps(range(20)):
        with device.scope(manager, "solve"):
            device.work(3)
            device.finish()
    assert verdict(manager.report()) != "host_bound"


def test_a_stream_with_unfinished_work_is_known_to_be_busy():
    rig = CudaRig()
    with rig.gate():
        assert CUDA.clock_for(rig.stream).is_busy()
