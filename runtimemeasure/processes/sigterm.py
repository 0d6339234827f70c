"""Saving on SIGTERM, which then has the effect that it would have had.

A thread does it, since a Python handler never runs while the main thread waits in native code. Python's
wakeup descriptor tells it. (faulthandler could too, but it crashes if the signal comes as a call begins.)
"""

from __future__ import annotations

import ctypes
import functools
import io
import os
import signal
import sys
from contextlib import suppress
from importlib import import_module
from types import FrameType
from typing import Any

from runtimemeasure.processes import native
from runtimemeasure.processes.saver import Saver

# How long SIGTERM is put off for a save.
GRACE_S = 10.0
# How long the main thread stands still for that save, before it suspects that it is what the save waits for.
_HOLD_S = 2.0
# The pipe carries signal numbers, and this.
_STOP = 0

# Unlike `signal`, this does not turn a handler that is an int into SIG_DFL.
_signal = import_module("_signal")


class _Handler(int):
    """Equal to SIG_DFL, and so shown as that to programs that test or chain the handler that they find."""

    watch: SigtermWatch

    def __call__(self, number: int, frame: FrameType | None) -> None:
        self.watch.hold_main_thread()


_handler = _Handler(signal.SIG_DFL)


class SigtermWatch:
    """One process's watch. A forked child makes its own."""

    def __init__(self, saver: Saver) -> None:
        self._saver = saver
        self._pipe = self._reader, self._writer = os.pipe()
        self._pipe_stats = [os.fstat(end) for end in self._pipe]
        os.set_blocking(self._writer, False)
        self._thread: native.Thread | None = None
        self._has_wakeups = self._has_arrived = self._is_holding = False
        data: Any = sys.modules.get("torch.utils.data")
        self._is_loader_worker = getattr(data, "get_worker_info", lambda: None)() is not None
        _handler.watch = self
        if self._is_loader_worker or _is_ours() or not _system_handler():
            self.take_signal()

    def take_signal(self, for_loader_worker: bool = False) -> None:
        self._is_loader_worker |= for_loader_worker
        if self._saver.is_closed:
            return
        with suppress(ValueError):  # Only the main thread may set a handler.
            _signal.signal(signal.SIGTERM, _handler)
            self.take_wakeups()

    def take_wakeups(self) -> None:
        """Point `set_wakeup_fd` at our pipe. If an event loop has set it, only the Python handler works."""
        if _is_ours() and self._has_pipe():
            self._has_wakeups |= _replace_wakeup_descriptor(-1, self._writer)

    def release_wakeups(self) -> None:
        if self._has_wakeups:
            self._has_wakeups = not _replace_wakeup_descriptor(self._writer, -1)

    def start(self) -> None:
        self._thread = native.Thread(self._watch)

    def stop(self, timeout: float) -> None:
        if thread := self._thread:
            self._thread = None
            self._send(_STOP)
            thread.join(timeout)

    def end(self) -> None:
        """No thread runs after exit, and MPI's own ending can block: SIGTERM must take effect by itself."""
        if self._has_arrived:
            self._terminate()
        self.release_wakeups()
        if _is_ours():
            with suppress(ValueError):
                _signal.signal(signal.SIGTERM, _signal.SIG_DFL)

    def close_inherited_pipe(self) -> None:
        self.release_wakeups()
        if self._has_pipe():
            for end in self._pipe:
                os.close(end)

    def hold_main_thread(self) -> None:
        """Keep the program still, and off the interpreter lock, while the thread saves."""
        self._send(signal.SIGTERM)
        if _ignores_sigterm() or self._is_holding:
            return
        self._has_arrived = True
        if self._saver.is_finishing:
            return  # The program is over, and this thread is saving.
        self._is_holding = True
        try:
            native.time.sleep(_HOLD_S if self._thread and self._has_pipe() else 0)
            self._saver.save(last=True)
        finally:
            self._terminate()

    def _watch(self) -> None:
        while message := self._receive():
            if signal.SIGTERM in message and _is_ours():
                self._respond()
            if _STOP in message:
                return
        # The program closed every descriptor, as a daemon does. The Python handler needs none.
        self._pending_call = ctypes.PYFUNCTYPE(ctypes.c_int, ctypes.c_void_p)(_release_wakeups_in_main_thread)
        ctypes.pythonapi.Py_AddPendingCall(self._pending_call, None)

    def _respond(self) -> None:
        if _ignores_sigterm():
            self._saver.save(last=False)
            return
        self._has_arrived = True
        try:
            native.Thread(self._saver.save_in_haste).join(GRACE_S)
        except RuntimeError:  # Python 3.12 starts no thread during exit.
            self._saver.save(last=True)
        finally:
            self._terminate()

    def _terminate(self) -> None:
        self._saver.close()
        if self._is_loader_worker:
            # As PyTorch's handler does when the parent ends a worker. It takes any other status for a crash.
            import_module("posix")._exit(0)
        # Unlike signal.signal, this works in any thread.
        ctypes.pythonapi.PyOS_setsig(signal.SIGTERM, None)
        os.kill(os.getpid(), signal.SIGTERM)

    def _has_pipe(self) -> bool:
        try:
            return all(map(os.path.samestat, map(os.fstat, self._pipe), self._pipe_stats))
        except OSError:
            return False

    def _send(self, number: int) -> None:
        with suppress(OSError):
            if self._has_pipe():
                io.FileIO(self._writer, "w", closefd=False).write(bytes([number]))

    def _receive(self) -> bytes:
        try:
            return io.FileIO(self._reader, closefd=False).read(4096) if self._has_pipe() else b""
        except OSError:
            return b""


def give_way_to_the_program() -> None:
    """Let it take the signal and the wakeups, and have them back when it restores the defaults.

    Servers restore SIG_DFL in order to raise the signal again. Trio warns if it finds the wakeups taken.
    """
    set_handler, set_wakeups = signal.signal, signal.set_wakeup_fd

    @functools.wraps(set_handler)
    def set_programs_handler(signalnum: int, handler: Any) -> Any:
        previous = set_handler(signalnum, handler)
        if signalnum == signal.SIGTERM and handler == signal.SIG_DFL:
            _handler.watch.take_signal()
        elif signalnum == signal.SIGTERM:
            _handler.watch.release_wakeups()
        return previous

    @functools.wraps(set_wakeups)
    def set_programs_wakeups(fd: int, /, **options: bool) -> int:
        _handler.watch.release_wakeups()
        try:
            return set_wakeups(fd, **options)
        finally:
            if fd == -1:
                _handler.watch.take_wakeups()

    signal.signal, signal.set_wakeup_fd = set_programs_handler, set_programs_wakeups


def follow_pytorchs_handler(signal_handling: Any) -> None:
    """A DataLoader's worker sets a native handler that exits at once, and SIGTERM ends a persistent one."""
    if set_handlers := getattr(signal_handling, "_set_worker_signal_handlers", None):

        def set_and_follow() -> None:
            set_handlers()
            _handler.watch.take_signal(for_loader_worker=True)

        signal_handling._set_worker_signal_handlers = set_and_follow


def _is_ours() -> bool:
    return _signal.getsignal(signal.SIGTERM) is _handler


def _replace_wakeup_descriptor(expected: int, new: int) -> bool:
    """Leave any other as it is."""
    with suppress(OSError, ValueError):  # Only the main thread may, and the other one may be closed.
        if (found := _signal.set_wakeup_fd(new)) == expected:
            return True
        _signal.set_wakeup_fd(found)
    return False


def _release_wakeups_in_main_thread(_: object) -> int:
    _handler.watch.release_wakeups()
    return 0


def _system_handler() -> int | None:
    """None for the default. Unlike signal.getsignal, this knows of native libraries' handlers."""
    get = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.c_int)(("PyOS_getsig", ctypes.pythonapi))
    return get(signal.SIGTERM)  # type: ignore[no-any-return]


def _ignores_sigterm() -> bool:
    """By default the signal does not end a container's first process."""
    return os.getpid() == 1
