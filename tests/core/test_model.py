"""Seeded random programs. RUNTIMEMEASURE_TEST_SEEDS sets how many of each kind."""

import contextlib
import os
import random
import sys

import cuda_tools
import pytest
from figures import near, phases
from interleaving import tasks, thread
from model import Lane, Model

from runtimemeasure import RuntimeMeasurementsManager, TimerError

SEEDS = range(int(os.environ.get("RUNTIMEMEASURE_TEST_SEEDS", "40")))
PLAIN, SCOPED = ("a", "b", "c"), ("x", "y", "z")
NAMES = (*PLAIN, *SCOPED, "sample")
ALL = 10**9

pytestmark = pytest.mark.filterwarnings("ignore::runtimemeasure.TimerWarning")


def nest(chance, manager, clock, depth):
    """Well-nested timers, some of them recursive, with pauses and toggles among them."""
    for _ in range(chance.randrange(4) if depth else 0):
        clock.advance(chance.randrange(5))
        kind = chance.randrange(7)
        if kind < 3:
            with manager.regular_timer(chance.choice(SCOPED)) as stage:
                nest(chance, manager, clock, depth - 1)
                if kind == 0:
                    stage.next(chance.choice(SCOPED))
                    nest(chance, manager, clock, depth - 1)
        elif kind < 5:
            manager.start_regular_timer(f"level {depth}")
            nest(chance, manager, clock, depth - 1)
            manager.stop_regular_timer(f"level {depth}")
        elif kind == 5:
            with manager.paused():
                nest(chance, manager, clock, depth - 1)
        else:
            chance.choice([manager.enable, manager.enable, manager.disable])()
    clock.advance(chance.randrange(5))


@pytest.mark.parametrize("seed", SEEDS)
def test_self_times_add_up_to_their_root_and_phases_to_the_wall_time(clock, manager, seed):
    chance = random.Random(seed)
    with manager.regular_timer("root"):
        nest(chance, manager, clock, 4)
        for _ in manager.steps(range(chance.randrange(12)), every=chance.randint(1, 3)):
            nest(chance, manager, clock, 4)
        nest(chance, manager, clock, 4)
    report = manager.report()
    assert sum(m.self_ms for m in report.values()) == near(report["root"].total_ms)
    assert sum(m.self_ms for m in report.tree.values()) == near(report["root"].total_ms)
    assert min(phases(report)) >= 0
    assert sum(phases(report)) == near(clock.now_ms)
    assert not any(m.dropped or m.open for m in report.values())


class Player:
    """Makes each call, right or wrong, on both a manager and the model, as one thread or task."""

    def __init__(self, call, manager, model, chance):
        self.call, self.manager, self.model, self.chance = call, manager, model, chance
        self.lane, self.scopes = Lane(), []

    def both(self, expected, function, *args, **kwargs):
        outcome = contextlib.nullcontext()
        try:
            expected()
        except TimerError:
            outcome = pytest.raises(TimerError)
        with outcome:
            self.call(function, *args, **kwargs)

    def method(self, prefix, name):
        return getattr(self.manager, f"{prefix}{'cuda' if name in self.model.clocks else 'regular'}_timer")

    def target(self, name):
        return [self.model.clocks[name]] if name in self.model.clocks else []

    def start(self):
        name, numbered = self.chance.choice(PLAIN), self.chance.random() < 0.3
        self.model.start(self.lane, name, numbered)
        self.call(self.method(f"start_{'numbered_' * numbered}", name), name, *self.target(name))

    def stop(self):
        own = [run.name for run in self.model.stack(self.lane) if run.name in PLAIN]
        name = own[-1] if own and self.chance.random() < 0.6 else self.chance.choice(PLAIN)
        calls, quantity = self.chance.choice([(1, 0), (1, 0), (3, 8)])
        self.both(
            lambda: self.model.stop(self.lane, name, calls, quantity),
            self.method("stop_", name),
            name,
            calls=calls,
            quantity=quantity,
        )

    def enter(self):
        name = self.chance.choice(SCOPED)
        scope = self.call(self.method("", name)(name, *self.target(name)).__enter__)
        self.scopes.append((scope, name, self.model.start(self.lane, name, scoped=True)))

    def next(self):
        if self.scopes:
            scope, last, run = self.scopes.pop()
            name = self.chance.choice([name for name in SCOPED if self.target(name) == self.target(last)])
            self.model.close(run, strand=True)
            self.scopes.append((scope, name, self.model.start(self.lane, name, scoped=True)))
            self.call(scope.next, name)

    def exit(self):
        if self.scopes:
            scope, _, run = self.scopes.pop()
            self.model.close(run, strand=True)
            self.call(scope.__exit__, None, None, None)

    def sample(self):
        self.model.add_sample(self.lane, "sample", ms := self.chance.randrange(9))
        self.call(self.manager.add_sample, "sample", ms)

    def pause(self):
        self.lane.pauses += 1
        self.call(self.manager.pause)

    def resume(self):
        self.both(lambda: self.model.resume(self.lane), self.manager.resume)

    def enable(self):
        self.model.enabled = True
        self.call(self.manager.enable)

    def disable(self):
        self.model.enabled = False
        self.call(self.manager.disable)

    def start_step(self):
        self.model.start_step(self.lane)
        self.call(self.manager.start_step)

    def end_step(self):
        self.both(self.model.end_step, self.manager.end_step)

    def ask(self):
        name = self.chance.choice(PLAIN)
        assert self.call(self.manager.depth) == self.model.depth(self.lane)
        assert self.call(self.manager.is_running, name) == bool(self.model.running(name))
        for run in self.model.running(name, self.lane):
            assert self.call(self.manager.host_elapsed_ms, name) == near(run.ms)

    def read(self):
        self.model.check(self.call(self.manager.report))

    def hand_over(self):
        self.model.check(self.call(self.manager.report, reset=True))
        self.model.hand_over(NAMES)

    def reset_one(self):
        if runs := self.model.closed + self.model.open:
            self.model.forget([name := self.chance.choice(runs).name])
            self.call(self.manager.reset, name)

    def reset_all(self):
        self.model.forget(NAMES)
        self.model.hand_over(NAMES)
        self.call(self.manager.reset)


ALWAYS = {"start": 16, "stop": 20, "enter": 10, "exit": 12, "next": 3, "sample": 3, "ask": 5, "read": 1}
SOMETIMES = [
    {"pause": 2, "resume": 6},
    {"disable": 2, "enable": 6},
    {"start_step": 6, "end_step": 3},
    {"hand_over": 1, "reset_one": 1, "reset_all": 1},
]


class Streams:
    """Simulated streams that get as much work as the host's clock advances, and do it only when told."""

    def __init__(self, count):
        self.all = [cuda_tools.new_stream() for _ in range(count)]

    def queue(self, ms):
        for stream in self.all:
            cuda_tools.spin(ms, stream)

    def work_off(self, commands):
        if self.all:
            sys.modules["fake_gpu"].run_commands([stream.ptr for stream in self.all], commands)


def play(seed, clock, callers, streams=None):
    chance = random.Random(seed)
    warmups = {"warmup_runs": chance.choice([0, 0, 2]), "warmup_steps": chance.choice([0, 0, 2])}
    streams = streams or Streams(0)
    places = {name: chance.choice([None, *streams.all * 2]) for name in (*PLAIN, *SCOPED)}
    clocks = {name: stream for name, stream in places.items() if stream is not None}
    manager, model = RuntimeMeasurementsManager.isolated(), Model(clocks, **warmups)
    manager.configure(**warmups, timeline=chance.random() < 0.2)
    manager.enable()
    weights = dict(ALWAYS)
    for feature in SOMETIMES:
        weights |= feature if chance.random() < 0.6 else {}
    players = [Player(call, manager, model, chance) for call in callers]
    for player in players:
        player.ask()  # The manager now knows of each thread and task.
    for move in chance.choices(list(weights), list(weights.values()), k=150):
        clock.advance(ms := chance.randrange(4))
        model.advance(ms)
        streams.queue(ms)
        streams.work_off(ALL if move in ("read", "hand_over") else chance.choice([0, 0, 0, 3, 20]))
        getattr(chance.choice(players), move)()
    streams.work_off(ALL)
    model.check(manager.report())


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_from_one_thread_agree_with_the_model(clock, seed):
    play(seed, clock, [lambda function, *args, **kwargs: function(*args, **kwargs)])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_from_threads_and_tasks_agree_with_the_model(clock, seed):
    with thread() as first, thread() as second, tasks(2) as others:
        play(seed, clock, [first, second, *others])


@pytest.mark.skipif(not cuda_tools.IS_FAKE, reason="needs the simulated clock")
@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_on_streams_that_lag_behind_agree_with_the_model(clock, seed, monkeypatch):
    streams = Streams(2)
    monkeypatch.setattr("fake_gpu.advance", lambda: None)
    with thread() as first, tasks(1) as others:
        play(seed, clock, [first, *others][: 1 + seed % 2], streams)
