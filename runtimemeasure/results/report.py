"""A whole program's measurements."""

from __future__ import annotations

import math
from collections.abc import ItemsView, Iterable, Iterator, Mapping, ValuesView
from dataclasses import dataclass, field
from typing import Any, NamedTuple, TypeVar

from runtimemeasure.labels import Path
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.statistics import NO_VALUES, Statistics
from runtimemeasure.results.timeline import Timeline

SLOWEST_STEPS = 10

K = TypeVar("K")
V = TypeVar("V")


class ReadOnly(Mapping[K, V]):
    """Like MappingProxyType, which cannot be pickled."""

    def __init__(self, items: Mapping[K, V] | Iterable[tuple[K, V]] = ()) -> None:
        self._items = dict(items)

    def __getitem__(self, key: K) -> V:
        return self._items[key]

    def __iter__(self) -> Iterator[K]:
        return iter(self._items)

    def __len__(self) -> int:
        return len(self._items)

    def __repr__(self) -> str:
        return repr(self._items)

    # The inherited views would call `__getitem__` for each item.

    def items(self) -> ItemsView[K, V]:
        return self._items.items()

    def values(self) -> ValuesView[V]:
        return self._items.values()


class CallTree(ReadOnly[Path, RuntimeMeasurement]):
    """Measurements by call path, each parent directly before its descendants."""

    def __getitem__(self, key: Path | str) -> RuntimeMeasurement:
        return self._items[(key,) if isinstance(key, str) else key]

    @classmethod
    def in_order(cls, rows: Mapping[Path, RuntimeMeasurement]) -> CallTree:
        """Order `rows`, which hold every path's parent, keeping siblings as they come."""
        children: dict[Path, list[Path]] = {}
        for path in rows:
            children.setdefault(path[:-1], []).append(path)
        ordered = []
        stack = children.get((), [])[::-1]
        while stack:
            ordered.append(path := stack.pop())
            stack += children.get(path, ())[::-1]
        return cls((path, rows[path]) for path in ordered)

    def above(self, path: Path) -> Iterator[RuntimeMeasurement]:
        """The timers around `path`, from the nearest."""
        return (self._items[path[:end]] for end in range(len(path) - 1, 0, -1))

    def in_families(self) -> Iterator[tuple[tuple[str, str], Path, RuntimeMeasurement]]:
        """The rows whose self time belongs to a (family, backend), with that pair.

        A timer keeps the time of its automatic rows, so those of its own family would count twice.
        """
        for path, m in self._items.items():
            if m.family is not None:
                key = m.family, m.backend
                if not (m.automatic and any(key == (up.family, up.backend) for up in self.above(path))):
                    yield key, path, m


class TimeSpan(NamedTuple):
    """A stretch of time, on a clock that means nothing outside its own process."""

    start_s: float
    end_s: float


class Phases(NamedTuple):
    """The fields of a report that divide its wall time."""

    startup_ms: float = 0.0
    warmup_ms: float = 0.0
    loop_ms: float = 0.0
    finish_ms: float = 0.0
    outside_steps_ms: float = 0.0


class Paced(NamedTuple):
    """The loop's steps, measured or not, that the devices too are done with, and their wall time."""

    steps: int = 0
    ms: float = 0.0
    # Of which the host was paused or between steps, and the devices had nothing to do.
    outside_ms: float = 0.0

    @classmethod
    def add(cls, parts: Iterable[Paced]) -> Paced:
        return cls(*map(sum, zip(*parts, strict=True)))


class SlowStep(NamedTuple):
    """A measured step, device work included, with the time of each call path that ran in it."""

    index: int  # type: ignore[assignment]
    ms: float
    times: Mapping[Path, float]


@dataclass(frozen=True, eq=False, repr=False)
class ReportData(Mapping[str, RuntimeMeasurement]):
    """What a `Report` holds. A name with a single call path is the same object here and in `tree`."""

    by_name: Mapping[str, RuntimeMeasurement] = field(default_factory=ReadOnly)
    tree: CallTree = field(default_factory=CallTree)
    steps: Statistics = NO_VALUES
    steps_seen: int = 0
    # The steps that `loop_ms` spans: those seen after warm-up, measured or not.
    loop_steps: int = 0
    startup_ms: float = 0.0
    warmup_ms: float = 0.0
    loop_ms: float = 0.0
    finish_ms: float = 0.0
    # The part of `loop_ms` in which the host was paused, or between two steps.
    outside_steps_ms: float = 0.0
    user_metadata: Mapping[str, Any] = field(default_factory=ReadOnly)
    # date, os, cpu and hostname are text; devices and drivers are lists; versions is a dict.
    machine: Mapping[str, Any] = field(default_factory=ReadOnly)
    # Whether measuring was ever switched on, which explains an empty report.
    was_enabled: bool = True
    rank: int | None = None
    pid: int = 0
    timeline: Timeline | None = None
    ranks: Mapping[int, ReportData] = field(default_factory=ReadOnly)
    # Shared by the reports of one manager in one process and by no others, even where process ids repeat.
    recorder_id: str | None = None
    # The time that the report covers, in order. Only a merge of intervals can have more than one.
    spans: tuple[TimeSpan, ...] = ()
    # Whether the process started workers whose runs are in no report.
    has_unsaved_workers: bool = False
    # None in a report of format 1.
    paced: Paced | None = None
    # Like `steps`, with the devices' work.
    whole_steps: Statistics = NO_VALUES
    slowest_steps: tuple[SlowStep, ...] = ()
    # The time during which any command was executing: in all, and of those launched in measured steps.
    busy_ms: float = math.nan
    busy_in_steps_ms: float = math.nan
    # Sentences on what could not be measured.
    notices: tuple[str, ...] = ()

    def __getitem__(self, name: str) -> RuntimeMeasurement:
        return self.by_name[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.by_name)

    def __len__(self) -> int:
        return len(self.by_name)

    def items(self) -> ItemsView[str, RuntimeMeasurement]:
        return self.by_name.items()

    def values(self) -> ValuesView[RuntimeMeasurement]:
        return self.by_name.values()

    def __repr__(self) -> str:
        return f"<Report of {len(self)} timers over {self.wall_ms:.6g} ms>"

    @property
    def wall_ms(self) -> float:
        return self.startup_ms + self.warmup_ms + self.loop_ms + self.finish_ms

    @property
    def metadata(self) -> dict[str, Any]:
        """The machine's description and the user's values, which win where both have a key."""
        return {**self.machine, **self.user_metadata}

    @property
    def families(self) -> dict[tuple[str, str], float]:
        """Summed `self_ms` by (family, backend)."""
        sums: dict[tuple[str, str], float] = {}
        for key, _, measurement in self.tree.in_families():
            sums[key] = sums.get(key, 0.0) + measurement.self_ms
        return sums


def measurements_in(report: ReportData) -> list[RuntimeMeasurement]:
    """Those of its names and of its call paths, each once."""
    return list(dict.fromkeys([*report.values(), *report.tree.values()]))
