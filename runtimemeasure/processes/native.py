"""Threads, locks and a clock that are the system's own, whatever gevent, freezegun or a mock has replaced."""

from __future__ import annotations

import os
import signal
from collections.abc import Callable
from typing import Any

from runtimemeasure.native import private_copy, real_time

thread, time = private_copy("_thread"), real_time


def held_lock() -> Any:
    """Something to wait for with a deadline, until another thread releases it."""
    lock = thread.allocate_lock()
    lock.acquire()
    return lock


class Thread:
    """A running thread that takes no signals, and that `threading` neither lists nor waits for."""

    def __init__(self, action: Callable[[], None]) -> None:
        self._ended = held_lock()
        self._id = 0
        thread.start_new_thread(self._run, (action,))

    def _run(self, action: Callable[[], None]) -> None:
        try:
            self._id = thread.get_native_id()
            if os.name == "posix":
                signal.pthread_sigmask(signal.SIG_BLOCK, signal.valid_signals())
            action()
        finally:
            self._ended.release()

    def join(self, timeout: float) -> None:
        deadline = time.monotonic() + timeout
        if self._ended.acquire(timeout=timeout):
            self._ended.release()
            # Linux, which os.fork() asks, counts a thread for a moment longer.
            while os.path.exists(f"/proc/self/task/{self._id}") and time.monotonic() < deadline:
                time.sleep(1e-5)
