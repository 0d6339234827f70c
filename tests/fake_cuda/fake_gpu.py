"""A simulation of two GPUs, behind the fake `cupy` and `cuda.bindings` in this folder.

Commands take real time, and run whenever someone looks. It keeps the habits of the real driver that
a timer can trip over: which calls destroy a global-mode capture, and how a fault poisons every later call.
"""

import ctypes
import functools
import itertools
import threading
import time
from collections import Counter, deque

DEVICE_COUNT = 2
CLOCK_ORIGIN_NS = 1_700_000_000 * 10**9
GLOBAL, THREAD_LOCAL, RELAXED = 0, 1, 2
ERRORS = {
    400: "cudaErrorInvalidResourceHandle",
    600: "cudaErrorNotReady",
    700: "cudaErrorIllegalAddress",
    900: "cudaErrorStreamCaptureUnsupported",
    901: "cudaErrorStreamCaptureInvalidated",
    906: "cudaErrorStreamCaptureImplicit",
    907: "cudaErrorCapturedEvent",
}


class CUDARuntimeError(RuntimeError):
    def __init__(self, status):
        super().__init__(ERRORS[status])
        self.status = status


class Thread(threading.local):
    device = 0
    mode = GLOBAL
    stream = None


class Event:
    def __init__(self):
        self.device = thread.device
        self.recording = self.time_ns = None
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

    def submit(self, command):
        """A command takes its start time, and returns its end time, or None while it cannot end."""
        if self.capture:
            self.capture.commands.append(command)
        else:
            self.commands.append((now_ns(), command))
            busy.add(self)


thread = Thread()
lock = threading.RLock()
handles = itertools.count(0x1000)
streams, events, memory, busy = {}, {}, [], set()
calls = Counter()
faulted = False


def now_ns():
    return CLOCK_ORIGIN_NS + time.monotonic_ns()


def advance():
    now = now_ns()
    for stream in list(busy):
        while stream.commands and stream.free_at_ns <= now and not faulted:
            submitted, command = stream.commands[0]
            if (end := command(max(submitted, stream.free_at_ns))) is None:
                break
            stream.commands.popleft()
            stream.free_at_ns = end
        if not stream.commands:
            busy.discard(stream)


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


def submit(handle, command):
    stream = stream_at(handle)
    if handle < 2 and (blocking := [other for other in captures() if other.blocking]):
        for other in blocking:
            other.capture.broken = True
        raise CUDARuntimeError(906)
    stream.submit(command)


def word(address, index=0):
    return ctypes.c_uint64.from_address(int(address) + 8 * index)


class Kernels:
    """The kernels of the product and of the tests, with one module's global memory."""

    def __init__(self, sizes):
        self.sizes, self.device = sizes, thread.device
        self.regions, self.replays, self.tickets = {}, Counter(), 0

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
        capacity, slots = self.sizes["CAPACITY"], self.sizes["SLOTS"]
        if closing:
            region = self.regions[closing % slots]
            sound = region["serial"] == closing and region["opened"] == 1
            duration = now - region["started"] if sound else self.sizes["CLASHED"]
            lap, row = divmod(self.tickets, capacity)
            for index, value in enumerate((kind, region["started"], duration, region["covered"])):
                word(ring, row * 4 + index).value = value << 8 | (lap + 1) & 0xFF
            self.tickets += 1
            self.replays[kind] += 1
            word(totals, kind).value = self.replays[kind]
            region["opened"] = 0
            if parent and sound:
                self.regions[parent % slots]["covered"] += duration
        if opening:
            opened = self.regions.get(opening % slots, {}).get("opened", 0) + 1
            self.regions[opening % slots] = {
                "serial": opening,
                "started": now,
                "covered": 0,
                "opened": opened,
            }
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
