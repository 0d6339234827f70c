"""Host timers and steps."""

from time import perf_counter

from codetiming import Timer

from benchmarks.harness import compare, enabled_manager, read, target
from runtimemeasure import RuntimeMeasurementsManager

SIZE = {"count": 100_000, "rounds": 11}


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

    def with_quantity(count):
        for _ in range(count):
            manager.start_regular_timer("x")
            manager.stop_regular_timer("x", quantity=4096)

    def numbered(count):
        for _ in range(count):
            manager.start_numbered_regular_timer("x")
            manager.stop_numbered_regular_timer("x")

    def clocks(count):
        for _ in range(count):
            perf_counter()
            perf_counter()

    methods = {
        "runtimemeasure, start and stop": ours(pairs(manager), manager),
        "runtimemeasure, with": ours(our_with, manager),
        "runtimemeasure, decorator": ours(calls(manager.regular_timer("x")(lambda: None)), manager),
        "runtimemeasure, with a quantity": ours(with_quantity, manager),
        "runtimemeasure, numbered": ours(numbered, manager),
        "runtimemeasure, timeline on": ours(pairs(traced), traced),
        "runtimemeasure, disabled": pairs(RuntimeMeasurementsManager.isolated()),
        "codetiming, start and stop": never_read(their_pairs),
        "codetiming, with": never_read(their_with),
        "codetiming, decorator": never_read(calls(Timer("x", logger=None)(lambda: None))),
        "two empty method calls": pairs(Empty()),
        "floor: two readings of the clock": clocks,
    }
    us = compare("Host", nothing, methods, **SIZE)
    for form, limit in (("start and stop", 0.5), ("with", 0.4), ("decorator", 0.5)):
        target(f"{form} / codetiming", us[f"runtimemeasure, {form}"] / us[f"codetiming, {form}"], limit)
    for form in ("with a quantity", "numbered"):
        target(f"{form} / codetiming", us[f"runtimemeasure, {form}"] / us["codetiming, start and stop"], 0.7)
    target("disabled / empty calls", us["runtimemeasure, disabled"] / us["two empty method calls"], 1.3)
    pair_us = us["runtimemeasure, start and stop"]
    target("us for the timeline", us["runtimemeasure, timeline on"] - pair_us, 0.3)
    for timers in (1, 10):
        steps(timers, pair_us)


def steps(timers, pair_us):
    manager, names = enabled_manager(), ["x", *"abcdefghi"][:timers]

    def loop(items):
        for _ in items:
            for name in names:
                manager.start_regular_timer(name)
                manager.stop_regular_timer(name)

    def blocks(count):
        for _ in range(count):
            with manager.step():
                for name in names:
                    manager.start_regular_timer(name)
                    manager.stop_regular_timer(name)

    methods = {
        "steps()": ours(lambda count: loop(manager.steps(range(count))), manager),
        "with step()": ours(blocks, manager),
    }
    alone = ours(lambda count: loop(range(count)), manager)
    us = compare(
        f"A step around {timers} host timer{'s' * (timers > 1)}", alone, methods, count=40_000, rounds=9
    )
    for form in methods:
        target(f"{form} / our start and stop", us[form] / pair_us, 3)
