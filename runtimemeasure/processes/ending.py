"""One last action, however the process ends: by exit, by a child's os._exit, or by SIGTERM."""

from __future__ import annotations

import atexit
import ctypes
import faulthandler
import os
import signal
import threading
from collections.abc import Callable
from types import FrameType
from typing import NoReturn

from runtimemeasure.processes import identity

# How long SIGTERM holds the program still for the action, before it takes effect regardless.
_GRACE_S = 10.0

_real_exit = os._exit
_ending: _Ending
_forking = threading.local()


def call_at_end(action: Callable[[bool], None]) -> None:
    """Call `action(terminated)` once in this process, and once in each process forked from it."""
    global _ending
    _ending = _Ending(action)
    atexit.register(_act_at_exit)
    # Forked children, those of multiprocessing too, leave by os._exit, which skips atexit.
    os._exit = _act_and_exit
    if os.name == "posix":
        os.register_at_fork(before=_hold_sigterm, after_in_parent=_release_sigterm, after_in_child=_in_child)
        # Pools and launchers end their processes with SIGTERM as a matter of course.
        if identity.is_child() or identity.rank() is not None:
            _ending.watch_for_sigterm()


class _Ending:
    def __init__(self, action: Callable[[bool], None]) -> None:
        self.action = action
        self.lock = threading.RLock()
        self.actor: threading.Thread | None = None
        self.pipe: tuple[int, ...] = ()

    def act(self, terminated: bool = False) -> None:
        with self.lock:
            if self.actor is None:
                self.actor = threading.current_thread()
                self.action(terminated)

    def watch_for_sigterm(self) -> None:
        """Act from a thread: a Python handler never runs while the main thread waits in a collective."""
        is_free = signal.getsignal(signal.SIGTERM) in (signal.SIG_DFL, _on_sigterm)
        if not is_free or threading.current_thread() is not threading.main_thread():
            return
        self.pipe = os.pipe()
        self.watcher = threading.Thread(target=self._watch, name="runtimemeasure SIGTERM", daemon=True)
        self.watcher.start()
        faulthandler.unregister(signal.SIGTERM)
        signal.signal(signal.SIGTERM, _on_sigterm)
        # This writes to the pipe from C, as set_wakeup_fd would, and leaves that to event loops.
        faulthandler.register(signal.SIGTERM, self.pipe[1], all_threads=False, chain=True)

    def _watch(self) -> None:
        if not os.read(self.pipe[0], 1):  # The program closed every descriptor, as a daemon does.
            _restore_sigterm()
            return
        try:
            self.act(terminated=True)
        finally:
            _terminate()


def _act_at_exit() -> None:
    _ending.act()
    # No thread runs from here on, and MPI's own ending can block: SIGTERM must take effect by itself.
    if _ending.pipe:
        handler = signal.getsignal(signal.SIGTERM)
        faulthandler.unregister(signal.SIGTERM)
        signal.signal(signal.SIGTERM, signal.SIG_DFL if handler is _on_sigterm else handler)


def _act_and_exit(status: int) -> NoReturn:
    try:
        if identity.is_child():
            _ending.act()
    finally:
        _real_exit(status)


def _on_sigterm(number: int, frame: FrameType | None) -> None:
    """Hold the program still, and off the interpreter lock, until the watcher has acted."""
    if signal.getsignal(number) is not _on_sigterm:
        return  # The program's own handler is passing the signal on, and decides what follows.
    os.write(_ending.pipe[1], b"!")
    in_timer_call = frame is not None and frame.f_globals.get("__name__", "").startswith("runtimemeasure.")
    # Otherwise this thread may hold a lock that the watcher needs.
    if not in_timer_call and _ending.actor is not threading.current_thread():
        _ending.watcher.join(_GRACE_S)
        _terminate()


def _restore_sigterm() -> None:
    # Unlike signal.signal, this works in any thread.
    ctypes.pythonapi.PyOS_setsig(signal.SIGTERM, None)


def _terminate() -> None:
    _restore_sigterm()
    os.kill(os.getpid(), signal.SIGTERM)


def _hold_sigterm() -> None:
    """Until a new child has a pipe of its own, its SIGTERM would wake its parent's watcher."""
    _forking.mask = signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGTERM])


def _release_sigterm() -> None:
    signal.pthread_sigmask(signal.SIG_SETMASK, _forking.mask)


def _in_child() -> None:
    global _ending
    _ending = _Ending(_ending.action)
    try:
        _ending.watch_for_sigterm()
    finally:
        _release_sigterm()
