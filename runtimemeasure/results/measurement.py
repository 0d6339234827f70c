"""Everything known about one name, or one call path."""

from __future__ import annotations

import math
from collections.abc import Sequence
from typing import NamedTuple

from msgspec import Struct

from runtimemeasure.results.statistics import NO_VALUES, Statistics


class Sums(NamedTuple):
    """The figures that simply add up over runs."""

    total_ms: float = 0.0
    host_ms: float = 0.0
    self_ms: float = 0.0
    calls: float = 0
    quantity: float = 0

    @classmethod
    def add(cls, parts: Sequence[Sums]) -> Sums:
        return cls(*map(sum, zip(*parts, strict=True)))


NO_SUMS = Sums()

# A device that reaches a mark this much later than it was queued had work to do first.
LAG_S = 1e-4


class Lags(NamedTuple):
    """In how many of a timer's runs the device was behind the host, and by how much, going by a sample."""

    samples: int = 0
    behind_at_start: int = 0
    behind_at_stop: int = 0
    # Never behind, yet still at work at the stop or too soon done for the host to have waited for it.
    kept_up: int = 0
    stop_ms: float = 0.0

    def plus(self, start_s: float, stop_s: float, was_busy: bool, run_ms: float, runs: int) -> Lags:
        """With one more probed run, which stands for so many."""
        if min(start_s, stop_s) < -LAG_S:  # The two clocks are not lined up yet.
            return self
        kept_up = max(start_s, stop_s) <= LAG_S and (was_busy or run_ms / 1e3 <= LAG_S / 2)
        return Lags(
            self.samples + runs,
            self.behind_at_start + runs * (start_s > LAG_S),
            self.behind_at_stop + runs * (stop_s > LAG_S),
            self.kept_up + runs * kept_up,
            self.stop_ms + runs * max(0.0, stop_s) * 1e3,
        )

    @classmethod
    def add(cls, parts: Sequence[Lags]) -> Lags:
        return cls(*map(sum, zip(*parts, strict=True)))


NO_LAGS = Lags()


# A report makes one for each path, and a frozen dataclass takes ten times as long to make.
class RuntimeMeasurement(Struct, frozen=True, eq=False, gc=False):
    """A snapshot of one timer. Later runs do not change it."""

    name: str
    backend: str = "host"
    family: str | None = None
    unit: str | None = None
    runs: Statistics = NO_VALUES
    first_ms: float = math.nan
    last_ms: float = math.nan
    runs_ms: tuple[float, ...] = ()
    host_ms: float = 0.0
    self_ms: float = 0.0
    calls: float = 0
    quantity: float = 0
    # (cause, number of runs), where a cause is a phrase that completes "dropped because ...".
    drop_causes: tuple[tuple[str, int], ...] = ()
    pending: int = 0
    open: int = 0
    warmup_count: int = 0
    per_step: Statistics = NO_VALUES
    # The part of the sums that comes from runs in measured steps.
    in_steps: Sums = NO_SUMS
    # Whether it stands for commands or calls that the program does not time itself.
    automatic: bool = False
    busy_ms: float = math.nan
    lags: Lags = NO_LAGS
    # What a share adds to its total: an estimate for unmeasured steps, less the warm-up inside it.
    unsteady_ms: float = 0.0
    # After a merge: (rank, total_ms) for each rank that has a run.
    rank_totals: tuple[tuple[int, float], ...] = ()

    @property
    def count(self) -> int:
        return self.runs.count

    @property
    def total_ms(self) -> float:
        return self.runs.total_ms

    @property
    def steady_ms(self) -> float:
        """What shares are taken from. It covers the same steps for a timer in a loop as for one around it."""
        return max(0.0, self.total_ms + self.unsteady_ms)

    @property
    def first_excess_ms(self) -> float:
        """What the first run took beyond the median, if it is among the runs."""
        is_counted = not self.warmup_count and self.mean_ms < self.first_ms <= self.max_ms
        return max(0.0, self.first_ms - self.median_ms) if is_counted else 0.0

    @property
    def mean_ms(self) -> float:
        return self.runs.mean_ms

    @property
    def std_ms(self) -> float:
        return self.runs.std_ms

    @property
    def min_ms(self) -> float:
        return self.runs.min_ms

    @property
    def max_ms(self) -> float:
        return self.runs.max_ms

    @property
    def median_ms(self) -> float:
        return self.runs.median_ms

    def percentile_ms(self, p: float) -> float:
        return self.runs.percentile_ms(p)

    @property
    def dropped(self) -> int:
        return sum(count for _, count in self.drop_causes)

    @property
    def throughput(self) -> float:
        """Quantity per second."""
        return self.quantity / self.total_ms * 1e3 if self.total_ms else math.nan

    @property
    def per_rank(self) -> Statistics:
        """`total_ms` over the ranks that have this timer. An unmerged report is one rank."""
        if self.rank_totals or not self.count:
            return Statistics.of([total for _, total in self.rank_totals])
        return Statistics.of([self.total_ms])

    @property
    def imbalance(self) -> float:
        """The slowest rank's total over the mean; 1 is even."""
        per_rank = self.per_rank
        return per_rank.max_ms / per_rank.mean_ms if per_rank.total_ms else math.nan

    @property
    def slowest_rank(self) -> int | None:
        return max(self.rank_totals, key=lambda item: item[1])[0] if self.rank_totals else None

    def __repr__(self) -> str:
        return (
            f"RuntimeMeasurement({self.name!r}, backend={self.backend!r}, count={self.count}, "
            f"total_ms={self.total_ms:.6g}, dropped={self.dropped}, pending={self.pending})"
        )


def pool(parts: Sequence[RuntimeMeasurement]) -> RuntimeMeasurement:
    """One measurement with the runs of all the parts, which share a name and a backend."""
    causes: dict[str, int] = {}
    for part in parts:
        for cause, count in part.drop_causes:
            causes[cause] = causes.get(cause, 0) + count
    return RuntimeMeasurement(
        name=parts[0].name,
        backend=parts[0].backend,
        family=next((part.family for part in parts if part.family), None),
        unit=next((part.unit for part in parts if part.unit), None),
        runs=Statistics.merge([part.runs for part in parts]),
        first_ms=next((part.first_ms for part in parts if not math.isnan(part.first_ms)), math.nan),
        last_ms=next((part.last_ms for part in reversed(parts) if part.count), math.nan),
        runs_ms=tuple([run for part in parts for run in part.runs_ms]),
        host_ms=sum([part.host_ms for part in parts]),
        self_ms=sum([part.self_ms for part in parts]),
        calls=sum([part.calls for part in parts]),
        quantity=sum([part.quantity for part in parts]),
        drop_causes=tuple(causes.items()),
        pending=sum([part.pending for part in parts]),
        open=sum([part.open for part in parts]),
        warmup_count=sum([part.warmup_count for part in parts]),
        per_step=Statistics.merge([part.per_step for part in parts]),
        in_steps=Sums.add([part.in_steps for part in parts]),
        automatic=any([part.automatic for part in parts]),
        busy_ms=sum([part.busy_ms for part in parts if part.count] or [math.nan]),
        lags=Lags.add([part.lags for part in parts]),
        unsteady_ms=sum([part.unsteady_ms for part in parts]),
    )
