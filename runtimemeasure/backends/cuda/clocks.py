"""CUDA streams, timed by pooled events."""

from __future__ import annotations

import contextlib
import ctypes
import os
import weakref
from typing import Any

from runtimemeasure import native
from runtimemeasure.backends.clock import STEPPED_BACK, Capturing, Clock, Unreadable
from runtimemeasure.backends.cuda import contexts, driver, streams
from runtimemeasure.backends.cuda.capturing import STRADDLES, CaptureClock
from runtimemeasure.backends.cuda.contexts import Context, Event
from runtimemeasure.backends.cuda.driver import IS_CAPTURING, CudaError, call, make, sparing_captures
from runtimemeasure.backends.cuda.streams import PER_THREAD
from runtimemeasure.errors import TimerError
from runtimemeasure.labels import Track
from runtimemeasure.lifetimes import gone, remember

_DEFAULT_STREAM_IN_CAPTURE = 906
_STREAM_FLAGS = driver.Function("cuStreamGetFlags", 2)
# Windows holds commands back in a batch until something queries them.
MUST_QUERY = os.name == "nt"

driver.initialise()


class StreamClock(Clock):
    def __init__(self, context: Context, handle: int, stream: object) -> None:
        self.context = context
        self.handle = handle
        self._stream = stream  # Kept alive.
        self._thread = thread = native.thread_id() if handle == PER_THREAD else 0
        name = (
            f"per-thread stream {thread}" if thread else f"stream {handle:#x}" if handle else "default stream"
        )
        track = Track(f"CUDA {name} (GPU {context.index}, {context.name})", "cuda")
        super().__init__((context.id, handle, thread), track)

    def mark(self) -> Event:
        return self._mark() if self.context.is_current() else self.context.call(self._mark)

    def _mark(self) -> Event:
        self.check_takes_commands()
        try:
            event = self.context.free.pop()
        except IndexError:
            event = make("cuEventCreate", 0)
        driver.record(event, self.handle)
        return event

    def check_takes_commands(self) -> None:
        """Its context must be current."""
        if self._thread and self._thread != native.thread_id():
            raise Unreadable("it started on another thread's per-thread default stream")
        answer = driver.ask(IS_CAPTURING, self.handle)
        if answer == -_DEFAULT_STREAM_IN_CAPTURE:
            raise Unreadable("marking the default stream would have destroyed a graph capture")
        if answer:
            raise Capturing(STRADDLES) if answer > 0 else CudaError(-answer)

    def between(self, start: Event, stop: Event) -> float | None:
        ms = self.context.elapsed_ms(start, stop)
        if ms >= 0:
            return ms
        if ms < 0:
            raise Unreadable(STEPPED_BACK)
        if MUST_QUERY:
            with contextlib.suppress(CudaError), sparing_captures():
                call("cuEventQuery", stop)
        return None

    def is_busy(self) -> bool:
        is_askable = (
            self.context.is_current() and not self._thread and not driver.ask(IS_CAPTURING, self.handle)
        )
        return is_askable and driver.is_busy(self.handle)

    def is_blocking(self) -> bool:
        """Whether it waits for the default stream, and that for it. Asking would destroy a capture on it."""
        return not driver.ask(IS_CAPTURING, self.handle) and not driver.ask(_STREAM_FLAGS, self.handle)

    def in_capture(self, target: object) -> Clock:
        return CaptureClock(self, self._stream if target is None else target)

    def host_time(self, start: Event, stop: Event, queued_at: float) -> float:
        return self.context.host_time(start, queued_at)

    def align(self) -> None:
        self.context.align()

    def share(self, mark: Event) -> None:
        self.context.shared.setdefault(mark, []).append(None)

    def release(self, mark: Event) -> None:
        shared = self.context.shared
        if shared and (further_uses := shared.get(mark)) is not None:
            try:
                further_uses.pop()
                return
            except IndexError:
                del shared[mark]
        self.context.free.append(mark)


# By handle, or for the per-thread stream by context and thread.
_clocks: dict[object, weakref.ref[StreamClock]] = {}


def clock_for(stream: Any) -> StreamClock:
    try:
        return _clock_for(stream)
    except Unreadable as error:
        raise TimerError(f"The stream cannot be used: {error}.") from None


def _clock_for(stream: Any) -> StreamClock:
    context: Any = None
    if stream is None:
        context = contexts.current()
        stream = streams.current_of_cupy(context.index)
        handle = 0 if stream is None else stream.ptr
        if handle <= PER_THREAD and (its := streams.current_of_torch(context.index)):
            handle, stream = its, None  # PyTorch never frees its streams.
    elif (handle := streams.handle_of(stream)) <= PER_THREAD:
        index = getattr(stream, "device_index", None)  # PyTorch's default stream names its device.
        context = contexts.current() if index is None else contexts.primary(index)
    if handle < PER_THREAD:
        if context.default_clock is None:
            context.default_clock = StreamClock(context, 0, None)
        return context.default_clock  # type: ignore[no-any-return]
    key: object = handle
    if handle == PER_THREAD:
        key = context.id, native.thread_id()
    clock: Any = _clocks.get(key, gone)()
    if clock is not None and not clock.context.is_gone():
        return clock  # type: ignore[no-any-return]
    return remember(
        _clocks, key, StreamClock(context if handle == PER_THREAD else _context_of(handle), handle, stream)
    )


def _context_of(handle: int) -> Context:
    # cuStreamGetDevice would destroy a capture on the stream.
    context = ctypes.c_size_t()
    try:
        call("cuStreamGetCtx", handle, ctypes.byref(context))
        return contexts.of_handle(context.value)
    except CudaError:
        return contexts.current()  # After a fault. The mark will fail too, and drop the run.


def is_capturing(stream: Any) -> bool:
    try:
        handle = _clock_for(stream).handle if stream is None else streams.handle_of(stream)
    except (Unreadable, TimerError):
        return False
    return handle >= PER_THREAD and driver.ask(IS_CAPTURING, handle) > 0
