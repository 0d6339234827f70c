"""The thread of control that is running: a thread, a greenlet, or a task of any scheduler."""

from __future__ import annotations

import sys
import threading
import weakref
from collections.abc import Callable
from contextvars import ContextVar
from types import FrameType
from typing import Any, NamedTuple

from runtimemeasure import native
from runtimemeasure.core.frames import is_coroutine
from runtimemeasure.lifetimes import gone


class Owner:
    """A thread, greenlet or task. It has ended once the object `life` is freed, or its task is done."""

    def __init__(self, label: str, life: object, is_task: bool) -> None:
        self.label = label
        self.life: Callable[[], Any] = weakref.ref(life)
        self.is_task = is_task
        # A thread's or greenlet's own context, once seen. Any other may go on to run in another thread.
        self.home: Callable[[], object] = gone
        # A thread that Python did not start, and so one that may be working for others.
        self.is_foreign = False
        self.sponsor: Owner | None = None
        self._helpers: dict[Owner, Owner] = {}

    def helped_by(self, thread: Owner) -> Owner:
        """`thread` while it works for this owner. What it does for others in between is kept apart."""
        if (helper := self._helpers.get(thread)) is not None:
            return helper
        if thread is self or (self.sponsor is not None and self.sponsor._helpers.get(thread) is self):
            return self
        helper = self._helpers[thread] = Owner(thread.label, self, False)
        helper.sponsor = self
        return helper

    def has_ended(self) -> bool:
        if self.sponsor is not None:
            return self.sponsor.has_ended()
        life = self.life()
        return life is None or (self.is_task and hasattr(life, "done") and life.done())


class _Sighting(NamedTuple):
    """Who was last seen in a context. Its copies inherit it, and can tell that it is not theirs."""

    context: Callable[[], object]
    thread: int
    owner: Owner


class _Token:
    """Lives as long as the thread that holds it."""

    owner: Owner


# Nothing tells of the end of a thread that Python did not start, so this many are remembered.
FOREIGN_LIMIT = 256


_sighting: ContextVar[_Sighting] = ContextVar("runtimemeasure_owner")
_owners: weakref.WeakKeyDictionary[object, Owner] = weakref.WeakKeyDictionary()
_threads = threading.local()
_foreign: dict[tuple[int, int], _Token] = {}
# Other libraries' ways to find whom a foreign thread is working for just now.
sponsor_finders: list[Callable[[], Owner | None]] = []


def _sponsor_of_helper() -> Callable[[], Owner | None] | None:
    sponsor = current().sponsor
    return None if sponsor is None else lambda: sponsor


# The rules for a new lane: each gives a function that finds whom it is working for, or None.
sponsor_rules: list[Callable[[], Callable[[], Owner | None] | None]] = [_sponsor_of_helper]


def current() -> Owner:
    owner = _running()
    if owner.is_foreign:
        for find in sponsor_finders:
            if (sponsor := find()) is not None:
                owner.home = gone  # Its context no longer tells which lane is meant.
                return sponsor.helped_by(owner)
    return owner


def _running() -> Owner:
    context, task = native.context(), _asyncio_task()
    seen = _sighting.get(None)
    earlier = seen.owner if seen is not None and seen.context() is context else None
    if task is not None:
        if earlier is not None and earlier.life() is task:
            return earlier
        owner = _owners.get(task) or _owners.setdefault(task, _owner_of_task(task, earlier))
    elif earlier is not None and (
        earlier.is_task or (seen is not None and seen.thread == native.thread_id())
    ):
        return earlier
    elif _is_threads_own(context):
        owner = of_thread()
        owner.home = weakref.ref(context)
    elif _is_in_coroutine():
        # Trio, AnyIO and Curio run each task in a context of its own. `Context.run` alone makes no task.
        owner = Owner(f"Task {id(context):#x}", context, True)
    else:
        owner = of_thread()
    native.set_in_context(_sighting, _Sighting(weakref.ref(context), native.thread_id(), owner))
    return owner


def of_thread() -> Owner:
    """The thread or greenlet that is running, whatever task it is in."""
    greenlets = sys.modules.get("greenlet")
    if greenlets is not None and (greenlet := greenlets.getcurrent()).parent is not None:
        return _owners.get(greenlet) or _owners.setdefault(
            greenlet, Owner(f"Greenlet {id(greenlet):#x}", greenlet, False)
        )
    if not hasattr(_threads, "token"):
        _threads.token = _token_of_thread()
    return _threads.token.owner  # type: ignore[no-any-return]


def _token_of_thread() -> _Token:
    """A foreign thread may get a new thread state, locals and context for every call into Python."""
    thread, ids = threading.current_thread(), (threading.get_ident(), threading.get_native_id())
    is_foreign = type(thread).__name__ == "_DummyThread"
    token = _foreign.pop(ids, None) if is_foreign else None
    if token is None:
        token = _Token()
        token.owner = Owner(f"{thread.name} ({ids[1]})", token, False)
        token.owner.is_foreign = is_foreign
    if is_foreign:
        _foreign[ids] = token
        if len(_foreign) > FOREIGN_LIMIT:
            _foreign.pop(next(iter(_foreign.copy())), None)
    return token


def _asyncio_task() -> Any:
    tasks = sys.modules.get("asyncio.tasks")
    loop = tasks and hasattr(tasks, "current_task") and tasks.events._get_running_loop()
    return tasks.current_task(loop) if tasks and loop else None


def _owner_of_task(task: Any, earlier: Owner | None) -> Owner:
    if earlier is None or not earlier.is_task or not earlier.has_ended():
        return Owner(f"Task {task.get_name()}", task, True)
    # Tasks that follow each other in one context, as a notebook's cells do, are one thread of control.
    earlier.life = weakref.ref(task)
    return earlier


def _is_threads_own(context: Any) -> bool:
    try:
        context.run(bool)
    except RuntimeError:  # It has been entered. From Python 3.14, a new thread enters its own.
        return context is getattr(threading.current_thread(), "_context", None)
    return True


def _is_in_coroutine() -> bool:
    frame: FrameType | None = sys._getframe()
    while frame is not None and not is_coroutine(frame):
        frame = frame.f_back
    return frame is not None
