"""Seeded random programs. RUNTIMEMEASURE_TEST_SEEDS sets how many of each kind."""

import contextlib
import os
import random

import pytest
from model import Lane, Model, near, phases, tasks, thread

from runtimemeasure import RuntimeMeasurementsManager, TimerError

SEEDS = range(int(os.environ.get("RUNTIMEMEASURE_TEST_SEEDS", "40")))
PLAIN, SCOPED = ("a", "b", "c"), ("x", "y", "z")
NAMES = (*PLAIN, *SCOPED, "sample")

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

    def start(self):
        name, numbered = self.chance.choice(PLAIN), self.chance.random() < 0.3
        self.model.start(self.lane, name, numbered)
        manager = self.manager
        self.call(manager.start_numbered_regular_timer if numbered else manager.start_regular_timer, name)

    def stop(self):
        own = [run.name for run in self.model.stack(self.lane) if run.name in PLAIN]
        name = own[-1] if own and self.chance.random() < 0.6 else self.chance.choice(PLAIN)
        calls, quantity = self.chance.choice([(1, 0), (1, 0), (3, 8)])
        self.both(
            lambda: self.model.stop(self.lane, name, calls, quantity),
            self.manager.stop_regular_timer,
            name,
            calls=calls,
            quantity=quantity,
        )

    def enter(self):
        name = self.chance.choice(SCOPED)
        scope = self.call(self.manager.regular_timer(name).__enter__)
        self.scopes.append((scope, self.model.start(self.lane, name, scoped=True)))

    def next(self):
        if self.scopes:
            (scope, run), name = self.scopes.pop(), self.chance.choice(SCOPED)
            self.model.close(run, strand=True)
            self.scopes.append((scope, self.model.start(self.lane, name, scoped=True)))
            self.call(scope.next, name)

    def exit(self):
        if self.scopes:
            scope, run = self.scopes.pop()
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


def play(seed, clock, callers):
    chance = random.Random(seed)
    warmups = {"warmup_runs": chance.choice([0, 0, 2]), "warmup_steps": chance.choice([0, 0, 2])}
    manager, model = RuntimeMeasurementsManager.isolated(), Model(**warmups)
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
        getattr(chance.choice(players), move)()
    model.check(manager.report())


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_from_one_thread_agree_with_the_model(clock, seed):
    play(seed, clock, [lambda function, *args, **kwargs: function(*args, **kwargs)])


@pytest.mark.parametrize("seed", SEEDS)
def test_random_calls_from_threads_and_tasks_agree_with_the_model(clock, seed):
    with thread() as first, thread() as second, tasks(2) as others:
        play(seed, clock, [first, second, *others])
