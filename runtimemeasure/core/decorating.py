"""Wrapping a callable in a scope. Never compiled, so that a function's wrapper is an ordinary function."""

from __future__ import annotations

import functools
import gc
import sys
import types
from collections.abc import AsyncGenerator, Callable, Coroutine, Generator
from typing import Any

from runtimemeasure.checks import checked_name
from runtimemeasure.errors import TimerError

# Their results do their work later, in ways that cannot be followed.
_LAZY_CLASSES = (
    "builtins.map",
    "builtins.filter",
    "contextlib._GeneratorContextManager",
    "contextlib._AsyncGeneratorContextManager",
    "concurrent.futures._base.Future",
    "multiprocessing.pool.ApplyResult",
    "multiprocessing.pool.IMapIterator",
    "itertools.starmap",
    "threading.Thread",
)
RETURNED_EARLY = (
    "the decorated call returned before its work was done; decorate the function that does the work"
)


def decorate(scope: Any, function: Any) -> Any:
    if isinstance(function, (staticmethod, classmethod)):
        return type(function)(decorate(scope, function.__func__))
    if scope._name is None:
        scope = scope.named(_name_of(function))
    name = checked_name(scope._name)
    if isinstance(function, type):
        raise TimerError(f"Timer {name!r} cannot decorate a class. Decorate its methods.")
    if not callable(function):
        raise TimerError(f"Timer {name!r} can only decorate a function. Put it directly above the `def`.")
    if getattr(function, "__code__", None) and function.__code__.co_qualname.endswith(
        "contextmanager.<locals>.helper"
    ):
        raise TimerError(
            f"Timer {name!r} would only time the making of a context manager. Put it below that decorator."
        )
    if isinstance(function, types.FunctionType):
        return functools.wraps(function)(_wrapper(scope, function))
    return TimedCallable(scope, function)


def _name_of(function: object) -> str:
    function = function.func if isinstance(function, functools.partial) else function
    name: str = getattr(function, "__qualname__", type(function).__qualname__)
    return name.rpartition("<locals>.")[2]


def _wrapper(scope: Any, function: Callable[..., Any]) -> Callable[..., Any]:
    """A function of the same kind."""
    import inspect  # Here and below, since it is slow to import.

    def timed(*args: Any, **kwargs: Any) -> Any:
        return scope.call(function, args, kwargs)

    def timed_generator(*args: Any, **kwargs: Any) -> Any:
        generator = function(*args, **kwargs)
        return (yield from generator if scope.is_compiled_away() else _drive(scope, generator, False))

    async def timed_coroutine(*args: Any, **kwargs: Any) -> Any:
        with scope.copy():
            return await function(*args, **kwargs)

    if inspect.isasyncgenfunction(function):
        return _async_generator_function(scope, function, False)
    if inspect.isgeneratorfunction(function):
        is_awaitable = (
            getattr(getattr(function, "__code__", None), "co_flags", 0) & inspect.CO_ITERABLE_COROUTINE
        )
        return types.coroutine(timed_generator) if is_awaitable else timed_generator
    is_async = inspect.iscoroutinefunction(function) or inspect.iscoroutinefunction(type(function).__call__)
    return timed_coroutine if is_async else timed


def _drive(scope: Any, generator: Generator[Any, Any, Any], has_begun: bool) -> Generator[Any, Any, Any]:
    """Make a run of each stretch between two yields. Together they count as one call."""
    rest = scope.continuing()
    stretch = rest if has_begun else scope
    resume: Callable[[Any], Any] = generator.send
    passed: list[Any] = [None]  # Popped, so that this frame keeps no item alive.
    while True:
        try:
            passed.append(stretch.call(resume, (passed.pop(),), {}, False))
        except StopIteration as stop:
            return stop.value
        stretch, resume = rest, generator.send
        try:
            passed.append((yield passed.pop()))
        except BaseException as error:
            if has_begun and isinstance(error, GeneratorExit):  # Whoever returned it may have kept it.
                raise
            resume, passed[:] = generator.throw, [error]


def _async_generator_function(
    scope: Any, function: Callable[..., Any], has_begun: bool
) -> Callable[..., Any]:
    async def timed(*args: Any, **kwargs: Any) -> AsyncGenerator[Any, Any]:
        generator, rest = function(*args, **kwargs), scope.continuing()
        stretch = rest if has_begun else scope
        # An event loop that closes this generator must not close the inner one at the same time.
        hooks = sys.get_asyncgen_hooks()
        sys.set_asyncgen_hooks(None, lambda _: None)
        try:
            resuming = generator.asend(None)
        finally:
            sys.set_asyncgen_hooks(*hooks)
        while True:
            try:
                with stretch.copy():
                    passed = [await resuming]
            except StopAsyncIteration:
                return
            stretch = rest
            try:
                resuming = generator.asend((yield passed.pop()))
            except BaseException as error:
                resuming = generator.athrow(error)

    return timed


async def _await(scope: Any, coroutine: Coroutine[Any, Any, Any]) -> Any:
    with scope.continuing():
        return await coroutine


@functools.lru_cache(maxsize=256)
def may_be_lazy(kind: type) -> bool:
    """Whether a result of this class may stand for work that is still to come."""
    names = [f"{base.__module__}.{base.__qualname__}" for base in kind.__mro__]
    is_resumable = issubclass(kind, (Generator, AsyncGenerator)) or hasattr(kind, "__await__")
    return is_resumable or _is_adapter(kind) or not set(names).isdisjoint(_LAZY_CLASSES)


def _is_adapter(kind: type) -> bool:
    """Whether it is an iterator that only passes on the items of others."""
    return kind in (zip, enumerate) or (kind.__module__ == "itertools" and kind.__name__ != "starmap")


def _draws_on_work(value: object) -> bool:
    kind: Any = type(value)
    if _is_adapter(kind) or kind in (tuple, type(iter(()))):
        return any(map(_draws_on_work, gc.get_referents(value)))
    return may_be_lazy(kind) and hasattr(kind, "__next__")


def follow(scope: Any, result: Any) -> Any:
    """What to return for a result that may be lazy, so that all of its work is timed. None if nothing can."""
    import inspect

    if inspect.isgenerator(result):
        is_new = inspect.getgeneratorstate(result) == inspect.GEN_CREATED
        return _drive(scope, result, True) if is_new else result
    if inspect.iscoroutine(result):
        return _await(scope, result)
    if inspect.isasyncgen(result):
        return _async_generator_function(scope, lambda: result, True)()
    if _is_adapter(type(result)):
        return None if _draws_on_work(result) else result
    for ask, finished in (("done", True), ("ready", True), ("is_alive", False)):
        if callable(method := getattr(result, ask, None)):
            return result if method() is finished else None
    return None


class TimedCallable:
    """Stands in for a callable that is no function: it keeps its attributes, and binds only if that does."""

    def __init__(self, scope: Any, function: Any) -> None:
        vars(self).update(_timer_scope=scope, _timer_call=_wrapper(scope, function))
        functools.update_wrapper(self, function, updated=())

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        return self._timer_call(*args, **kwargs)

    def __get__(self, instance: object, owner: type | None = None) -> Any:
        bind = getattr(type(self.__wrapped__), "__get__", None)
        bound = bind(self.__wrapped__, instance, owner) if bind else self.__wrapped__
        return self if bound is self.__wrapped__ else TimedCallable(self._timer_scope, bound)

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self)["__wrapped__"], name)

    def __setattr__(self, name: str, value: object) -> None:
        if name.startswith("__"):
            vars(self)[name] = value
        else:
            setattr(self.__wrapped__, name, value)

    def __reduce__(self) -> str | tuple[Any, ...]:
        name: str = vars(self).get("__qualname__", "")
        found: Any = functools.reduce(
            lambda at, part: getattr(at, part, None), name.split("."), sys.modules.get(self.__module__)
        )
        return name if found is self else (TimedCallable, (self._timer_scope, self.__wrapped__))

    def __deepcopy__(self, memo: dict[int, object]) -> TimedCallable:
        import copy

        return TimedCallable(self._timer_scope, copy.deepcopy(self.__wrapped__, memo))
