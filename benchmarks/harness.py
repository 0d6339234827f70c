"""Timing several methods side by side."""

import contextlib
import random
import statistics
import time

from runtimemeasure import RuntimeMeasurementsManager

comparisons = {}
_chance = random.Random(0)


def enabled_manager(**settings):
    manager = RuntimeMeasurementsManager.isolated()
    manager.configure(**settings)
    manager.enable()
    return manager


def seconds(function, *arguments):
    began = time.perf_counter()
    function(*arguments)
    return time.perf_counter() - began


def compare(title, untimed, methods, *, count, rounds=9, regions_each=1, final_reads=None, settings=None):
    """Print and return the microseconds that each method adds per region.

    Each function runs its loop `count` times, then waits and reads its results. The methods take turns, and
    the figure is the median over rounds of the difference from the untimed loop. Where turns must be short to
    cancel noise, `final_reads` holds the methods' reading instead, and its cost is spread over all the turns.
    `settings` makes an untimed `with` block around each turn of a method that needs one.
    """
    functions = {"untimed": untimed, **methods}

    def take_turn(name):
        with (settings or {}).get(name, contextlib.nullcontext)():
            return seconds(functions[name], count)

    for name in functions:
        take_turn(name)
    # In a fixed order, one method would always inherit what another leaves behind.
    turns = [_chance.sample(list(functions), len(functions)) for _ in range(rounds)]
    timings = [{name: take_turn(name) for name in turn} for turn in turns]
    scale = 1e6 / count / regions_each
    added = {name: statistics.median(t[name] - t["untimed"] for t in timings) * scale for name in methods}
    for name, final_read in (final_reads or {}).items():
        added[name] += seconds(final_read) * scale / (rounds + 1)
    period = statistics.median(t["untimed"] for t in timings) * scale
    print(f"\n{title} (untimed: {period:.2f} us)")
    for name, us in added.items():
        print(f"  {name:<52}{us:>10.3f} us", flush=True)
    comparisons[title] = added
    return added | {"untimed": period}


def target(what, value, at_most):
    print(
        f"  {'ok  ' if value <= at_most else 'MISS'} {what}: {value:.3g} (at most {at_most:.3g})", flush=True
    )


def read(manager, name, expected):
    """Read as a user would, and make sure that the benchmark measured what it claims."""
    count = manager.report(reset=True)[name].count
    assert count == expected, f"{name}: {count} runs, not {expected}"
