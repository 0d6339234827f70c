"""The manager: switching it on, what it records, its settings and its output."""

import io
import itertools
import json
import math
import os
import pickle
import subprocess
import sys
import types

import numpy as np
import pytest
from figures import assert_describes, near, phases, spend
from interleaving import run_with_break_in, thread

import runtimemeasure
from runtimemeasure import Report, RuntimeMeasurementsManager, TimerError, TimerWarning


def python(code, **environment):
    inherited = {key: value for key, value in os.environ.items() if not key.startswith("RUNTIMEMEASURE")}
    command = [sys.executable, "-c", f"from runtimemeasure import manager\n{code}"]
    return subprocess.run(command, env=inherited | environment, capture_output=True, text=True, check=True)


def printed(method, *args):
    method(*args, file=(file := io.StringIO()))
    return file.getvalue()


def test_the_class_gives_the_one_shared_manager():
    assert RuntimeMeasurementsManager() is RuntimeMeasurementsManager() is runtimemeasure.manager


def test_an_isolated_manager_starts_disabled_and_shares_nothing(manager):
    other = RuntimeMeasurementsManager.isolated()
    assert not other.is_enabled()
    other.enable()
    with other.regular_timer("other"):
        manager.add_sample("own", 1)
    assert list(manager.report().tree) == [("own",)]
    assert list(other.report()) == ["other"]


@pytest.mark.parametrize(("value", "enabled"), [(None, False), ("0", False), ("1", True)])
def test_the_environment_enables_only_the_shared_manager(value, enabled):
    code = "print(manager.is_enabled(), manager.isolated().is_enabled())"
    assert python(code, **{"RUNTIMEMEASURE": value} if value else {}).stdout == f"{enabled} False\n"


def test_host_timing_imports_no_heavy_package_and_starts_no_thread():
    code = """import sys, threading
manager.enable()
with manager.regular_timer("a"): pass
manager.report()
print({"pyopencl", "cupy", "torch", "mpi4py", "rich"} & set(sys.modules), threading.active_count())"""
    assert python(code).stdout == "set() 1\n"


def test_printing_is_safe_at_exit():
    done = python(
        "import atexit; atexit.register(manager.print_all); manager.enable(); manager.add_sample('late', 2)"
    )
    assert "late" in done.stdout
    assert not done.stderr


def test_a_run_is_recorded_if_it_started_while_enabled(clock, manager):
    manager.start_regular_timer("kept")
    manager.disable()
    manager.start_regular_timer("skipped")
    clock.advance(2)
    manager.stop_regular_timer("kept")
    manager.enable()
    manager.stop_regular_timer("skipped")
    assert {name: m.total_ms for name, m in manager.report().items()} == near({"kept": 2})


class Untouchable:
    def __getattribute__(self, name):
        pytest.fail(f"a disabled timer asked for {name}")


@pytest.mark.parametrize("history", ["none", "open timer", "other thread"])
@pytest.mark.parametrize("name", ["a", None, ["unhashable"]], ids=repr)
def test_disabled_calls_never_raise_touch_no_device_and_keep_nothing(manager, history, name):
    with thread() as other:
        if history == "open timer":
            manager.start_regular_timer("open")
        elif history == "other thread":
            other(manager.add_sample, "open", 1)
        manager.disable()
        for kind, targets in (("regular", ()), ("cl", (Untouchable(),)), ("cuda", (Untouchable(),))):
            for form in (kind, f"numbered_{kind}"):
                getattr(manager, f"start_{form}_timer")(name, *targets)
                for _ in range(2):
                    getattr(manager, f"stop_{form}_timer")(name, *targets, calls=-1, quantity="many")
            with getattr(manager, f"{kind}_timer")(name, *targets, quantity=-1) as stage:
                stage.add_quantity(None)
                stage.next(name)
        manager.add_sample(name, -1)
        manager.add_cl_event(name, Untouchable())
        manager.resume()
        manager.end_step()
        assert list(manager.steps("ab", every=2)) == ["a", "b"]
        assert math.isnan(manager.host_elapsed_ms(name))
    assert set(manager.report()) <= {"open"}
    assert manager.report().steps_seen == 0


@pytest.mark.parametrize("count", [1, 1000, 5000])
def test_figures_agree_with_numpy(clock, manager, count):
    values = np.random.default_rng(count).lognormal(size=count).tolist()
    for ms in values:
        spend(manager, clock, "a", ms)
    timing = manager.get_timing("a")
    assert_describes(timing, values)
    assert (timing.name, timing.backend, timing.runs_ms, timing.calls) == ("a", "host", (), count)
    assert (timing.first_ms, timing.last_ms) == near((values[0], values[-1]))
    assert (timing.host_ms, timing.self_ms) == near((sum(values), sum(values)))


def test_small_runs_still_add_to_a_large_total(manager):
    manager.add_sample("a", 2**30)
    for _ in range(3000):
        manager.add_sample("a", np.float32(0.25))
    assert manager.get_timing("a").total_ms == 2**30 + 750


def test_reading_changes_no_figure_and_later_runs_change_no_snapshot(clock, manager):
    spend(manager, clock, "a", 2)
    first = manager.get_timing("a")
    for _ in range(3):
        assert manager.report()["a"].total_ms == first.total_ms
        assert manager.report().wall_ms == near(2)
    spend(manager, clock, "a", 5)
    assert_describes(first, [2])


def test_an_unknown_name_is_empty_and_is_not_registered(manager):
    timing = manager.get_timing("unknown")
    assert (timing.name, timing.count, timing.total_ms) == ("unknown", 0, 0)
    assert math.isnan(timing.mean_ms)
    assert not manager.report()


@pytest.mark.parametrize("timeout", [-1, math.nan, "1"])
def test_a_bad_timeout_is_an_error_that_resets_nothing(manager, timeout):
    manager.add_sample("a", 1)
    with pytest.raises(TimerError, match="timeout"):
        manager.report(timeout=timeout, reset=True)
    assert manager.get_timing("a", timeout=None).count == 1


def test_numbered_runs_are_kept_in_start_order_over_all_paths(clock, manager):
    for ms in (3, 1, 2):
        with manager.regular_timer(f"parent {ms % 2}"):
            manager.start_numbered_regular_timer("a")
            clock.advance(ms)
            manager.stop_numbered_regular_timer("a")
    report = manager.report()
    assert report["a"].runs_ms == near((3, 1, 2))
    assert report.tree["parent 1", "a"].runs_ms == near((3, 1))
    assert (report["a"].first_ms, report["a"].last_ms) == near((3, 2))


def test_calls_and_quantity_add_up_to_a_rate(clock, manager):
    spend(manager, clock, "copy", 100, calls=4, quantity=np.int32(2**31 - 1))
    spend(manager, clock, "copy", 400, quantity=np.int32(2**31 - 1))
    timing = manager.get_timing("copy")
    assert (timing.count, timing.calls, timing.quantity) == (2, 5, 2**32 - 2)
    assert timing.throughput == near((2**32 - 2) / 0.5)


@pytest.mark.parametrize("argument", ["calls", "quantity"])
@pytest.mark.parametrize(
    "value",
    [
        -1,
        math.nan,
        math.inf,
        "3",
        None,
        np.ones(2),
    ],
    ids=repr,
)
def test_a_bad_amount_is_an_error_that_leaves_the_run_open(manager, argument, value):
    manager.start_regular_timer("a")
    with pytest.raises(TimerError, match=f"'a'.*{argument}"):
        manager.stop_regular_timer("a", **{argument: value})
    manager.stop_regular_timer("a")
    timing = manager.get_timing("a")
    assert (timing.count, timing.calls, timing.quantity) == (1, 1, 0)


def test_a_sample_is_a_child_that_is_not_subtracted(clock, manager):
    with manager.regular_timer("parent"):
        clock.advance(2)
        manager.add_sample("remote", 50, quantity=7)
    tree = manager.report().tree
    assert (tree["parent", "remote"].total_ms, tree["parent", "remote"].quantity) == (50, 7)
    assert tree["parent"].self_ms == near(2)


@pytest.mark.parametrize("value", [-1, math.nan, math.inf, "3", None])
def test_a_bad_sample_is_an_error(manager, value):
    with pytest.raises(TimerError, match=r"'a'.*duration_ms"):
        manager.add_sample("a", value)
    assert not manager.report()


def test_self_time_keeps_what_comes_before_between_and_after_children(clock, manager):
    manager.define("parent", family="io")
    manager.define("child", family="io")
    for _ in range(3):
        with manager.regular_timer("parent"):
            clock.advance(1)
            with manager.regular_timer("child"):
                spend(manager, clock, "grandchild", 8)
                clock.advance(16)
            clock.advance(2)
            spend(manager, clock, "sibling", 32)
            clock.advance(4)
    report = manager.report()
    assert [(path, m.self_ms / 3) for path, m in report.tree.items()] == [
        (("parent",), near(7)),
        (("parent", "child"), near(16)),
        (("parent", "child", "grandchild"), near(8)),
        (("parent", "sibling"), near(32)),
    ]
    assert report.families == near({("io", "host"): 3 * 23})


def test_warmup_is_per_name_and_keeps_first_ms(clock, manager):
    manager.configure(warmup_runs=2)
    manager.define("own", warmup_runs=0)
    for ms in (90, 50, 1, 2):
        with manager.regular_timer("own"), manager.regular_timer("a", numbered=True, quantity=1):
            clock.advance(ms)
    report = manager.report()
    assert_describes(report["a"], [1, 2])
    assert (report["a"].first_ms, report["a"].quantity, *report["a"].runs_ms) == near((90, 2, 1, 2))
    assert (report["own"].count, report["own"].self_ms) == near((4, 0))


def test_configure_and_define_change_only_what_is_named_and_nothing_if_it_is_bad(manager):
    manager.configure(warmup_runs=1)
    manager.configure(timeline=True)
    manager.define("a", family="copy")
    manager.define("a", unit="B")
    with pytest.raises(TimerError, match="warmup_steps"):
        manager.configure(warmup_runs=5, warmup_steps=-1)
    with pytest.raises(TimerError, match=r"'a'.*level"):
        manager.define("a", unit="items", level=0.5)
    for _ in range(3):
        manager.add_sample("a", 1)
    timing = manager.get_timing("a")
    assert (timing.count, timing.family, timing.unit) == (2, "copy", "B")


def test_a_level_is_checked_at_every_start(clock, manager):
    spend(manager, clock, "inner", 1)
    manager.define("inner", level=1)
    for _ in range(3):
        with pytest.raises(TimerError, match=r"'inner'.*level 1.*depth 0"):
            manager.start_regular_timer("inner")
        with manager.regular_timer("outer"):
            spend(manager, clock, "inner", 1)
    assert manager.get_timing("inner").count == 4


def test_open_timers_can_be_asked_about(clock, manager):
    with manager.regular_timer("outer"):
        clock.advance(1)
        with manager.regular_timer("inner"):
            clock.advance(2)
            assert (manager.depth(), manager.is_running("inner")) == (2, True)
            assert (manager.host_elapsed_ms("outer"), manager.host_elapsed_ms("inner")) == near((3, 2))
    assert (manager.depth(), manager.is_running("inner")) == (0, False)
    assert manager.get_timing("outer").total_ms == near(3)
    with pytest.raises(TimerError, match=r"'inner'.*not running"):
        manager.host_elapsed_ms("inner")


def test_host_elapsed_is_nan_in_a_decorated_call_that_began_while_disabled(manager):
    @manager.regular_timer("a")
    def work():
        manager.enable()
        return manager.host_elapsed_ms("a")

    manager.disable()
    assert math.isnan(work())


def test_metadata_is_copied_and_comes_with_the_machine(manager, monkeypatch):
    monkeypatch.setenv("SOME_TOKEN", "not-for-reports")
    manager.set_metadata(grid=(grid := [2, 3]), elements=1)
    manager.set_metadata(elements=np.int64(6))
    grid.append(4)
    metadata = manager.report().metadata
    assert (metadata["grid"], metadata["elements"]) == ([2, 3], 6)
    assert {"date", "os", "cpu", "devices", "drivers", "versions"} <= set(metadata)
    assert "not-for-reports" not in json.dumps(metadata)


@pytest.mark.parametrize("value", [object(), math.nan, {1, 2}], ids=["object", "nan", "set"])
def test_metadata_that_is_not_json_is_refused(manager, value):
    with pytest.raises(TimerError, match="Metadata"):
        manager.set_metadata(good=1, bad=value)
    assert "good" not in manager.report().metadata


def test_drops_warn_once_per_name_and_only_from_a_read(manager):
    for name in "aaabb":
        manager.start_regular_timer(name)
    with pytest.warns(TimerWarning) as caught:
        manager.report()
    assert [str(warning.message)[:9] for warning in caught] == ["Timer 'a'", "Timer 'b'"]
    assert {warning.filename for warning in caught} == {__file__}
    manager.start_regular_timer("a")
    assert manager.get_timing("a").dropped == 3


def test_the_timeline_places_each_run_and_step(clock, manager):
    spend(manager, clock, "before", 1)
    manager.configure(timeline=True)
    with manager.step(), manager.regular_timer("outer"), thread() as other:
        spend(manager, clock, "inner", 2)
        spend(manager, clock, "inner", 4)
        other(spend, manager, clock, "worker", 8)
    manager.configure(timeline=False)
    spend(manager, clock, "after", 1)
    timeline = manager.report().timeline
    slices = sorted(
        (timeline.paths[path] if path >= 0 else (), round(start, 6), round(ms, 6), step)
        for path, _, step, start, ms in timeline.slices.tolist()
    )
    assert slices == [
        ((), 1, 14, 0),
        (("outer",), 1, 14, 0),
        (("outer", "inner"), 1, 2, 0),
        (("outer", "inner"), 3, 4, 0),
        (("worker",), 7, 8, 0),
    ]
    assert len(set(timeline.slices["track"])) == 3


def test_verbose_writes_one_plain_line_per_run_to_standard_error(clock, manager, capsys):
    for verbose in (False, True, False):
        manager.configure(verbose=verbose)
        for _ in range(3):
            spend(manager, clock, "a\n\x1b[2J", 1.5)
    out, err = capsys.readouterr()
    assert not out
    assert ["1.5" in line and line.isprintable() for line in err.splitlines()] == [True] * 3


def test_a_missing_standard_error_does_not_break_a_verbose_program(clock, manager, monkeypatch):
    manager.configure(verbose=True)
    monkeypatch.setattr(sys, "stderr", None)
    spend(manager, clock, "a", 1)
    assert manager.get_timing("a").count == 1


def test_nvtx_ranges_mirror_timers_and_all_end(manager, monkeypatch):
    log = []
    nvtx = types.SimpleNamespace(
        start_range=lambda name: log.append(f"+{name}") or name, end_range=lambda name: log.append(f"-{name}")
    )
    monkeypatch.setitem(sys.modules, "nvtx", nvtx)
    manager.configure(nvtx=True)
    for _ in range(2):
        with manager.regular_timer("a") as stage:
            stage.next("b")
    manager.start_regular_timer("c")
    manager.start_regular_timer("c")
    manager.configure(nvtx=False)
    manager.stop_regular_timer("c")
    with manager.regular_timer("a"):
        assert " ".join(log) == "+a -a +b -b +a -a +b -b +c -c +c -c"


def test_nvtx_without_the_package_says_what_to_install(manager, monkeypatch):
    monkeypatch.setitem(sys.modules, "nvtx", None)
    with pytest.raises(TimerError, match="Install nvtx"):
        manager.configure(nvtx=True)


def test_with_nothing_recorded_one_line_says_why(manager):
    never_enabled = printed(RuntimeMeasurementsManager.isolated().print_all)
    assert "enable" in never_enabled
    assert "no timer has run" in printed(manager.print_all)
    assert "'a'" in printed(manager.print, "a")
    for text in (never_enabled, printed(manager.print_all), printed(manager.print, "a")):
        assert text.count("\n") == 1


def test_printing_works_while_disabled_and_lists_numbered_runs(clock, manager, capsys):
    for ms in (11, 22, 77, 44, 55):
        with manager.regular_timer("a", numbered=True):
            clock.advance(ms)
    manager.disable()
    manager.print("a")
    text = capsys.readouterr().out
    assert all(f"{ms}.0" in text for ms in (11, 22, 77, 44, 55))


@pytest.fixture
def busy_report(clock, manager):
    manager.configure(timeline=True, warmup_steps=1)
    manager.define("=<b>\ud800", family="copy", unit="B")
    manager.set_metadata(elements=3)
    with manager.step():
        spend(manager, clock, "compile", 9)
    for ms in manager.steps(range(1, 9), every=2):
        with manager.regular_timer("solve", numbered=True):
            spend(manager, clock, "=<b>\ud800", ms, quantity=64)
    for _ in range(2):
        manager.start_numbered_regular_timer("restarted")
    with pytest.warns(TimerWarning):
        return manager.report()


def test_the_table_names_open_dropped_and_warmup_only_timers(busy_report):
    text = " ".join(str(busy_report).split())
    for note in ("not counted yet: restarted", "Dropped: restarted", "Warm-up only: compile", "a sample"):
        assert note in text


def test_a_report_is_read_only(busy_report):
    with pytest.raises(TypeError):
        busy_report["new"] = busy_report["solve"]
    with pytest.raises(AttributeError):
        busy_report["solve"].self_ms = 0


def test_a_report_survives_json_and_pickle(busy_report, tmp_path):
    busy_report.save(tmp_path / "out.json")
    for copy in (Report.load(tmp_path / "out.json"), pickle.loads(pickle.dumps(busy_report))):
        assert repr(copy.to_rows()) == repr(busy_report.to_rows())
        assert (phases(copy), copy.metadata) == (phases(busy_report), busy_report.metadata)
        assert copy["solve"].runs_ms == busy_report["solve"].runs_ms
        assert str(copy) == str(busy_report)


@pytest.mark.parametrize("suffix", [".csv", ".txt", ".html", ".trace.json"])
def test_a_report_saves_in_every_other_format(busy_report, tmp_path, suffix):
    if suffix == ".html":
        pytest.importorskip("plotly")
    busy_report.save(path := tmp_path / f"out{suffix}")
    assert "solve" in path.read_text(encoding="utf-8")


@pytest.mark.skipif(not hasattr(os, "fork"), reason="needs fork")
def test_a_child_that_is_forked_during_the_first_enable_can_measure():
    code = """import faulthandler, os, sys, threading, time
importing = threading.Event()
def slow_down(event, details):
    if event == "import" and details[0] == "numpy" and not importing.is_set():
        importing.set()
        time.sleep(0.2)
sys.addaudithook(slow_down)
threading.Thread(target=manager.enable).start()
importing.wait()
if not os.fork():
    faulthandler.dump_traceback_later(30, exit=True)
    manager.enable()
    manager.add_sample("a", 1)
    print(manager.get_timing("a").count, flush=True)
    os._exit(0)
os.wait()"""
    assert python(code).stdout == "1\n"


def test_a_call_that_breaks_into_the_first_enable_loses_no_run():
    for point in itertools.count():
        manager = RuntimeMeasurementsManager.isolated()
        if not run_with_break_in(point, manager.enable, manager.enable):
            break
        for _ in range(1000):
            manager.add_sample("a", 1)
        assert manager.get_timing("a").count == 1000
    assert point > 5
