"""Wrapping a function in a scope. Never compiled, so that the wrapper is an ordinary function."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable
from typing import Any, TypeVar, cast

from runtimemeasure.checks import checked_name
from runtimemeasure.errors import TimerError

F = TypeVar("F", bound=Callable[..., Any])


def decorate(scope: Any, function: F) -> F:
    name = checked_name(scope._name)
    if not callable(function):
        raise TimerError(f"Timer {name!r} can only decorate a function. Put it directly above the `def`.")
    if inspect.isgeneratorfunction(function) or inspect.isasyncgenfunction(function):
        raise TimerError(f"Timer {name!r} cannot decorate a generator function. Use a `with` block.")

    def timed(*args: Any, **kwargs: Any) -> Any:
        with scope.copy():
            return function(*args, **kwargs)

    async def timed_async(*args: Any, **kwargs: Any) -> Any:
        with scope.copy():
            return await function(*args, **kwargs)

    return cast(F, functools.wraps(function)(timed_async if inspect.iscoroutinefunction(function) else timed))
