"""The latest runs, with their positions in time."""

from __future__ import annotations

import struct
import time
from collections import deque
from collections.abc import Callable, Sequence

import numpy as np
from numpy.typing import NDArray

from runtimemeasure.recording.paths import Node
from runtimemeasure.results.timeline import NONE, SLICE, Timeline, Track

LIMIT = 1_000_000
STEPS = Track("Steps", "host")

_CHUNK = 4096
_CHUNK_BYTES = _CHUNK * SLICE.itemsize
_pack = struct.Struct("<iiqdd").pack


class TimelineRecorder:
    """Slices as SLICE rows, except that `start_ms` holds `perf_counter` seconds until they are read."""

    __slots__ = ("_chunk", "_chunks", "_tracks")

    def __init__(self) -> None:
        self._chunk = bytearray()
        self._chunks = deque([self._chunk], maxlen=LIMIT // _CHUNK + 2)
        self._tracks: dict[Track, int] = {}

    def add(self, path: int, track: Track, step: int | None, started: float, ms: float) -> None:
        try:
            row = self._tracks[track]
        except KeyError:
            row = self._tracks.setdefault(track, len(self._tracks))
        self._chunk += _pack(path, row, NONE if step is None else step, started, ms)
        if len(self._chunk) >= _CHUNK_BYTES:
            self._chunk = bytearray()
            self._chunks.append(self._chunk)

    def forget(self, unwanted: Callable[[NDArray[np.void]], NDArray[np.bool_]]) -> None:
        for chunk in list(self._chunks):
            slices = np.frombuffer(bytes(chunk), SLICE)
            chunk[: slices.nbytes] = slices[~unwanted(slices)].tobytes()

    def read(self, nodes: Sequence[Node], origin: float) -> Timeline:
        slices = np.frombuffer(b"".join(list(self._chunks)), SLICE)[-LIMIT:].copy()
        slices["start_ms"] = (slices["start_ms"] - origin) * 1e3
        slices.flags.writeable = False
        return Timeline(
            slices,
            paths=tuple(node.path for node in nodes),
            tracks=tuple(self._tracks),
            origin_unix_s=time.time() - (time.perf_counter() - origin),
        )
