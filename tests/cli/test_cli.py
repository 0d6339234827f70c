"""`show`, `compare` and `devices`."""

import csv
import functools
import os
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
from opencl_devices import ALL_DEVICES, DEVICES
from reports import AWKWARD_NAMES, report_of, solver, timer

from runtimemeasure import Report, native
from runtimemeasure.cli import devices, probes
from runtimemeasure.cli.main import main

COMMAND = [sys.executable, "-m", "runtimemeasure"]


@pytest.fixture
def command(capsys):
    def call(*arguments):
        try:
            status = main([str(argument) for argument in arguments])
        except SystemExit as exit:
            status = exit.code
        return status, *capsys.readouterr()

    return call


@pytest.fixture
def saved(tmp_path):
    def save(name, report):
        report.save(tmp_path / name)
        return tmp_path / name

    return save


def stages(**medians_ms):
    spread = np.linspace(0.99, 1.01, 21)
    return report_of(*(timer(name, ms * spread) for name, ms in medians_ms.items()))


def row(output, name):
    return next(" ".join(line.split()) for line in output.splitlines() if line.startswith(f"{name} "))


def test_show_prints_the_table(command, saved):
    assert command("show", saved("a.json", solver())) == (0, f"{solver()}\n", "")


def test_show_sorts_shortens_and_flattens_to_a_width(command, saved):
    path = saved("a.json", solver())
    status, output, _ = command("show", path, "--sort", "count", "--top", 2, "--flat", "--width", 50)
    rows = output[output.index("\nTimer  ") :].splitlines()[3:7]
    assert (status, [row.split("  ")[0] for row in rows]) == (
        0,
        ["stencil", "boundary", "(3 more)", "(1 more)"],
    )
    assert max(map(len, output.splitlines())) <= 50


@pytest.mark.parametrize(
    "options", [["--sort", "x"], ["--top", 0], ["--width", 0], ["--flat", "-o", "b.csv"]]
)
def test_show_refuses_an_impossible_layout_in_one_line(command, saved, options):
    status, output, error = command("show", saved("a.json", solver()), *options)
    assert (status, output, error.count("\n")) == (2, "", 1)


def test_show_merges_and_converts(command, saved, tmp_path):
    paths = [saved(f"{rank}.json", solver(rank)) for rank in range(3)]
    assert command("show", *paths, "-o", tmp_path / "all.json", "-o", tmp_path / "all.csv") == (0, "", "")
    merged = Report.load(tmp_path / "all.json")
    assert (list(merged.ranks), merged["halo"].count) == ([0, 1, 2], 600)
    with open(tmp_path / "all.csv", encoding="utf-8-sig") as file:
        assert len(list(csv.DictReader(file))) == len(merged.tree)


def test_compare_fails_on_a_regression_and_names_it(command, saved):
    base = saved("base.json", stages(blur=10, sobel=4, upload=2, gone=1))
    new = saved("new.json", stages(blur=13, sobel=4.2, upload=1, added=1))
    status, output, _ = command("compare", base, new)
    assert status == 1
    assert (
        row(output, "result") == "result FAIL: 1 of 3 compared became slower beyond 20% and the noise: blur"
    )
    assert row(output, "blur").startswith("blur median 10.0 ms 13.0 ms +30.0% ")
    assert row(output, "blur").endswith(" 21/21 SLOWER")
    assert row(output, "sobel").endswith("within limit")
    assert row(output, "upload").endswith("faster")
    assert row(output, "gone") == "gone median 1.00 ms - - - 21/0 only in base"


@pytest.mark.parametrize(("limit", "status"), [("29", 1), ("31", 0)])
def test_compare_takes_a_limit(command, saved, limit, status):
    base, new = saved("base.json", stages(blur=10)), saved("new.json", stages(blur=13))
    assert command("compare", base, new, "--fail-above", limit)[0] == status


DROPPED = timer("a", drop_causes=(("its command failed", 21),))


@pytest.mark.parametrize(
    ("base", "new", "cause"),
    [
        (stages(a=1), stages(b=1), "no timer has 5 runs"),
        (stages(a=1), report_of(timer("a", [1.0])), "no timer has 5 runs"),
        (stages(a=1), Report(), "new.json' has no timers"),
        (Report(), stages(a=1), "base.json' has no timers"),
        (stages(a=1), report_of(DROPPED), "dropped or unfinished for a."),
        (stages(a=1), report_of(timer("a", pending=21)), "dropped or unfinished for a."),
        (stages(a=1, b=1), report_of(DROPPED, timer("b", [1.0] * 21)), "dropped or unfinished for a."),
    ],
)
def test_compare_does_not_pass_what_it_could_not_judge(command, saved, base, new, cause):
    status, _, errors = command("compare", saved("base.json", base), saved("new.json", new))
    assert (status, errors.count("\n")) == (2, 1)
    assert cause in errors


def test_compare_reports_a_regression_beside_lost_runs_and_says_why_they_were_lost(command, saved):
    new = report_of(DROPPED, timer("b", [2.0] * 21))
    status, output, _ = command("compare", saved("base.json", stages(a=1, b=1)), saved("new.json", new))
    assert (status, "because its command failed" in output) == (1, True)


def test_compare_names_the_slow_rank(command, saved):
    base, new = (Report.merge([solver(0), solver(1, load=load)]) for load in (1, 5))
    status, output, _ = command("compare", saved("base.json", base), saved("new.json", new))
    assert (status, row(output, "stencil").startswith("stencil median, rank 1 ")) == (1, True)


@pytest.mark.parametrize(("error", "said"), [(MemoryError, "Out of memory"), (KeyError, "Traceback")])
def test_a_crash_is_not_taken_for_a_regression(command, monkeypatch, error, said):
    def load(path):
        raise error

    monkeypatch.setattr(Report, "load", load)
    status, _, errors = command("compare", "base.json", "new.json")
    assert (status, said in errors) == (2, True)


def test_compare_keeps_awkward_names_as_text_within_80_columns(command, saved):
    base, new = (saved(f"{ms}.json", stages(**dict.fromkeys(AWKWARD_NAMES, ms))) for ms in (1, 2))
    lines = command("compare", base, new)[1].splitlines()
    assert all(line.isprintable() and len(line) <= 80 for line in lines)
    assert sum(line.endswith("SLOWER") for line in lines) == len(AWKWARD_NAMES)


@pytest.mark.parametrize(
    ("arguments", "cause"),
    [
        ([], "COMMAND"),
        (["draw"], "draw"),
        (["show"], "FILE"),
        (["show", "good.json", "absent.json"], "'absent.json': No such file"),
        (["show", "cut.json"], "cut.json"),
        (["show", "good.json", "--line\nbreak"], r"--line\nbreak"),
        (["show", "good.json", "-o", "out.csv", "-o", "out.xml"], "out.xml"),
        (["show", "good.json", "-o", "good.json/out.csv"], "good.json/out.csv"),
        (["compare", "good.json"], "NEW"),
        (["compare", "good.json", "cut.json"], "cut.json"),
        (["compare", "good.json", "good.json", "--fail-above", "much"], "much"),
        (["compare", "good.json", "good.json", "--fail-above", "-1"], "0 or more"),
        (["compare", "good.json", "good.json", "--fail-above", "nan"], "0 or more"),
    ],
)
def test_bad_input_gives_one_line_and_status_2(command, saved, tmp_path, monkeypatch, arguments, cause):
    (tmp_path / "cut.json").write_bytes(saved("good.json", stages(a=1)).read_bytes()[:100])
    monkeypatch.chdir(tmp_path)
    status, output, errors = command(*arguments)
    assert (status, output, errors.count("\n")) == (2, "", 1)
    assert cause in errors
    assert sorted(os.listdir()) == ["cut.json", "good.json"]


def test_a_closed_pipe_is_quiet(saved):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer) as pipe:
        result = subprocess.run(
            [*COMMAND, "show", saved("a.json", solver())], stdout=pipe, stderr=subprocess.PIPE
        )
    assert (result.returncode, result.stderr) == (141, b"")


def test_devices_trusts_the_drivers_whose_timers_work():
    result = subprocess.run([*COMMAND, "devices"], capture_output=True, text=True, check=True)
    blocks = [" ".join(block.split()) for block in result.stdout.split("\n\n")]
    for key, device in ALL_DEVICES.items():
        block = next(block for block in blocks if f"driver {device.platform.name}" in block)
        assert ("timer Trusted" if key in DEVICES else "timer CANNOT BE TRUSTED") in block
    assert blocks[-1].startswith("CUDA")


@pytest.mark.parametrize(
    ("speed", "trusted"), [(1, True), (0.95, True), (0.5, False), (0, False), (83, False)]
)
def test_a_timer_is_trusted_only_if_it_keeps_pace_with_the_host(clock, speed, trusted):
    def command(manager, rounds):
        clock.advance(rounds / 1e3)
        manager.add_sample("timer", rounds / 1e3 * speed)

    assert probes.judge(command).startswith("Trusted" if trusted else "CANNOT BE TRUSTED")


def no_package():
    raise ImportError("No module named 'pyopencl'")


def three_devices():
    checks = {
        "crashes": functools.partial(os._exit, 1),
        "raises": no_package,
        "works": functools.partial(str, "Fine"),
    }
    return [probes.FoundDevice(name, "1.0", check) for name, check in checks.items()]


def test_a_broken_driver_or_missing_package_hides_no_other_device(command, monkeypatch):
    monkeypatch.setattr(probes, "opencl_devices", no_package)
    monkeypatch.setattr(probes, "cuda_devices", three_devices)
    status, output, _ = command("devices")
    build, missing, crashes, raises, works = output.split("\n\n")
    assert status == 0
    assert build.split()[-2:] == ["build", native.BUILD]
    assert "No module named 'pyopencl'" in missing
    assert "CANNOT BE TRUSTED: the check failed. The driver crashed." in crashes
    assert "CANNOT BE TRUSTED" in raises
    assert works.endswith("Fine\n")


def test_a_driver_that_hangs_is_given_up():
    with pytest.raises(devices.Failed, match="No answer"):
        devices.call_apart(functools.partial(time.sleep, 600), timeout=0.2)


def test_show_counts_a_process_once_beside_a_merge_that_holds_it(command, saved):
    parts = [replace(solver(rank), recorder_id=str(rank)) for rank in range(2)]
    merged = saved("all.json", Report.merge(parts))
    assert command("show", merged, saved("one.json", parts[0])) == command("show", merged)


def test_show_of_checkpoints_is_the_last_one(command, saved, manager):
    paths = []
    for index in range(3):
        for _ in range(10):
            manager.add_sample("work", 1.0)
        paths.append(saved(f"{index}.json", manager.report()))
    assert command("show", *paths) == command("show", paths[-1])
