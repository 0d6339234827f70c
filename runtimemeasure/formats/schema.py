"""The fields of a saved report, and what must hold between them.

To store a new field of a result, add a line with its name, its type and a default for older files:

    busy_ms: Duration | None = None
"""

from collections.abc import Iterable
from typing import Annotated, Any, Literal

import msgspec
import numpy as np
from msgspec import Meta
from numpy.typing import ArrayLike, DTypeLike, NDArray

from runtimemeasure.formats.consistency import are_consistent
from runtimemeasure.formats.stored import Stored, StoredTuple, dump
from runtimemeasure.labels import Path, Track
from runtimemeasure.results.measurement import Lags, RuntimeMeasurement, Sums
from runtimemeasure.results.metadata import checked_metadata
from runtimemeasure.results.report import (
    CallTree,
    Paced,
    ReadOnly,
    ReportData,
    SlowStep,
    TimeSpan,
    measurements_in,
)
from runtimemeasure.results.statistics import Histogram, Statistics
from runtimemeasure.results.timeline import NONE, SLICE, Timeline

# Small enough that a merge can add and square them without overflow.
MAX_COUNT = 10**15
MAX_NUMBER = 1e100

Backend = Literal["host", "opencl", "cuda"]
Count = Annotated[int, Meta(ge=0, le=MAX_COUNT)]
Duration = Annotated[float, Meta(ge=0, le=MAX_NUMBER)]
Number = Annotated[float, Meta(ge=-MAX_NUMBER, le=MAX_NUMBER)]

_SLICE_TYPES = {key: SLICE[key] for key in SLICE.names or ()}


class StoredHistogram(Stored):
    result = Histogram

    bins: bytes
    counts: bytes

    @classmethod
    def dump(cls, result: Histogram, /, **given: Any) -> Any:
        return super().dump(result, bins=_pack(result.bins, "<i4"), counts=_pack(result.counts, "<i8"))

    def load(self) -> Histogram:
        return Histogram(_unpack(self.bins, "<i4", "bins"), _unpack(self.counts, "<i8", "counts"))


class StoredStatistics(Stored):
    result = Statistics

    count: Count
    total_ms: Duration
    min_ms: Duration
    max_ms: Duration
    squared_deviations: Annotated[float, Meta(ge=0, le=MAX_NUMBER**2)]
    values: bytes | None
    histogram: StoredHistogram | None

    def __post_init__(self) -> None:
        _require((self.values is None) != (self.histogram is None), "Expected either values or a histogram")

    @classmethod
    def dump(cls, result: Statistics, /, **given: Any) -> Any:
        if not result.count:
            return None
        if isinstance(result.distribution, np.ndarray):
            return super().dump(result, values=_pack(result.distribution, "<f8"), histogram=None)
        return super().dump(result, values=None, histogram=dump(result.distribution))

    def load(self) -> Statistics:
        distribution = (
            self.histogram.load() if self.histogram else _unpack(self.values or b"", "<f8", "values")
        )
        return Statistics(
            self.count, self.total_ms, self.min_ms, self.max_ms, self.squared_deviations, distribution
        )


class _Amounts(Stored):
    """Whole amounts stay whole. They may pass 64 bits, where msgspec's bounds end."""

    calls: int | float
    quantity: int | float

    def __post_init__(self) -> None:
        in_range = abs(self.calls) <= MAX_NUMBER and abs(self.quantity) <= MAX_NUMBER
        _require(in_range, "Expected calls and quantity of at most 1e100")


class StoredSums(_Amounts):
    result = Sums

    total_ms: Duration
    host_ms: Duration
    self_ms: Duration


class StoredLags(Stored):
    result = Lags

    samples: Count
    behind_at_start: Count
    behind_at_stop: Count
    kept_up: Count
    stop_ms: Duration

    def __post_init__(self) -> None:
        most = max(self.behind_at_start, self.behind_at_stop, self.kept_up)
        _require(most <= self.samples, "Expected no more lags than samples")

    @classmethod
    def dump(cls, result: Lags, /, **given: Any) -> Any:
        return super().dump(result) if result.samples else None


class StoredDrops(StoredTuple):
    cause: str
    count: Count


class StoredRankTotal(StoredTuple):
    rank: Count
    total_ms: Duration


class StoredMeasurement(_Amounts, kw_only=True):
    result = RuntimeMeasurement

    name: str
    backend: Backend
    family: str | None
    unit: str | None
    runs: StoredStatistics | None
    first_ms: Duration | None
    last_ms: Duration | None
    runs_ms: tuple[Duration | None, ...]
    host_ms: Duration
    self_ms: Duration
    drop_causes: tuple[StoredDrops, ...]
    pending: Count
    open: Count
    warmup_count: Count
    per_step: StoredStatistics | None
    in_steps: StoredSums
    rank_totals: tuple[StoredRankTotal, ...]
    automatic: bool = False
    busy_ms: Duration | None = None
    lags: StoredLags | None = None
    unsteady_ms: Number = 0.0

    @classmethod
    def dump(cls, result: RuntimeMeasurement, /, **given: Any) -> Any:
        return super().dump(
            result,
            drop_causes=tuple(map(StoredDrops.dump, result.drop_causes)),
            rank_totals=tuple(map(StoredRankTotal.dump, result.rank_totals)),
        )


class StoredTrack(Stored):
    result = Track

    name: str
    backend: Backend


class StoredSlices(Stored):
    path: bytes
    track: bytes
    step: bytes
    start_ms: bytes
    duration_ms: bytes

    def load(self) -> NDArray[np.void]:
        columns = {key: _unpack(getattr(self, key), dtype, key) for key, dtype in _SLICE_TYPES.items()}
        _require(len(set(map(len, columns.values()))) == 1, "a timeline has columns of different lengths")
        slices = np.empty(len(columns["path"]), SLICE)
        for key, column in columns.items():
            slices[key] = column
        return slices


class StoredTimeline(Stored):
    result = Timeline

    slices: StoredSlices
    paths: tuple[Path, ...]
    tracks: tuple[StoredTrack, ...]
    origin_unix_s: Number

    @classmethod
    def dump(cls, result: Timeline, /, **given: Any) -> Any:
        columns = {key: _pack(result.slices[key], dtype) for key, dtype in _SLICE_TYPES.items()}
        return super().dump(result, slices=columns)

    def load(self) -> Timeline:
        timeline: Timeline = super().load()
        path, track, step, start_ms, duration_ms = (timeline.slices[key] for key in _SLICE_TYPES)
        named = [index for index, names in enumerate(self.paths) if names]
        on_a_track = (track >= 0) | ((track == NONE) & (path == NONE))
        in_range = (abs(start_ms) <= MAX_NUMBER) & (duration_ms >= 0) & (duration_ms <= MAX_NUMBER)
        for fault, sound in {
            "with an unknown path": np.isin(path, [NONE, *named]),
            "on an unknown track": on_a_track & (track < len(self.tracks)),
            "in an impossible step": (step >= NONE) & (step <= MAX_COUNT),
            "with an impossible time": in_range,
        }.items():
            _require(sound.all(), f"a timeline has a slice {fault}")
        return timeline


class StoredSpan(Stored):
    result = TimeSpan

    start_s: Number
    end_s: Number

    def __post_init__(self) -> None:
        _require(self.start_s <= self.end_s, "A span ends before it starts")


class StoredPaced(Stored):
    result = Paced

    steps: Count
    ms: Duration
    outside_ms: Duration


class StoredTime(msgspec.Struct, gc=False):
    path: Annotated[Path, Meta(min_length=1)]
    ms: Duration


class StoredSlowStep(Stored):
    result = SlowStep

    index: Count
    ms: Duration
    times: tuple[StoredTime, ...]

    @classmethod
    def dump(cls, result: SlowStep, /, **given: Any) -> Any:
        return super().dump(result, times=[{"path": path, "ms": ms} for path, ms in result.times.items()])

    def load(self) -> SlowStep:
        return SlowStep(self.index, self.ms, ReadOnly((time.path, time.ms) for time in self.times))


class StoredRow(StoredTuple):
    path: Annotated[Path, Meta(min_length=1)]
    # Null where it is the name's own.
    measurement: StoredMeasurement | None


class StoredRank(StoredTuple):
    rank: Count
    report: "StoredReport"

    def __post_init__(self) -> None:
        _require(not self.report.ranks, "A rank's own ranks must be empty")


class _Machine(msgspec.Struct):
    """The keys that the outputs rely on. A report keeps any others too."""

    date: str = ""
    os: str = ""
    cpu: str = ""
    hostname: str = ""
    devices: list[str] = []
    drivers: list[str] = []
    versions: dict[str, Any] = {}


class StoredReport(Stored, kw_only=True):
    result = ReportData

    timers: tuple[StoredMeasurement, ...]
    tree: tuple[StoredRow, ...]
    steps: StoredStatistics | None
    steps_seen: Count
    loop_steps: Count
    startup_ms: Duration
    warmup_ms: Duration
    loop_ms: Duration
    finish_ms: Duration
    outside_steps_ms: Duration
    user_metadata: dict[str, Any]
    machine: dict[str, Any]
    was_enabled: bool
    rank: Count | None
    pid: Count
    timeline: StoredTimeline | None
    ranks: tuple[StoredRank, ...]
    recorder_id: str | None = None
    spans: tuple[StoredSpan, ...] = ()
    has_unsaved_workers: bool = False
    paced: StoredPaced | None = None
    whole_steps: StoredStatistics | None = None
    slowest_steps: tuple[StoredSlowStep, ...] = ()
    busy_ms: Duration | None = None
    busy_in_steps_ms: Duration | None = None
    notices: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        try:
            msgspec.convert(self.machine, _Machine)
        except msgspec.ValidationError as error:
            raise ValueError(str(error).replace("`$", "`machine")) from None
        _require(len({each.rank for each in self.ranks}) == len(self.ranks), "The report has a rank twice")
        adds_up = not self.ranks or self.loop_steps == sum(each.report.loop_steps for each in self.ranks)
        _require(adds_up, "The report has loop_steps that are not its ranks' sum")

    @classmethod
    def dump(cls, result: ReportData, /, **given: Any) -> Any:
        rows = [(path, None if own is result.get(own.name) else own) for path, own in result.tree.items()]
        return super().dump(
            result,
            timers=list(map(dump, result.values())),
            tree=tuple(map(StoredRow.dump, rows)),
            user_metadata=checked_metadata(result.user_metadata),
            machine=checked_metadata(result.machine),
            ranks=[{"rank": rank, "report": cls.dump(own)} for rank, own in result.ranks.items()],
        )

    def load(self) -> ReportData:
        fields = self.load_fields()
        timers = fields.pop("timers")
        by_name = {timer.name: timer for timer in timers}
        _require(len(by_name) == len(timers), "the report has two timers of one name")
        fields |= {
            "tree": _tree(fields["tree"], by_name),
            "user_metadata": ReadOnly(checked_metadata(self.user_metadata)),
            "machine": ReadOnly(checked_metadata(self.machine)),
            "ranks": ReadOnly(fields["ranks"]),
        }
        report = ReportData(ReadOnly(by_name), **fields)
        measurements = measurements_in(report)
        _check_rank_totals(report, measurements)
        _check_statistics(report, measurements)
        return report


def _tree(
    rows: list[tuple[Path, RuntimeMeasurement | None]], by_name: dict[str, RuntimeMeasurement]
) -> CallTree:
    by_path = {}
    for path, own in rows:
        if (timer := by_name.get(path[-1])) is None:
            raise ValueError(f"the call path {list(path)} ends in no timer")
        by_path[path] = own = own or timer
        if (own.name, own.backend) != (timer.name, timer.backend):
            raise ValueError(f"the call path {list(path)} is unlike its timer")
    tree = CallTree.in_order(by_path)
    _require(len(tree) == len(rows), "a call path repeats or lacks its parent")
    return tree


def _check_rank_totals(report: ReportData, timers: list[RuntimeMeasurement]) -> None:
    for timer in timers:
        if len({rank for rank, _ in timer.rank_totals if rank in report.ranks}) != len(timer.rank_totals):
            raise ValueError(f"{timer.name!r} has a total of an unknown or repeated rank")


def _check_statistics(report: ReportData, timers: list[RuntimeMeasurement]) -> None:
    """All at once, which is several times quicker than one by one."""
    if not are_consistent(_statistics_in([report, *timers])):
        faulty = (repr(timer.name) for timer in timers if not are_consistent(_statistics_in([timer])))
        raise ValueError(f"the figures of {next(faulty, 'the steps')} disagree with their distribution")


def _statistics_in(results: Iterable[ReportData | RuntimeMeasurement]) -> list[Statistics]:
    pairs = [(r.steps, r.whole_steps) if isinstance(r, ReportData) else (r.runs, r.per_step) for r in results]
    return [each for pair in pairs for each in pair if each.distribution is not None]


def _pack(array: ArrayLike, dtype: DTypeLike) -> bytes:
    return np.asarray(array, dtype).tobytes()


def _unpack(data: bytes, dtype: DTypeLike, key: str) -> NDArray[Any]:
    try:
        return np.frombuffer(data, dtype)
    except ValueError:
        raise ValueError(f"`{key}` must be base64 of {np.dtype(dtype).name} values") from None


def _require(condition: object, complaint: str) -> None:
    if not condition:
        raise ValueError(complaint)
