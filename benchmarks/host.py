"""Host timers and steps."""

from codetiming import Timer

from benchmarks.harness import compare, enabled_manager, read, target
from runtimemeasure import RuntimeMeasurementsManager

SIZE = {"count": 30_000, "rounds": 31}


class Empty:
    def start_regular_timer(self, name):
        pass

    def stop_regular_timer(self, name):
        pass


def nothing(count):
    for _ in range(count):
        pass


def pairs(timer):
    def loop(count):
        for _ in range(count):
            timer.start_regular_timer("x")
            timer.stop_regular_timer("x")

    return loop


def calls(function):
    def loop(count):
        for _ in range(count):
            function()

    return loop


def ours(loop, manager):
    def and_read(count):
        loop(count)
        read(manager, "x", count)

    return and_read


def theirs(loop):
    def and_read(count):
        loop(count)
        Timer.timers.mean("x")
        Timer.timers.clear()

    return and_read


def never_read(loop):
    def and_clear(count):
        loop(count)
        Timer.timers.clear()

    return and_clear


def main():
    manager, traced, reused = enabled_manager(), enabled_manager(timeline=True), Timer("x", logger=None)

    def our_with(count):
        for _ in range(count):
            with manager.regular_timer("x"):
                pass

    def their_with(count):
        for _ in range(count):
            with Timer("x", logger=None):
                pass

    def their_pairs(count):
        for _ in range(count):
            reused.start()
            reused.stop()

    methods = {
        "runtimemeasure, start and stop": ours(pairs(manager), manager),
        "codetiming, start and stop": theirs(their_pairs),
        "runtimemeasure, with": ours(our_with, manager),
        "codetiming, with": theirs(their_with),
        "runtimemeasure, decorator": ours(calls(manager.regular_timer("x")(lambda: None)), manager),
        "codetiming, decorator": theirs(calls(Timer("x", logger=None)(lambda: None))),
        "runtimemeasure, timeline on": ours(pairs(traced), traced),
        "codetiming, start and stop, never read": never_read(their_pairs),
        "codetiming, with, never read": never_read(their_with),
        "runtimemeasure, disabled": pairs(RuntimeMeasurementsManager.isolated()),
        "two empty method calls": pairs(Empty()),
    }
    us = compare("Host", nothing, methods, **SIZE)
    for form, limit in (("start and stop", 1.6), ("with", 0.8), ("decorator", 1.0)):
        target(f"{form} / codetiming", us[f"runtimemeasure, {form}"] / us[f"codetiming, {form}"], limit)
    target("disabled / empty calls", us["runtimemeasure, disabled"] / us["two empty method calls"], 2.5)
    target(
        "us for the timeline", us["runtimemeasure, timeline on"] - us["runtimemeasure, start and stop"], 0.3
    )
    steps()


def steps():
    manager, names = enabled_manager(), ["x", *"abcdefghi"]

    def ten_timers(items):
        for _ in items:
            for name in names:
                manager.start_regular_timer(name)
                manager.stop_regular_timer(name)

    alone = ours(lambda count: ten_timers(range(count)), manager)
    stepped = ours(lambda count: ten_timers(manager.steps(range(count))), manager)
    us = compare("Ten host timers", alone, {"in a step": stepped}, count=10_000, rounds=21)
    target("us for a step", us["in a step"], 2)
