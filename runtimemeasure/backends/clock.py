"""What a device backend provides."""

from __future__ import annotations

from collections.abc import Hashable
from typing import Any

from runtimemeasure.labels import Track

Mark = Any

# Device name to driver, for each device that this process has timed.
devices_seen: dict[str, str] = {}

BEING_CAPTURED = "its stream is being captured into a graph"
STEPPED_BACK = "the GPU's clock stepped back"


class Unreadable(Exception):
    """A run has no trustworthy number. The message completes "dropped because ..."."""


class Capturing(Unreadable):
    """A mark would have gone into a graph. `Clock.in_capture` can time that."""


class Clock:
    """One queue or stream. It is kept alive by the runs that use it.

    No method waits for the device, and the driver's errors come out as Unreadable.
    """

    def __init__(self, key: Hashable, track: Track, captures: bool = False) -> None:
        self.key = key
        self.track = track  # Its name on the timeline.
        self.captures = captures  # Whether marks go into a graph, to be read once per replay.

    def mark(self) -> Mark:
        """Mark the point after all the work queued so far, and before all that follows."""
        raise NotImplementedError

    def between(self, start: Mark, stop: Mark) -> float | None:
        """Milliseconds from `start` to `stop`, or None until the device has passed both."""
        raise NotImplementedError

    def host_time(self, start: Mark, stop: Mark, queued_at: float) -> float:
        """When a finished run began on the device, by the host's clock.

        `queued_at` is just before a start mark was queued, or just after a single command was.
        """
        raise NotImplementedError

    def in_capture(self, target: object) -> Clock:
        """Its counterpart for as long as `mark` raises Capturing."""
        raise NotImplementedError

    def align(self) -> None:
        """Prepare for `host_time`."""

    def is_busy(self) -> bool:
        """Whether it is known to have unfinished work."""
        return False

    def flush(self) -> None:
        """Make sure that the device will reach the marks."""

    def share(self, mark: Mark) -> None:
        """Give a mark one more use."""

    def release(self, mark: Mark) -> None:
        """Give up one use of a mark."""

    def must_hold(self, mark: Mark) -> bool:
        """Whether letting go of `mark` before it finishes would block."""
        return False
