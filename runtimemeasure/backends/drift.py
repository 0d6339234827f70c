"""Following a device's clock from the host's, which drifts away from it."""

from __future__ import annotations

# Two quartz clocks part by less than this fraction.
_DRIFT = 1e-4
# A smaller correction would only make neighbouring runs overlap on the timeline.
_TOLERANCE_NS = 20_000


class Offset:
    """Host time less device time, estimated from readings that can only err on one side."""

    __slots__ = ("_bound_ns", "_read_at_ns", "_used_ns")

    def __init__(self) -> None:
        self._bound_ns: int | None = None
        self._read_at_ns = self._used_ns = 0

    def at_most(self, offset_ns: int, host_ns: int) -> int:
        """Take an upper bound that was read at `host_ns`, and return the estimate."""
        if self._bound_ns is not None:
            # An earlier bound still holds, loosened by the drift since.
            offset_ns = min(offset_ns, self._bound_ns + self._drift_ns(host_ns))
        self._bound_ns, self._read_at_ns = offset_ns, host_ns
        if abs(offset_ns - self._used_ns) > _TOLERANCE_NS:
            self._used_ns = offset_ns
        return self._used_ns

    def at_least(self, offset_ns: int, host_ns: int) -> int:
        """The same for lower bounds. An Offset takes one kind only."""
        return -self.at_most(-offset_ns, host_ns)

    def was_at_least(self, offset_ns: int, host_ns: int) -> int:
        """Take a lower bound from some other time than the latest reading's, less the drift between."""
        return self.at_least(offset_ns - self._drift_ns(host_ns), self._read_at_ns)

    def floor(self, host_ns: int) -> int | None:
        """The least that it can be at `host_ns`, if it has taken a lower bound."""
        return None if self._bound_ns is None else -self._bound_ns - self._drift_ns(host_ns)

    def _drift_ns(self, host_ns: int) -> int:
        return int(abs(host_ns - self._read_at_ns) * _DRIFT) + 1
