"""What a backend provides where marks are captured once and replayed many times."""

from __future__ import annotations

from abc import ABC, abstractmethod
from typing import Protocol

from runtimemeasure.backends.clock import Clock, Mark
from runtimemeasure.results.statistics import Floats


class ReplaySink(Protocol):
    """Takes the replays of a captured timer."""

    def receive(self, durations_ms: Floats, covered_ms: Floats, host_times: Floats | None) -> None: ...

    def lose(self, count: int, cause: str) -> None: ...


class ReplayLog(Protocol):
    """Where the device leaves its replays."""

    # How many have been collected.
    taken: int

    def align(self) -> None: ...

    def collect(self, everything: bool) -> bool: ...


class CapturingClock(Clock, ABC):
    @property
    @abstractmethod
    def log(self) -> ReplayLog: ...

    @abstractmethod
    def close(self, start: Mark, sink: ReplaySink, parent: Mark | None) -> None:
        """End a region inside `parent`'s."""

    @staticmethod
    @abstractmethod
    def likely_streams() -> list[Clock]:
        """The streams where replays are probably running. The host cannot know."""
