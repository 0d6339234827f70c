"""The timeline stays aligned while a device's clock drifts from the host's."""

import random

import pytest

from runtimemeasure.backends.drift import Offset

SECOND = 10**9


@pytest.mark.parametrize("parts_per_million", [-50, 0, 50])
@pytest.mark.parametrize("side", [1, -1], ids=["at_most", "at_least"])
def test_the_offset_is_followed_for_hours_through_late_readings(parts_per_million, side):
    chance, offset, errors = random.Random(0), Offset(), []
    for host_ns in range(SECOND, 4 * 3600 * SECOND, SECOND // 4):
        true_ns = -1_700_000_000 * SECOND + host_ns * parts_per_million // 10**6
        # Now and then the thread is held up between the driver's reading and the host's.
        held_up = errors and chance.random() < 0.01
        bound_ns = true_ns + side * (50_000_000 if held_up else chance.randrange(2000, 10_000))
        errors.append(abs((offset.at_most if side > 0 else offset.at_least)(bound_ns, host_ns) - true_ns))
    assert max(errors) < 200_000
    assert sorted(errors)[len(errors) // 2] < 30_000


def test_a_bound_from_another_time_counts_only_beyond_the_drift_since():
    offset = Offset()
    offset.at_least(0, 100 * SECOND)
    assert offset.was_at_least(3_000_000, 40 * SECOND) == 0
    assert offset.was_at_least(3_000_000, 101 * SECOND) == pytest.approx(2_900_000, abs=10)
