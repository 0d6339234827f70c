import math
import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from runtimemeasure import Statistics, TimerError
from runtimemeasure.formats.consistency import are_consistent

quick = settings(derandomize=True, database=None, deadline=None, max_examples=60)

SHAPES = {
    "steady": lambda random, count: 1e6 + random.normal(0, 1e-3, count),
    "skewed": lambda random, count: random.lognormal(0, 1, count),
    "wide": lambda random, count: 10 ** random.uniform(-9, 9, count),
    "two modes": lambda random, count: random.choice([0.01, 500.0], count),
    "some zeros": lambda random, count: random.integers(0, 3, count) * 1e-3,
    "zeros": lambda random, count: np.zeros(count),
    "constant": lambda random, count: np.full(count, 0.1),
}


def samples(counts):
    def generate(shape, seed, count):
        return SHAPES[shape](np.random.default_rng(seed), count)

    return st.builds(generate, st.sampled_from(list(SHAPES)), st.integers(0, 99), counts)


def assert_like_numpy(statistics, values, p):
    assert (statistics.count, statistics.min_ms, statistics.max_ms) == (len(values), min(values), max(values))
    assert statistics.total_ms == pytest.approx(math.fsum(values), rel=1e-12, abs=0)
    assert statistics.mean_ms == pytest.approx(np.mean(values), rel=1e-12, abs=0)
    assert statistics.std_ms == pytest.approx(np.std(values), rel=1e-6, abs=1e-14 * max(values))
    tolerance = 1e-9 if len(values) <= 1000 else 0.01
    points = [0, 1, 50, 95, 99.9, 100, p]
    expected = pytest.approx(np.percentile(values, points), rel=tolerance, abs=1e-300)
    assert [statistics.percentile_ms(point) for point in points] == expected
    assert statistics.median_ms == pytest.approx(np.median(values), rel=tolerance, abs=0)
    assert are_consistent([statistics])


@quick
@given(st.lists(st.just(0.0) | st.floats(1e-9, 1e12), min_size=1) | samples(st.just(1000)), st.floats(0, 100))
def test_figures_are_numpys_up_to_a_thousand_values(values, p):
    assert_like_numpy(Statistics.of(values), values, p)


@quick
@given(samples(st.integers(1001, 20_000)), st.floats(0, 100))
def test_percentiles_are_within_one_percent_beyond_a_thousand_values(values, p):
    assert_like_numpy(Statistics.of(values), values, p)


@quick
@given(st.lists(samples(st.sampled_from([1, 7, 500, 1000, 1001])), min_size=1, max_size=6), st.floats(0, 100))
def test_merging_at_once_or_bit_by_bit_keeps_the_same_accuracy(batches, p):
    parts = [Statistics.of(batch) for batch in batches]
    folded = Statistics()
    for part in parts:
        folded = Statistics.merge([folded, part])
    assert_like_numpy(folded, np.concatenate(batches), p)
    assert_like_numpy(Statistics.merge(parts), np.concatenate(batches), p)


@quick
@given(st.lists(samples(st.sampled_from([0, 1, 7, 1000, 1001])), min_size=1, max_size=6), st.floats(0, 100))
def test_many_series_summarised_at_once_each_get_their_own_figures(batches, p):
    each = Statistics.of_each(np.concatenate(batches), list(map(len, batches)))
    for statistics, values in zip(each, batches, strict=True):
        assert statistics.count == len(values)
        if len(values):
            assert_like_numpy(statistics, values, p)


@pytest.mark.parametrize("count", [1, 998, 1000, 5000])
def test_zeros_count_as_values(count):
    merged = Statistics.merge([Statistics.zeros(count), Statistics.of([2.0, 3.0])])
    assert_like_numpy(merged, [0.0] * count + [2.0, 3.0], 99.98)


@pytest.mark.parametrize(
    "empty", [Statistics(), Statistics.of([]), Statistics.zeros(0), Statistics.merge([])]
)
def test_with_no_values_count_and_total_are_zero_and_the_rest_nan(empty):
    assert (empty.count, empty.total_ms) == (0, 0)
    rest = [empty.mean_ms, empty.std_ms, empty.min_ms, empty.max_ms, empty.median_ms, empty.percentile_ms(0)]
    assert np.isnan(rest).all()


@pytest.mark.parametrize("p", [-1, 100.5, math.nan])
def test_a_percentile_outside_0_to_100_is_refused(p):
    with pytest.raises(TimerError, match="between 0 and 100"):
        Statistics.of([1.0]).percentile_ms(p)


def test_later_changes_to_the_input_change_no_figure():
    values = np.array([1.0, 2.0, 3.0])
    statistics = Statistics.of(values)
    values[:] = 9
    assert statistics.median_ms == 2


def test_size_does_not_grow_with_the_number_of_values():
    values = np.random.default_rng(0).uniform(1, 10, 1_000_000)
    few, many = (len(pickle.dumps(Statistics.of(part))) for part in (values[:10_000], values))
    assert many < 1.05 * few
