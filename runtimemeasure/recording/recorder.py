"""The state behind one manager, and whether it is recording."""

from __future__ import annotations

import functools
import time
from typing import TYPE_CHECKING

from runtimemeasure.recording import torch_compile
from runtimemeasure.recording.collector import Collector
from runtimemeasure.recording.counting import Counter, Replays
from runtimemeasure.recording.lanes import Lanes
from runtimemeasure.recording.paths import Book
from runtimemeasure.recording.settings import Settings
from runtimemeasure.recording.steps import Steps
from runtimemeasure.recording.stopping import abandon

if TYPE_CHECKING:
    from runtimemeasure.recording.scopes import Scope


class Recorder:
    __slots__ = (
        "__weakref__",
        "book",
        "collector",
        "counter",
        "cuda_scopes",
        "enabled",
        "host_scopes",
        "idle",
        "lanes",
        "on",
        "paused_in_parent",
        "replays",
        "settings",
        "skipped",
        "step",
        "steps",
    )

    def __init__(self) -> None:
        self.settings = Settings()
        self.enabled = False
        # Enabled, and not in a step that is left out of a sample.
        self.on = False
        # Off, with no run that a stop could belong to: timer calls can return at once.
        self.idle = True
        # Whether any start was ever skipped, after which a stop with no match is no error.
        self.skipped = False
        self.paused_in_parent = False
        self.begin_empty()

    def begin_empty(self) -> None:
        # The number of the open step, if it is measured.
        self.step: int | None = None
        self.steps = Steps(self)
        self.counter = Counter(self.settings)
        self.collector = Collector(self.counter, self.steps)
        self.book = Book(self.steps.settle, self.collector.empty_inbox)
        self.lanes = Lanes(self.book.root, self.switch, functools.partial(abandon, self))
        self.replays: dict[tuple[object, ...], Replays] = {}
        # Plain scopes by name, kept because making one costs half a run.
        self.host_scopes: dict[str, Scope] = {}
        self.cuda_scopes: dict[str, Scope] = {}

    def set_enabled(self, enabled: bool) -> None:
        if enabled and self.steps.log.origin is None:
            torch_compile.keep_out()
            self.steps.log.origin = time.perf_counter()
        self.enabled = enabled
        if not enabled and self.lanes.all:
            self.lanes.sweep()
            self.lanes.current()  # If another thread is the one timing, there are now two lanes.
        self.switch()

    def switch(self) -> None:
        """Derive `on` and `idle`."""
        self.on = self.enabled and not self.steps.sitting_out
        self.idle = False
        # With several lanes, each must remember its skipped starts, or their stops would close others' runs.
        if self.on or len(self.lanes.all) > 1:
            return
        for lane in list(self.lanes.all):
            if not all(frame.scoped for frame in lane.open_frames()):
                return
            lane.skipped.clear()
        self.idle = len(self.lanes.all) <= 1 and not self.on
