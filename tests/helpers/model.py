"""A slow, plain model of timers, in which every queue or stream keeps pace with the host."""

import itertools
import math
from collections import Counter
from dataclasses import dataclass, field

import numpy as np
from figures import assert_describes, near, phases

from runtimemeasure import TimerError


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
    stopped: float = 0
    children_ms: float = 0
    calls: int = 1
    quantity: int = 0


@dataclass(eq=False)
class Lane:
    pauses: int = 0
    skipped: list = field(default_factory=list)


class Model:
    """Keeps every run, and hands out time as it passes instead of subtracting clock readings."""

    def __init__(self, clocks, warmup_runs, warmup_steps):
        """`clocks` gives each device timer's stream by its name."""
        self.clocks = clocks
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
        return [run for run in self.open if run.lane is lane and not (run.stranded or run.repeat)]

    def depth(self, lane):
        return len(self.stack(lane))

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
        parent = stack[-1] if stack else None
        around = [run for run in self.open if run.repeat and run.parent is parent] or stack
        path = around[-1].path if stack else ()
        path = path[: path.index(name) + 1] if name in path else (*path, name)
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
        if strand and not run.stranded:
            for inner in self.stack(run.lane):
                inner.stranded |= inner.order > run.order
        self.open.remove(run)
        if run.repeat:
            return
        children = [child for child in self.open if child.parent is run and not child.repeat]
        run.children_ms += sum(child.ms for child in children if self._is_part_of(child, run))
        if run.parent in self.open and self._is_part_of(run, run.parent):
            run.parent.children_ms += run.ms if not run.dropped else self._left_by_dropped(run)
        self._keep(run)

    def _is_part_of(self, child, parent):
        return parent.name not in self.clocks or self.clocks[parent.name] == self.clocks.get(child.name)

    def _left_by_dropped(self, run):
        """A dropped host run's children stand in for it. A device run's host time is known all the same."""
        if run.name not in self.clocks:
            return run.children_ms
        return 0 if run.parent.name in self.clocks else run.ms

    def _keep(self, run):
        run.stopped = self.now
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
        if not self.clocks:  # Device work lengthens the loop, by a clock of its own.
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
        last = [near(run.ms) for run in counted if run.stopped == counted[-1].stopped]
        assert measurement.last_ms in (last or [near(math.nan)])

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
