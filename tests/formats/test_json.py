"""Saving and loading: the JSON format, and what holds for files of every format."""

import bz2
import codecs
import gzip
import json
import lzma
import math
import os
from base64 import b64encode
from collections.abc import Mapping
from dataclasses import fields, is_dataclass, replace
from functools import reduce
from operator import getitem
from pathlib import Path

import msgspec
import numpy as np
import pytest
from reports import AWKWARD_NAMES, report_of, solver, timer

from runtimemeasure import Report, RuntimeMeasurement, TimerError
from runtimemeasure.formats.files import split_suffix
from runtimemeasure.formats.schema import StoredMeasurement, StoredReport
from runtimemeasure.results.comparing import compare

VERSION_1 = Path(__file__).parents[1] / "data" / "version1.json"
VERSION_2 = VERSION_1.with_name("version2.json")


@pytest.fixture
def path(tmp_path):
    return tmp_path / "out.json"


def contents(value):
    """Every field, as nested lists that can be compared."""
    if is_dataclass(value):
        return [(field.name, contents(getattr(value, field.name))) for field in fields(value)]
    if isinstance(value, msgspec.Struct):
        return contents(msgspec.structs.asdict(value))
    if isinstance(value, Mapping):
        return [(key, contents(item)) for key, item in value.items()]
    if isinstance(value, np.ndarray | tuple | list):
        return [contents(item) for item in (value.tolist() if isinstance(value, np.ndarray) else value)]
    return "NaN" if value != value else value


def refusal(action, path):
    with pytest.raises(TimerError) as caught:
        action(path)
    message = str(caught.value)
    assert path.name in message
    assert "\n" not in message
    return message


def save_changed(path, keys, value):
    document = json.loads(VERSION_1.read_bytes())
    reduce(getitem, keys[:-1], document)[keys[-1]] = value
    path.write_text(json.dumps(document))


def packed(values, dtype="<f8"):
    return b64encode(np.array(values, dtype).tobytes()).decode()


def nested(depth):
    return reduce(lambda value, _: [value], range(depth), 0)


@pytest.mark.parametrize(
    "make",
    [
        lambda: Report(was_enabled=False),
        lambda: solver(steps=1500),
        lambda: Report.merge([solver(0), solver(1, load=2)]),
        lambda: report_of(*(timer(name, [0.0] * 1001, family=name) for name in AWKWARD_NAMES)),
        lambda: report_of(timer("a", [1.0], quantity=np.int64(3), calls=np.float32(0.5))),
        lambda: report_of(user_metadata={"deepest": nested(63)}),
        lambda: Report.load(VERSION_1),
        lambda: Report.load(VERSION_2),
    ],
    ids=[
        "empty",
        "solver",
        "merged",
        "awkward names",
        "numpy numbers",
        "deep metadata",
        "version 1",
        "version 2",
    ],
)
def test_strict_json_holds_the_whole_report(path, make):
    report = make()
    report.save(path)
    assert json.loads(path.read_bytes(), parse_constant=pytest.fail)["version"] == 2
    assert contents(Report.load(path)) == contents(report)


def test_every_field_of_a_result_is_in_the_schema():
    assert set(StoredMeasurement.__struct_fields__) == set(RuntimeMeasurement.__struct_fields__)
    assert set(StoredReport.__struct_fields__) ^ {field.name for field in fields(Report)} == {
        "timers",
        "by_name",
    }


@pytest.mark.parametrize("quantity", [3, 3.0, 2**70 + 1])
def test_an_amount_keeps_its_type_and_every_digit(path, quantity):
    report_of(timer("a", [1.0], quantity=quantity)).save(path)
    assert repr(Report.load(path)["a"].quantity) == repr(quantity)


@pytest.mark.parametrize(
    "value",
    [nested(63), np.longdouble(1.5), np.True_, {1: (2, 3)}, "\ud800", 10**400],
    ids=lambda v: type(v).__name__,
)
def test_metadata_that_can_be_set_can_be_saved(manager, path, value):
    manager.set_metadata(value=value)
    (report := manager.report()).save(path)
    assert Report.load(path).user_metadata == report.user_metadata


@pytest.mark.parametrize("depth", [64, 600, 100_000])
def test_metadata_too_deep_to_save_is_refused_when_it_is_set(manager, depth):
    with pytest.raises(TimerError, match="'deep' is nested deeper than the limit of 64"):
        manager.set_metadata(deep=nested(depth))


def test_a_name_with_one_path_is_stored_once_and_loads_as_one_object(path):
    report_of(timer("a", [1.0]), timer(("a", "b"), [1.0], family="marker")).save(path)
    loaded = Report.load(path)
    assert path.read_text().count("marker") == 1
    assert loaded.tree["a", "b"] is loaded["b"]


def test_version_1_loads_with_its_figures():
    merged = Report.load(VERSION_1)
    assert list(merged) == ["frame", "blur", "many", "=<b>畳\n\ud800"]
    frame = merged["frame"]
    assert (frame.total_ms, frame.median_ms, frame.slowest_rank, frame.imbalance) == (30, 7, 1, 20 / 15)
    assert (merged["blur"].count, merged.tree["blur"].count, merged.tree["frame", "blur"].count) == (6, 2, 4)
    many = merged["many"]
    assert (many.backend, many.count, many.percentile_ms(5), many.max_ms) == ("cuda", 2400, 0, 50)
    assert (many.median_ms, many.percentile_ms(95)) == pytest.approx((1, 50), rel=0.01)

    own = merged.ranks[0]
    frame, blur = own["frame"], own.tree["frame", "blur"]
    assert (frame.first_ms, frame.last_ms, frame.host_ms, frame.self_ms, frame.std_ms) == (30, 6, 10.5, 7, 1)
    assert (frame.calls, frame.warmup_count, frame.open, frame.per_step.mean_ms) == (5, 1, 2, 5)
    assert frame.in_steps == (10, 10.5, 7, 5, 0)
    assert (blur.family, blur.unit, blur.throughput, blur.pending) == ("kernel", "px", 1e6, 3)
    assert (contents(blur.runs_ms), blur.drop_causes) == ([1, "NaN", 2], (("its command failed", 1),))
    assert (own.rank, own.pid, own.steps.mean_ms, own.steps_seen, own.loop_steps) == (0, 4711, 6.5, 5, 4)
    assert (own.startup_ms, own.warmup_ms, own.loop_ms, own.finish_ms) == (1, 2, 13, 3)
    assert (own.metadata["mesh"], own.metadata["devices"]) == ({"size": [1.5, None, True]}, ["Test GPU"])
    timeline = own.timeline
    assert timeline.slices[[0, 2]].tolist() == [(-1, 0, 2, 0, 6), (1, 1, 2, 1.000001, 2)]
    assert (timeline.paths[1], timeline.tracks[1].name) == (("frame", "blur"), "queue 0")
    assert (timeline.origin_unix_s, merged.ranks[1].timeline) == (1.7e9, None)


def test_version_1_shows_the_hosts_view_of_a_step_and_shares_of_the_wall_time():
    own = Report.load(VERSION_1).ranks[0]
    assert (own.paced, own.slowest_steps, own["frame"].steady_ms) == (None, (), 10)
    assert own.to_scalars()["step_ms"] == 13 / 4
    assert own.to_rows()[0]["share"] == 10 / 17
    assert "Wall time 19.0 ms, with 2.00 ms of warm-up." in str(own)


def test_version_2_loads_with_its_figures():
    merged = Report.load(VERSION_2)
    own = merged.ranks[1]
    assert (own.paced, own.busy_ms, own.busy_in_steps_ms) == ((6, 120, 6), 110, 100)
    assert (own.whole_steps.max_ms, own.notices) == (64, ("Some commands went unseen.",))
    assert contents(own.slowest_steps) == [[5, 64, [(("epoch", "solve"), 60)]]]
    assert (own.recorder_id, own.spans, own.has_unsaved_workers) == ("id 1", ((1, 1.5),), True)
    assert (own["epoch"].steady_ms, own["solve"].busy_ms, own["solve"].lags) == (120, 100, (6, 5, 6, 0, 42.5))
    assert [timer.automatic for timer in own.values()] == [False, False, True]
    assert (merged.paced, merged.busy_ms, merged.whole_steps.count) == ((12, 240, 12), 220, 12)
    assert (merged["epoch"].steady_ms, merged["solve"].lags.samples, merged.notices) == (240, 12, own.notices)


def test_merging_the_ranks_of_version_2_again_gives_what_it_holds():
    merged = Report.load(VERSION_2)
    assert contents(Report.merge(merged.ranks.values())) == contents(merged)


def test_a_byte_order_mark_is_accepted(path):
    path.write_bytes(codecs.BOM_UTF8 + VERSION_1.read_bytes())
    assert Report.load(path)["frame"].total_ms == 30


@pytest.mark.parametrize(
    ("data", "cause"),
    [
        pytest.param(b"", "cut short", id="empty"),
        pytest.param(VERSION_1.read_bytes()[:900], "cut short", id="cut"),
        pytest.param(b"name,count\nblur,3\n", "not JSON", id="csv"),
        pytest.param(b"\x89PNG\r\n\x1a\n\xff", "not UTF-8 text", id="picture"),
        pytest.param(gzip.compress(VERSION_1.read_bytes()), "unpack it first", id="gzip"),
        pytest.param(bz2.compress(VERSION_1.read_bytes()), "unpack it first", id="bzip2"),
        pytest.param(lzma.compress(VERSION_1.read_bytes()), "unpack it first", id="xz"),
        pytest.param(b'{"traceEvents": []}', "not a report", id="trace"),
        pytest.param(b"[1, 2]", "not a report", id="other JSON"),
        pytest.param(b"[" * 200_000, "deeper than the limit", id="deep"),
        pytest.param(VERSION_1.read_bytes().replace(b"1.5,", b"1e999,"), "finite numbers", id="overflow"),
    ],
)
def test_the_wrong_kind_of_file_is_named_with_the_cause(path, data, cause):
    path.write_bytes(data)
    assert cause in refusal(Report.load, path)


@pytest.mark.parametrize("name", ["out.trace.json", "out.csv"])
def test_loading_another_format_points_to_json(tmp_path, name):
    solver().save(tmp_path / name)
    assert "Save the report as .json" in refusal(Report.load, tmp_path / name)


def test_a_missing_file_or_a_folder_is_named_with_the_cause(path):
    assert "No such file" in refusal(Report.load, path)
    path.mkdir()
    assert "directory" in refusal(Report.load, path)
    assert "folder" in refusal(solver().save, path)


def test_a_file_past_the_size_limit_is_refused(path):
    path.touch()
    os.truncate(path, 2**30 + 1)
    assert "limit of 1,073,741,824" in refusal(Report.load, path)


FRAME, MANY, SLICES = ("timers", 0), ("timers", 2, "runs"), ("ranks", 0, "report", "timeline", "slices")


@pytest.mark.parametrize(
    ("keys", "value", "cause"),
    [
        (("version",), 3, "Upgrade runtimemeasure"),
        (("version",), "1", "format version"),
        (FRAME, {}, "missing required field `calls` - at `$.timers[0]`"),
        ((*FRAME, "backend"), "OPENCL", "'OPENCL' - at `$.timers[0].backend`"),
        ((*SLICES[:-1], "tracks", 0, "backend"), "Host", "'Host' - at `$.ranks[0].report.timeline.tracks[0]"),
        ((*FRAME, "quantity"), 10**101, "at most 1e100 - at `$.timers[0]`"),
        ((*FRAME, "name"), "blur", "two timers of one name"),
        ((*FRAME, "pending"), True, "got `bool` - at `$.timers[0].pending`"),
        ((*FRAME, "host_ms"), -1, ">= 0.0 - at `$.timers[0].host_ms`"),
        ((*FRAME, "host_ms"), math.nan, "NaN is not a JSON number"),
        ((*FRAME, "runs", "count"), 5, "figures of 'frame' disagree"),
        ((*FRAME, "runs", "total_ms"), 31, "disagree"),
        ((*FRAME, "runs", "values"), packed([4, 12, math.nan, 8]), "disagree"),
        ((*FRAME, "runs", "values"), packed([4, 12, math.inf, -math.inf]), "disagree"),
        ((*FRAME, "runs", "values"), "AAAA", "must be base64"),
        ((*FRAME, "runs", "values"), None, "either values or a histogram"),
        ((*MANY, "histogram", "counts"), packed([2000, 401], "<i8"), "disagree"),
        ((*MANY, "histogram", "counts"), packed([2000, -1], "<i8"), "disagree"),
        ((*MANY, "histogram", "bins"), packed([-(2**31), 393], "<i4"), "disagree"),
        ((*MANY, "histogram", "bins"), packed([0, 2**31 - 1], "<i4"), "disagree"),
        (("tree", 0, "path"), ["nothing"], "ends in no timer"),
        (("tree", 0, "path"), ["many", "frame"], "lacks its parent"),
        (("tree", 1, "measurement", "backend"), "host", "unlike its timer"),
        (("loop_steps",), 0, "not its ranks' sum"),
        (("ranks", 1, "rank"), 0, "a rank twice"),
        ((*FRAME, "rank_totals"), [{"rank": 7, "total_ms": 1}], "unknown or repeated rank"),
        ((*FRAME, "rank_totals"), [{"rank": 0, "total_ms": 1}] * 2, "unknown or repeated rank"),
        (("ranks", 0, "report"), json.loads(VERSION_1.read_bytes()), "must be empty"),
        (("spans",), [{"start_s": 2, "end_s": 1}], "ends before it starts"),
        (("machine", "devices"), [[]], "at `machine.devices[0]`"),
        (("user_metadata", "deep"), nested(64), "deeper than the limit of 64"),
        ((*SLICES, "path"), packed([0], "<i4"), "different lengths"),
        ((*SLICES, "path"), packed([0, 0, 0, 2], "<i4"), "unknown path"),
        ((*SLICES, "track"), packed([0, 0, 0, -1], "<i4"), "unknown track"),
        ((*SLICES, "duration_ms"), packed([0, 0, 0, math.nan]), "impossible time"),
    ],
)
def test_damaged_contents_are_named(path, keys, value, cause):
    save_changed(path, keys, value)
    assert cause in refusal(Report.load, path)


def places(value, keys=()):
    """The keys that lead to every value, going into the first two items of each list."""
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(min(len(value), 2)):
            yield (*keys, key)
            yield from places(value[key], (*keys, key))


def test_whatever_value_is_changed_a_file_is_refused_or_can_be_used(path):
    values = [None, 0, -1, 10**15, 1e100, 1e-320, 10**400, "", [], [[]], {}]
    loaded = 0
    for index, keys in enumerate(places(json.loads(VERSION_1.read_bytes()))):
        save_changed(path, keys, values[index % len(values)])
        try:
            report = Report.load(path)
        except TimerError:
            continue
        loaded += 1
        assert str(report)
        assert Report.merge([report, report]).to_rows()
        assert not any(row.fails for row in compare(report, report))
    assert loaded


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"user_metadata": {"loss": math.nan}}, "'loss' must be"),
        ({"user_metadata": {"sizes": {1, 2}}}, "a set"),
        ({"user_metadata": {"deep": nested(64)}}, "deeper than the limit"),
        ({"loop_ms": 1e200}, "$.loop_ms"),
    ],
)
def test_what_would_not_load_is_not_saved_and_the_old_file_stays(path, changes, cause):
    path.write_text("old")
    assert cause in refusal(replace(solver(), **changes).save, path)
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_disk_that_fills_leaves_the_old_file(path):
    resource = pytest.importorskip("resource")
    path.write_text("old")
    limits = resource.getrlimit(resource.RLIMIT_FSIZE)
    resource.setrlimit(resource.RLIMIT_FSIZE, (1000, limits[1]))
    try:
        message = refusal(solver().save, path)
    finally:
        resource.setrlimit(resource.RLIMIT_FSIZE, limits)
    assert "File too large" in message
    assert (path.read_text(), list(path.parent.iterdir())) == ("old", [path])


def test_a_missing_folder_is_made(tmp_path):
    solver().save(path := tmp_path / "a" / "b" / "out.json")
    assert Report.load(path)["halo"].count == 200
    assert "Not a directory" in refusal(solver().save, path / "inside.json")


def test_a_new_file_has_normal_permissions_and_a_replaced_one_keeps_its_own(path):
    (ordinary := path.with_name("ordinary")).touch()
    Report().save(path)
    assert path.stat().st_mode == ordinary.stat().st_mode
    path.chmod(0o600)
    Report().save(path)
    assert path.stat().st_mode & 0o777 == 0o600


def test_saving_to_a_link_writes_the_file_that_it_points_to(path):
    (link := path.with_name("latest.json")).symlink_to(path)
    solver().save(link)
    assert link.is_symlink()
    assert "halo" in Report.load(path)


@pytest.mark.parametrize("parts", [("out", ".trace.json"), ("a.csv/run.1", ".json"), ("OUT", ".CSV")])
def test_a_name_splits_at_its_whole_suffix(parts):
    assert split_suffix("".join(parts)) == parts


def test_an_unknown_suffix_is_refused_with_the_choices(tmp_path):
    assert ".trace.json, .json, .csv, .html, .txt" in refusal(Report().save, tmp_path / "new" / "out.xlsx")
    assert not list(tmp_path.iterdir())
