"""A thread that Python did not start gets a new thread state for every call into Python."""

import ctypes
import gc
import sys
import threading

import pytest
from figures import near

from runtimemeasure.core import owners

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="uses glibc's threads")


def in_a_raw_thread(*functions):
    """Call the functions in turn from one pthread, each as a callback of its own."""
    libc, remaining, errors, key = ctypes.CDLL(None), list(functions), [], ctypes.c_uint()

    @ctypes.CFUNCTYPE(None, ctypes.c_void_p)
    def callback(_):
        try:
            remaining.pop(0)()
        except BaseException as error:
            errors.append(error)
        if remaining:  # The key's destructor is then called, up to four times.
            libc.pthread_setspecific(key, ctypes.c_void_p(1))

    thread = ctypes.c_ulong()
    libc.pthread_key_create(ctypes.byref(key), callback)
    libc.pthread_create(ctypes.byref(thread), None, callback, None)
    libc.pthread_join(thread, None)
    libc.pthread_key_delete(key)
    assert (remaining, errors) == ([], [])


def test_timers_nest_across_callbacks(clock, manager):
    local = threading.local()

    def start():
        local.seen = True
        manager.start_regular_timer("outer")
        clock.advance(1)

    def inner():
        assert not hasattr(local, "seen")
        gc.collect()
        with manager.regular_timer("inner"):
            clock.advance(2)

    in_a_raw_thread(start, inner, lambda: manager.stop_regular_timer("outer"))
    rows = manager.report().tree
    assert {path: (row.total_ms, row.self_ms) for path, row in rows.items()} == {
        ("outer",): near((3, 1)),
        ("outer", "inner"): near((2, 2)),
    }


def test_a_later_thread_does_not_take_up_an_earlier_ones_timers(manager):
    in_a_raw_thread(lambda: manager.start_regular_timer("left open"))
    in_a_raw_thread(lambda: manager.add_sample("later", 1))
    assert ("later",) in manager.report().tree


def test_a_sponsored_thread_keeps_its_timers_across_callbacks(clock, manager, monkeypatch):
    caller = owners.current()
    monkeypatch.setattr(owners, "sponsor_finders", [lambda: caller])
    with manager.regular_timer("parent"):
        in_a_raw_thread(
            lambda: manager.start_regular_timer("child"),
            lambda: clock.advance(2),
            lambda: manager.stop_regular_timer("child"),
            lambda: clock.advance(1),
        )
    rows = manager.report().tree
    assert (rows["parent",].self_ms, rows["parent", "child"].total_ms) == near((1, 2))


def test_one_thread_keeps_its_work_for_two_sponsors_apart(manager, monkeypatch):
    sponsors, serving = [], []
    monkeypatch.setattr(owners, "sponsor_finders", [lambda: serving[-1]])

    def open_timer(name):
        manager.start_regular_timer(name)
        sponsors.append(owners.current())

    def serve():
        for call in (manager.start_regular_timer, manager.stop_regular_timer):
            for sponsor in sponsors:
                serving.append(sponsor)
                call("child")

    open_timer("a")
    other = threading.Thread(target=open_timer, args=["b"])
    other.start()
    other.join()
    in_a_raw_thread(serve)
    rows = manager.report().tree
    assert [rows[name, "child"].count for name in "ab"] == [1, 1]


def test_ended_threads_are_let_go(manager, monkeypatch):
    monkeypatch.setattr(owners, "FOREIGN_LIMIT", 4)
    monkeypatch.setattr(owners, "_foreign", {})
    for _ in range(100):
        in_a_raw_thread(lambda: manager.add_sample("a", 1))
    assert manager.get_timing("a").count == 100
    assert len(manager._recorder.lanes.all) <= 16
