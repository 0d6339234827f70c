"""How a run's place is named: in the call tree, and on the timeline."""

from typing import NamedTuple

Path = tuple[str, ...]


class Track(NamedTuple):
    """A thread, task, queue or stream."""

    name: str
    backend: str
