"""A slow, plain model of host timers, and the means to play a program against a manager in lock-step."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import math
import sys
import threading
from collections import Counter
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import dataclass, field

import numpy as np
import pytest

from runtimemeasure import TimerError


def near(expected):
    """Equal but for the fake clock's rounding."""
    return pytest.approx(expected, abs=1e-6, rel=1e-9, nan_ok=True)


def assert_describes(statistics, values):
    assert statistics.count == len(values)
    assert statistics.total_ms == near(sum(values))
    if len(values):
        moments = statistics.mean_ms, statistics.std_ms, statistics.min_ms, statistics.max_ms
        assert moments == near((np.mean(values), np.std(values), min(values), max(values)))
        expected = np.percentile(values, [50, 95]).tolist()
        close = near(expected) if len(values) <= 1000 else pytest.approx(expected, rel=0.01)
        assert [statistics.median_ms, statistics.percentile_ms(95)] == close


def phases(report):
    return report.startup_ms, report.warmup_ms, report.loop_ms, report.finish_ms


def spend(manager, clock, name, ms, **amounts):
    """One run of `ms`."""
    manager.start_regular_timer(name)
    clock.advance(ms)
    manager.stop_regular_timer(name, **amounts)


@contextlib.contextmanager
def thread():
    """A function that makes a call in one other thread, and waits for it."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


@contextlib.contextmanager
def tasks(count):
    """The same for each of `count` asyncio tasks, which share a loop in another thread."""

    async def serve(inbox):
        while True:
            call, reply = await inbox.get()
            try:
                reply.set_result(call())
            except Exception as error:
                reply.set_exception(error)

    async def start():
        return [asyncio.create_task(serve(inbox)) for inbox in inboxes]

    async def ask(inbox, call):
        inbox.put_nowait((call, reply := asyncio.get_running_loop().create_future()))
        return await reply

    def caller(inbox):
        return lambda function, *args, **kwargs: host(
            runner.run, ask(inbox, lambda: function(*args, **kwargs))
        )

    inboxes, runner = [asyncio.Queue() for _ in range(count)], asyncio.Runner()
    with thread() as host:
        servers = host(runner.run, start())
        try:
            yield [caller(inbox) for inbox in inboxes]
        finally:
            host(runner.close)
            servers.clear()


_BROKEN_INTO = "runtimemeasure.recording", "runtimemeasure.backends"


def ctrl_c():
    raise KeyboardInterrupt


def run_with_break_in(point, action, break_in):
    """Call `break_in` at the nth place in `action` where CPython may switch threads or deliver Ctrl-C.

    Return whether there was such a place.
    """
    places, reached = itertools.count(), threading.Event()

    def profile(frame, event, _):
        in_package = frame.f_globals.get("__name__", "").startswith(_BROKEN_INTO)
        resumed = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR  # Perhaps only to close.
        quiet = event == "call" and frame.f_code.co_code[frame.f_lasti + 1] == 3  # See entered_quietly.
        if in_package and event in ("call", "c_return") and not (resumed or quiet) and next(places) == point:
            reached.set()
            break_in()

    gc.disable()  # Other managers' finalisers are not part of the action.
    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
        gc.enable()
    return reached.is_set()


def run_with_thread_switch(point, action, other):
    """Like `run_with_break_in`, with `other` in a thread that may have to wait for a lock."""
    futures = []
    with ThreadPoolExecutor(1) as pool:

        def switch():
            futures.append(pool.submit(other))
            wait(futures, timeout=0.02)

        reached = run_with_break_in(point, action, switch)
    for future in futures:
        future.result()
    return reached


@dataclass(eq=False)
class Step:
    lane: object
    started: float
    warmup: bool
    measured: bool
    ms: float = 0
    ended: float | None = None


@dataclass(eq=False)
class Run:
    name: str
    path: tuple
    lane: object
    parent: object
    step: Step | None
    order: int
    numbered: bool = False
    repeat: bool = False
    warmup: bool = False
    stranded: bool = False
    dropped: bool = False
    ms: float = 0
    children_ms: float = 0
    calls: int = 1
    quantity: int = 0


@dataclass(eq=False)
class Lane:
    pauses: int = 0
    skipped: list = field(default_factory=list)


class Model:
    """Keeps every run, and hands out time as it passes instead of subtracting clock readings."""

    def __init__(self, warmup_runs, warmup_steps):
        self.warmup_runs, self.warmup_steps = warmup_runs, warmup_steps
        self.enabled, self.start_skipped, self.step_skipped = True, False, False
        self.now = self.origin = 0
        self.orders, self.started = itertools.count(), Counter()
        self.open, self.step, self.all_steps = [], None, []
        # Since the last reset of any kind.
        self.closed, self.steps = [], []
        # The closed runs whose steps no report has taken yet, and the steps taken for each name.
        self.in_steps, self.taken = [], {}

    def advance(self, ms):
        self.now += ms
        for interval in filter(None, [*self.open, self.step]):
            interval.ms += 0 if interval.lane.pauses else ms

    def stack(self, lane):
        return [run for run in self.open if run.lane is lane and not run.stranded]

    def depth(self, lane):
        return sum(not run.repeat for run in self.stack(lane))

    def running(self, name, lane=None):
        return [run for run in self.open if run.name == name and not run.repeat and lane in (None, run.lane)]

    def start(self, lane, name, numbered=False, scoped=False):
        if not scoped:
            for run in self.running(name, lane):
                run.dropped = True
                self.close(run, strand=True)
        if not self.enabled or lane.pauses:
            self.start_skipped = True
            lane.skipped += [] if scoped else [name]
            return None
        repeat = scoped and any(run.name == name for run in self.stack(lane))
        self.open.append(run := self._new_run(lane, name, numbered, repeat))
        return run

    def _new_run(self, lane, name, numbered, repeat):
        stack = self.stack(lane)
        path = stack[-1].path if stack else ()
        path = path[: path.index(name) + 1] if name in path else (*path, name)
        parent = stack[-1] if stack else None
        parent = parent.parent if parent and parent.repeat else parent
        self.started[name] += not repeat
        warmup = self.started[name] <= self.warmup_runs or bool(self.step and self.step.warmup)
        step = self.step if self.step and self.step.measured else None
        return Run(name, path, lane, parent, step, next(self.orders), numbered, repeat, warmup)

    def stop(self, lane, name, calls, quantity):
        runs = self.running(name, lane)
        if not runs and name in lane.skipped:
            lane.skipped.remove(name)
        elif len(runs := runs or self.running(name)) == 1:
            runs[0].calls, runs[0].quantity = calls, quantity
            self.close(runs[0], strand=False)
        elif self.enabled and not lane.pauses and not self.start_skipped:
            raise TimerError

    def close(self, run, strand):
        if run not in self.open:
            return
        stack = self.stack(run.lane)
        if strand and run in stack:
            for inner in stack[stack.index(run) + 1 :]:
                inner.stranded = True
        self.open.remove(run)
        if run.repeat:
            return
        run.children_ms += sum(child.ms for child in self.open if child.parent is run and not child.repeat)
        if run.parent in self.open:
            run.parent.children_ms += run.children_ms if run.dropped else run.ms
        self._keep(run)

    def _keep(self, run):
        self.closed.append(run)
        self.in_steps.append(run)

    def add_sample(self, lane, name, ms):
        if self.enabled and not lane.pauses:
            run = self._new_run(lane, name, numbered=False, repeat=False)
            run.ms = ms
            self._keep(run)

    def resume(self, lane):
        if lane.pauses:
            lane.pauses -= 1
        elif self.enabled:
            raise TimerError

    def start_step(self, lane):
        if self.step:
            self.end_step()
        if self.enabled:
            warmup = len(self.all_steps) < self.warmup_steps
            self.step = Step(lane, self.now, warmup, measured=not warmup and not lane.pauses)
        else:
            self.step_skipped = True

    def end_step(self):
        if self.step:
            self.step.ended = self.now
            self.steps.append(self.step)
            self.all_steps.append(self.step)
            self.step = None
        elif self.enabled and not self.step_skipped:
            raise TimerError

    def settled_steps(self, name):
        left_out = [*self.taken.get(name, ()), *(run.step for run in self.running(name))]
        return [step for step in self.all_steps if step.measured and step not in left_out]

    def hand_over(self, names):
        """What `report(reset=True)` does."""
        for name in names:
            self.taken[name] = [*self.taken.get(name, ()), *self.settled_steps(name)]
        self.closed, self.steps, self.origin = [], [], self.now

    def forget(self, names):
        """What `reset` does to the runs of `names`."""
        self.closed = [run for run in self.closed if run.name not in names]
        self.in_steps = [run for run in self.in_steps if run.name not in names]
        self.taken |= {name: list(self.all_steps) for name in names}

    def phases(self):
        steps = [*self.steps, *filter(None, [self.step])]
        ended = self.steps[-1].ended if self.steps and not self.step else self.now
        loop = next((step.started for step in steps if not step.warmup), ended)
        first = steps[0].started if steps else self.now
        return tuple(np.diff(np.maximum(self.origin, [self.origin, first, loop, ended, self.now])))

    def check(self, report):
        paths = {run.path for run in self.closed + self.open if not run.repeat}
        # A step that a report cut in two brings its whole sum to the next.
        paths |= {
            r.path for r in self.in_steps if r.ms and not (r.warmup or r.dropped) and self._sum_is_known(r)
        }
        paths = {path[:length] for path in paths for length in range(1, len(path) + 1)}
        assert set(report.tree) == paths
        assert set(report) == {path[-1] for path in paths}
        for path, measurement in report.tree.items():
            self._check(measurement, lambda run, path=path: run.path == path)
        for name, measurement in report.items():
            self._check(measurement, lambda run, name=name: run.name == name)
        assert report.steps_seen == len(self.steps)
        assert_describes(report.steps, [step.ms for step in self.steps if step.measured])
        assert phases(report) == near(self.phases())
        assert report.wall_ms == near(self.now - self.origin)

    def _sum_is_known(self, run):
        spoilt = any(r.dropped and (r.path, r.step) == (run.path, run.step) for r in self.in_steps)
        return run.step in self.settled_steps(run.name) and not spoilt

    def _check(self, measurement, belongs):
        closed = list(filter(belongs, self.closed))
        still_open = [run for run in self.open if belongs(run) and not run.repeat]
        counted = [run for run in closed if not (run.dropped or run.warmup)]
        assert_describes(measurement, [run.ms for run in counted])
        assert measurement.dropped == sum(run.dropped for run in closed)
        assert measurement.open == len(still_open)
        assert measurement.calls == sum(run.calls for run in counted)
        assert measurement.quantity == sum(run.quantity for run in counted)
        assert measurement.self_ms == near(sum(max(0, run.ms - run.children_ms) for run in counted))
        assert measurement.last_ms == near(counted[-1].ms if counted else math.nan)

        numbered = [run for run in closed if run.numbered and not run.warmup]
        in_order = sorted(numbered, key=lambda run: run.order)
        known = [ms for ms in measurement.runs_ms if not math.isnan(ms)]
        assert known == near([run.ms for run in in_order if not run.dropped])
        assert len(measurement.runs_ms) >= len(numbered)

        sums = dict.fromkeys(self.settled_steps(measurement.name), 0)
        for run in filter(belongs, self.in_steps):
            if run.step in sums:
                sums[run.step] += math.nan if run.dropped else 0 if run.warmup else run.ms
        assert_describes(measurement.per_step, [ms for ms in sums.values() if not math.isnan(ms)])
