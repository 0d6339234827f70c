"""Whether each name became slower between two reports."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum
from statistics import median
from typing import NamedTuple

from runtimemeasure.errors import TimerError
from runtimemeasure.results import costs, noise, shares
from runtimemeasure.results.measurement import RuntimeMeasurement
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.shares import processes
from runtimemeasure.results.statistics import NO_VALUES, Statistics

# Figures move between processes by an amount that no single process's runs reveal; the limit covers it.
DEFAULT_LIMIT_PERCENT = 20.0
MIN_RUNS = 5
MIN_CHANGE_MS = 0.005
WHOLE_STEP = "(whole step)"


class Figure(StrEnum):
    MEDIAN = "median"
    PER_STEP = "per step"
    TOTAL = "total"


class Verdict(StrEnum):
    """In the order in which they are tried."""

    ONLY_IN_BASE = "only in base"
    ONLY_IN_NEW = "only in new"
    BACKEND_CHANGED = "backend changed"
    RUNS_LOST = "runs lost"
    TOO_FEW_RUNS = f"under {MIN_RUNS} runs"
    TOO_SMALL = f"moved under {MIN_CHANGE_MS * 1e3:g} µs"
    WITHIN_LIMIT = "within limit"
    WITHIN_NOISE = "within noise"
    FASTER = "faster"
    SLOWER = "slower"


_BEYOND_THE_LIMIT = (Verdict.WITHIN_NOISE, Verdict.FASTER)


@dataclass(frozen=True, slots=True)
class Comparison:
    """One figure of one name. A number that needs a side with no runs is NaN."""

    name: str
    base_count: int
    new_count: int
    base_ms: float
    new_ms: float
    # NaN where the name could not be judged.
    noise_ms: float
    verdict: Verdict
    figure: Figure = Figure.MEDIAN
    # The new report's slowest rank, where the figure is that rank's.
    rank: int | None = None

    @property
    def change_ms(self) -> float:
        return self.new_ms - self.base_ms

    @property
    def change_percent(self) -> float:
        return _percent(self.change_ms, self.base_ms)

    @property
    def noise_percent(self) -> float:
        return _percent(self.noise_ms, self.base_ms)

    @property
    def fails(self) -> bool:
        return self.verdict is Verdict.SLOWER

    @property
    def was_judged(self) -> bool:
        return not math.isnan(self.noise_ms)


def compare(
    base: ReportData, new: ReportData, limit_percent: float = DEFAULT_LIMIT_PERCENT
) -> list[Comparison]:
    """A row for every name of either report, those of `base` first, and one for the steps if both have some.

    A name's row has the first of its figures that is slower, or else beyond the limit, or else its median.
    """
    if not limit_percent >= 0:
        raise TimerError(f"The limit is a percentage of 0 or more; got {limit_percent!r}.")
    gate = _Gate(base, new, limit_percent)
    return [*map(gate.compare_name, {**base, **new}), *gate.compare_steps()]


class _Rank(NamedTuple):
    """The processes of one rank number, or of none. They are taken for repeats of each other."""

    number: int | None
    repeats: list[ReportData]


class _Gate:
    def __init__(self, base: ReportData, new: ReportData, limit_percent: float) -> None:
        self.base, self.new, self.limit_percent = base, new, limit_percent
        self.ranks = _ranks(base), _ranks(new)
        # Automatic timers repeat the time of the program's own, so each kind has its own sum.
        self.backend_ms = shares.sums(((m.backend, m.automatic), m.self_ms) for m in base.values())

    def compare_name(self, name: str) -> Comparison:
        base, new = self.base.get(name), self.new.get(name)
        if not base or not new:
            verdict = Verdict.ONLY_IN_BASE if base else Verdict.ONLY_IN_NEW
        elif base.backend != new.backend:
            verdict = Verdict.BACKEND_CHANGED
        else:
            rows = list(self._figures(base, new)) if min(base.count, new.count) >= MIN_RUNS else []
            if slower := [row for row in rows if row.fails]:
                return slower[0]
            if base.count >= MIN_RUNS and _lost_most(new) and not _lost_most(base):
                verdict = Verdict.RUNS_LOST
            elif not rows:
                verdict = Verdict.TOO_FEW_RUNS
            else:
                return next((row for row in rows if row.verdict in _BEYOND_THE_LIMIT), rows[0])
        before, after = base.runs if base else NO_VALUES, new.runs if new else NO_VALUES
        return Comparison(
            name, before.count, after.count, before.median_ms, after.median_ms, math.nan, verdict
        )

    def compare_steps(self) -> Iterator[Comparison]:
        def cost(process: ReportData) -> costs.Cost | None:
            has_steps = min(process.steps.count, shares.paced(process).steps) >= MIN_RUNS
            return costs.cost_of_a_step(process) if has_steps else None

        return self._costs(
            WHOLE_STEP, Figure.PER_STEP, cost, self.base.steps, self.new.steps, self.base.loop_ms
        )

    def _figures(self, base: RuntimeMeasurement, new: RuntimeMeasurement) -> Iterator[Comparison]:
        name = base.name
        run_ms = self.backend_ms[base.backend, base.automatic] / base.count
        yield self._medians(name, base.runs, new.runs, noise.of_median_ms(base.runs, new.runs, run_ms))
        if any(ranks[1:] for ranks in self.ranks):
            (was, before), (now, after) = (_slowest_runs(ranks, base) for ranks in self.ranks)
            if before.count and after.count:
                repeats = min(len(was.repeats), len(now.repeats))
                noise_ms = noise.of_slowest_median_ms(before, after, run_ms, repeats)
                yield self._medians(name, before, after, noise_ms, now.number)
        by_step = _is_judged_by_step(base, new)

        def cost(process: ReportData) -> costs.Cost | None:
            if not (timer := _own(process, base)):
                return None
            if by_step:
                return costs.cost_per_step(timer) if timer.per_step.count else None
            return costs.total_cost(timer)

        backend_ms = self.backend_ms[base.backend, base.automatic] / base.per_rank.count
        figure = Figure.PER_STEP if by_step else Figure.TOTAL
        yield from self._costs(name, figure, cost, base.runs, new.runs, backend_ms)

    def _medians(
        self, name: str, before: Statistics, after: Statistics, noise_ms: float, rank: int | None = None
    ) -> Comparison:
        base_ms, new_ms = before.median_ms, after.median_ms
        verdict = self._verdict(base_ms, new_ms, noise_ms, runs=1)
        return Comparison(name, before.count, after.count, base_ms, new_ms, noise_ms, verdict, rank=rank)

    def _costs(
        self,
        name: str,
        figure: Figure,
        cost: Callable[[ReportData], costs.Cost | None],
        base_runs: Statistics,
        new_runs: Statistics,
        backend_ms: float,
    ) -> Iterator[Comparison]:
        """The costliest rank of each side, if each has one."""
        (_, base), (rank, new) = (_costliest(ranks, cost) for ranks in self.ranks)
        if base and new:
            before, after = noise.middle(base), noise.middle(new)
            noise_ms = noise.of_cost_ms(base, new, backend_ms)
            verdict = self._verdict(before.ms, after.ms, noise_ms, min(before.runs, after.runs))
            counts = base_runs.count, new_runs.count
            yield Comparison(name, *counts, before.ms, after.ms, noise_ms, verdict, figure, rank)

    def _verdict(self, base_ms: float, new_ms: float, noise_ms: float, runs: float) -> Verdict:
        moved_ms = abs(new_ms - base_ms)
        if moved_ms < MIN_CHANGE_MS * runs:
            return Verdict.TOO_SMALL
        if _percent(moved_ms, base_ms) <= self.limit_percent:
            return Verdict.WITHIN_LIMIT
        if moved_ms <= noise_ms:
            return Verdict.WITHIN_NOISE
        return Verdict.SLOWER if new_ms > base_ms else Verdict.FASTER


def _ranks(report: ReportData) -> list[_Rank]:
    by_number: dict[int | None, list[ReportData]] = {}
    for process in processes(report):
        by_number.setdefault(process.rank, []).append(process)
    return [_Rank(number if len(by_number) > 1 else None, repeats) for number, repeats in by_number.items()]


def _own(process: ReportData, like: RuntimeMeasurement) -> RuntimeMeasurement | None:
    """One process's part of a merged timer, if it has a run."""
    timer = process.get(like.name)
    return timer if timer and timer.count and timer.backend == like.backend else None


def _slowest_runs(ranks: list[_Rank], like: RuntimeMeasurement) -> tuple[_Rank, Statistics]:
    """The rank with the highest median, of those that have enough runs."""
    runs = [(rank, Statistics.merge(m.runs for p in rank.repeats if (m := _own(p, like)))) for rank in ranks]
    enough = (item for item in runs if item[1].count >= MIN_RUNS)
    return max(enough, key=lambda item: item[1].median_ms, default=(ranks[0], NO_VALUES))


def _costliest(
    ranks: list[_Rank], cost: Callable[[ReportData], costs.Cost | None]
) -> tuple[int | None, list[costs.Cost]]:
    found = [(number, own) for number, repeats in ranks if (own := list(filter(None, map(cost, repeats))))]
    return max(found, key=lambda item: median(each.ms for each in item[1]), default=(None, []))


def _is_judged_by_step(*timers: RuntimeMeasurement) -> bool:
    """Where both reports have steps, and on either side most of the timer's time lies in them."""
    return all(m.per_step.count for m in timers) and any(m.in_steps.total_ms > m.total_ms / 2 for m in timers)


def _lost_most(timer: RuntimeMeasurement) -> bool:
    return costs.lost_runs(timer) > timer.count


def _percent(part_ms: float, whole_ms: float) -> float:
    if whole_ms == 0:
        return part_ms * math.inf if part_ms else 0.0
    return part_ms / whole_ms * 100
