"""Making calls in other threads and tasks, in lock-step, and breaking into a call."""

import asyncio
import contextlib
import gc
import inspect
import itertools
import sys
import threading
from concurrent.futures import ThreadPoolExecutor, wait


@contextlib.contextmanager
def thread():
    """A function that makes a call in one other thread, and waits for it."""
    with ThreadPoolExecutor(1) as pool:
        yield lambda function, *args, **kwargs: pool.submit(function, *args, **kwargs).result()


@contextlib.contextmanager
def tasks(count):
    """The same for each of `count` asyncio tasks, which share a loop in another thread."""

    async def serve(inbox):
        while True:
            call, reply = await inbox.get()
            try:
                reply.set_result(call())
            except Exception as error:
                reply.set_exception(error)

    async def start():
        return [asyncio.create_task(serve(inbox)) for inbox in inboxes]

    async def ask(inbox, call):
        inbox.put_nowait((call, reply := asyncio.get_running_loop().create_future()))
        return await reply

    def caller(inbox):
        return lambda function, *args, **kwargs: host(
            runner.run, ask(inbox, lambda: function(*args, **kwargs))
        )

    inboxes, runner = [asyncio.Queue() for _ in range(count)], asyncio.Runner()
    with thread() as host:
        servers = host(runner.run, start())
        try:
            yield [caller(inbox) for inbox in inboxes]
        finally:
            host(runner.close)
            servers.clear()


_BROKEN_INTO = (
    "runtimemeasure.core",
    "runtimemeasure.manager",
    "runtimemeasure.recording",
    "runtimemeasure.records",
    "runtimemeasure.backends",
)


def ctrl_c():
    raise KeyboardInterrupt


def run_with_break_in(point, action, break_in, in_loops=False):
    """Call `break_in` at the nth place in `action` where CPython may switch threads or deliver Ctrl-C.

    Return whether there was such a place. The places are calls, and with `in_loops` each turn of a loop too.
    """
    places, reached = itertools.count(), threading.Event()

    def reach(frame):
        if frame.f_globals.get("__name__", "").startswith(_BROKEN_INTO) and next(places) == point:
            reached.set()
            break_in()

    def profile(frame, event, _):
        resumed = event == "call" and frame.f_code.co_flags & inspect.CO_GENERATOR  # Perhaps only to close.
        if event in ("call", "c_return") and not resumed:
            reach(frame)

    def trace_loops(frame, *_):
        latest = frame.f_lasti

        def on_line(frame, event, _):
            nonlocal latest
            has_jumped_back, latest = frame.f_lasti < latest, frame.f_lasti
            if event == "line" and has_jumped_back:
                reach(frame)
            return on_line

        return on_line if frame.f_globals.get("__name__", "").startswith(_BROKEN_INTO) else None

    tracer = sys.gettrace()
    gc.disable()  # Other managers' finalisers are not part of the action.
    sys.settrace(trace_loops if in_loops else tracer)
    sys.setprofile(profile)
    try:
        action()
    finally:
        sys.setprofile(None)
        sys.settrace(tracer)
        gc.enable()
    return reached.is_set()


def run_with_thread_switch(point, action, other):
    """Like `run_with_break_in`, with `other` in a thread that may have to wait for a lock."""
    futures = []
    with ThreadPoolExecutor(1) as pool:

        def switch():
            futures.append(pool.submit(other))
            wait(futures, timeout=0.02)

        reached = run_with_break_in(point, action, switch)
    for future in futures:
        future.result()
    return reached
