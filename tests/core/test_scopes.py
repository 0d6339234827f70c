"""Timers as `with` blocks and decorators."""

import asyncio
import inspect

import pytest
from figures import assert_describes, near, spend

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


@pytest.mark.parametrize("form", ["decorator", "fresh block", "reused block"])
def test_only_the_outermost_run_of_a_recursion_is_recorded(clock, manager, form):
    reused = manager.regular_timer("a")

    def work(levels):
        assert manager.depth() == 1
        clock.advance(1)
        spend(manager, clock, "leaf", 2)
        if levels:
            recurse(levels - 1)

    def in_block(levels):
        with reused if form == "reused block" else manager.regular_timer("a"):
            work(levels)

    recurse = reused(work) if form == "decorator" else in_block
    recurse(4)
    recurse(0)
    tree = manager.report().tree
    assert list(tree) == [("a",), ("a", "leaf")]
    assert_describes(tree["a"], [15, 3])
    assert tree["a"].self_ms == near(6)


def test_a_timer_left_open_in_a_recursion_takes_its_overlap_from_the_self_time(clock, manager):
    with manager.regular_timer("a"), manager.regular_timer("a"):
        clock.advance(1)
        manager.start_regular_timer("left")
        clock.advance(2)
    manager.stop_regular_timer("left")
    assert manager.get_timing("a").self_ms == near(1)


def test_next_makes_numbered_siblings_each_with_its_own_quantity(clock, manager):
    scope = manager.regular_timer("read", numbered=True, quantity=10)
    for _ in range(2):
        with manager.regular_timer("frame"), scope as stage:
            stage.add_quantity(5)
            clock.advance(1)
            stage.next("parse")
            stage.add_quantity(1)
            clock.advance(2)
            stage.next("write")
            clock.advance(4)
    assert {path: (m.quantity, *m.runs_ms) for path, m in manager.report().tree.items()} == {
        ("frame",): (0,),
        ("frame", "read"): near((30, 1, 1)),
        ("frame", "parse"): near((2, 2, 2)),
        ("frame", "write"): near((0, 4, 4)),
    }


def test_each_stage_is_recorded_if_it_began_while_enabled(manager):
    with manager.regular_timer("a") as stage:
        manager.disable()
        stage.next("b")
        stage.add_quantity(9)
        manager.enable()
        stage.next("c")
    assert {name: (m.count, m.quantity) for name, m in manager.report().items()} == {"a": (1, 0), "c": (1, 0)}


def test_misusing_a_stage_is_an_error_that_loses_nothing(clock, manager):
    with manager.regular_timer("a", quantity=2) as stage:
        with pytest.raises(TimerError, match="string"):
            stage.next(None)
        with pytest.raises(TimerError, match=r"'a'.*quantity"):
            stage.add_quantity(-1)
        clock.advance(1)
    with pytest.raises(TimerError, match="outside"):
        stage.next("b")
    assert [(m.total_ms, m.quantity) for m in manager.report().values()] == [near((1, 2))]


def test_a_scope_stopped_by_name_is_counted_once(clock, manager):
    for _ in range(2):
        with manager.regular_timer("a"):
            clock.advance(1)
            manager.stop_regular_timer("a")
            spend(manager, clock, "a", 2)
            clock.advance(4)
    assert_describes(manager.get_timing("a"), [1, 2, 1, 2])


def test_scopes_of_interleaved_generators_end_in_any_order(clock, manager):
    def source(name):
        with manager.regular_timer(name):
            yield

    first, second = source("a"), source("b")
    for generator in (first, second, first, second):
        next(generator, None)
        clock.advance(1)
    assert {name: m.total_ms for name, m in manager.report().items()} == near({"a": 2, "b": 2})
    assert manager.depth() == 0
