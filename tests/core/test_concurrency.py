"""Threads and asyncio tasks."""

import asyncio
import itertools
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest
from figures import assert_describes, near, spend
from interleaving import run_with_thread_switch, tasks, thread
from rigs import enabled_manager

from runtimemeasure import RuntimeMeasurementsManager, TimerError
from runtimemeasure.native import IS_COMPILED


@pytest.fixture(params=["threads", "tasks"])
def pair(request):
    """Two threads, or two tasks, each as a function that makes a call there."""
    with thread() as first, thread() as second, tasks(2) as both:
        yield both if request.param == "tasks" else (first, second)


@pytest.fixture
def frequent_switches():
    interval = sys.getswitchinterval()
    sys.setswitchinterval(1e-5)
    yield
    sys.setswitchinterval(interval)


def test_one_name_is_timed_in_two_places_at_once_without_mixing(clock, manager, pair):
    first, second = pair
    first(manager.start_numbered_regular_timer, "a")
    clock.advance(1)
    second(manager.start_numbered_regular_timer, "a")
    clock.advance(2)
    assert (first(manager.host_elapsed_ms, "a"), second(manager.host_elapsed_ms, "a")) == near((3, 2))
    first(manager.stop_regular_timer, "a")
    clock.advance(4)
    second(manager.stop_regular_timer, "a")
    assert manager.get_timing("a").runs_ms == near((3, 6))


def test_a_stop_closes_the_only_match_anywhere(clock, manager, pair):
    first, second = pair
    first(manager.start_regular_timer, "request")
    clock.advance(5)
    assert second(manager.is_running, "request")
    assert second(manager.depth) == 0
    second(manager.stop_regular_timer, "request")
    first(spend, manager, clock, "later", 1)
    report = manager.report()
    assert list(report.tree) == [("request",), ("later",)]
    assert report["request"].total_ms == near(5)


def test_an_ambiguous_stop_is_an_error_that_closes_nothing(manager, pair):
    for call in pair:
        call(manager.start_regular_timer, "a")
    with pytest.raises(TimerError, match=r"'a'.*ambiguous"):
        manager.stop_regular_timer("a")
    for call in pair:
        call(manager.stop_regular_timer, "a")
    assert manager.get_timing("a").count == 2


@pytest.mark.parametrize(("off", "on"), [("disable", "enable"), ("pause", "resume")])
def test_the_stop_of_a_skipped_start_leaves_a_run_elsewhere_open(manager, pair, off, on):
    first, second = pair
    first(manager.start_regular_timer, "a")
    second(getattr(manager, off))
    second(manager.start_regular_timer, "a")
    second(getattr(manager, on))
    second(manager.stop_regular_timer, "a")
    assert manager.is_running("a")


def test_a_run_can_be_stopped_after_its_thread_has_ended(clock, manager):
    with thread() as other:
        other(manager.start_regular_timer, "a")
    clock.advance(3)
    manager.stop_regular_timer("a")
    assert manager.get_timing("a").total_ms == near(3)


def test_threads_start_at_the_root_and_take_no_self_time(clock, manager):
    with manager.regular_timer("main"), thread() as other:
        other(spend, manager, clock, "worker", 4)
    report = manager.report()
    assert list(report.tree) == [("main",), ("worker",)]
    assert report["main"].self_ms == near(4)


def test_tasks_inherit_the_path_that_was_open_at_their_creation(clock, manager):
    async def child():
        spend(manager, clock, "child", 2)

    async def main():
        with manager.regular_timer("awaited"):
            await asyncio.gather(child(), child())
        with manager.regular_timer("launched"):
            late = asyncio.create_task(child())
        await late
        await asyncio.to_thread(spend, manager, clock, "thread", 1)

    with manager.regular_timer("program"):
        asyncio.run(main())
    tree = manager.report().tree
    assert tree["program", "awaited", "child"].count == 2
    assert tree["program", "awaited"].self_ms == near(4)
    assert tree["program", "launched", "child"].count == 1
    assert tree["thread"].count == 1


def test_an_ended_task_does_not_lend_its_path_to_later_tasks(clock, manager):
    async def start():
        manager.start_regular_timer("request")

    async def work():
        spend(manager, clock, "work", 1)

    with manager.regular_timer("first phase"):
        asyncio.run(start())
    manager.stop_regular_timer("request")
    manager.disable()
    manager.enable()
    asyncio.run(work())
    assert ("work",) in manager.report().tree


def test_a_cancelled_task_closes_its_scopes(clock, manager):
    @manager.regular_timer("wait")
    async def wait():
        await asyncio.Event().wait()

    async def main():
        waiting = [asyncio.create_task(wait()) for _ in range(1000)]
        await asyncio.sleep(0)
        clock.advance(3)
        for task in waiting:
            task.cancel()
        await asyncio.wait(waiting)

    asyncio.run(main())
    assert_describes(manager.get_timing("wait"), [3] * 1000)
    assert not manager.is_running("wait")


def test_one_scope_object_serves_two_places_at_once(clock, manager, pair):
    first, second = pair
    scope = manager.regular_timer("a", numbered=True)
    first(scope.__enter__)
    clock.advance(1)
    second(scope.__enter__)
    clock.advance(2)
    first(scope.__exit__, None, None, None)
    clock.advance(4)
    second(scope.__exit__, None, None, None)
    assert manager.get_timing("a").runs_ms == near((3, 6))


def test_a_shared_scope_object_may_recurse_after_its_first_user_has_left(clock, manager, pair):
    first, second = pair
    scope = manager.regular_timer("a", numbered=True)
    first(scope.__enter__)
    second(scope.__enter__)
    first(scope.__exit__, None, None, None)
    second(scope.__enter__)
    second(scope.__exit__, None, None, None)
    clock.advance(4)
    second(scope.__exit__, None, None, None)
    assert manager.get_timing("a").runs_ms == near((0, 4))


@pytest.mark.usefixtures("frequent_switches")
@pytest.mark.parametrize("reset", [False, True])
def test_no_run_is_lost_while_threads_time_and_another_reads(manager, reset):
    def work():
        for _ in range(2500):
            with manager.regular_timer("outer"):
                manager.start_regular_timer("inner")
                manager.stop_regular_timer("inner", calls=2, quantity=3)
                manager.add_sample("sample", 1)

    reports = []
    with ThreadPoolExecutor(4) as pool:
        workers = [pool.submit(work) for _ in range(4)]
        while not all(worker.done() for worker in workers):
            with manager.step():
                reports.append(manager.report(timeout=0, reset=reset))
    for worker in workers:
        worker.result()
    reports = [*(reports if reset else ()), manager.report()]

    def total(name, figure):
        return sum(getattr(report[name], figure) for report in reports if name in report)

    assert [total(name, "count") for name in ("outer", "inner", "sample")] == [10_000] * 3
    assert (total("inner", "calls"), total("inner", "quantity")) == (20_000, 30_000)
    assert total("sample", "total_ms") == 10_000
    assert total("outer", "self_ms") + total("inner", "self_ms") == near(total("outer", "total_ms"))


def after_each_thread_switch(work, other):
    """For each place in `work` where `other` can cut in: the manager, and what `other` returned."""
    for point in itertools.count():
        manager, results = enabled_manager(), []
        if not run_with_thread_switch(
            point, lambda m=manager: work(m), lambda m=manager, r=results: r.append(other(m))
        ):
            assert point > 2 or IS_COMPILED  # Compiled code has few places to break into.
            return
        yield manager, results[0]


def plain_runs(manager):
    for _ in range(2):
        manager.start_regular_timer("a")
        manager.stop_regular_timer("a")


def numbered_runs(manager):
    for _ in range(2):
        with manager.step(), manager.regular_timer("a", numbered=True):
            pass


def hand_over(manager):
    return manager.report(reset=True)


@pytest.mark.parametrize(
    "figure",
    [
        pytest.param(lambda report: sum(m.count for m in report.values()), id="count"),
        pytest.param(
            lambda report: sum(len(m.runs_ms) for m in report.values()),
            id="runs_ms",
        ),
        pytest.param(
            lambda report: report.steps.count,
            id="steps",
        ),
    ],
)
def test_a_report_with_reset_loses_nothing_wherever_it_cuts_in(figure):
    for manager, earlier in after_each_thread_switch(numbered_runs, hand_over):
        assert figure(earlier) + figure(manager.report()) == 2


def test_later_runs_are_recorded_wherever_a_reset_cuts_in():
    for manager, _ in after_each_thread_switch(plain_runs, RuntimeMeasurementsManager.reset):
        before = manager.get_timing("a").count
        plain_runs(manager)
        assert manager.get_timing("a").count == before + 2


def test_a_read_does_not_disturb_the_run_that_another_thread_starts_meanwhile():
    def restart_numbered(manager):
        manager.stop_regular_timer("a")
        manager.start_numbered_regular_timer("a")

    with thread() as owner:

        def read(manager):
            owner(plain_runs, manager)
            owner(manager.start_regular_timer, "a")
            manager.report(reset=True)

        for manager, _ in after_each_thread_switch(read, lambda m: owner(restart_numbered, m)):
            owner(manager.stop_regular_timer, "a")
            assert len(manager.get_timing("a").runs_ms) == 1
