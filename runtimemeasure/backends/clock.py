"""What a device backend provides."""

from __future__ import annotations

import ctypes
import weakref
from abc import ABC, abstractmethod
from collections.abc import Hashable, Sequence
from typing import Any, TypeVar

from runtimemeasure.results.timeline import Track

Mark = Any

# Device name to driver, for each device that this process has timed.
devices_seen: dict[str, str] = {}


class Unreadable(Exception):
    """A run has no trustworthy number. The message completes "dropped because ..."."""


class Clock(ABC):
    """One queue or stream. It is kept alive by the runs that use it.

    No method waits for the device, and the driver's errors come out as Unreadable.
    """

    __slots__ = ("__weakref__", "key", "track")

    key: Hashable
    track: Track  # Its name on the timeline.
    # Whether marks go into a CUDA graph, to be read once per replay.
    captures = False

    @abstractmethod
    def mark(self) -> Mark:
        """Mark the point after all the work queued so far, and before all that follows."""

    def share(self, mark: Mark) -> None:  # noqa: B027
        """Give a mark a second use: it stops one run and starts the next."""

    @abstractmethod
    def between(self, start: Mark, stop: Mark) -> float | None:
        """Milliseconds from `start` to `stop`, or None until the device has passed both."""

    @abstractmethod
    def host_time(self, start: Mark, stop: Mark, queued_at: float) -> float:
        """When a finished run began on the device, as `perf_counter` would have read.

        `queued_at` is just before a start mark was queued, or just after a single command was.
        """

    def continues(self, other: Clock) -> bool:
        """Whether its marks and `other`'s can be compared."""
        return self.key == other.key and self.captures is other.captures

    def align(self) -> None:  # noqa: B027
        """Prepare for `host_time`."""

    def flush(self) -> None:  # noqa: B027
        """Make sure that the device will reach the marks."""

    def release(self, marks: Sequence[Mark]) -> None:  # noqa: B027
        """Give up one use of each mark."""

    def must_hold(self, mark: Mark) -> bool:
        """Whether letting go of `mark` before it finishes would block."""
        return False


_SWEEP_EVERY = 256

K = TypeVar("K")
C = TypeVar("C", bound=Clock)


def remember(clocks: dict[K, weakref.ref[C]], key: K, clock: C) -> C:
    """Keep a clock weakly, for `clocks.get(key, gone)()`. WeakValueDictionary is several times slower."""
    if key not in clocks and len(clocks) % _SWEEP_EVERY == 0:
        for other, reference in clocks.copy().items():
            if reference() is None:
                clocks.pop(other, None)
    clocks[key] = weakref.ref(clock)
    return clock


def gone() -> None:
    """Stands in for the reference to a clock that was never made."""


# A mark that ends one stage and may begin the next, and a host time just before it was queued.
Boundary = tuple[Clock, Mark, float]


def keep_forever(value: object) -> None:
    """Keep a driver object whose destructor could hang or complain, even at interpreter exit."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(value))
