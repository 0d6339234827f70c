"""Which open run a stop, or a second start, refers to."""

from __future__ import annotations

import difflib

from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.lanes import Frame


def named(frames: list[Frame], name: object, backend: Backend) -> list[Frame]:
    return [frame for frame in frames if frame.name == name and frame.backend is backend]


def matching(frames: list[Frame], name: str, backend: Backend, target: object) -> list[Frame]:
    """The runs that a stop could mean. With no target, that is those on any queue or stream."""
    frames = named(frames, name, backend)
    if backend is HOST or not frames or (target is None and len(frames) == 1):
        return frames
    if target is not None and (found := [frame for frame in frames if frame.source is target]):
        return found
    try:
        key = backend.clock_for(target).key
    except TimerError:
        return frames if target is None else []
    found = [frame for frame in frames if frame.clock and frame.clock.key == key]
    return found or (frames if target is None else [])


def no_match(name: str, candidates: int, open_frames: list[Frame]) -> TimerError:
    if candidates:
        return TimerError(
            f"Timer {name!r} has {candidates} open runs, so this stop is ambiguous. "
            "Stop each in the thread or task that started it, and pass its queue or stream."
        )
    names = [frame.name for frame in open_frames]
    if name in names:
        return TimerError(
            f"Timer {name!r} is open on another queue or stream. Pass the one it started on, or none."
        )
    guess = "".join(f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, names, n=1))
    return TimerError(f"Timer {name!r} is not running. Start it first, and stop it once.{guess}")
