import json
from decimal import Decimal
from itertools import combinations
from typing import NamedTuple

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from reports import AWKWARD_NAMES

from runtimemeasure import Report, TimerError
from runtimemeasure.labels import Track
from runtimemeasure.results.timeline import NONE, SLICE, Timeline

HOST, DEVICE = 0, 1
TRACKS = (Track("MainThread", "host"), Track("queue 0", "opencl"))


class Slice(NamedTuple):
    process: str
    row: str
    start: int
    end: int
    args: dict


def report_with(*runs, origin=1.7e9, **fields):
    """Each run is (name or None for a step, track, start in ns, end in ns, step)."""
    slices = [
        (NONE if name is None else index, track, step, start / 1e6, (end - start) / 1e6)
        for index, (name, track, start, end, step) in enumerate(runs)
    ]
    paths = tuple(("parent", run[0] or "") for run in runs)
    return Report(timeline=Timeline(np.array(slices, SLICE), paths, TRACKS, origin), **fields)


@pytest.fixture(scope="module")
def trace(tmp_path_factory):
    """Saves a report, checks Perfetto's rules on the file, and returns its slices by name."""
    path = tmp_path_factory.mktemp("trace") / "out.trace.json"

    def save_and_read(report):
        report.save(path)
        events = json.loads(path.read_text(encoding="utf-8"), parse_float=Decimal)["traceEvents"]
        labels = {(e["name"], e["tid"]): e["args"].get("name") for e in events if e["ph"] == "M"}
        slices = {}
        for event in events:
            if event["ph"] == "X":
                assert event["name"] not in slices
                slices[event["name"]] = Slice(
                    labels["process_name", event["pid"]],
                    labels["thread_name", event["tid"]],
                    int(event["ts"] * 1000),
                    int((event["ts"] + event["dur"]) * 1000),
                    event["args"],
                )
        assert all(0 <= one.start <= one.end for one in slices.values())
        for a, b in combinations(sorted(slices.values(), key=lambda one: one[:4]), 2):
            assert a[:2] != b[:2] or not a.start < b.start < a.end < b.end
        return slices

    return save_and_read


def on_track(track, *spans, **fields):
    return report_with(*((str(i), track, *span, NONE) for i, span in enumerate(spans)), **fields)


def test_threads_queues_and_steps_each_get_a_track(trace):
    runs = (None, HOST, 0, 9000, 7), ("launch", HOST, 10, 500, 7), ("kernel", DEVICE, 4000, 20_000, 7)
    assert trace(report_with(*runs, pid=4711)) == {
        "step 7": ("process 4711", "steps", 0, 9000, {"step": 7}),
        "launch": ("process 4711", "MainThread", 10, 500, {"step": 7}),
        "kernel": ("process 4711", "queue 0", 4000, 20_000, {"step": 7}),
    }


def test_slices_before_the_origin_move_everything_later(trace):
    slices = trace(on_track(HOST, (-5000, -4000), (100, 200)))
    assert [(one.start, one.end) for one in slices.values()] == [(0, 1000), (5100, 5200)]


def test_nanoseconds_are_kept_after_a_hundred_hours(trace):
    late = 100 * 3600 * 10**9
    assert trace(on_track(HOST, (late + 1, late + 4)))["0"][2:4] == (late + 1, late + 4)


def test_merged_ranks_are_processes_on_one_clock(trace):
    first = report_with(("a", HOST, 1, 2, NONE), origin=1.7e9 + 0.5, rank=0)
    second = report_with(("b", HOST, 1, 2, NONE), origin=1.7e9, rank=3)
    slices = trace(Report.merge([first, Report(rank=1), second]))
    assert [(one.process, one.start) for one in slices.values()] == [("rank 0", 500_000_001), ("rank 3", 1)]


def test_partly_overlapping_slices_move_to_further_rows_which_are_reused(trace):
    spans = (0, 100), (10, 110), (20, 120), (200, 300), (210, 310)
    slices = trace(on_track(HOST, *spans))
    assert tuple((one.start, one.end) for one in slices.values()) == spans
    rows = [one.row.removeprefix("MainThread") for one in slices.values()]
    assert rows == ["", " (overlap 1)", " (overlap 2)", "", " (overlap 1)"]


@pytest.mark.parametrize(
    ("second", "nudged"),
    [
        pytest.param((19_000, 30_000), (20_000, 30_000), id="back to back"),
        pytest.param((15_000, 21_000), (15_000, 20_000), id="child ends late"),
        pytest.param((11_000, 50_000), (10_000, 50_000), id="parent starts late"),
        pytest.param((10_900, 21_500), (10_000, 21_500), id="parent barely longer"),
    ],
)
def test_jitter_on_a_device_is_nudged_away_and_the_measured_length_noted(trace, second, nudged):
    slices = trace(on_track(DEVICE, (10_000, 20_000), second))
    assert slices["0"][1:] == ("queue 0", 10_000, 20_000, {})
    assert slices["1"][1:] == ("queue 0", *nudged, {"measured_ns": second[1] - second[0]})


def test_a_jittery_pipeline_stays_in_one_row(trace):
    frames = np.arange(60)[:, None, None] * 30_000
    spans = (frames + np.array([(0, 30_000), (0, 10_000), (10_000, 30_000)])).reshape(-1, 2)
    spans += np.random.default_rng(0).integers(-900, 900, (len(spans), 1))
    assert {one.row for one in trace(on_track(DEVICE, *spans)).values()} == {"queue 0"}


@settings(derandomize=True, database=None, deadline=None, max_examples=200)
@given(
    st.sampled_from([HOST, DEVICE]),
    st.lists(st.tuples(st.integers(0, 30), st.integers(0, 20)), max_size=30),
    st.sampled_from([100, 500]),
)
def test_every_slice_survives_near_its_place(trace, track, runs, unit):
    spans = [(start * unit, (start + length) * unit) for start, length in runs]
    slices = trace(on_track(track, *spans))
    assert len(slices) == len(spans)
    for index, span in enumerate(spans):
        assert slices[str(index)][2:4] == pytest.approx(span, abs=0 if track == HOST else 1999)


def test_names_stay_text(trace):
    slices = trace(report_with(*((name, HOST, 0, 1, NONE) for name in AWKWARD_NAMES)))
    assert list(slices) == [name.replace("\ud800", r"\ud800") for name in AWKWARD_NAMES]


def test_other_scripts_are_not_escaped_since_perfetto_would_show_the_escape(tmp_path):
    report_with(("畳み込み", HOST, 0, 1, NONE)).save(path := tmp_path / "out.trace.json")
    assert "畳み込み".encode() in path.read_bytes()


@pytest.mark.parametrize(
    ("report", "cause"),
    [
        (Report(), r"configure\(timeline=True\)"),
        (Report.merge([Report(rank=0), Report(rank=1)]), r"configure\(timeline=True\)"),
        (on_track(HOST, (0, 1e25)), "30 years"),
    ],
)
def test_a_report_that_makes_no_trace_is_an_error_and_leaves_no_file(tmp_path, report, cause):
    with pytest.raises(TimerError, match=rf"out\.trace\.json.*{cause}"):
        report.save(tmp_path / "out.trace.json")
    assert not list(tmp_path.iterdir())
