"""What live figures cost the loop: an interval, the Prometheus collector, and the longest timer call."""

import gc
import time

from benchmarks.harness import enabled_manager, seconds, target

NAMES = [f"timer {index}" for index in range(100)]


def loop(manager, steps):
    for _ in manager.steps(range(steps)):
        for name in NAMES:
            manager.start_regular_timer(name)
            manager.stop_regular_timer(name)


def intervals():
    """The least of many turns, since each is short. A listener that never calls shows what its runs cost."""
    print("\nIntervals of 100 names")
    for steps in (1, 10, 100, 1000):
        managers, sizes = [enabled_manager() for _ in range(3)], []
        with (
            managers[1].on_interval(len, steps=10**9),
            managers[2].on_interval(lambda report, sizes=sizes: sizes.append(len(report)), steps=steps),
        ):
            turns = [
                [seconds(loop, manager, steps) for manager in managers]
                for _ in range(min(300, 30_000 // steps))
            ]
        assert sizes == [len(NAMES)] * len(turns)
        alone, listening, calling = map(min, zip(*turns, strict=True))
        target(f"ms for the report and the call, every {steps} steps", (calling - listening) * 1e3, 2)
        print(f"       and for each run: {(listening - alone) * 1e9 / steps / len(NAMES):.0f} ns")


def scrapes():
    from prometheus_client import CollectorRegistry, generate_latest

    from runtimemeasure.prometheus import Collector

    alone, heard, registry = enabled_manager(), enabled_manager(), CollectorRegistry()
    registry.register(Collector(heard))
    turns = [
        (seconds(loop, alone, 100), seconds(loop, heard, 100), seconds(generate_latest, registry))
        for _ in range(40)
    ]
    without, with_it, scrape = map(min, zip(*turns, strict=True))
    print("\nThe Prometheus collector, with 100 names")
    print(f"  ns added to a run: {(with_it - without) * 1e9 / 100 / len(NAMES):.0f}")
    print(f"  ms for a scrape, as text: {scrape * 1e3:.1f}")


def longest_call(names, steps):
    """By this thread's processor time, which other processes do not add to. Garbage collection is off."""
    manager, longest = enabled_manager(), 0.0
    gc.disable()
    try:
        for _ in manager.steps(range(steps)):
            for name in names:
                began = time.thread_time()
                manager.start_regular_timer(name)
                manager.stop_regular_timer(name)
                longest = max(longest, time.thread_time() - began)
    finally:
        gc.enable()
    return longest


def main():
    intervals()
    scrapes()
    print("\nThe longest start and stop in 300,000, with its collection")
    for count in (1, 10, 100, 1000):
        names = [f"timer {index}" for index in range(count)]
        target(
            f"ms with {count} names", min(longest_call(names, 300_000 // count) for _ in range(5)) * 1e3, 0.3
        )


if __name__ == "__main__":
    main()
