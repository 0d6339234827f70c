"""Runs with their positions in time."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from runtimemeasure.labels import Path, Track

# The `path` of a slice that is a time step, and the `step` of a run outside any.
NONE = -1

SLICE = np.dtype(
    [("path", "<i4"), ("track", "<i4"), ("step", "<i8"), ("start_ms", "<f8"), ("duration_ms", "<f8")]
)


@dataclass(frozen=True, slots=True, eq=False)
class Timeline:
    """One process's latest slices, in no particular order, all on the host's clock.

    A slice's `path` and `track` index `paths` and `tracks`. Its `start_ms` counts from `origin_unix_s`
    and may be negative. Its `duration_ms` runs from start to stop, pauses included.
    """

    slices: NDArray[np.void]
    paths: tuple[Path, ...]
    tracks: tuple[Track, ...]
    origin_unix_s: float
