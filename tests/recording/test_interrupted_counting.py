"""Wherever Ctrl-C lands in a collection, the next one carries on, and every figure is as without it."""

import itertools

import pytest
from figures import spend
from interleaving import ctrl_c, run_with_break_in
from rigs import enabled_manager
from simulated_queue import SimulatedQueue, simulated  # noqa: F401

from runtimemeasure.formats.schema import StoredReport
from runtimemeasure.native import IS_COMPILED

pytestmark = pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")


def nested(manager, clock, queue):
    for ms in manager.steps([8, 3]):
        with manager.regular_timer("outer", numbered=True):
            spend(manager, clock, "inner", ms, quantity=4)
            clock.advance(2)
        spend(manager, clock, "inner", 1)


def warm_up_and_drops(manager, clock, queue):
    for _ in manager.steps(range(2)):
        with manager.regular_timer("outer"):
            manager.start_numbered_regular_timer("restarted")
            spend(manager, clock, "warming", 2)
            manager.start_numbered_regular_timer("restarted")
            clock.advance(1)
            manager.stop_numbered_regular_timer("restarted")


def on_a_device(manager, clock, queue):
    for ms in manager.steps([8, 3]):
        with manager.regular_timer("host"), manager.cl_timer("outer", queue):
            queue.spend(manager, "inner", ms, quantity=4)
            queue.work(2)
            clock.advance(1)
        with manager.paused():
            clock.advance(20)


def outlasting_its_step(manager, clock, queue):
    with manager.step():
        spend(manager, clock, "long", 1)
        manager.start_regular_timer("long")
    with manager.step():
        clock.advance(2)
    manager.stop_regular_timer("long")
    with manager.step():
        spend(manager, clock, "long", 4)


def figures(report):
    stored = StoredReport.dump(report)
    if stored["timeline"]:
        del stored["timeline"]["origin_unix_s"]
    for measurement in (*stored["timers"], *(row["measurement"] or {} for row in stored["tree"])):
        measurement.pop("lags", None)  # They are a sample, which may lose a run.
    return {key: value for key, value in stored.items() if key not in ("machine", "recorder_id")}


@pytest.mark.parametrize(
    ("work", "listeners"), [(nested, 0), (warm_up_and_drops, 1), (on_a_device, 1), (outlasting_its_step, 2)]
)
def test_an_interrupted_collection_changes_no_figure(clock, simulated, work, listeners):  # noqa: F811
    def outcome(point):
        clock.now_ms = 0.0
        queue, manager, intervals = SimulatedQueue(clock), enabled_manager(), []
        manager.configure(timeline=True)
        manager.define("warming", warmup_runs=1)
        handles = [manager.on_interval(intervals.append, steps=100) for _ in range(listeners)]
        manager._recorder.collect = lambda newest: None  # All of it is left to one collection.
        work(manager, clock, queue)
        queue.finish()
        try:
            was_reached = run_with_break_in(point, manager._collector.collect_all, ctrl_c, in_loops=True)
        except KeyboardInterrupt:
            was_reached = True
        report = manager.report(timeout=0)
        for handle in handles:
            handle.remove()
        return was_reached, list(map(figures, [report, *intervals]))

    expected = outcome(-1)[1]
    assert len(expected) == 1 + listeners
    for point in itertools.count():
        was_reached, found = outcome(point)
        assert found == expected, point
        if not was_reached:
            break
    assert point > 100 or IS_COMPILED
