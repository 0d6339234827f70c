"""Call paths and memory stay bounded."""

import asyncio
import gc
import threading
import tracemalloc
import weakref

import pytest
from figures import near, spend

from runtimemeasure import RuntimeMeasurementsManager, TimerWarning
from runtimemeasure.core import lanes, paths


@pytest.fixture
def five_paths(monkeypatch):
    monkeypatch.setattr(paths, "PATH_LIMIT", 5)


@pytest.mark.usefixtures("five_paths")
def test_runs_on_new_paths_past_the_limit_are_dropped_with_one_warning(clock, manager):
    for index in range(20):
        spend(manager, clock, f"frame {index}", 1)
    with manager.regular_timer("one more"):
        spend(manager, clock, "frame 0", 1)
        manager.add_sample("sample", 1)
    spend(manager, clock, "frame 1", 1)
    with pytest.warns(TimerWarning, match="numbered") as caught:
        report = manager.report()
    assert len(caught) == 1
    assert (sum(m.count for m in report.values()), sum(m.dropped for m in report.values())) == (6, 18)
    assert len(report.tree) <= 6


@pytest.mark.usefixtures("five_paths")
def test_a_full_reset_makes_room_for_new_paths(clock, manager):
    for index in range(20):
        spend(manager, clock, f"frame {index}", 1)
    manager.reset()
    spend(manager, clock, "new", 1)
    assert manager.report()["new"].count == 1


def test_very_deep_nesting_loses_no_run(clock, manager):
    names = [str(index) for index in range(500)]
    for name in names:
        manager.start_regular_timer(name)
        clock.advance(1)
    for name in reversed(names):
        manager.stop_regular_timer(name)
    assert [manager.get_timing(name).total_ms for name in names] == near(list(range(500, 0, -1)))


def plain(manager, _):
    with manager.regular_timer("outer", quantity=1) as stage:
        manager.start_regular_timer("inner")
        manager.stop_regular_timer("inner")
        stage.next("sibling")


def in_a_step(manager, index):
    with manager.step():
        manager.add_sample("a", 1)
        if index % 2:
            with manager.regular_timer("parent"), manager.paused():
                pass


def overlapping(manager, index):
    manager.start_regular_timer("ab"[index % 2])
    if index:
        manager.stop_regular_timer("ba"[index % 2])


def never_stopped(manager, _):
    with manager.regular_timer("scope"):
        manager.start_regular_timer("a")
        manager.start_regular_timer("b")


def disabled_with_new_names(manager, index):
    if not index:
        manager.start_regular_timer("open")
        manager.disable()
    manager.start_regular_timer(f"name {index}")


def in_a_thread(manager, index):
    worker = threading.Thread(target=plain, args=(manager, index))
    worker.start()
    worker.join()


def in_a_task(manager, index, work=plain):
    async def task():
        work(manager, index)

    asyncio.run(task())


def in_a_task_that_never_stops(manager, index):
    in_a_task(manager, index, never_stopped)


def reset_with_new_names(manager, index):
    with manager.regular_timer(f"name {index}"):
        manager.reset()


@pytest.mark.parametrize(
    "work",
    [
        plain,
        in_a_step,
        overlapping,
        never_stopped,
        disabled_with_new_names,
        in_a_thread,
        in_a_task,
        in_a_task_that_never_stops,
        reset_with_new_names,
    ],
)
def test_no_object_is_kept_per_run_thread_or_task(manager, monkeypatch, work):
    monkeypatch.setattr(lanes, "ORPHAN_LIMIT", 4)

    def objects_after(indices):
        for index in indices:
            work(manager, index)
        manager.configure()  # Counts the batch of runs that is waiting.
        gc.collect()
        return len(gc.get_objects())

    before = objects_after(range(100))
    assert objects_after(range(100, 900)) - before < 400


def test_durations_are_not_kept_per_run_or_step(manager):
    def bytes_after(count):
        for _ in manager.steps(range(count)):
            manager.add_sample("a", 1)
        return tracemalloc.get_traced_memory()[0]

    tracemalloc.start()
    try:
        before = bytes_after(3000)
        growth = bytes_after(100_000) - before
    finally:
        tracemalloc.stop()
    assert growth < 100_000 * 4  # Half of what one float for each would take.


def test_a_private_manager_is_freed():
    manager = RuntimeMeasurementsManager.isolated()
    manager.enable()

    class Name(str):
        pass

    with manager.regular_timer(name := Name("a")):
        kept = weakref.ref(name)
    del manager, name
    gc.collect()
    assert kept() is None
