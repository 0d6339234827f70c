"""The names of automatic timers, for every backend."""

from __future__ import annotations

import itertools
import weakref
from collections.abc import Hashable
from typing import TYPE_CHECKING

from runtimemeasure.backends.registry import Backend

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

TO_DEVICE, TO_HOST, ON_DEVICE, FILL = "copy:to_device", "copy:to_host", "copy:on_device", "copy:fill"

_UNITS = {"copy": "B", "alloc": "B"}
# A program may go on generating kernels of one name for ever. The rest share a timer.
_MOST_NAMESAKES = 1000


class Names:
    """What one manager calls each kind of command or call. A name, once given, outlasts resets and forks."""

    def __init__(self, manager: RuntimeMeasurementsManager) -> None:
        self._manager = weakref.proxy(manager)
        self._given: dict[tuple[str, Backend], dict[Hashable, str]] = {}
        self._owners: dict[str, Backend] = {}

    def timer(self, wanted: str, backend: Backend, identity: Hashable = None) -> str:
        """The name to record under, defined as automatic. `wanted` is `FAMILY:WHAT`.

        The first `identity` to ask keeps it, and later ones get `wanted #2` and so on. A name belongs to one
        backend, so a second backend gets `wanted (BACKEND)`. The program's own timers are passed over.
        """
        given = self._given.get((wanted, backend))
        if given is not None and identity in given:
            return given[identity]
        name: str = self._manager._collector.lock.call(lambda: self._give(wanted, backend, identity))
        return name

    def _give(self, wanted: str, backend: Backend, identity: Hashable) -> str:
        given = self._given.setdefault((wanted, backend), {})
        if identity in given:
            return given[identity]
        stem = wanted if self._owners.setdefault(wanted, backend) is backend else f"{wanted} ({backend.name})"
        if len(given) >= _MOST_NAMESAKES:
            return self._define(f"{stem} #more")
        names = (stem if number == 1 else f"{stem} #{number}" for number in itertools.count(len(given) + 1))
        given[identity] = self._define(next(filter(self._is_free, names)))
        return given[identity]

    def _is_free(self, name: str) -> bool:
        """The program may have defined it, say to give it a family, but not have used it."""
        timer = self._manager._recorder.tree.timers.get(name)
        return timer is None or not (timer.automatic or timer.backend)

    def _define(self, name: str) -> str:
        timer, family = self._manager._recorder.tree.timer(name), name.partition(":")[0]
        timer.define({"automatic": True, "family": family, "unit": _UNITS.get(family)} | timer.definition)
        return name


_names: weakref.WeakKeyDictionary[RuntimeMeasurementsManager, Names] = weakref.WeakKeyDictionary()


def names_of(manager: RuntimeMeasurementsManager) -> Names:
    return _names.setdefault(manager, Names(manager))
