"""Waiting by polling. A driver's own wait is deaf to Ctrl-C, has no deadline and breaks CUDA captures."""

from __future__ import annotations

import time
from collections.abc import Callable

from runtimemeasure.backends.clock import Clock, Mark
from runtimemeasure.native import real_time

DEFAULT_TIMEOUT_S = 30.0
_SPIN_S = 1e-3
_LONGEST_NAP_S = 1e-3


def poll(unfinished: Callable[[], object], timeout: float | None) -> bool:
    """Ask until the answer is None, or has stayed the same for `timeout` seconds. True if it is None."""
    state = unfinished()
    began = progressed = real_time.perf_counter()
    while state is not None and timeout != 0:
        now = real_time.perf_counter()
        if timeout is not None and now - progressed >= timeout:
            break
        if now - began > _SPIN_S:
            # The program's own `sleep`, which may be the one that lets its other greenlets run.
            time.sleep(min((now - began) / 100, _LONGEST_NAP_S))
        before, state = state, unfinished()
        if state != before:
            progressed = real_time.perf_counter()
    return state is None


def wait_for(clock: Clock, mark: Mark, timeout: float | None) -> None:
    clock.flush()
    poll(lambda: clock.between(mark, mark) is None or None, timeout)


def wait_until_idle(clock: Clock, timeout: float | None) -> None:
    """Wait for the work queued so far."""
    mark = clock.mark()
    try:
        wait_for(clock, mark, timeout)
    finally:
        clock.release(mark)
