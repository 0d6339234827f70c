"""A stand-alone timer for a quick look."""

from __future__ import annotations

import math
import sys
from typing import Self, TextIO

from runtimemeasure import native
from runtimemeasure.backends.clock import BEING_CAPTURED, Capturing, Clock, Mark, Unreadable
from runtimemeasure.backends.registry import CUDA, OPENCL, is_stream
from runtimemeasure.backends.waiting import wait_for
from runtimemeasure.errors import TimerError, warn
from runtimemeasure.escaping import printable


class _Point:
    """A moment on the host, or a mark on a device."""

    def __init__(self, clock: Clock | None) -> None:
        self.clock = clock
        self.mark: Mark = None
        self.failure = ""
        try:
            if clock is not None:
                self.mark = clock.mark()
        except Capturing:
            self.failure = BEING_CAPTURED
        except Unreadable as error:
            self.failure = str(error)
        self.host_time = native.now()

    def since_ms(self, start: _Point) -> float:
        if self.clock is None:
            return (self.host_time - start.host_time) * 1e3
        try:
            if start.failure or self.failure:
                raise Unreadable(start.failure or self.failure)
            wait_for(self.clock, self.mark, None)
            return self.clock.between(start.mark, self.mark) or 0.0
        except Unreadable as error:
            warn(f"The stopwatch has no reading because {error}.")
            return math.nan

    def __deepcopy__(self, memo: object) -> _Point:
        return self  # Its mark must be released once.

    def __del__(self) -> None:
        if self.clock is not None and self.mark is not None:
            self.clock.release(self.mark)


def _clock_of(on: object) -> Clock | None:
    if on is None:
        return None
    pyopencl = sys.modules.get("pyopencl")
    if pyopencl and isinstance(on, pyopencl.CommandQueue):
        return OPENCL.clock_for(on)
    if isinstance(on, int) or is_stream(on):
        return CUDA.clock_for(on)
    raise TimerError(
        f"A stopwatch runs on the host (None), an OpenCL queue or a CUDA stream; got {on!r:.80}."
    )


class Stopwatch:
    """Times the host, an OpenCL queue or a CUDA stream, and waits for the device when it is read."""

    def __init__(
        self, message: str | None = None, *, on: object = None, file: TextIO | None = None, start: bool = True
    ) -> None:
        self.total_ms = 0.0
        self._file = file
        self._running = False
        self._message = message
        self._start: _Point | None = None
        self._recorded: _Point | None = None
        self.on = on
        if start:
            self.start(message)

    @property
    def on(self) -> object:
        return self._on

    @on.setter
    def on(self, on: object) -> None:
        if self._running:
            raise TimerError("A running stopwatch cannot move to another queue or stream. Stop it first.")
        _clock_of(on)
        self._on = on

    def start(self, message: str | None = None) -> None:
        """Begin an interval, in place of any that is running."""
        clock = _clock_of(self._on)
        if message is not None:
            self._write(f"{message} ...")
        self._message, self._recorded = message, None
        self._start = _Point(clock)
        self._running = True

    def _started(self, action: str) -> _Point:
        if not self._running or self._start is None:
            raise TimerError(f"The stopwatch is not running, so it cannot {action}. Call start() first.")
        return self._start

    def record(self) -> None:
        """Mark the end without waiting."""
        self._recorded = _Point(self._started("record").clock)

    @property
    def recorded_ms(self) -> float:
        """From the start to the last `record()` or `stop()`."""
        if self._recorded is None or self._start is None:
            raise TimerError("The stopwatch has recorded nothing. Call record() or stop() first.")
        return self._recorded.since_ms(self._start)

    def elapsed_ms(self) -> float:
        """Time since the start. Once stopped, the last interval."""
        if not self._running and self._recorded is not None:
            return self.recorded_ms
        start = self._started("be read")
        return _Point(start.clock).since_ms(start)

    def stop(self) -> float:
        """End the interval, add it to `total_ms` and return it."""
        self._recorded = _Point(self._started("stop").clock)
        self._running = False
        ms = self.recorded_ms
        if not math.isnan(ms):
            self.total_ms += ms
        if self._message is not None:
            self._write_time(self._message, ms)
        return ms

    def restart(self, message: str | None = None) -> float:
        """Stop, then start. Returns the interval that ended."""
        ms = self.stop()
        self.start(message)
        return ms

    def print(self, message: str | None = None) -> None:
        """Print `recorded_ms`."""
        self._write_time(self._message if message is None else message, self.recorded_ms)

    def reset(self) -> None:
        self.total_ms = 0.0

    def __enter__(self) -> Self:
        if not self._running:
            self.start(None if self._start else self._message)
        return self

    def __exit__(self, *_: object) -> None:
        if self._running:
            self.stop()

    def _write_time(self, message: str | None, ms: float) -> None:
        self._write(f"{ms:.3f} ms" if message is None else f"{message}: {ms:.3f} ms")

    def _write(self, line: str) -> None:
        print(printable(line), file=self._file or sys.stderr, flush=True)
