"""Threads of control of every kind, and interleaving that is no nesting."""

import asyncio
import contextlib
import contextvars
import sys
import sysconfig
import tempfile
import textwrap
import threading
import types

import pytest
from figures import near, spend
from interleaving import thread
from subprocesses import ROOT, run_python

from runtimemeasure import RuntimeMeasurementsManager as Manager
from runtimemeasure import TimerWarning
from runtimemeasure.core import owners


@contextlib.contextmanager
def pair(manager, name):
    manager.start_regular_timer(name)
    try:
        yield
    finally:
        manager.stop_regular_timer(name)


@pytest.fixture(params=["block", "shared block", "pair"])
def timer(request, manager):
    """Makes a `with` block for a name, in each form."""
    shared = {name: manager.regular_timer(name) for name in ("outer", "inner")}
    forms = {"block": manager.regular_timer, "shared block": shared.get}
    return forms.get(request.param, lambda name: pair(manager, name))


def rows(manager):
    """The count and the total of each path."""
    report = manager.report()
    assert not any(each.dropped for each in report.values())
    return {"/".join(path): (row.count, round(row.total_ms, 6)) for path, row in report.tree.items()}


def test_threads_under_a_tracer_are_counted_exactly(manager, timer):
    def trace(frame, event, argument):
        return trace

    def work():
        for _ in range(400):
            with timer("outer"), timer("inner"):
                pass

    threads = [threading.Thread(target=work) for _ in range(4)]
    interval, tracer = sys.getswitchinterval(), threading.gettrace()
    sys.setswitchinterval(1e-6)
    threading.settrace(trace)
    try:
        for each in threads:
            each.start()
        for each in threads:
            each.join()
    finally:
        threading.settrace(tracer)
        sys.setswitchinterval(interval)
    assert {path: count for path, (count, _) in rows(manager).items()} == {"outer": 1600, "outer/inner": 1600}


@pytest.mark.skipif(not sysconfig.get_config_var("Py_GIL_DISABLED"), reason="needs free-threaded Python")
def test_free_threads_are_counted_exactly_and_the_gil_stays_off(monkeypatch):
    monkeypatch.delenv("PYTHON_GIL", raising=False)
    result = run_python("""
        import collections, sys
        from concurrent.futures import ThreadPoolExecutor, wait
        from runtimemeasure import manager

        def work():
            for _ in range(5000):
                with manager.regular_timer("outer"):
                    manager.start_regular_timer("inner")
                    manager.stop_regular_timer("inner")

        manager.enable()
        counts = collections.Counter()
        with ThreadPoolExecutor(4) as pool:
            jobs, busy = [pool.submit(work) for _ in range(4)], True
            while busy:
                busy = wait(jobs, 0.01).not_done
                counts.update({path: row.count for path, row in manager.report(reset=True).tree.items()})
        assert [job.result() for job in jobs] == [None] * 4
        assert counts == {("outer",): 20_000, ("outer", "inner"): 20_000}, counts
        assert not sys._is_gil_enabled()
    """)
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_a_suspended_generator_is_no_recursion(clock, manager, timer):
    def items():
        with timer("outer"):
            clock.advance(1)
            yield
            clock.advance(2)

    next(suspended := items())
    for _ in range(20):
        list(items())
    assert rows(manager) == {"outer": (20, 60)}
    suspended.close()
    assert rows(manager) == {"outer": (21, 121)}


def test_a_generator_may_be_closed_by_another_thread(clock, manager):
    def items():
        with manager.regular_timer("outer"):
            yield

    next(suspended := items())
    clock.advance(2)
    with thread() as other:
        other(suspended.close)
    spend(manager, clock, "later", 1)
    assert rows(manager) == {"outer": (1, 2), "later": (1, 1)}


def test_a_recursive_generator_is_one_run(clock, manager):
    def walk(depth):
        with manager.regular_timer("outer"):
            clock.advance(1)
            yield
            yield from walk(depth - 1) if depth else ()

    list(walk(4))
    assert rows(manager) == {"outer": (1, 5)}


@pytest.mark.parametrize("form", ["block", "shared block"])
def test_each_async_loop_that_is_left_early_is_a_run(manager, form):
    shared = manager.regular_timer("outer")

    async def items():
        with manager.regular_timer("outer") if form == "block" else shared:
            yield
            yield

    async def main():
        for _ in range(20):
            async for _ in items():
                break
        for _ in range(3):
            await asyncio.sleep(0)  # The loop closes each in a task of its own.

    asyncio.run(main())
    assert {path: count for path, (count, _) in rows(manager).items()} == {"outer": 20}


def with_gevent(job, count):
    gevent = pytest.importorskip("gevent")

    async def switch():
        gevent.sleep(0)

    def run():
        with contextlib.suppress(StopIteration):
            job(switch).send(None)

    gevent.joinall([gevent.spawn(run) for _ in range(count)], raise_error=True)


def with_trio(job, count):
    trio = pytest.importorskip("trio")

    async def main():
        async with trio.open_nursery() as nursery:
            for _ in range(count):
                nursery.start_soon(job, trio.lowlevel.checkpoint)

    trio.run(main)


def by_hand(job, count, make_runner=lambda: lambda send, value: send(value)):
    @types.coroutine
    def switch():
        yield

    ready = [(make_runner(), job(switch)) for _ in range(count)]
    for run, coroutine in ready:
        with contextlib.suppress(StopIteration):
            run(coroutine.send, None)
            ready.append((run, coroutine))


def by_hand_in_contexts(job, count):
    by_hand(job, count, lambda: contextvars.copy_context().run)


@pytest.mark.parametrize("schedule", [with_gevent, with_trio, by_hand, by_hand_in_contexts])
def test_tasks_of_any_scheduler_time_one_name_side_by_side(clock, manager, timer, schedule):
    began, expected = [], {"outer": 0, "inner": 0}

    async def job(switch):
        with timer("outer"):
            began.append(outer := clock.now_ms)
            clock.advance(len(began))
            await switch()
            with timer("inner"):
                inner = clock.now_ms
                clock.advance(1)
                await switch()
            expected["inner"] += clock.now_ms - inner
            await switch()
        expected["outer"] += clock.now_ms - outer

    schedule(job, 4)
    assert rows(manager) == {"outer": (4, expected["outer"]), "outer/inner": (4, expected["inner"])}


@pytest.mark.parametrize(
    "order", ["patch_all(); import runtimemeasure", "import runtimemeasure; patch_all()"]
)
def test_threads_that_gevent_has_patched_are_kept_apart(order):
    pytest.importorskip("gevent")
    result = run_python(f"""
        from gevent.monkey import patch_all
        {order}
        import threading, time
        from runtimemeasure import manager

        def work():
            with manager.regular_timer("outer"):
                time.sleep(0.001)
                manager.start_regular_timer("inner")
                time.sleep(0.001)
                manager.stop_regular_timer("inner")
                manager.report()

        manager.enable()
        threads = [threading.Thread(target=work) for _ in range(4)]
        [each.start() for each in threads], [each.join() for each in threads]
        print({{path: row.count for path, row in manager.report().tree.items()}})
    """)
    assert result.stdout == "{('outer',): 4, ('outer', 'inner'): 4}\n", result.stderr


def test_a_helpers_timer_that_outlives_its_parent_takes_the_overlap_from_it(clock, manager, monkeypatch):
    caller = owners.current()
    monkeypatch.setattr(
        owners, "sponsor_rules", [lambda: None if owners.current() is caller else lambda: caller]
    )
    with thread() as helper:
        with manager.regular_timer("backward"):
            clock.advance(1)
            helper(manager.start_regular_timer, "hook")
            clock.advance(2)
        clock.advance(4)
        helper(manager.stop_regular_timer, "hook")
    tree = manager.report().tree
    assert (tree["backward",].self_ms, tree["backward", "hook"].total_ms) == near((1, 6))


@pytest.fixture(scope="module")
def kernel():
    """A function that runs each of its arguments as a cell of a real Jupyter kernel."""
    pytest.importorskip("ipykernel")
    from jupyter_client import KernelManager

    def run(*cells):
        for cell in cells:
            reply = client.execute(textwrap.dedent(cell), reply=True, timeout=60)["content"]
            assert reply["status"] == "ok", (cell, reply["evalue"])

    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setenv("IPYTHONDIR", folder)
        process = KernelManager(transport="ipc", ip=f"{folder}/socket", connection_file=f"{folder}/kernel")
        process.start_kernel(cwd=ROOT)
        client = process.client()
        try:
            client.start_channels()
            client.wait_for_ready(60)
            yield run
        finally:
            client.stop_channels()
            process.shutdown_kernel(now=True)


@pytest.fixture
def cells(kernel):
    kernel("""
        import asyncio
        from runtimemeasure import RuntimeMeasurementsManager, native
        ms = 0
        native.use_clock(lambda: 64 + ms / 1e3)
        m = RuntimeMeasurementsManager.isolated()
        m.enable()
        def check(expected):
            found = {"/".join(path): round(row.total_ms, 6) for path, row in m.report().tree.items()}
            assert found == expected, found
    """)
    return kernel


@pytest.mark.parametrize("between", ["ms += 5", "ms += 5; await asyncio.sleep(0)"])
def test_a_timer_spans_a_notebooks_cells(cells, between):
    cells(
        "m.start_regular_timer('load')",
        between,
        "with m.regular_timer('parse'): ms += 2",
        "m.stop_regular_timer('load')",
        "with m.regular_timer('solve'): ms += 3",
        "check({'load': 7, 'load/parse': 2, 'solve': 3})",
    )


@pytest.mark.parametrize("between", ["ms += 50", "ms += 50; await asyncio.sleep(0)"])
def test_a_pause_spans_a_notebooks_cells(cells, between):
    cells(
        "m.start_regular_timer('load'); ms += 1",
        "m.pause()",
        between,
        "with m.regular_timer('unseen'): ms += 50",
        "m.resume()",
        "ms += 2; m.stop_regular_timer('load')",
        "check({'load': 3})",
    )


@pytest.mark.parametrize("was_enabled", [False, True])
def test_enabling_between_a_start_and_its_stop_cuts_no_other_run_short(clock, was_enabled):
    manager = Manager.isolated()
    with thread() as first, thread() as second:
        if was_enabled:
            manager.enable()
            first(manager.add_sample, "earlier", 1)
            manager.disable()
        first(manager.start_regular_timer, "a")
        manager.enable()
        second(manager.start_regular_timer, "a")
        clock.advance(10)
        first(manager.stop_regular_timer, "a")
        clock.advance(490)
        second(manager.stop_regular_timer, "a")
    assert rows(manager)["a"] == near((1, 500))


@pytest.mark.parametrize("early", ["pair", "block", "start"])
def test_a_mistyped_stop_is_noticed_after_a_call_before_enabling(early):
    manager = Manager.isolated()
    if early == "start":
        manager.start_regular_timer("early")
    else:
        with pair(manager, "early") if early == "pair" else manager.regular_timer("early"):
            pass
    manager.enable()
    manager.start_regular_timer("solve")
    manager.stop_regular_timer("slove")
    manager.stop_regular_timer("solve")
    with pytest.warns(TimerWarning, match="'slove' is not running.*Did you mean 'solve'"):
        assert manager.report()["solve"].count == 1
