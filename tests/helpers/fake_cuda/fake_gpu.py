"""A simulation of two GPUs, behind the fake driver and the fake `cupy` in this folder.

Commands take real time, and run whenever someone looks. It keeps the habits of the real driver that
a timer can trip over: which calls destroy a global-mode capture, and how a fault poisons every later call.
"""

import ctypes
import functools
import itertools
import threading
import time
from collections import Counter, defaultdict, deque

DEVICE_COUNT = 2
CLOCK_ORIGIN_NS = 1_700_000_000 * 10**9
GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2
ERRORS = {
    201: "CUDA_ERROR_INVALID_CONTEXT",
    400: "CUDA_ERROR_INVALID_HANDLE",
    600: "CUDA_ERROR_NOT_READY",
    700: "CUDA_ERROR_ILLEGAL_ADDRESS",
    709: "CUDA_ERROR_CONTEXT_IS_DESTROYED",
    900: "CUDA_ERROR_STREAM_CAPTURE_UNSUPPORTED",
    901: "CUDA_ERROR_STREAM_CAPTURE_INVALIDATED",
    906: "CUDA_ERROR_STREAM_CAPTURE_IMPLICIT",
    907: "CUDA_ERROR_CAPTURED_EVENT",
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(ERRORS[status])
        self.status = status


class Thread(threading.local):
    device = 0
    has_context = False
    mode = GLOBAL
    stream = None

    def __init__(self):
        self.pushed = []


class Event:
    def __init__(self):
        self.device = thread.device
        self.recording = self.time_ns = self.stream = None
        self.captured = False


class Capture:
    def __init__(self, mode):
        self.id, self.mode, self.commands, self.broken = next(handles), mode, [], False


class Stream:
    def __init__(self, device, blocking):
        self.device, self.blocking = device, blocking
        self.commands = deque()
        self.free_at_ns = 0
        self.capture = None

    def submit(self, command, at_ns=None):
        """A command takes its start time, and returns its end time, or None while it cannot end."""
        if self.capture:
            self.capture.commands.append(command)
        else:
            self.commands.append((at_ns or now_ns(), trace(self, command)))
            busy.add(self)


def trace(stream, command):
    """The fake CUPTI puts its own in this one's place."""
    return command


thread = Thread()
lock = threading.RLock()
handles, graph_ids = itertools.count(0x1000), itertools.count(1)
streams, events, memory, busy = {}, {}, [], set()
calls = Counter()
faulted = False
# The id of each device's primary context, while it has one.
contexts = {}


def activate(device):
    contexts[device] = contexts.get(device) or next(handles)


def bind():
    """What the runtime does at each call."""
    activate(thread.device)
    thread.has_context = True


def reset(device):
    del contexts[device]
    for things in (events, streams):
        for key in [key for key, thing in things.items() if thing.device == device]:
            busy.discard(things.pop(key))


def now_ns():
    return CLOCK_ORIGIN_NS + time.monotonic_ns()


def advance():
    """Run the commands whose time has come, in the order of their starts."""
    now, stuck = now_ns(), set()
    while not faulted:
        ready = [stream for stream in busy - stuck if stream.commands and stream.free_at_ns <= now]
        if not ready:
            break
        stream = min(ready, key=lambda stream: max(stream.commands[0][0], stream.free_at_ns))
        submitted, command = stream.commands[0]
        if (end := command(max(submitted, stream.free_at_ns))) is None:
            stuck.add(stream)
            continue
        stream.commands.popleft()
        stream.free_at_ns = end
    busy.difference_update([stream for stream in busy if not stream.commands])


def run_commands(handles, count):
    """For a test that replaces `advance`: run up to `count` commands on some streams, back to back."""
    for stream in map(stream_at, handles):
        for _ in range(min(count, len(stream.commands))):
            stream.free_at_ns = stream.commands.popleft()[1](stream.free_at_ns)


def api(function):
    @functools.wraps(function)
    def call(*args, **kwargs):
        with lock:
            calls[function.__name__] += 1
            advance()
            if faulted:
                raise CUDARuntimeError(700)
            return function(*args, **kwargs)

    return call


def stream_at(handle):
    if handle > 2:
        return streams[handle]  # A destroyed stream would crash the real driver.
    key = thread.device, threading.get_ident() if handle == 2 else 0
    return streams.get(key) or streams.setdefault(key, Stream(thread.device, blocking=True))


def captures():
    return [stream for stream in streams.values() if stream.capture]


def unsafe_during_capture():
    broken = [stream.capture for stream in captures() if stream.capture.mode == GLOBAL]
    if broken and thread.mode != RELAXED:
        for capture in broken:
            capture.broken = True
        raise CUDARuntimeError(900)


def submit(handle, command, at_ns=None):
    stream = stream_at(handle)
    if handle < 2 and (blocking := [other for other in captures() if other.blocking]):
        for other in blocking:
            other.capture.broken = True
        raise CUDARuntimeError(906)
    stream.submit(command, at_ns)


def word(address, index=0):
    return ctypes.c_uint64.from_address(int(address) + 8 * index)


class Region:
    started = covered = open = closes = 0


class Kernels:
    """The kernels of the product and of the tests, with one module's global memory."""

    def __init__(self, capacity=0):
        self.capacity, self.device = capacity, thread.device
        self.regions, self.counts, self.tickets = defaultdict(Region), Counter(), 0

    def spin(self, now, ns):
        return now + int(ns)

    def gate(self, now, flag):
        return max(now, now_ns()) if word(flag).value else None

    def crash(self, now):
        global faulted
        faulted = True

    def read_clock(self, now, address):
        word(address).value = now << 8
        return now

    def stamp(self, now, ring, totals, closing, kind, parent, opening):
        if opening:
            self.regions[opening].open += 1
            self.regions[opening].started = now
        if kind:
            self.counts[kind] += 1
            entry = self._close(now, closing, parent) if closing else (now, 0, self.counts[kind])
            lap, row = divmod(self.tickets, self.capacity)
            for index, value in enumerate((kind, *entry)):
                word(ring, row * 4 + index).value = value << 8 | (lap + 1) & 0xFF
            self.tickets += 1
            word(totals, kind).value = self.counts[kind]
        return now + 1000

    def _close(self, now, slot, parent):
        region = self.regions[slot]
        duration = now - region.started if (region.open, region.closes) == (1, 0) else -1
        entry = region.started, duration, region.covered
        region.open, region.closes, region.covered = region.open - 1, region.closes + 1, 0
        if not region.open:
            del self.regions[slot]
        if parent and duration > 0:
            self.regions[parent].covered += duration
        return entry


class Transfer:
    def __init__(self, kind, detail, size):
        self.kind, self.detail, self.size = kind, detail, size

    def __call__(self, now):
        return now + 1000


class Launch:
    def __init__(self, kernel, arguments):
        self.kernel, self.arguments = kernel, arguments

    def __call__(self, now):
        return self.kernel(now, *self.arguments)


@api
def launch(kernel, handle, arguments):
    if kernel.__self__.device != stream_at(handle).device:
        raise CUDARuntimeError(400)
    submit(handle, Launch(kernel, arguments))
