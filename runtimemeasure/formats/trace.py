"""The timeline in the Chrome trace format, which Perfetto opens."""

from __future__ import annotations

import heapq
import json
from collections.abc import Iterator
from itertools import count
from typing import TextIO

import numpy as np
from numpy.typing import NDArray

from runtimemeasure.errors import TimerError
from runtimemeasure.labels import Track
from runtimemeasure.results.report import ReportData
from runtimemeasure.results.timeline import NONE, Timeline

# A smaller overlap than this is not real: it comes from placing a device's runs on the host's clock,
# or on the host from rounding.
DEVICE_JITTER_NS = 2000
HOST_JITTER_NS = 2

_STEPS = Track("steps", "host")
_MAX_MS = 1e12  # Its nanoseconds, and sums of a few of them, fit in 64 bits.


def write(report: ReportData, file: TextIO) -> None:
    file.write('{"displayTimeUnit":"ns","traceEvents":[')
    for index, event in enumerate(_events(_timelines(report))):
        file.write(f",\n{event}" if index else f"\n{event}")
    file.write("\n]}\n")


def _timelines(report: ReportData) -> list[tuple[str, Timeline]]:
    """Each process's label and timeline."""
    timelines = []
    for key, own in (report.ranks or {report.pid if report.rank is None else report.rank: report}).items():
        if own.timeline is not None:
            timelines.append((f"rank {key}" if key == own.rank else f"process {key}", own.timeline))
    if not timelines:
        raise TimerError(
            "the report has no timeline. Call manager.configure(timeline=True) before timing, "
            "or use `run -o FILE.trace.json`."
        )
    return timelines


def _events(timelines: list[tuple[str, Timeline]]) -> Iterator[str]:
    # Origins are subtracted first: a float that counts from 1970 has no room for nanoseconds.
    first_origin = min(timeline.origin_unix_s for _, timeline in timelines)
    offsets_ms = [(timeline.origin_unix_s - first_origin) * 1e3 for _, timeline in timelines]
    zero_ms = min(
        offset_ms + timeline.slices["start_ms"].min(initial=0.0)
        for offset_ms, (_, timeline) in zip(offsets_ms, timelines, strict=True)
    )
    # Perfetto takes process and thread ids from one pool, as Linux does.
    ids = count(1)
    for offset_ms, (label, timeline) in zip(offsets_ms, timelines, strict=True):
        yield from _label("process", label, pid := next(ids), pid)
        names = [_quote(path[-1]) if path else "" for path in timeline.paths]
        for track, slices in _by_track(timeline):
            slices["start_ms"] += offset_ms - zero_ms
            yield from _track_events(track, slices, names, pid, ids)


def _by_track(timeline: Timeline) -> Iterator[tuple[Track, NDArray[np.void]]]:
    """A copy of each track's slices, the steps first."""
    tracks = np.where(timeline.slices["path"] == NONE, NONE, timeline.slices["track"])
    order = tracks.argsort(kind="stable")
    used, firsts = np.unique(tracks[order], return_index=True)
    for index, members in zip(used, np.split(order, firsts)[1:], strict=True):
        yield _STEPS if index == NONE else timeline.tracks[index], timeline.slices[members]


def _track_events(
    track: Track, slices: NDArray[np.void], names: list[str], pid: int, ids: Iterator[int]
) -> Iterator[str]:
    starts = _nanoseconds(slices["start_ms"])
    ends = _nanoseconds(slices["start_ms"] + slices["duration_ms"])
    order = np.lexsort((-ends, starts))
    slices, starts, ends = slices[order], starts[order], ends[order]
    jitter = HOST_JITTER_NS if track.backend == "host" else DEVICE_JITTER_NS
    placed = np.array(_lay_out(starts.tolist(), ends.tolist(), jitter))

    tids = [next(ids) for _ in range(placed[:, 0].max() + 1)]
    for row, tid in enumerate(tids):
        yield from _label("thread", f"{track.name} (overlap {row})" if row else track.name, pid, tid)

    order = np.lexsort((-placed[:, 2], placed[:, 1]))
    columns = *placed.T, ends - starts, slices["path"], slices["step"]
    common = f'"ph":"X","cat":{_quote(track.backend)},"pid":{pid}'
    for row, start, end, measured, path, step in zip(*(c[order].tolist() for c in columns), strict=True):
        name = f'"step {step}"' if path == NONE else names[path]
        args = [] if step == NONE else [f'"step":{step}']
        if end - start != measured:
            args.append(f'"measured_ns":{measured}')
        yield (
            f'{{"name":{name},{common},"tid":{tids[row]},'
            f'"ts":{start / 1000:.3f},"dur":{(end - start) / 1000:.3f},"args":{{{",".join(args)}}}}}'
        )


def _lay_out(starts: list[int], ends: list[int], jitter: int) -> list[tuple[int, int, int]]:
    """(row, start, end) for slices in order of start. Perfetto drops a slice that partly overlaps
    another in its row, so row 0 takes those that nest, and further rows take the rest side by side."""
    placed = []
    stack: list[tuple[int, int]] = []
    busy_until: list[tuple[int, int]] = []
    for start, end in zip(starts, ends, strict=True):
        if nested := _nest(stack, start, end, jitter):
            placed.append((0, *nested))
        else:
            reuse = busy_until and busy_until[0][0] <= start
            row = heapq.heappop(busy_until)[1] if reuse else len(busy_until) + 1
            heapq.heappush(busy_until, (end, row))
            placed.append((row, start, end))
    return placed


def _nest(stack: list[tuple[int, int]], start: int, end: int, jitter: int) -> tuple[int, int] | None:
    """Fit a slice among the open ones, outermost first, by moving its edges less than `jitter`."""
    while stack and stack[-1][1] <= start:
        stack.pop()
    depth = len(stack)
    while depth:
        other_start, other_end = stack[depth - 1]
        # It belongs inside if cutting its end is a smaller change than going after or around the other.
        if end <= other_end or end - other_end < min(jitter, other_end - start, start - other_start):
            end = max(min(end, other_end), other_start)
            start = max(start, other_start)
            break
        depth -= 1
    if depth < len(stack):
        other_start, other_end = stack[depth]
        around, after = start - other_start, other_end - start
        if min(around, after) >= jitter:
            return None
        if around < after:
            start = other_start
        else:
            start = other_end
            del stack[depth:]
    stack.insert(depth, fitted := (start, end))
    return fitted


def _nanoseconds(times_ms: NDArray[np.float64]) -> NDArray[np.int64]:
    if times_ms.max() > _MAX_MS:
        raise TimerError("the timeline spans more than the 30 years that a trace can hold.")
    return (times_ms * 1e6).round().astype(np.int64)


def _label(kind: str, name: str, pid: int, tid: int) -> Iterator[str]:
    event = f'"ph":"M","pid":{pid},"tid":{tid}'
    yield f'{{"name":"{kind}_name",{event},"args":{{"name":{_quote(name)}}}}}'
    yield f'{{"name":"{kind}_sort_index",{event},"args":{{"sort_index":{tid}}}}}'


def _quote(text: str) -> str:
    """As a JSON string, in plain UTF-8: Perfetto shows a \\u escape in a slice's name undecoded."""
    return json.dumps(text.encode(errors="backslashreplace").decode(), ensure_ascii=False)
