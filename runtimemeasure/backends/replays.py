"""What a backend provides where marks are captured once and replayed many times."""

from __future__ import annotations

from collections import deque
from typing import Any, NamedTuple, Protocol

from runtimemeasure.backends.clock import Clock, Mark
from runtimemeasure.results.statistics import Integers


class Arrival(NamedTuple):
    """Entries in the order in which a device logged them, after any that were overwritten."""

    source: object
    first: int  # The number of the first entry among all of its source's.
    # Kind, start, duration and covered time, in ns. A boundary has its number in place of the last.
    # A duration of -1 says that two instances of the region ran at once.
    entries: Integers
    losses: dict[int, int]  # By kind.
    offset_ns: int | None  # From the device's clock to the host's.


class Reader(Protocol):
    arrivals: deque[Arrival]


class ReplayLog(Protocol):
    """Where a device leaves one reader's replays, and the boundaries between them."""

    @property
    def source(self) -> object: ...

    def new_kind(self) -> int: ...

    def collect(self, everything: bool) -> bool:
        """Give the reader all the entries, or a batch. Say whether more are waiting."""

    def has_failed(self) -> bool:
        """Whether the device will log nothing more."""

    def is_used_by_thread(self) -> bool: ...

    def likely_streams(self, timed: list[Clock]) -> tuple[list[Clock], list[Clock]]:
        """This thread's streams, given those with an open timer; and where replays may be launched."""

    def mark_boundary(self, clock: Clock, kind: int) -> None:
        """Queue an entry of `kind`."""


class CapturingClock(Clock):
    def log_for(self, logs: dict[object, Any], reader: Reader) -> ReplayLog:
        """The reader's log for this stream's device, which is kept in `logs`."""
        raise NotImplementedError

    def close(self, start: Mark, kind: int, parent: Mark | None) -> None:
        """End a region inside `parent`'s."""
        raise NotImplementedError
