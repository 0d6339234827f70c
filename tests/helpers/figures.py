"""Making runs of a known length, and checking their figures."""

import numpy as np
import pytest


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
