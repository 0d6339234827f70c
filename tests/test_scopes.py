"""Timers as `with` blocks and decorators."""

import asyncio
import inspect

import pytest
from figures import assert_describes, near

from runtimemeasure import TimerError


def test_a_scope_stops_on_an_exception_which_passes_unchanged(clock, manager):
    error = KeyError("mine")

    @manager.regular_timer("function")
    def fail():
        with manager.regular_timer("block"):
            clock.advance(2)
            raise error

    with pytest.raises(KeyError) as caught:
        fail()
    assert caught.value is error
    assert error.__context__ is None
    assert [(m.total_ms, m.open) for m in manager.report().values()] == [near((2, 0))] * 2


def test_a_decorator_keeps_the_function_and_records_each_call(clock, manager):
    @manager.regular_timer("a", numbered=True, quantity=3)
    def work(ms, *, name):
        """Works."""
        clock.advance(ms)
        return name

    assert [work(1, name="x"), work(2, name="y")] == ["x", "y"]
    assert (work.__name__, work.__doc__, str(inspect.signature(work))) == ("work", "Works.", "(ms, *, name)")
    timing = manager.get_timing("a")
    assert (*timing.runs_ms, timing.quantity) == near((1, 2, 6))


def test_a_decorator_applied_while_disabled_works_once_enabled(manager):
    manager.disable()
    work = manager.regular_timer("a")(lambda: None)
    work()
    manager.enable()
    work()
    assert manager.get_timing("a").count == 1


def test_an_async_function_is_timed_until_it_returns(clock, manager):
    @manager.regular_timer("a")
    async def work():
        await asyncio.sleep(0)
        clock.advance(3)
        return "done"

    coroutine = work()
    clock.advance(100)
    assert inspect.iscoroutinefunction(work)
    assert asyncio.run(coroutine) == "done"
    assert_describes(manager.get_timing("a"), [3])


def test_a_generator_function_is_refused_with_a_pointer_to_with(manager):
    def plain():
        yield

    async def asynchronous():
        yield

    for function in (plain, asynchronous):
        with pytest.raises(TimerError, match=r"'a'.*`with`"):
            manager.regular_timer("a")(function)
