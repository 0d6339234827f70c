"""Which open run a stop means, where that is not simply the latest to start."""

from __future__ import annotations

from types import FrameType

from runtimemeasure.backends.registry import HOST, Backend
from runtimemeasure.core.frames import is_suspended
from runtimemeasure.core.runs import Run
from runtimemeasure.errors import TimerError

_NAME_LIMIT = 4096


class BlindSkips:
    """Counts, by name, the starts skipped while the recorder was `quiet`, so that their stops are ignored."""

    __slots__ = ("_latest", "_older")

    def __init__(self) -> None:
        self._latest: str | None = None
        self._older: dict[str, int] = {}

    def add(self, name: str) -> None:
        earlier = self._latest
        self._latest = name
        if earlier is not None and isinstance(earlier, str):
            if len(self._older) >= _NAME_LIMIT:
                self._older = {}
            self._older[earlier] = self._older.get(earlier, 0) + 1

    def take(self, name: str) -> bool:
        """Say whether a start of `name` is among them, and strike it off."""
        if name is self._latest or (
            isinstance(name, str) and isinstance(self._latest, str) and name == self._latest
        ):
            self._latest = None
            return True
        if not isinstance(name, str) or not (count := self._older.get(name, 0)):
            return False
        self._older[name] = count - 1
        return True


def matching(
    runs: list[Run], name: str, backend: Backend, target: object, frame: FrameType | None
) -> list[Run]:
    """The runs that a stop from `frame` could mean. With no target, that is those on any queue or stream."""
    runs = named(runs, name, backend)
    if len(runs) > 1:
        runs = (
            [run for run in runs if frame is not None and run.frame is frame] or not_suspended(runs) or runs
        )
    if target is not None:
        return on_target(runs, backend, target)
    return (len(runs) > 1 and on_target(runs, backend, None)) or runs


def named(runs: list[Run], name: str, backend: Backend) -> list[Run]:
    return [run for run in runs if run.node.backend is backend and run.node.timer.name == name]


def not_suspended(runs: list[Run]) -> list[Run]:
    return [run for run in runs if run.frame is None or not is_suspended(run.frame)]


def on_target(runs: list[Run], backend: Backend, target: object) -> list[Run]:
    """Those on the queue or stream that a start on `target` would use."""
    if backend is HOST or not runs:
        return runs
    spans = [(run, span) for run in runs if (span := run.span) is not None]
    # Asking a queue whose `with` block has ended would make pyopencl warn.
    same = [run for run, span in spans if target is not None and span.target is target]
    if len(same) == 1:
        return same
    try:
        key = backend.clock_for(target).key
    except TimerError:
        return []
    return [run for run, span in spans if span.clock.key == key]


def no_match(name: str, candidates: int, open_runs: list[Run]) -> str:
    """What is wrong with a stop that has no run, or several."""
    if candidates:
        return (
            f"Timer {name!r} has {candidates} open runs, so this stop is ambiguous. "
            "Stop each in the thread or task that started it, and pass its queue or stream."
        )
    names = [run.node.timer.name for run in open_runs]
    if name in names:
        return f"Timer {name!r} is open on another queue or stream. Pass the one it started on, or none."
    import difflib

    guess = "".join([f" Did you mean {near!r}?" for near in difflib.get_close_matches(name, names, n=1)])
    return f"Timer {name!r} is not running. Start it first, and stop it once.{guess}"
