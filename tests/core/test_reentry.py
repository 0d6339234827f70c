"""Timer calls inside timer calls, deep recursion, a patched clock, and objects that are used again."""

import contextlib
import gc
import itertools
import sys
import time
from unittest import mock

import cuda_tools
import pytest
from figures import near, spend
from interleaving import run_with_break_in, thread
from rigs import CudaRig, enabled_manager
from subprocesses import run_python

from runtimemeasure import TimerError, native


def work(manager):
    with manager.regular_timer("outer"):
        manager.start_regular_timer("inner")
        manager.stop_regular_timer("inner")


def intrude(manager):
    with manager.regular_timer("block"):
        manager.start_regular_timer("pair")
        manager.stop_regular_timer("pair")


def counts(manager):
    return {name: (each.count, each.dropped, each.open) for name, each in manager.report().items()}


@pytest.mark.parametrize("is_first", [True, False])
def test_a_timer_works_wherever_it_breaks_into_another(is_first):
    for point in itertools.count():
        manager = enabled_manager()
        if not is_first:
            work(manager)
        if not run_with_break_in(point, lambda m=manager: work(m), lambda m=manager: intrude(m)):
            break
        work(manager)
        runs = (3 - is_first, 0, 0)
        assert counts(manager) == {"outer": runs, "inner": runs, "block": (1, 0, 0), "pair": (1, 0, 0)}, point
        assert manager.report().tree["outer", "inner"].count == runs[0], point


def test_a_timer_that_breaks_into_a_report_with_reset_is_in_that_or_the_next(clock):
    def intrude_late():
        clock.advance(1000)  # So that its stop is due to collect.
        intrude(manager)

    def read():
        reports.append(manager.report(reset=True))

    for point in itertools.count():
        manager, reports = enabled_manager(), []
        intrude(manager)
        if not run_with_break_in(point, read, intrude_late):
            break
        read()
        assert [sum(each[name].count for each in reports if name in each) for name in ("block", "pair")] == [
            2,
            2,
        ]


_INTRUDERS = {
    "finaliser": """
        class Litter:
            def __init__(self):
                self.cycle = self
            def __del__(self):
                intrude()
                if armed:
                    Litter()
        Litter()
        # Free-threaded Python has only full collections, and puts them off unless the second number is 0.
        gc.set_threshold(*(300, 0) if sysconfig.get_config_var("Py_GIL_DISABLED") else (5, 1, 1000))
    """,
    "signal": """
        def handler(*_):
            intrude()
            if armed:
                signal.setitimer(signal.ITIMER_REAL, 2e-4)
        signal.signal(signal.SIGALRM, handler)
        handler()
    """,
}


@pytest.mark.parametrize("intruder", _INTRUDERS)
def test_timers_in_finalisers_and_signal_handlers_are_counted_exactly(intruder):
    # In a process of its own, where CPython's allocator turns a use of freed memory into a crash.
    result = run_python(
        f"""
        import asyncio, collections, contextvars, gc, signal, sysconfig
        from runtimemeasure import manager

        armed, found, tickets = True, collections.Counter(), []

        def intrude():
            if armed:
                with manager.regular_timer("block"):
                    manager.start_regular_timer("pair")
                    manager.stop_regular_timer("pair")
                tickets.append(None)

        def work():
            with manager.regular_timer("outer"):
                manager.start_regular_timer("inner")
                manager.stop_regular_timer("inner")

        async def task():
            work()

        async def main():
            for _ in range(200):
                await asyncio.create_task(task())

        def read():
            for name, each in manager.report(reset=True).items():
                found[name] += each.count

        manager.enable()
        gc.freeze()
        if True:{_INTRUDERS[intruder].replace(chr(10), chr(10) + "    ")}
        for index in range(400):
            work()
            contextvars.Context().run(work)
            if index % 100 == 0:
                read()
        asyncio.run(main())
        armed = False
        signal.setitimer(signal.ITIMER_REAL, 0)
        read()
        assert tickets
        assert found == dict(outer=1000, inner=1000, block=len(tickets), pair=len(tickets)), found
        """,
        PYTHONMALLOC="debug",
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


@pytest.mark.parametrize("uncompiled", "01")
def test_a_finaliser_may_break_into_the_first_timer_of_a_context_at_any_allocation(uncompiled):
    result = run_python(
        """
        import asyncio, contextvars, gc
        from runtimemeasure import manager

        class Litter:
            def __init__(self):
                self.cycle = self
            def __del__(self):
                with manager.regular_timer("finaliser"):
                    pass

        def work(allocations):
            variable.set(object())
            gc.collect(0)
            Litter()
            gc.set_threshold(gc.get_count()[0] + allocations)
            manager.start_regular_timer("work")
            manager.stop_regular_timer("work")
            gc.set_threshold(700)

        async def task(allocations):
            work(allocations)

        async def main():
            for allocations in range(60):
                await asyncio.create_task(task(allocations))

        variable = contextvars.ContextVar("the program's own")
        manager.enable()
        gc.freeze()
        for allocations in range(60):
            contextvars.Context().run(work, allocations)
        asyncio.run(main())
        gc.collect()
        print(*(manager.get_timing(name).count for name in ("work", "finaliser")))
        """,
        PYTHONMALLOC="debug",
        RUNTIMEMEASURE_UNCOMPILED=uncompiled,
    )
    assert (result.returncode, result.stdout, result.stderr) == (0, "120 120\n", "")


def test_recursion_costs_in_proportion_to_its_depth():
    # Only uncompiled code has lines to count.
    result = run_python(
        """
        import asyncio, sys
        from runtimemeasure import manager, native

        shared = manager.regular_timer("shared")

        def block(depth):
            with manager.regular_timer("even" if depth % 2 else "odd"):
                depth and block(depth - 1)

        def shared_block(depth):
            with shared:
                depth and shared_block(depth - 1)

        @manager.regular_timer
        def decorated(depth):
            manager.start_regular_timer("leaf")
            manager.stop_regular_timer("leaf")
            depth and decorated(depth - 1)

        @manager.regular_timer
        async def coroutine(depth):
            depth and await coroutine(depth - 1)

        def generator(depth):
            with manager.regular_timer("generator"):
                yield from generator(depth - 1) if depth else [None]

        def lines(recurse, depth):
            count = 0
            def trace(frame, event, argument):
                nonlocal count
                count += 1
                return trace
            manager.reset()
            sys.settrace(trace)
            recurse(depth)
            manager.report()
            sys.settrace(None)
            return count

        native.use_clock(lambda: 1.0)
        manager.enable()
        forms = block, shared_block, decorated, lambda n: asyncio.run(coroutine(n)), lambda n: [*generator(n)]
        for form in forms:
            _, low, middle, high = [lines(form, depth) for depth in (2, 40, 80, 120)]
            assert high - middle < 1.1 * (middle - low), (form, low, middle, high)
        """,
        RUNTIMEMEASURE_UNCOMPILED="1",
    )
    assert (result.returncode, result.stderr) == (0, ""), result.stderr


def test_a_very_deep_recursion_is_freed_without_overflowing_the_stack():
    result = run_python("""
        import sys, threading
        from runtimemeasure import manager

        def recurse(depth):
            with manager.regular_timer("a"):
                depth and recurse(depth - 1)

        def main():
            for depth in (20_000, 0, 0):
                recurse(depth)
                print(manager.report(reset=True)["a"].count)

        manager.enable()
        sys.setrecursionlimit(30_000)
        threading.stack_size(512 << 10)
        threading.Thread(target=main).start()
    """)
    assert (result.returncode, result.stdout, result.stderr) == (0, "1\n1\n1\n", "")


@pytest.mark.parametrize("around", [contextlib.nullcontext, lambda m: m.regular_timer("around")])
def test_memory_is_flat_over_reports_with_new_names(manager, around):
    def blocks_after(intervals):
        for interval in intervals:
            for index in range(300):
                with manager.regular_timer(f"{interval} {index}"):
                    pass
            assert sum(each.count for each in manager.report(reset=True).values()) == 300
        gc.collect()
        return sys.getallocatedblocks()

    with around(manager):
        before = blocks_after(range(3))
        assert blocks_after(range(3, 13)) - before < 1500  # Under one for every two names.


@pytest.fixture(params=["mock", "freezegun"])
def stopped_time(request, monkeypatch):
    if cuda_tools.IS_FAKE:  # A device's own clock goes on.
        monkeypatch.setattr("fake_gpu.time", native.real_time)
    if request.param == "freezegun":
        return pytest.importorskip("freezegun").freeze_time("2020-01-01")
    clocks = [f"{name}{unit}" for name in ("time", "monotonic", "perf_counter") for unit in ("", "_ns")]
    return mock.patch.multiple(time, **dict.fromkeys(clocks, lambda: 0), sleep=lambda _: None)


def test_durations_stay_real_and_deadlines_arrive_while_time_is_patched(manager, stopped_time):
    sleep, device = time.sleep, CudaRig()
    with device.gate(), stopped_time:
        with manager.step(), manager.regular_timer("host"):
            sleep(0.005)
        with device.scope(manager, "stuck"):
            pass
        with pytest.warns(match="stuck"):
            report = manager.report(timeout=0.02)
    assert 4.9 <= report["host"].total_ms <= report.wall_ms < 60_000
    assert report["stuck"].pending == 1


def test_a_package_that_is_imported_while_time_is_frozen_has_a_real_clock():
    pytest.importorskip("freezegun")
    result = run_python("""
        import freezegun, time
        with freezegun.freeze_time("2020-01-01"):
            from runtimemeasure import manager
            manager.enable()
            with manager.regular_timer("a"):
                time.sleep(0.005)
            print(4.9 <= manager.report()["a"].total_ms < 60_000)
    """)
    assert result.stdout == "True\n", result.stderr


def with_amounts(manager, clock):
    spend(manager, clock, "used", 3, calls=5, quantity=7)
    with manager.regular_timer("used too", numbered=True, quantity=9) as scope:
        scope.add_quantity(2)
        scope.next("next")


def with_a_pause(manager, clock):
    manager.start_regular_timer("used")
    manager.pause()
    clock.advance(5)
    manager.stop_regular_timer("used")
    manager.resume()


def with_overlap(manager, clock):
    with manager.regular_timer("used"):
        spend(manager, clock, "child", 2)
        manager.start_regular_timer("stranded")
        clock.advance(3)
    manager.stop_regular_timer("stranded")


def with_warmup(manager, clock):
    manager.define(name := f"warm {clock.now_ms}", warmup_runs=1)
    with manager.step(), manager.regular_timer("used"):
        spend(manager, clock, name, 4)


def with_a_restart(manager, clock):
    manager.start_regular_timer("used")
    spend(manager, clock, "used", 1)


def with_recursion(manager, clock):
    scope = manager.regular_timer("used")
    with scope, scope, scope:
        spend(manager, clock, "child", 2)


def with_generators(manager, clock):
    @manager.regular_timer("decorated", quantity=3)
    def items():
        with manager.regular_timer("used"):
            yield clock.advance(1)

    list(zip(items(), items(), strict=True))


def with_a_device(manager, clock):
    with CudaRig().scope(manager, "device", quantity=3) as scope:
        spend(manager, clock, "child", 2)
        scope.next("next on device")


def with_a_refusal(manager, clock):
    with pytest.raises(TimerError), manager.regular_timer(5, quantity=4):
        pass


def in_another_thread(manager, clock):
    with thread() as other:
        other(with_amounts, manager, clock)


@pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")
@pytest.mark.parametrize(
    "use",
    [
        with_amounts,
        with_a_pause,
        with_overlap,
        with_warmup,
        with_a_restart,
        with_recursion,
        with_generators,
        with_a_device,
        with_a_refusal,
        in_another_thread,
    ],
)
def test_nothing_of_earlier_runs_shows_in_later_ones(clock, use):
    def plain_figures(manager):
        @manager.regular_timer
        def recurse(depth):
            clock.advance(1)
            return depth and recurse(depth - 1)

        for _ in range(10):
            with manager.regular_timer("block"):
                spend(manager, clock, "pair", 2)
                recurse(1)
                manager.add_sample("sample", 1)
        report = manager.report()
        return [
            [figure for row in report.tree.values() for figure in (row.count, row.total_ms, row.self_ms)],
            [figure for m in report.values() for figure in (m.calls, m.quantity, m.dropped, len(m.runs_ms))],
            sorted(report.timeline.slices["duration_ms"].tolist()),
        ]

    used, fresh = enabled_manager(), enabled_manager()
    for manager in (used, fresh):
        manager.configure(timeline=True)
    for _ in range(10):
        use(used, clock)
    used.report()
    used.reset()
    for found, expected in zip(plain_figures(used), plain_figures(fresh), strict=True):
        assert found == near(expected)


def test_a_scope_that_is_kept_in_any_way_is_not_used_for_another_timer(clock, manager):
    scope = manager.regular_timer("kept", quantity=2)
    enter, leave = (lambda made: (made.__enter__, made.__exit__))(manager.regular_timer("methods"))
    manager.regular_timer("entered").__enter__()
    clock.advance(1)
    manager.stop_regular_timer("entered")
    with manager.regular_timer("other", quantity=5):
        pass
    with scope:
        enter()
        leave(None, None, None)
    assert {path: (row.count, row.quantity) for path, row in manager.report().tree.items()} == {
        ("entered",): (1, 0),
        ("other",): (1, 5),
        ("kept",): (1, 2),
        ("kept", "methods"): (1, 0),
    }


def test_a_scope_whose_run_was_stopped_by_name_leaves_later_runs_alone(clock, manager):
    with manager.regular_timer("a") as scope:
        manager.stop_regular_timer("a")
        spend(manager, clock, "b", 1)
        manager.report()
        manager.start_regular_timer("c")
        scope.add_quantity(3)
    clock.advance(2)
    manager.stop_regular_timer("c")
    later = manager.get_timing("c")
    assert (later.count, later.total_ms, later.quantity) == near((1, 2, 0))
