"""The latest runs, with their positions in time."""

from __future__ import annotations

import struct
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from runtimemeasure import native
from runtimemeasure.labels import Path, Track
from runtimemeasure.results.timeline import SLICE, Timeline

LIMIT = 1_000_000
STEPS = Track("Steps", "host")

# Each short-lived task has a track of its own, so later ones share.
_TRACK_LIMIT = 10_000
_CHUNK = 4096
_CHUNK_BYTES = _CHUNK * SLICE.itemsize
_pack = struct.Struct("<iiqdd").pack


class TimelineRecorder:
    """Slices as SLICE rows, except that `start_ms` holds `perf_counter` seconds until they are read."""

    __slots__ = ("_chunk", "_chunks", "_rows", "_tracks")

    def __init__(self) -> None:
        self._chunk = bytearray()
        self._chunks = deque([self._chunk], maxlen=LIMIT // _CHUNK + 2)
        self._tracks: list[Track] = []
        self._rows: dict[str, int] = {}

    def add(self, path: int, track: Track, step: int, started: float, ms: float) -> None:
        try:
            row = self._rows[track[0]]
        except KeyError:
            row = self._add_track(track)
        if len(self._chunk) >= _CHUNK_BYTES:
            self._chunk = bytearray()
            self._chunks.append(self._chunk)
        self._chunk += _pack(path, row, step, started, ms)

    def _add_track(self, track: Track) -> int:
        if len(self._tracks) >= _TRACK_LIMIT:
            track = Track(f"Further {track.backend} tracks", track.backend)
        if track.name not in self._rows:
            self._rows[track.name] = len(self._tracks)
            self._tracks.append(track)
        return self._rows[track.name]

    def forget(self, unwanted: Callable[[NDArray[np.void]], NDArray[np.bool_]]) -> None:
        for chunk in list(self._chunks):
            slices = np.frombuffer(bytes(chunk), SLICE)
            chunk[: slices.nbytes] = slices[~unwanted(slices)].tobytes()

    def read(self, paths: Sequence[Path], origin: float) -> Timeline:
        slices = np.frombuffer(b"".join(list(self._chunks)), SLICE)[-LIMIT:].copy()
        slices["start_ms"] = (slices["start_ms"] - origin) * 1e3
        slices.flags.writeable = False
        return Timeline(
            slices,
            paths=tuple(paths),
            tracks=tuple(self._tracks),
            origin_unix_s=native.real_time.time() - (native.now() - origin),
        )
