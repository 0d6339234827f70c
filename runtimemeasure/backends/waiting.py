"""Waiting by polling. A driver's own wait is deaf to Ctrl-C, has no deadline and breaks CUDA captures."""

from __future__ import annotations

import time
from collections.abc import Callable

from runtimemeasure.backends.clock import Clock, Mark

DEFAULT_TIMEOUT_S = 30.0
_SPIN_S = 1e-3
_LONGEST_NAP_S = 1e-3


def poll(remaining: Callable[[], int], timeout: float | None) -> int:
    """Ask until nothing remains, or the number has not fallen for `timeout` seconds. Return the number."""
    left = remaining()
    began = progressed = time.monotonic()
    while left and timeout != 0:
        now = time.monotonic()
        if timeout is not None and now - progressed >= timeout:
            break
        if now - began > _SPIN_S:
            time.sleep(min((now - began) / 100, _LONGEST_NAP_S))
        before, left = left, remaining()
        if left < before:
            progressed = time.monotonic()
    return left


def wait_for(clock: Clock, mark: Mark, timeout: float | None) -> None:
    clock.flush()
    poll(lambda: clock.between(mark, mark) is None, timeout)


def wait_until_idle(clock: Clock, timeout: float | None) -> None:
    """Wait for the work queued so far."""
    mark = clock.stop_mark()
    try:
        wait_for(clock, mark, timeout)
    finally:
        clock.release((mark,))
