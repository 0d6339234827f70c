"""When a process saves: every minute, and as it ends by exit, os._exit or SIGTERM. So does each fork."""

from __future__ import annotations

import atexit
import functools
import os
import signal
import sys
from collections.abc import Callable
from contextlib import suppress
from typing import Any, NoReturn

from runtimemeasure import identity
from runtimemeasure.complaints import failing_in_one_line
from runtimemeasure.importing import when_imported
from runtimemeasure.processes import native, sigterm
from runtimemeasure.processes.ending import Reporter
from runtimemeasure.processes.saver import Saver

PERIOD_S = 60.0
# How long a fork waits for a save that is under way.
_FORK_DELAY_S = 2.0
_PYTORCHS_SIGNALS = "torch.utils.data._utils.signal_handling"

_real_exit = os._exit
_forking = native.thread._local()


class _Regular:
    """The thread that saves once a period."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._due = native.time.monotonic() + PERIOD_S
        self._thread: native.Thread | None = None

    def start(self) -> None:
        self._stop = native.held_lock()
        self._thread = native.Thread(functools.partial(self._save_until, self._stop))

    def stop(self, timeout: float) -> None:
        if thread := self._thread:
            self._thread = None
            self._stop.release()
            thread.join(timeout)

    def _save_until(self, stop: Any) -> None:
        while not self._saver.is_closed:
            if (left := self._due - native.time.monotonic()) <= 0:
                self._saver.save(last=False)
                self._due, left = native.time.monotonic() + PERIOD_S, PERIOD_S
            if stop.acquire(timeout=left):
                return


class _Process:
    def __init__(self, saver: Saver) -> None:
        self.saver = saver
        self.watch = sigterm.SigtermWatch(saver) if os.name == "posix" else None
        self.threads = [thread for thread in (_Regular(saver), self.watch) if thread]
        self.is_forking = native.thread.allocate_lock()

    def start_threads(self) -> None:
        with suppress(RuntimeError):  # None is to be had. The saves at the end can do without.
            for thread in self.threads:
                thread.start()


_process: _Process | None = None


def saver_of(source: Reporter) -> Saver:
    """This process's saver. The first call sets it going."""
    global _process
    if _process is None:
        _process = _Process(Saver(source))
        _process.start_threads()
        atexit.register(_end)
        # Forked children, those of multiprocessing too, leave by os._exit, which skips atexit.
        os._exit = _end_and_exit
        if os.name == "posix":
            _hook_posix()
    return _process.saver


def cancel() -> None:
    if _process:
        _process.saver.close()
        _end()


def _hook_posix() -> None:
    os.register_at_fork(before=_hold_sigterm, after_in_parent=_release_sigterm, after_in_child=_in_child)
    os.fork, os.forkpty = _without_our_threads(os.fork), _without_our_threads(os.forkpty)
    sigterm.give_way_to_the_program()
    when_imported(_PYTORCHS_SIGNALS, lambda: sigterm.follow_pytorchs_handler(sys.modules[_PYTORCHS_SIGNALS]))


def _end(wait: bool = True) -> None:
    if _process:
        try:
            _process.saver.finish(wait)
        finally:
            if _process.watch:
                _process.watch.end()


def _end_and_exit(status: int) -> NoReturn:
    try:
        # It is a child's ordinary way out. Any other process calls it in order not to wait.
        _end(wait=identity.is_child())
    finally:
        _real_exit(status)


def _without_our_threads(fork: Callable[[], Any]) -> Callable[[], Any]:
    """Python warns of a fork among threads, and some versions count them after the fork's hooks have run."""

    @functools.wraps(fork)
    def fork_alone() -> Any:
        process = _process
        if process is None or not process.is_forking.acquire(blocking=False):
            return fork()
        try:
            for thread in process.threads:
                thread.stop(_FORK_DELAY_S)
            return fork()
        finally:
            if process is _process:
                process.start_threads()
                process.is_forking.release()

    return fork_alone


def _hold_sigterm() -> None:
    """Until a new child has a pipe of its own, its SIGTERM would wake its parent's thread."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    global _process
    parent, _process = _process, None
    try:
        with failing_in_one_line("A forked child saves nothing. "):
            if parent and parent.watch and not parent.saver.is_closed:
                parent.watch.close_inherited_pipe()
                _process = _Process(parent.saver.for_forked_child())
                _process.start_threads()
    finally:
        _release_sigterm()
