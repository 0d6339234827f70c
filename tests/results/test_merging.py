import math
import pickle
from dataclasses import replace

import numpy as np
import pytest
from reports import MACHINE, report_of, solver, timer

from runtimemeasure import Report, RuntimeMeasurement, Statistics, TimerError
from runtimemeasure.results import thinning
from runtimemeasure.results.report import CallTree


def test_ranks_may_hold_different_names_or_none():
    merged = Report.merge(
        [
            report_of(timer("a", [1.0]), timer("b", [2.0]), timer(("b", "x"), [1.0]), rank=0),
            report_of(timer("c", [3.0]), timer("a", [5.0]), timer(("a", "x"), [4.0]), rank=1),
            report_of(rank=2),
        ]
    )
    assert {name: own.total_ms for name, own in merged.items()} == {"a": 6, "b": 2, "c": 3, "x": 5}
    rows = [(path, own.total_ms) for path, own in merged.tree.items()]
    assert rows == [(("a",), 6), (("a", "x"), 4), (("b",), 2), (("b", "x"), 1), (("c",), 3)]
    assert merged.tree["a"] is merged["a"]
    assert list(merged.ranks) == [0, 1, 2]


def test_a_rank_without_a_run_of_a_name_is_not_a_zero():
    reports = [
        report_of(timer("halo", [1.0, 1.0]), rank=0),
        report_of(rank=1),
        report_of(timer("halo", pending=1), rank=2),
        report_of(timer("halo", [6.0]), rank=3),
    ]
    halo = Report.merge(reports)["halo"]
    per_rank = halo.per_rank
    assert (per_rank.count, per_rank.min_ms, per_rank.mean_ms, per_rank.max_ms) == (2, 2, 4, 6)
    assert (halo.imbalance, halo.slowest_rank, halo.pending) == (1.5, 3, 1)


def test_a_name_that_never_finished_has_no_imbalance():
    stuck = Report.merge([report_of(timer("stuck", pending=1), rank=rank) for rank in range(2)])["stuck"]
    assert (stuck.per_rank.count, stuck.slowest_rank) == (0, None)
    assert math.isnan(stuck.imbalance)


def test_the_runs_of_hundreds_of_ranks_are_pooled_in_rank_order():
    runs = np.random.default_rng(0).lognormal(0, 1, (300, 5))
    reports = [report_of(timer("a", own, runs_ms=tuple(own)), rank=rank) for rank, own in enumerate(runs)]
    merged = Report.merge(reversed(reports))["a"]
    assert merged.runs_ms == tuple(runs.flat)
    assert (merged.count, merged.first_ms, merged.last_ms) == (runs.size, runs[0, 0], runs[-1, -1])
    assert (merged.total_ms, merged.std_ms) == pytest.approx((runs.sum(), runs.std()))
    assert merged.percentile_ms(95) == pytest.approx(np.percentile(runs, 95), rel=0.01)
    assert merged.imbalance == pytest.approx(runs.sum(axis=1).max() / runs.sum(axis=1).mean())
    assert merged.slowest_rank == runs.sum(axis=1).argmax()


def test_sums_add_and_a_definition_on_one_rank_holds_for_all():
    first = timer("a", [2.0], steps=1, quantity=10, drop_causes=(("x", 1),), warmup_count=1, open=1)
    second = timer("a", [3.0], steps=1, quantity=5, drop_causes=(("x", 2), ("y", 1)), family="io", unit="B")
    merged = Report.merge([report_of(first, rank=0), report_of(second, rank=1)])
    a = merged["a"]
    assert (a.host_ms, a.self_ms, a.calls, a.quantity, a.warmup_count, a.open) == (5, 5, 2, 15, 1, 1)
    assert (dict(a.drop_causes), a.in_steps, a.per_step.mean_ms) == ({"x": 3, "y": 1}, (5, 5, 5, 2, 15), 2.5)
    assert (a.unit, merged.families) == ("B", {("io", "host"): 5})


def test_steps_are_pooled_and_phases_are_the_longest_processes():
    short = report_of(step_ms=[1.0, 1.0], startup_ms=5.0, rank=0)
    long = report_of(step_ms=[4.0, 6.0], startup_ms=1.0, finish_ms=2.0, rank=1)
    merged = Report.merge([short, long])
    assert (merged.steps.count, merged.steps.mean_ms, merged.steps_seen) == (4, 3, 4)
    assert (merged.startup_ms, merged.loop_ms, merged.finish_ms, merged.wall_ms) == (1, 10, 2, 13)


def test_metadata_is_the_first_ranks_with_everyones_devices():
    other_machine = MACHINE | {"hostname": "node2", "devices": ["Other GPU"]}
    first = report_of(user_metadata={"n": 1}, rank=0)
    second = report_of(user_metadata={"n": 2, "extra": 3}, machine=other_machine, rank=1)
    metadata = Report.merge([second, first]).metadata
    assert (metadata["n"], metadata["extra"], metadata["hostname"]) == (1, 3, "node1")
    assert metadata["devices"] == ["Test GPU", "Other GPU"]


def test_host_and_device_times_of_one_name_are_kept_apart():
    on_device = report_of(timer("a", [1.0], "cuda"), rank=0)
    on_host = report_of(timer("a", [9.0]), timer(("a", "b"), [2.0]), rank=1)
    merged = Report.merge([on_device, on_host])
    rows = {path: (own.backend, own.total_ms) for path, own in merged.tree.items()}
    assert rows == {("a",): ("cuda", 1), ("a [host]",): ("host", 9), ("a [host]", "b"): ("host", 2)}
    assert merged.ranks[1] is on_host


@pytest.mark.parametrize(
    ("ranks", "pids", "keys"),
    [
        ([10, 2], [7, 7], [2, 10]),
        ([None, None], [4712, 4711], [4711, 4712]),
        ([3, 3], [4711, 4712], [4711, 4712]),
        ([3, 3], [7, 7], [0, 1]),
    ],
)
def test_every_process_is_kept_whatever_its_rank_and_id(ranks, pids, keys):
    reports = [report_of(timer("a", [1.0]), rank=ranks[i], pid=pids[i], recorder_id=str(i)) for i in range(2)]
    merged = Report.merge(reports)
    assert (list(merged.ranks), merged["a"].count) == (keys, 2)


def test_a_merge_of_merges_is_the_merge_of_all():
    ranks = [solver(rank, load=1 + rank) for rank in range(4)]
    nested = Report.merge([Report.merge(ranks[2:]), ranks[1], Report.merge(ranks[:1])])
    np.testing.assert_equal(nested.to_rows(), Report.merge(ranks).to_rows())
    assert list(nested.ranks) == [0, 1, 2, 3]
    assert nested["stencil"].slowest_rank == 3


def test_a_merged_report_survives_pickling():
    merged = Report.merge([solver(0), replace(solver(1), timeline=None)])
    copy = pickle.loads(pickle.dumps(merged))
    np.testing.assert_equal(copy.to_rows(), merged.to_rows())
    assert copy.tree["halo"] is copy["halo"]
    assert np.array_equal(copy.ranks[0].timeline.slices, merged.ranks[0].timeline.slices)


def test_merging_nothing_is_an_error():
    with pytest.raises(TimerError, match="nothing to merge"):
        Report.merge([])


def test_a_merge_past_its_budget_bins_the_later_ranks(monkeypatch, tmp_path):
    monkeypatch.setattr(thinning, "BUDGET_BYTES", 8000)
    durations = np.random.default_rng(0).lognormal(0, 0.5, (4, 200))
    durations[3, :5] = 0

    def reports():
        for rank, own in enumerate(durations):
            timers = {
                name: RuntimeMeasurement(name, runs=Statistics.of(own)) for name in ("all", f"own {rank}")
            }
            yield Report(timers, CallTree({(name,): m for name, m in timers.items()}), rank=rank)

    Report.merge(reports()).save(tmp_path / "merged.json")
    merged = Report.load(tmp_path / "merged.json")
    assert [own["all"].median_ms == np.median(durations[rank]) for rank, own in merged.ranks.items()] == [
        True,
        True,
        False,
        False,
    ]
    assert merged["own 0"].median_ms == np.median(durations[0])
    for m, values in ((merged["all"], durations), (merged.ranks[3].tree["all"], durations[3])):
        assert (m.count, m.min_ms, m.max_ms) == (values.size, values.min(), values.max())
        assert (m.total_ms, m.std_ms) == pytest.approx((values.sum(), values.std()))
        for p in (1, 10, 50, 95):
            assert m.percentile_ms(p) == pytest.approx(np.percentile(values, p), rel=0.01)
