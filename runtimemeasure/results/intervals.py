"""One report from those that one process made of successive intervals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import replace
from functools import partial, reduce

import numpy as np
from msgspec import structs

from runtimemeasure.labels import Path, Track
from runtimemeasure.results.measurement import RuntimeMeasurement, pool
from runtimemeasure.results.pooling import Parts, pool_fields, pool_timers
from runtimemeasure.results.report import Phases, ReadOnly, ReportData, TimeSpan
from runtimemeasure.results.statistics import Statistics
from runtimemeasure.results.timeline import NONE, Timeline


def add_up(intervals: Sequence[ReportData]) -> ReportData:
    """`intervals` are in order of time and share no run. What is not a sum is the last one's."""
    if len(intervals) == 1:
        return intervals[0]
    by_name, tree = pool_timers(dict(enumerate(intervals)), partial(_add_up_timer, intervals))
    phases = (Phases(*(getattr(report, key) for key in Phases._fields)) for report in intervals)
    timelines = [report.timeline for report in intervals if report.timeline]
    return replace(
        intervals[-1],
        by_name=by_name,
        tree=tree,
        **pool_fields(intervals),
        **reduce(_followed_by, phases)._asdict(),
        user_metadata=ReadOnly(item for report in intervals for item in report.user_metadata.items()),
        timeline=_join_timelines(timelines) if timelines else None,
        spans=united(span for report in intervals for span in report.spans),
    )


def united(spans: Iterable[TimeSpan]) -> tuple[TimeSpan, ...]:
    """The same time in the fewest spans, in order."""
    result: list[TimeSpan] = []
    for span in sorted(spans):
        if result and span.start_s <= result[-1].end_s:
            result[-1] = TimeSpan(result[-1].start_s, max(result[-1].end_s, span.end_s))
        else:
            result.append(span)
    return tuple(result)


def _add_up_timer(intervals: Sequence[ReportData], parts: Parts) -> RuntimeMeasurement:
    whole = pool(list(parts.values()))
    per_step = whole.per_step
    if per_step.count:
        missed = sum(report.steps.count for index, report in enumerate(intervals) if index not in parts)
        per_step = Statistics.merge([per_step, Statistics.zeros(missed)])
    # A run that was unfinished at the end of one interval is counted again in the next.
    last = parts.get(len(intervals) - 1, RuntimeMeasurement(whole.name))
    return structs.replace(whole, per_step=per_step, pending=last.pending, open=last.open)


def _followed_by(first: Phases, then: Phases) -> Phases:
    """The time between one interval's last step and the next one's first is no finish and no start-up."""
    between_ms = first.finish_ms + then.startup_ms
    if not (first.warmup_ms or first.loop_ms):
        return then._replace(startup_ms=first.startup_ms + between_ms)
    if not (then.warmup_ms or then.loop_ms):
        return first._replace(finish_ms=between_ms + then.finish_ms)
    between_ms += then.warmup_ms
    if not first.loop_ms:
        return then._replace(startup_ms=first.startup_ms, warmup_ms=first.warmup_ms + between_ms)
    return first._replace(
        loop_ms=first.loop_ms + between_ms + then.loop_ms,
        finish_ms=then.finish_ms,
        outside_steps_ms=first.outside_steps_ms + between_ms + then.outside_steps_ms,
    )


def _join_timelines(timelines: list[Timeline]) -> Timeline:
    paths: dict[Path, int] = {}
    tracks: dict[Track, int] = {}
    origin_unix_s = timelines[0].origin_unix_s
    parts = []
    for timeline in timelines:
        # NONE is -1, so it picks the last item, which is itself.
        new_path = np.array([*(paths.setdefault(path, len(paths)) for path in timeline.paths), NONE])
        new_track = np.array([*(tracks.setdefault(track, len(tracks)) for track in timeline.tracks), NONE])
        slices = timeline.slices.copy()
        slices["path"], slices["track"] = new_path[slices["path"]], new_track[slices["track"]]
        slices["start_ms"] += (timeline.origin_unix_s - origin_unix_s) * 1e3
        parts.append(slices)
    return Timeline(np.concatenate(parts), tuple(paths), tuple(tracks), origin_unix_s)
