"""A decorator changes nothing about what it wraps, and times the real work or refuses."""

import asyncio
import contextlib
import copy
import functools
import inspect
import itertools
import pickle
import threading
import types
import weakref
from concurrent.futures import Future

import pytest
from figures import near
from subprocesses import run_python

import runtimemeasure
from runtimemeasure import TimerError, TimerWarning


def test_static_and_class_methods_keep_their_arguments(manager):
    class Thing:
        @manager.regular_timer("static")
        @staticmethod
        def static(x):
            return x

        @manager.regular_timer
        @classmethod
        def of_class(cls, x):
            return cls, x

    assert (Thing().static(1), Thing.static(2), Thing().of_class(3)) == (1, 2, (Thing, 3))
    assert {name: m.count for name, m in manager.report().items()} == {"static": 2, "Thing.of_class": 1}


def test_a_callable_object_keeps_its_attributes_and_its_way_of_binding(manager):
    class AtLeast:
        least = 5

        def __call__(self, x):
            return max(self.least, x)

    class Thing:
        unbound = manager.regular_timer("object")(AtLeast())
        builtin = manager.regular_timer(abs)

        @manager.regular_timer("cached")
        @functools.cache  # noqa: B019
        def cached(self, x):
            return x + 1

    thing = Thing()
    assert (thing.unbound(7), thing.builtin(-2), thing.cached(1), thing.cached(1)) == (7, 2, 2, 2)
    assert (Thing.cached.cache_info().hits, thing.unbound.least) == (1, 5)
    assert {name: m.count for name, m in manager.report().items()} == {"object": 1, "abs": 1, "cached": 2}


@pytest.mark.parametrize(
    ("thing", "remedy"),
    [
        (dict, "its methods"),
        (property(len), "above the `def`"),
        (contextlib.contextmanager(lambda: (yield)), "below"),
        (contextlib.asynccontextmanager(lambda: (yield)), "below"),
    ],
)
def test_what_cannot_be_timed_is_refused(manager, thing, remedy):
    with pytest.raises(TimerError, match=remedy):
        manager.regular_timer("a")(thing)


def test_a_timer_with_no_name_takes_the_functions(rig, manager):
    scope = getattr(manager, f"{rig.word}_timer")
    where = {"cl": "queue", "cuda": "stream"}.get(rig.word)

    @scope(numbered=True, **({where: rig.on} if where else {}))
    def solve():
        return 3

    @manager.regular_timer
    def load():
        return solve()

    assert load() == 3
    assert {path: len(m.runs_ms) for path, m in manager.report().tree.items()} == {
        ("load",): 0,
        ("load", "solve"): 1,
    }
    with pytest.raises(TimerError, match="name is a string"), manager.regular_timer():
        pass


def test_a_generator_is_timed_only_while_it_runs(clock, manager):
    @manager.regular_timer("source", quantity=8)
    def source():
        clock.advance(1)
        sent = yield "first"
        clock.advance(2)
        try:
            yield sent
        except KeyError:
            clock.advance(4)
        return "last"

    assert inspect.isgeneratorfunction(source)
    generator = source()
    assert next(generator) == "first"
    with manager.regular_timer("consumer"):
        clock.advance(100)
    assert generator.send("echo") == "echo"
    clock.advance(100)
    with pytest.raises(StopIteration, match="last"):
        generator.throw(KeyError())
    report = manager.report()
    assert list(report.tree) == [("source",), ("consumer",)]
    m = report["source"]
    assert (m.total_ms, m.count, m.calls, m.quantity) == near((7, 3, 1, 8))


def test_a_generator_that_is_left_is_closed_and_keeps_no_item_alive(clock, manager):
    @manager.regular_timer
    def source():
        try:
            yield threading.Event()
        finally:
            clock.advance(2)

    generator = source()
    item = weakref.ref(next(generator))
    assert item() is None
    generator.close()
    assert (manager.get_timing("source").total_ms, manager.depth()) == near((2, 0))


def test_below_contextmanager_it_times_the_entry_and_the_exit(clock, manager):
    @contextlib.contextmanager
    @manager.regular_timer
    def opened():
        clock.advance(20)
        try:
            yield "file"
        finally:
            clock.advance(40)

    def use():
        with opened() as file:
            clock.advance(1000)
            raise KeyError(file)

    with pytest.raises(KeyError, match="file"):
        use()
    assert manager.get_timing("opened").total_ms == near(60)


def test_an_async_generator_is_timed_only_while_it_runs(clock, manager):
    @manager.regular_timer
    async def source():
        try:
            for item in range(3):
                await asyncio.sleep(0)
                clock.advance(1)
                yield item
        finally:
            await asyncio.sleep(0)
            clock.advance(10)

    kept = []

    async def main():
        async for _ in source():
            clock.advance(100)
        kept.append(source())
        await anext(kept[0])  # The loop closes it at its end.

    assert inspect.isasyncgenfunction(source)
    asyncio.run(main())
    assert (manager.get_timing("source").total_ms, manager.get_timing("source").calls) == near((24, 2))


def test_work_that_is_left_to_a_generator_or_a_coroutine_is_timed(clock, manager):
    async def later():
        clock.advance(60)
        return 5

    async def items():
        yield await later()

    class Handler:
        async def __call__(self):
            return await later()

    async def main():
        assert await manager.regular_timer("coroutine")(lambda: later())() == 5
        assert await manager.regular_timer("object")(Handler())() == 5
        assert [item async for item in manager.regular_timer("items")(lambda: items())()] == [5]

    asyncio.run(main())
    assert (
        list(manager.regular_timer("expression")(lambda: (clock.advance(30) for _ in "ab"))()) == [None] * 2
    )
    assert [(m.total_ms, m.calls) for m in manager.report().values()] == [near((60, 1))] * 4


@pytest.mark.parametrize(
    "result",
    [
        Future(),
        map(abs, [1]),
        enumerate(zip(x for x in "a")),
        itertools.islice(map(abs, [1]), 1),
        contextlib.contextmanager(lambda: (yield))(),
    ],
    ids=lambda r: type(r).__name__,
)
def test_a_call_whose_work_cannot_be_followed_is_dropped(manager, result):
    assert manager.regular_timer("a")(lambda: result)() is result
    with pytest.warns(TimerWarning, match="returned before its work was done"):
        assert (manager.get_timing("a").count, manager.get_timing("a").dropped) == (0, 1)


def test_an_iterator_over_finished_lists_is_no_reason_to_drop(manager):
    assert list(manager.regular_timer("a")(lambda: zip([1], itertools.chain("b"), strict=True))()) == [
        (1, "b")
    ]
    assert manager.get_timing("a").count == 1


def test_a_generator_that_the_function_keeps_is_not_closed(manager):
    kept = (item for item in range(6))
    items = manager.regular_timer("a")(lambda: kept)
    assert [list(itertools.islice(items(), 3)) for _ in range(2)] == [[0, 1, 2], [3, 4, 5]]


def test_a_generator_based_coroutine_can_still_be_awaited(manager):
    @manager.regular_timer
    @types.coroutine
    def pause():
        yield
        return 3

    async def main():
        return await pause()

    assert (asyncio.run(main()), manager.get_timing("pause").calls) == (3, 1)


def test_a_finished_future_is_no_reason_to_drop(manager):
    (future := Future()).set_result(1)
    assert manager.regular_timer("a")(lambda: future)() is future
    assert manager.get_timing("a").count == 1


@pytest.mark.parametrize("duplicate", [copy.copy, copy.deepcopy, lambda x: pickle.loads(pickle.dumps(x))])
def test_an_object_that_holds_timers_can_be_copied_and_goes_on_timing(manager, duplicate):
    held = [manager, runtimemeasure.manager, manager.regular_timer("a", quantity=2), manager.step()]
    held += [manager.paused(), manager.regular_timer("b")(functools.partial(max, 1))]
    private, shared, scope, step, pause, function = duplicate(held)
    with step, scope, pause:
        pass
    assert (private, shared, function(3)) == (manager, runtimemeasure.manager, 3)
    report = manager.report()
    assert (report["a"].quantity, report["b"].count, report.steps_seen) == (2, 1, 1)


def test_a_timer_on_a_queue_or_stream_does_not_stop_pickling(device, manager):
    timed = device.scope(manager, "a")(functools.partial(max, 1))
    assert pickle.loads(pickle.dumps(timed))(3) == copy.deepcopy(timed)(3) == 3
    assert manager.get_timing("a").count == 1


def test_decorated_functions_of_the_main_module_run_in_joblib():
    result = run_python("""
        import joblib
        from runtimemeasure import RuntimeMeasurementsManager, manager

        @manager.regular_timer
        def square(x):
            return x * x

        @RuntimeMeasurementsManager.isolated().regular_timer("private")
        def halves(x):
            yield x / 2

        def both(x):
            return square(x) + sum(halves(x))

        print(joblib.Parallel(2)(joblib.delayed(both)(x) for x in (2, 4)))
    """)
    assert (result.stdout, result.stderr) == ("[5.0, 18.0]\n", "")
