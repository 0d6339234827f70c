"""Following a manager's CUDA commands, and giving way to profilers that want CUPTI for themselves."""

from __future__ import annotations

import atexit
import ctypes
import functools
import math
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack
from typing import TYPE_CHECKING, Any

from runtimemeasure import native
from runtimemeasure.backends.cuda.kernels import PREFIX
from runtimemeasure.backends.cupti import library
from runtimemeasure.backends.cupti.buffers import CALL, FILL, KERNEL, PEER_COPY
from runtimemeasure.backends.cupti.library import Unavailable
from runtimemeasure.backends.cupti.naming import short_name
from runtimemeasure.backends.cupti.session import Session, is_cuda_unused
from runtimemeasure.backends.registry import CUDA, HOST
from runtimemeasure.importing import when_imported
from runtimemeasure.integrations import cupti_proton, names
from runtimemeasure.integrations.patching import replace
from runtimemeasure.processes.native import Thread, held_lock
from runtimemeasure.recording.commands import Commands

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

NO_WAITS = (
    "CUDA waits are not listed, since a profiler that ran earlier keeps the part of CUPTI that sees them."
)
# Each profiler's module, the function that starts it, and how to ask whether it is running.
_PROFILERS: dict[str, tuple[str, str, Callable[[Any], bool]]] = {
    "torch.profiler": ("torch.autograd.profiler", "_prepare_profiler", lambda m: m._is_profiler_enabled),
    "JAX's profiler": ("jaxlib._profiler", "ProfilerSession", lambda m: False),
    "Proton": (cupti_proton.MODULE, "libproton.start", cupti_proton.is_running),
}
_WAITS = {
    b"cuCtx": "wait:synchronize",
    b"cuStr": "wait:stream_synchronize",
    b"cuEve": "wait:event_synchronize",
}
_DIRECTIONS = {1: names.TO_DEVICE, 3: names.TO_DEVICE, 2: names.TO_HOST, 4: names.TO_HOST}
# Each time that the background thread wakes, the program waits for the interpreter's lock. So it wakes as
# seldom as keeps a batch to this many records.
_BATCH = 10_000
_SHORTEST_NAP_S, _LONGEST_NAP_S = 0.005, 0.1


class Following:
    """The session, with the thread that keeps it from piling up records while no timer is called."""

    def __init__(self) -> None:
        for profiler, (module, _, is_running) in _PROFILERS.items():
            if module in sys.modules and is_running(sys.modules[module]):
                raise Unavailable(f"{profiler} is running")
        self.session = Session()
        cupti_proton.share(library.load().path)
        self.readers: dict[RuntimeMeasurementsManager, Commands] = {}
        self.undo = ExitStack()
        for profiler, (module, starter, _) in _PROFILERS.items():
            self.undo.callback(
                when_imported(module, functools.partial(self._hook, profiler, module, starter))
            )
        self._stopping = held_lock()
        self._thread = Thread(self._read_now_and_then)
        atexit.register(self.stop_thread)

    def _hook(self, profiler: str, module: str, starter: str) -> None:
        *owners, name = starter.split(".")
        owner = functools.reduce(getattr, owners, sys.modules[module])
        start = getattr(owner, name, None)

        def give_way(*args: Any, **kwargs: Any) -> Any:
            self.close(f"{profiler} took CUPTI over", detach=False)
            return start(*args, **kwargs)  # type: ignore[misc]

        if start is not None:
            replace(owner, name, give_way, self.undo)

    def _read_now_and_then(self) -> None:
        nap_s = _LONGEST_NAP_S / 4
        while not self._stopping.acquire(timeout=nap_s):
            # While records come that fast, buffers fill and come back by themselves.
            count = self.session.read(flush=nap_s >= _LONGEST_NAP_S / 4)
            nap_s = max(_SHORTEST_NAP_S, min(_LONGEST_NAP_S, 1.5 * nap_s, nap_s * _BATCH / (count or 1)))
            for manager, commands in list(self.readers.items()):
                commands.background = native.thread_id()
                manager._collector.collect_some(None)

    def stop_thread(self) -> None:
        if self._stopping.locked():
            self._stopping.release()
            self._thread.join(5)
        atexit.unregister(self.stop_thread)

    def add(self, manager: RuntimeMeasurementsManager) -> Commands:
        collector = manager._collector
        self.readers[manager] = commands = Commands(collector, self.session, _Namer(manager))
        self.session.readers.append(commands)
        collector.sources.append(commands)
        collector.recorder.followers.append(commands.moved)
        self.session.see_kernels(True)
        return commands

    def remove(self, manager: RuntimeMeasurementsManager) -> None:
        if len(self.readers) == 1:
            self.close(None)
        else:
            self._let_go(manager, None)

    def close(self, cause: str | None, detach: bool = True) -> None:
        global _following
        _following = None
        self.stop_thread()
        self.undo.close()
        self.session.close(detach)
        for manager in list(self.readers):
            self._let_go(manager, cause)

    def _let_go(self, manager: RuntimeMeasurementsManager, cause: str | None) -> None:
        commands, collector = self.readers.pop(manager), manager._collector
        collector.recorder.followers.remove(commands.moved)

        def count_the_rest() -> None:
            collector.collect_all()
            collector.sources.remove(commands)
            collector.recorder.commands_waiting_from = math.inf

        collector.lock.call(count_the_rest)
        self.session.readers.remove(commands)
        if cause is not None:
            refused[manager] = cause
            if commands.shows:
                _say_unseen(manager, cause)


class _Namer:
    def __init__(self, manager: RuntimeMeasurementsManager) -> None:
        self._timer = names.names_of(manager).timer

    def __call__(self, kind: int, detail: int, size: int) -> str | None:
        if kind == CALL:
            return self._timer(_WAITS.get(ctypes.string_at(detail)[:5], "wait:copy"), HOST)
        if kind == KERNEL:
            symbol = ctypes.string_at(detail) if detail else b"(unknown)"
            is_ours = symbol.startswith(PREFIX.encode())
            return None if is_ours else self._timer(f"kernel:{short_name(symbol)}", CUDA, (symbol, size))
        direction = names.ON_DEVICE if kind == PEER_COPY else _DIRECTIONS.get(detail, names.ON_DEVICE)
        return self._timer(names.FILL if kind == FILL else direction, CUDA)


_following: Following | None = None
# Why a manager's commands cannot be followed. Only `configure(kernels=True)` tries again.
refused: dict[RuntimeMeasurementsManager, str] = {}


def follow(manager: RuntimeMeasurementsManager) -> Commands:
    global _following
    try:
        if manager in refused:
            raise Unavailable(refused[manager])
        _following = following = _following or Following()
    except Unavailable as error:
        refused[manager] = str(error)
        raise
    return following.readers.get(manager) or following.add(manager)


def show(manager: RuntimeMeasurementsManager, undo: ExitStack) -> None:
    """Make a run of every command, until `undo` is closed."""
    refused.pop(manager, None)
    try:
        follow(manager).shows = True
    except Unavailable as error:
        _say_unseen(manager, str(error))
        return
    if _following is not None and not _following.session.sees_waits:
        manager._recorder.notices["CUDA waits"] = NO_WAITS
    undo.callback(_hide, manager)


def _hide(manager: RuntimeMeasurementsManager) -> None:
    if _following is not None and manager in _following.readers:
        _following.remove(manager)


def _say_unseen(manager: RuntimeMeasurementsManager, cause: str) -> None:
    recorder = manager._recorder
    recorder.notices["CUDA commands"] = f"CUDA commands went unseen because {cause}."
    recorder.stop_seeing_commands()


# Whether each manager shows its commands, while a fork is made.
_set_aside: dict[RuntimeMeasurementsManager, bool] = {}


def _before_fork() -> None:
    """A child can use CUDA if its parent has not, but not with a CUPTI whose thread stayed in the parent."""
    if _following is not None and is_cuda_unused():
        _set_aside.update({manager: commands.shows for manager, commands in _following.readers.items()})
        _following.close(None)


def _after_fork() -> None:
    while _set_aside:
        manager, shows = _set_aside.popitem()
        try:
            follow(manager).shows = shows
        except Unavailable as error:
            _say_unseen(manager, str(error))


def _after_fork_in_child() -> None:
    global _following
    if _following is not None:
        atexit.unregister(_following.stop_thread)
        _following.undo.close()
        _following = None
    _after_fork()


if hasattr(os, "register_at_fork"):
    os.register_at_fork(before=_before_fork, after_in_parent=_after_fork, after_in_child=_after_fork_in_child)
