"""Making sure that a block that was entered is left, wherever Ctrl-C lands. Never compiled.

Python looks for signals in two places that a `with` statement does not guard: on entry to an `__exit__` that
is Python code, and, from 3.14, on return from an `__enter__` that is not.
"""

from __future__ import annotations

import sys
import weakref
from collections.abc import Callable
from functools import partial
from typing import Any, TypeVar, cast

from runtimemeasure import native

F = TypeVar("F", bound=Callable[..., Any])


def guarded_enter(enter: F) -> F:
    if not native.IS_COMPILED or sys.version_info < (3, 14):
        return enter

    def __enter__(block: Any) -> Any:
        entry = None
        try:
            entry = block.claim()
            return entry.enter()
        except BaseException:
            if entry is not None:
                entry.leave()
            raise

    return cast(F, __enter__)


def guarded_exit(exit: F) -> F:
    return exit if native.IS_COMPILED else cast(F, _GuardedExit(exit))


class Guard(weakref.ref[Any]):
    """Leaves `entry` if a `with` statement lets go of its `__exit__` and that has not done so."""

    __slots__ = ("entry",)
    entry: Any

    def rescue(self) -> None:
        if hasattr(self, "entry"):
            self.entry.leave()


class _GuardedExit:
    def __init__(self, exit: Callable[..., Any]) -> None:
        self._exit = exit

    def __get__(self, block: Any, owner: type) -> Callable[..., Any]:
        if block is None:
            return self._exit
        exit = partial(self._exit, block)
        if block.thread == native.thread_id():
            block.offered = Guard(exit, Guard.rescue)  # `__enter__` comes next, and takes it.
        return exit
