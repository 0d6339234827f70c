"""The whole report as strict JSON, and back. docs/formats.md describes the format.

One schema, at the end of this file, drives both directions.
"""

from __future__ import annotations

import json
import math
from base64 import b64encode
from binascii import a2b_base64
from collections.abc import Callable
from dataclasses import replace
from itertools import chain, islice
from operator import itemgetter
from typing import Any, NamedTuple, NoReturn, TextIO

import numpy as np
from numpy.typing import DTypeLike, NDArray

from runtimemeasure.errors import TimerError
from runtimemeasure.results.measurement import RuntimeMeasurement, Sums
from runtimemeasure.results.report import ReadOnly, Report, Tree
from runtimemeasure.results.statistics import NO_VALUES, Histogram, Statistics, are_consistent
from runtimemeasure.results.timeline import NONE, SLICE, Path, Timeline, Track

FORMAT = "runtimemeasure.report"
VERSION = 1
MAX_BYTES = 1 << 30
MAX_METADATA_DEPTH = 64
# Small enough that a merge can add and square them without overflow.
MAX_COUNT = 10**15
MAX_NUMBER = 1e100


def write(report: Report, file: TextIO) -> None:
    document = {"format": FORMAT, "version": VERSION, **_REPORT.write(report)}
    try:
        text = json.dumps(document, allow_nan=False, separators=(",", ":"), default=_plain_number) + "\n"
    except (TypeError, ValueError, RecursionError) as error:
        raise TimerError(f"it holds a value that JSON cannot ({error}).") from error
    check_size(len(text))
    parse(text)  # What would not load must not replace a file that does.
    file.write(text)


def parse(text: str | bytes) -> Report:
    """The report in a JSON text. An error gives the cause, and leaves naming the file to the caller."""
    try:
        document = json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise TimerError(f"it is nested deeper than the limit of {MAX_METADATA_DEPTH} levels.") from None
    except ValueError as error:
        raise TimerError(f"it is cut short, or is not JSON ({error}).") from error
    if not isinstance(document, dict) or document.get("format") != FORMAT:
        raise TimerError("it is JSON, but not a report saved by runtimemeasure.")
    version = document.get("version")
    if type(version) is not int or version < 1:
        raise TimerError("it has no valid format version.")
    if version > VERSION:
        raise TimerError(f"its format version is {version}, newer than {VERSION}. Upgrade runtimemeasure.")
    try:
        report: Report = _REPORT.read([document])[0]
    except _InvalidError as error:
        raise TimerError(f"{'.'.join(error.keys) or 'the report'} {error}.") from None
    return report


def check_size(size: int) -> None:
    if size > MAX_BYTES:
        raise TimerError(f"its {size:,} bytes are more than the limit of {MAX_BYTES:,}.")


def _plain_number(value: object) -> object:
    if isinstance(value, np.integer | np.floating | np.bool_):
        return value.item()
    raise TypeError(f"a {type(value).__name__}")


def _refuse_constant(name: str) -> NoReturn:
    raise ValueError(f"{name} is not a JSON number")


# The kinds of field

Column = list[Any]


class _Kind(NamedTuple):
    """`write` makes one value fit for JSON. `read` checks and converts one field of many objects at once,
    which is several times quicker than going object by object."""

    write: Callable[[Any], Any]
    read: Callable[[Column], Column]


class _InvalidError(Exception):
    keys: tuple[str, ...] = ()


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise _InvalidError(complaint)


def _typed(column: Column, what: str, *types: type) -> Column:
    _require(set(map(type, column)).issubset(types), f"must be {what}")
    return column


def _plain(what: str, *types: type) -> _Kind:
    return _Kind(lambda value: value, lambda column: _typed(column, what, *types))


def _number(low: float, high: float, *, whole: bool = False) -> _Kind:
    what = f"a {'whole ' if whole else ''}number from {low:g} to {high:g}"

    def read(column: Column) -> Column:
        _typed(column, what, *([int] if whole else [int, float]))
        _require(not column or low <= min(column) <= max(column) <= high, f"must be {what}")
        return column

    return _Kind(lambda value: value, read)


def _array(dtype: DTypeLike) -> _Kind:
    """Base64, which is half the size of decimals and loads many times faster."""

    def read(column: Column) -> Column:
        try:
            return [np.frombuffer(a2b_base64(text, strict_mode=True), dtype) for text in _TEXT.read(column)]
        except ValueError:
            raise _InvalidError(f"must be base64 of {np.dtype(dtype).name} values") from None

    return _Kind(lambda array: b64encode(np.ascontiguousarray(array, dtype).data).decode(), read)


def _optional(kind: _Kind, absent: object = None, is_absent: Callable[[Any], bool] | None = None) -> _Kind:
    def write(value: Any) -> Any:
        return None if (is_absent(value) if is_absent else value is None) else kind.write(value)

    def read(column: Column) -> Column:
        present = iter(kind.read([value for value in column if value is not None]))
        return [absent if value is None else next(present) for value in column]

    return _Kind(write, read)


def _list(kind: _Kind) -> _Kind:
    def read(column: Column) -> Column:
        items = iter(kind.read(list(chain.from_iterable(_typed(column, "a list", list)))))
        return [tuple(islice(items, len(value))) if value else () for value in column]

    return _Kind(lambda values: [kind.write(value) for value in values], read)


def _object(
    build: Callable[..., Any] = lambda *values: values,
    given: Callable[[Any], dict[str, Any]] = lambda _: {},
    /,
    **fields: _Kind,
) -> _Kind:
    """An object whose fields are the arguments of `build`, in order. They are written from a tuple's
    items or from the attributes of the same names, except for those that `given` returns."""

    def write(value: Any) -> dict[str, Any]:
        known = dict(zip(fields, value, strict=True)) if isinstance(value, tuple) else given(value)
        return {
            key: kind.write(known[key] if key in known else getattr(value, key))
            for key, kind in fields.items()
        }

    def read(column: Column) -> Column:
        if not _typed(column, "an object", dict):
            return []
        return list(map(build, *[_read_field(column, key, kind) for key, kind in fields.items()]))

    return _Kind(write, read)


def _read_field(objects: Column, key: str, kind: _Kind) -> Column:
    try:
        try:
            column = list(map(itemgetter(key), objects))
        except KeyError:
            raise _InvalidError("is missing") from None
        return kind.read(column)
    except _InvalidError as error:
        error.keys = key, *error.keys
        raise


# What holds between fields


def _read_metadata(column: Column) -> Column:
    level = _typed(column, "an object", dict)
    for _ in range(MAX_METADATA_DEPTH):
        level = [
            item
            for value in level
            if isinstance(value, dict | list)
            for item in (value.values() if isinstance(value, dict) else value)
        ]
        _require(all(math.isfinite(item) for item in level if type(item) is float), "must be finite")
        if not any(isinstance(item, dict | list) for item in level):
            return list(map(ReadOnly, column))
    raise _InvalidError(f"is nested deeper than the limit of {MAX_METADATA_DEPTH} levels")


def _read_machines(column: Column) -> Column:
    machines = _read_metadata(column)
    for key, kind in _MACHINE_FIELDS.items():
        _read_field([machine for machine in machines if key in machine], key, kind)
    return machines


def _read_statistics(column: Column) -> Column:
    statistics = _STATISTICS_FIELDS.read(column)
    _require(are_consistent(statistics), "has figures that disagree with its distribution")
    return statistics


def _split_distribution(statistics: Statistics) -> dict[str, Any]:
    binned = isinstance(distribution := statistics.distribution, Histogram)
    return {"values": None if binned else distribution, "histogram": distribution if binned else None}


def _build_statistics(*fields: Any) -> Statistics:
    count, total_ms, min_ms, max_ms, squared_deviations, values, histogram = fields
    _require((values is None) != (histogram is None), "must have either values or a histogram")
    return Statistics(count, total_ms, min_ms, max_ms, squared_deviations, histogram or values)


def _build_slices(*columns: NDArray[Any]) -> NDArray[np.void]:
    _require(len(set(map(len, columns))) == 1, "has columns of different lengths")
    slices = np.empty(len(columns[0]), SLICE)
    for key, column in zip(_SLICE_COLUMNS, columns, strict=True):
        slices[key] = column
    return slices


def _build_timeline(
    slices: NDArray[np.void], paths: tuple[Path, ...], tracks: tuple[Track, ...], origin_unix_s: float
) -> Timeline:
    path, track, step, start_ms, duration_ms = (slices[key] for key in _SLICE_COLUMNS)
    _require(((path >= NONE) & (path < len(paths))).all(), "has a slice with an unknown path")
    _require(all(paths[index] for index in np.unique(path[path != NONE])), "has a slice with an empty path")
    on_a_track = (track >= 0) | ((track == NONE) & (path == NONE))
    _require((on_a_track & (track < len(tracks))).all(), "has a slice on an unknown track")
    _require(((step >= NONE) & (step <= MAX_COUNT)).all(), "has a slice in an impossible step")
    in_range = (abs(start_ms) <= MAX_NUMBER) & (duration_ms >= 0) & (duration_ms <= MAX_NUMBER)
    _require(in_range.all(), "has a slice with an impossible time")
    return Timeline(slices, paths, tracks, origin_unix_s)


def _flatten_report(report: Report) -> dict[str, Any]:
    tree = [(path, None if own is report.get(own.name) else own) for path, own in report.tree.items()]
    return {"timers": report.values(), "tree": tree, "ranks": report.ranks.items()}


def _build_report(*fields: Any) -> Report:
    timers, rows, *plain_fields, ranks = fields
    by_name = {timer.name: timer for timer in timers}
    _require(len(by_name) == len(timers), "has two timers of one name")
    by_path = {}
    for path, own in rows:
        _require(path and path[-1] in by_name, "has a call path that ends in no timer")
        timer = by_name[path[-1]]
        by_path[path] = own = own or timer
        _require((own.name, own.backend) == (timer.name, timer.backend), "has a call path unlike its timer")
    tree = Tree.in_order(by_path)
    _require(len(tree) == len(rows), "has a call path that repeats or lacks its parent")
    _require(len(dict(ranks)) == len(ranks), "has a rank twice")
    report = replace(Report(ReadOnly(by_name), tree, *plain_fields), ranks=ReadOnly(ranks))
    ranks_steps = sum(own.loop_steps for _, own in ranks)
    _require(not ranks or report.loop_steps == ranks_steps, "has loop_steps that are not its ranks' sum")
    return report


# The schema

_TEXT = _plain("text", str)
_COUNT = _number(0, MAX_COUNT, whole=True)
_NUMBER = _number(-MAX_NUMBER, MAX_NUMBER)
_DURATION = _number(0, MAX_NUMBER)
_DURATION_OR_NAN = _optional(_DURATION, math.nan, math.isnan)

_STATISTICS_FIELDS = _object(
    _build_statistics,
    _split_distribution,
    count=_COUNT,
    total_ms=_DURATION,
    min_ms=_DURATION,
    max_ms=_DURATION,
    squared_deviations=_number(0, MAX_NUMBER**2),
    values=_optional(_array("<f8")),
    histogram=_optional(_object(Histogram, bins=_array("<i4"), counts=_array("<i8"))),
)
_STATISTICS = _optional(_Kind(_STATISTICS_FIELDS.write, _read_statistics), NO_VALUES, lambda s: not s.count)

_MEASUREMENT = _object(
    RuntimeMeasurement,
    name=_TEXT,
    backend=_TEXT,
    family=_optional(_TEXT),
    unit=_optional(_TEXT),
    runs=_STATISTICS,
    first_ms=_DURATION_OR_NAN,
    last_ms=_DURATION_OR_NAN,
    runs_ms=_list(_DURATION_OR_NAN),
    host_ms=_DURATION,
    self_ms=_DURATION,
    calls=_NUMBER,
    quantity=_NUMBER,
    drop_causes=_list(_object(cause=_TEXT, count=_COUNT)),
    pending=_COUNT,
    open=_COUNT,
    warmup_count=_COUNT,
    per_step=_STATISTICS,
    in_steps=_object(
        Sums, total_ms=_DURATION, host_ms=_DURATION, self_ms=_DURATION, calls=_NUMBER, quantity=_NUMBER
    ),
    rank_totals=_list(_object(rank=_COUNT, total_ms=_DURATION)),
)

_SLICE_COLUMNS = {"path": "<i4", "track": "<i4", "step": "<i8", "start_ms": "<f8", "duration_ms": "<f8"}
_TIMELINE = _object(
    _build_timeline,
    slices=_object(
        _build_slices,
        lambda slices: {key: slices[key] for key in _SLICE_COLUMNS},
        **{key: _array(dtype) for key, dtype in _SLICE_COLUMNS.items()},
    ),
    paths=_list(_list(_TEXT)),
    tracks=_list(_object(Track, name=_TEXT, backend=_TEXT)),
    origin_unix_s=_NUMBER,
)

_MACHINE_FIELDS = {
    **dict.fromkeys(("date", "os", "cpu", "hostname"), _TEXT),
    **dict.fromkeys(("devices", "drivers"), _list(_TEXT)),
    "versions": _plain("an object", dict),
}


def _report(ranks: _Kind) -> _Kind:
    return _object(
        _build_report,
        _flatten_report,
        timers=_list(_MEASUREMENT),
        tree=_list(_object(path=_list(_TEXT), measurement=_optional(_MEASUREMENT))),
        steps=_STATISTICS,
        steps_seen=_COUNT,
        loop_steps=_COUNT,
        startup_ms=_DURATION,
        warmup_ms=_DURATION,
        loop_ms=_DURATION,
        finish_ms=_DURATION,
        outside_steps_ms=_DURATION,
        user_metadata=_Kind(dict, _read_metadata),
        machine=_Kind(dict, _read_machines),
        was_enabled=_plain("true or false", bool),
        rank=_optional(_COUNT),
        pid=_COUNT,
        timeline=_optional(_TIMELINE),
        ranks=_list(ranks),
    )


_REPORT = _report(ranks=_object(rank=_COUNT, report=_report(ranks=_plain("empty"))))
