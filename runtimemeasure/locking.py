"""A lock that Ctrl-C cannot leak, and that a finaliser or a signal handler cannot deadlock on."""

from __future__ import annotations

import os
from _thread import RLock  # Not `threading`'s, which gevent replaces.
from collections.abc import Callable
from typing import Any, TypeVar

T = TypeVar("T")


class Lock:
    def __init__(self) -> None:
        self._lock: Any = RLock()

    def hold_across_forks(self) -> None:
        """Have every fork wait for it, so that no child begins in the middle of another thread's job."""
        if hasattr(os, "register_at_fork"):
            lock = self._lock
            os.register_at_fork(
                before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release
            )

    def call(self, job: Callable[[], T], wait: bool = True) -> T | None:
        """Do `job` while holding it. Without `wait`, do nothing if it is held, even by this thread."""
        lock = self._lock
        if lock._is_owned():
            return job() if wait else None
        # From Python 3.14, `with lock` can be interrupted between taking it and guarding it.
        try:
            return job() if lock.acquire(wait) else None
        finally:
            try:  # noqa: SIM105
                lock.release()
            except RuntimeError:  # It was never taken.
                pass
