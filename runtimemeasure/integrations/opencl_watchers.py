"""Recording what the hooks on pyopencl see, in each manager that asked. No error of ours leaves here."""

from __future__ import annotations

from typing import Any

from runtimemeasure import native
from runtimemeasure.backends.registry import HOST, OPENCL
from runtimemeasure.core import adding
from runtimemeasure.core.recorder import Recorder
from runtimemeasure.integrations.names import Names
from runtimemeasure.integrations.opencl_programs import identity_of

# Where a kernel object keeps its timers' names, since it can have no weak reference.
_NAMES = "_runtimemeasure_names"


class Watcher:
    def __init__(self, recorder: Recorder, names: Names) -> None:
        self.recorder, self.names = recorder, names

    def is_recording(self) -> bool:
        if not self.recorder.enabled and self.recorder.lanes.open_runs():
            self.miss()  # Runs that were open at disable() still finish, without this command.
        return self.recorder.on

    def miss(self) -> None:
        """A command went unseen, so no run that has started has a busy time."""
        self.recorder.commands_seen_from = native.now()

    def fail(self, error: Exception) -> None:
        self.recorder.notices["opencl fault"] = f"Some OpenCL calls could not be timed: {error}"
        self.miss()

    def name_of(self, kernel: Any) -> str:
        known: dict[Names, str] | None = getattr(kernel, _NAMES, None)
        if known is None:
            setattr(kernel, _NAMES, known := {})
        name = known.get(self.names)
        if name is None:
            name = self.names.timer(f"kernel:{kernel.function_name}", OPENCL, identity_of(kernel))
            known[self.names] = name
        return name


watchers: list[Watcher] = []


def add_kernel(event: object, queue: object, kernel: object) -> None:
    for watcher in watchers:
        try:
            if watcher.is_recording():
                adding.add_event(watcher.recorder, watcher.name_of(kernel), event, queue, 0)
        except Exception as error:
            watcher.fail(error)


def add_transfer(event: object, queue: object, name: str, size: int) -> None:
    for watcher in watchers:
        try:
            if watcher.is_recording():
                adding.add_event(watcher.recorder, watcher.names.timer(name, OPENCL), event, queue, size)
        except Exception as error:
            watcher.fail(error)


def add_call(name: str, seconds: float, size: int) -> None:
    for watcher in watchers:
        try:
            if watcher.recorder.on:
                adding.add_sample(watcher.recorder, watcher.names.timer(name, HOST), seconds * 1e3, size)
        except Exception as error:
            watcher.fail(error)
