"""The collector, as prometheus_client's own parser reads it."""

import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
from figures import near, spend
from prometheus_client import CollectorRegistry, generate_latest
from prometheus_client.parser import text_string_to_metric_families
from rigs import enabled_manager
from subprocesses import run_python

from runtimemeasure import TimerWarning
from runtimemeasure.prometheus import Collector


def scraper(manager):
    """A function that gives each sample's value, by its suffix, path, backend and bound."""
    registry = CollectorRegistry()
    registry.register(Collector(manager))
    return lambda: {
        (
            sample.name.removeprefix("runtimemeasure_"),
            sample.labels["path"],
            sample.labels["backend"],
            *([float(sample.labels["le"])] if "le" in sample.labels else []),
        ): sample.value
        for family in text_string_to_metric_families(generate_latest(registry).decode())
        for sample in family.samples
    }


@pytest.mark.parametrize("count", [900, 20_000])
def test_buckets_sum_and_count_are_those_of_the_runs_before_and_after_it_was_made(manager, count):
    values_ms = np.random.default_rng(0).lognormal(0, 3, count)
    with manager.regular_timer("outer"):
        for index, ms in enumerate(values_ms.tolist()):
            if index == 100:
                scrape = scraper(manager)
            manager.add_sample("inner", ms)
    samples = scrape()
    assert samples["seconds_count", "outer/inner", "host"] == count
    assert samples["seconds_sum", "outer/inner", "host"] == near(values_ms.sum() / 1e3)
    buckets = {key[3]: n for key, n in samples.items() if key[:2] == ("seconds_bucket", "outer/inner")}
    assert len(buckets) == 28
    slack = 0.01 if count > 1000 else 0
    for bound_s, runs in buckets.items():
        fewest, most = ((values_ms <= bound_s * 1e3 * (1 + sign * slack)).sum() for sign in (-1, 1))
        assert fewest <= runs <= most


def test_a_run_as_long_as_a_bound_is_in_its_bucket(manager):
    scrape = scraper(manager)
    manager.add_sample("a", 2.5)
    assert [scrape()["seconds_bucket", "a", "host", bound] for bound in (0.001, 0.0025)] == [0, 1]


def test_nothing_goes_back_through_resets_or_as_runs_add_up(manager):
    scrape, before = scraper(manager), {}
    resets = [manager.reset, lambda: manager.reset("a"), lambda: manager.report(reset=True), lambda: None]
    for turn, reset in enumerate(resets * 2, 1):
        for _ in manager.steps(range(300)):
            manager.add_sample("a", 0.9999)
            manager.add_sample("a", 1.0001)
        reset()
        samples = scrape()
        assert all(samples[key] >= value for key, value in before.items())
        assert samples["seconds_count", "a", "host"] == 600 * turn
        before = samples


def test_drops_are_counted_and_their_warning_is_left_for_the_program(clock, manager):
    scrape = scraper(manager)
    manager.start_regular_timer("a")
    spend(manager, clock, "a", 1)
    assert scrape()["dropped_runs_total", "a", "host"] == 1
    with pytest.warns(TimerWarning):
        manager.report(reset=True)
    assert scrape()["dropped_runs_total", "a", "host"] == 1


def test_a_scrape_from_another_thread_does_not_wait_for_a_gated_device(device):
    manager = enabled_manager()
    scrape = scraper(manager)
    with ThreadPoolExecutor(1) as server:
        with device.gate():
            for _ in manager.steps(range(3)):
                with manager.regular_timer("host"), device.scope(manager, "work"):
                    device.work(0.1)
            samples = server.submit(scrape).result()
        assert samples["seconds_count", "host", "host"] == 3
        assert not samples.get(("seconds_count", "host/work", device.backend))
        total_ms = manager.report()["work"].total_ms
        assert server.submit(scrape).result()["seconds_sum", "host/work", device.backend] == near(
            total_ms / 1e3
        )


def test_scrapes_beside_a_running_loop_lose_nothing(manager):
    scrape = scraper(manager)
    with ThreadPoolExecutor(2) as server:
        for index in manager.steps(range(20_000)):
            manager.add_sample("a", 1)
            if index % 500 == 0:
                server.submit(scrape)
    assert scrape()["seconds_count", "a", "host"] == 20_000


def test_any_name_can_be_scraped_and_paths_with_one_label_add_up(manager):
    scrape = scraper(manager)
    manager.add_sample('"q"\n\\ \udc80', 1)
    manager.add_sample("a/b", 1)
    with manager.regular_timer("a"):
        manager.add_sample("b", 1)
    samples = scrape()
    assert samples["seconds_count", '"q"\n\\ \\udc80', "host"] == 1
    assert samples["seconds_count", "a/b", "host"] == 2


def test_a_collector_that_is_thrown_away_stops_listening(manager):
    Collector(manager)
    gc.collect()
    manager.report()
    assert not manager._collector.listeners


def test_a_forked_child_counts_its_own_runs():
    result = run_python("""
        import os
        from prometheus_client import REGISTRY
        from runtimemeasure import manager
        from runtimemeasure.prometheus import Collector

        manager.enable()
        REGISTRY.register(Collector())
        manager.add_sample("a", 1000)
        if os.fork():
            os.wait()
        else:
            manager.add_sample("a", 3000)
        print(REGISTRY.get_sample_value("runtimemeasure_seconds_sum", {"path": "a", "backend": "host"}))
    """)
    assert result.stdout.split() == ["3.0", "1.0"], result.stderr
