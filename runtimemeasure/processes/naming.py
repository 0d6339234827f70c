"""Which file is this process's own. No process takes a name that another has used during its life."""

from __future__ import annotations

import errno
import itertools
import os
import sys
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from runtimemeasure import identity
from runtimemeasure.errors import TimerError
from runtimemeasure.formats.files import split_suffix

_MOST_NAMES = 10_000


class OwnFile:
    """This process's copy of an output, such as out.rank3.json for out.json."""

    def __init__(self, output: str) -> None:
        self._stem, self._suffix = split_suffix(output)
        self._locks: set[Path] = set()
        self.path: Path | None = None
        # Only if the name is free now can a file found there later be taken for an earlier job's.
        self._may_replace = not identity.is_child() and self._lock(self.usual_path())

    def usual_path(self) -> Path:
        return next(self._candidates())

    def choose_path(self) -> Path:
        """The same at every save, or the same runs would be in two files."""
        if self.path is None:
            self.path = self._first_free_path()
        return self.path

    def release(self) -> None:
        # The descriptors stay open: a daemon may have closed them, and reused their numbers.
        while self._locks:
            with suppress(OSError):
                self._locks.pop().unlink()

    def _first_free_path(self) -> Path:
        usual = self.usual_path()
        try:
            usual.parent.mkdir(parents=True, exist_ok=True)
        except OSError:
            return usual  # The save names the cause.
        for path in self._candidates():
            if self._may_replace and path == usual and self._lock(path):
                return path
            # Looked for again, as the lock's last holder may have just saved.
            if not os.path.exists(path) and self._lock(path) and not os.path.exists(path):
                return path
        raise TimerError(f"Cannot save {str(usual)!r}: that name and those like it are all taken.")

    def _candidates(self) -> Iterator[Path]:
        stem, rank = self._stem, identity.visible_rank()
        if rank is not None and "{rank}" not in stem:
            stem += ".rank{rank}"
        with_pid = stem if "{pid}" in stem else stem + ".pid{pid}"
        # Process ids repeat, between machines and in a long job.
        numbered = (f"{with_pid}-{number}" for number in range(2, _MOST_NAMES))
        for name in itertools.chain([] if identity.is_child() else [stem], [with_pid], numbered):
            name = name.replace("{rank}", str(rank or 0)).replace("{pid}", str(os.getpid()))
            yield Path(name + self._suffix)

    def _lock(self, path: Path) -> bool:
        """False if a live process has the name, or if there is no folder to tell by.

        The system drops the lock however the process ends, and a forked child does not inherit it.
        """
        lock = path.with_name(f".{path.name}.lock")
        if lock in self._locks or sys.platform == "win32":
            return True
        import fcntl

        try:
            descriptor = os.open(lock, os.O_WRONLY | os.O_CREAT | os.O_NOFOLLOW, 0o666)
        except OSError:
            return os.path.isdir(path.parent)
        try:
            fcntl.lockf(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
            # Its holder may have removed it, and ended, since it was opened.
            is_free = os.path.samestat(os.fstat(descriptor), os.stat(lock))
        except OSError as error:
            # Any other error is from a file system that has no locks.
            is_free = error.errno not in (errno.EACCES, errno.EAGAIN, errno.ENOENT)
        if is_free:
            self._locks.add(lock)
        else:
            os.close(descriptor)
        return is_free
