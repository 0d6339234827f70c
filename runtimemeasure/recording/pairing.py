"""Which open run a stop, or a second start, refers to."""

from __future__ import annotations

import difflib

from runtimemeasure.backends.clock import Clock
from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.errors import TimerError
from runtimemeasure.recording.lanes import Frame


def named(frames: list[Frame], name: object, backend: Backend) -> list[Frame]:
    return [frame for frame in frames if frame.name == name and frame.backend is backend]


def on_clock(frames: list[Frame], clock: Clock | None) -> list[Frame]:
    return [frame for frame in frames if clock is None or (frame.clock and frame.clock.key == clock.key)]


def on_target(frames: list[Frame], backend: Backend, target: object) -> list[Frame]:
    """Those on the queue or stream that a start on `target` would use."""
    if backend is HOST or not frames:
        return frames
    # Asking a queue whose `with` block has ended would make pyopencl warn.
    same = [frame for frame in frames if target is not None and frame.source is target]
    try:
        return same if len(same) == 1 else on_clock(frames, backend.clock_for(target))
    except TimerError:
        return []


def matching(frames: list[Frame], name: str, backend: Backend, target: object) -> list[Frame]:
    """The runs that a stop could mean. With no target, that is those on any queue or stream."""
    frames = named(frames, name, backend)
    if target is not None:
        return on_target(frames, backend, target)
    return (len(frames) > 1 and on_target(frames, backend, None)) or frames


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
