"""A manager's figures, for a registry of prometheus_client."""

from __future__ import annotations

import math
import os
import weakref
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

import numpy as np

from runtimemeasure.core.paths import NEW_PATHS, PATH_LIMIT
from runtimemeasure.locking import Lock
from runtimemeasure.manager import RuntimeMeasurementsManager, manager
from runtimemeasure.optional import require
from runtimemeasure.recording.book import Book
from runtimemeasure.recording.journal import Journal
from runtimemeasure.recording.listener import Listener
from runtimemeasure.recording.series import Summaries
from runtimemeasure.results.statistics import Integers, Statistics

if TYPE_CHECKING:
    from prometheus_client.core import CounterMetricFamily, HistogramMetricFamily, Metric

# From 1 µs to 500 s.
_BOUNDS_S = [*(float(f"{digits}e{power}") for power in range(-6, 3) for digits in (1, 2.5, 5)), math.inf]
_BOUNDS_MS = np.array([float(f"{bound * 1e3:g}") for bound in _BOUNDS_S])
_BOUND_LABELS = [*map(repr, _BOUNDS_S[:-1]), "+Inf"]
_LABELS = ("path", "backend")
_FURTHER_PATHS = (NEW_PATHS, "host")

# A path's labels, its runs and how many were dropped.
_Part = tuple[tuple[str, str], Statistics, int]

_collectors: weakref.WeakSet[Collector] = weakref.WeakSet()


def _after_fork() -> None:
    for each in _collectors:
        each._begin()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_after_fork)


@dataclass(frozen=True)
class _Totals:
    # How many runs took at most each bound.
    buckets: Integers = field(default_factory=lambda: np.zeros(len(_BOUNDS_S), np.int64))
    seconds: float = 0.0
    dropped: int = 0

    def plus(self, runs: Statistics, dropped: int) -> _Totals:
        values, counts = runs.weighted_values()
        buckets = np.append(0, counts.cumsum())[values.searchsorted(_BOUNDS_MS, side="right")]
        return _Totals(self.buckets + buckets, self.seconds + runs.total_ms / 1e3, self.dropped + dropped)


class Collector:
    """The histogram `runtimemeasure_seconds` and the counter `runtimemeasure_dropped_runs_total`.

    Both are labelled `path` and `backend`, begin with the runs that the manager has, and never go back.
    A scrape never waits for a device.
    """

    def __init__(self, manager: RuntimeMeasurementsManager = manager) -> None:
        self._core = require("prometheus_client.core", "The Prometheus collector", "prometheus_client")
        self._manager = manager
        self._begin()
        _collectors.add(self)

    def _begin(self) -> None:
        self._scraping = Lock()
        self._totals: dict[tuple[str, str], _Totals] = {}
        source = self._manager._collector
        self._listener = listener = Listener(Journal(0, False), 0.0, math.inf, math.inf)
        # The collector's lock cannot be waited for in a finaliser.
        weakref.finalize(self, setattr, listener, "is_wanted", False)

        def attach() -> list[_Part]:
            source.set_listeners([*source.listeners, listener])
            return _parts(source.book)

        self._add(self._manager._records.exclusively(attach))

    def _add(self, parts: list[_Part]) -> None:
        for labels, runs, dropped in parts:
            key = labels if labels in self._totals or len(self._totals) < PATH_LIMIT else _FURTHER_PATHS
            self._totals[key] = (self._totals.get(key) or _Totals()).plus(runs, dropped)

    def _families(self) -> tuple[HistogramMetricFamily, CounterMetricFamily]:
        return (
            self._core.HistogramMetricFamily(
                "runtimemeasure_seconds", "Durations of the runs of each call path.", labels=_LABELS
            ),
            self._core.CounterMetricFamily(
                "runtimemeasure_dropped_runs", "Runs that have no trustworthy duration.", labels=_LABELS
            ),
        )

    def describe(self) -> Iterable[Metric]:
        return self._families()

    def collect(self) -> Iterable[Metric]:
        durations, drops = self._families()
        for labels, totals in (self._scraping.call(self._catch_up) or {}).items():
            buckets = list(zip(_BOUND_LABELS, totals.buckets.tolist(), strict=True))
            durations.add_metric(labels, buckets, totals.seconds)
            drops.add_metric(labels, totals.dropped)
        return durations, drops

    def _catch_up(self) -> dict[tuple[str, str], _Totals]:
        """Each run is put in its bucket once. Statistics over all of them would move some as they grew."""
        book, _ = self._manager._records.exclusively(lambda: self._listener.cut(0.0))
        self._add(_parts(book))
        self._listener.take_back(book)
        return self._totals.copy()


def _parts(book: Book) -> list[_Part]:
    summaries = Summaries()
    for ledger in book.ledgers:
        summaries.begin(ledger.series)
    return [
        ((_label(ledger.node.path), ledger.node.backend.name), runs, sum(ledger.drops.values()))
        for ledger, runs in zip(book.ledgers, summaries.statistics(), strict=True)
    ]


def _label(path: tuple[str, ...]) -> str:
    """A lone surrogate, as in a file's name, would fail the whole scrape."""
    return "/".join(path).encode(errors="backslashreplace").decode()
