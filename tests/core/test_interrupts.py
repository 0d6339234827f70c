"""Ctrl-C, at any moment of a timer call or a read."""

import contextlib
import itertools
import random
import signal
import sys
import threading

import cuda_tools
import numpy as np
import pytest
from figures import near, spend
from interleaving import ctrl_c, run_with_break_in
from rigs import enabled_manager

from runtimemeasure.native import IS_COMPILED

pytestmark = [
    pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning"),
    # The default method needs SIGALRM for itself.
    pytest.mark.timeout(180, method="thread"),
]


@pytest.fixture
def interrupt(monkeypatch):
    """A function that repeats some work until a real signal raises KeyboardInterrupt in it."""
    chance, armed = random.Random(0), False

    def handler(*_):
        if armed:
            raise KeyboardInterrupt

    def repeat_until_interrupted(work, within_s=2e-4):
        nonlocal armed
        try:
            armed = True
            # It recurs, because Python swallows an exception that lands in a finaliser.
            signal.setitimer(signal.ITIMER_REAL, chance.uniform(1e-6, within_s), 0.05)
            while True:
                work()
        except KeyboardInterrupt:
            armed = False
        finally:
            signal.setitimer(signal.ITIMER_REAL, 0)

    monkeypatch.setattr(sys, "unraisablehook", lambda _: None)
    previous = signal.signal(signal.SIGALRM, handler)
    yield repeat_until_interrupted
    signal.signal(signal.SIGALRM, previous)


def accounted(measurement):
    return measurement.count + measurement.dropped + measurement.pending + measurement.open


def interrupted_managers(work):
    """For each place in `work` where Ctrl-C can land, a manager to which that happened."""
    for point in itertools.count():
        manager = enabled_manager()
        work(manager)
        try:
            run_with_break_in(point, lambda manager=manager: work(manager), ctrl_c)
        except KeyboardInterrupt:
            yield manager
        else:
            assert point > 2 or IS_COMPILED  # Compiled code has few places to break into.
            return


@pytest.mark.parametrize("start", ["start_regular_timer", "start_numbered_regular_timer"])
@pytest.mark.parametrize("quantity", [0, 8])
@pytest.mark.parametrize("in_steps", [False, True])
def test_every_started_run_is_counted_dropped_or_open(manager, interrupt, start, quantity, in_steps):
    tried, started = {"outer": 0, "inner": 0}, {"outer": 0, "inner": 0}

    def work():
        if in_steps:
            manager.start_step()
        for name in tried:
            tried[name] += 1
            getattr(manager, start)(name)
            started[name] += 1
        for name in reversed(tried):
            manager.stop_regular_timer(name, quantity=quantity)

    before = dict.fromkeys(tried, 0)
    for _ in range(150):
        interrupt(work)
        for name in tried:
            now = accounted(manager.get_timing(name, timeout=0))
            assert started[name] <= now - before[name] <= tried[name]
            before[name], started[name], tried[name] = now, 0, 0
    counted = manager.get_timing("inner", timeout=0).count
    work()
    assert manager.get_timing("inner", timeout=0).count == counted + 1
    assert manager.get_timing("inner", timeout=0).quantity == quantity * (counted + 1)


def test_an_interrupted_read_changes_no_figure(clock, manager, interrupt):
    for step in manager.steps(range(1500)):
        with manager.regular_timer("outer"):
            spend(manager, clock, "inner", step % 7)
    manager.report()  # Its imports are not under test.
    for _ in range(60):
        with manager.step():
            spend(manager, clock, "inner", 1)
        interrupt(manager.report, within_s=2e-3)
    inner = manager.get_timing("inner", timeout=0)
    assert inner.count == inner.per_step.count == 1560
    assert inner.total_ms == near(sum(step % 7 for step in range(1500)) + 60)
    assert inner.per_step.total_ms == near(inner.total_ms)


def start_and_stop(manager):
    manager.start_regular_timer("work")
    manager.stop_regular_timer("work", quantity=1)


def block(manager):
    with manager.regular_timer("work"):
        pass


def decorated(manager):
    manager.regular_timer("work")(lambda: None)()


def paused(manager):
    start_and_stop(manager)
    with manager.paused():
        pass


@pytest.mark.parametrize("work", [start_and_stop, block, decorated, paused])
def test_later_runs_are_recorded_wherever_ctrl_c_landed(work):
    for manager in interrupted_managers(work):
        before = manager.get_timing("work", timeout=0).count
        work(manager)
        assert manager.get_timing("work", timeout=0).count == before + 1


@pytest.mark.parametrize("work", [block, decorated, paused])
def test_later_runs_are_recorded_after_real_signals(manager, interrupt, work):
    for _ in range(300):
        interrupt(lambda: work(manager))
        before = manager.get_timing("work", timeout=0).count
        work(manager)
        assert manager.get_timing("work", timeout=0).count == before + 1


def test_ctrl_c_during_an_operator_closes_the_scope_around_it(manager, device, interrupt):
    if device.backend == "cuda" and cuda_tools.IS_FAKE:
        pytest.skip("in the fake driver, ctypes swallows Ctrl-C and returns an arbitrary status")
    ones = np.ones(1 << 20)

    def work():
        # No call follows the operator, so Python delivers the signal on entering __exit__.
        with manager.regular_timer("host"), device.scope(manager, "device"):
            ones * ones

    work()  # Its imports are not under test.
    for _ in range(50):
        interrupt(work, within_s=2e-3)
        assert manager.depth() == 0
    assert manager.report()["device"].pending == 0


def test_no_host_run_stays_pending_wherever_ctrl_c_landed():
    def restart(manager):
        manager.start_regular_timer("work")
        start_and_stop(manager)

    for manager in interrupted_managers(restart):
        assert manager.get_timing("work", timeout=0).pending == 0


def test_a_sampled_loop_leaves_measuring_on_wherever_ctrl_c_landed():
    def loop(manager):
        for _ in manager.steps(range(4), every=2):
            pass

    for manager in interrupted_managers(loop):
        start_and_stop(manager)
        assert manager.get_timing("work", timeout=0).count == 1


def steps_of_a_loop(manager):
    with contextlib.closing(manager.steps(range(3))) as steps:
        next(steps), next(steps)


def step_block(manager):
    with manager.step():
        pass


@pytest.mark.parametrize("work", [steps_of_a_loop, step_block])
def test_no_step_stays_open_wherever_ctrl_c_landed(clock, work):
    for manager in interrupted_managers(work):
        clock.advance(50)
        step_block(manager)
        assert manager.report().steps.max_ms == 0


def test_an_interrupted_report_with_reset_loses_no_run():
    def runs_lost(point):
        manager = enabled_manager()
        start_and_stop(manager)
        try:
            run_with_break_in(point, lambda: manager.report(reset=True), ctrl_c)
        except KeyboardInterrupt:
            return 1 - manager.get_timing("work", timeout=0).count
        return None

    losses = list(itertools.takewhile(lambda lost: lost is not None, map(runs_lost, itertools.count())))
    assert set(losses) == {0}


@pytest.mark.parametrize("reset", [False, True])
def test_another_thread_can_time_and_read_after_ctrl_c_in_a_read(manager, interrupt, reset):
    def time_and_read(name):
        with manager.regular_timer(name):
            pass
        counts.append(manager.report(reset=True)[name].count)

    counts = []
    for index in range(150):
        interrupt(lambda: manager.report(reset=reset), within_s=1e-3)
        other = threading.Thread(target=time_and_read, args=[f"new {index}"], daemon=True)
        other.start()
        other.join(20)
        assert counts == [1] * (index + 1)
