"""CUPTI's activity records on the simulation, in the layouts of its version 13.0.

As in the real one, a record takes its place in its thread's buffer at the launch, and a plain flush keeps
back a whole buffer while one record in it is unfinished.
"""

import contextlib
import ctypes
import itertools
import struct
import threading
import time

import fake_gpu as gpu
from fake_gpu import api, word

version = 130_001
enabled, calls_seen = set(), set()
callbacks = {}
current, sealed = {}, []
dropped = finalised = 0
correlations = itertools.count(2**32 - 500)
_SIZES = {10: 216, 1: 96, 2: 88}
_NAMES = {}
_FUNCTIONS = {1: b"cuLaunchKernel", 2: b"cuStreamSynchronize", 296: b"cuCtxGetApiVersion"}


def _text(name):
    return ctypes.addressof(_NAMES.setdefault(name, ctypes.create_string_buffer(name)))


def _callback(address, count):
    return ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * count)(address)


def _put(address, layout, *values):
    ctypes.memmove(address, packed := struct.pack(layout, *values), len(packed))


class Buffer:
    def __init__(self):
        address, size, most = (ctypes.c_size_t() for _ in range(3))
        callbacks["lend"](*map(ctypes.addressof, (address, size, most)))
        self.address, self.size, self.filled, self.unfinished = address.value, size.value, 0, 0


def _trace(stream, command):
    global dropped
    kind = 10 if isinstance(command, gpu.Launch) else getattr(command, "kind", None)
    if kind not in enabled:
        return command
    buffer = current.get(threading.get_ident())
    if buffer is None or buffer.filled + _SIZES[kind] > buffer.size:
        sealed.extend(filter(None, [current.pop(threading.get_ident(), None)]))
        if not (buffer := Buffer()).address:
            dropped += 1
            return command
        current[threading.get_ident()] = buffer
    record, correlation = buffer.address + buffer.filled, next(correlations) % 2**32
    ctypes.memset(record, 0, _SIZES[kind])
    buffer.filled, buffer.unfinished = buffer.filled + _SIZES[kind], buffer.unfinished + 1
    if kind == 10:
        name = ("runtimemeasure_" if command.kernel.__self__.capacity else "") + command.kernel.__name__
        _put(record, "<I44xI40xI8xQ", kind, id(stream) % 2**32, correlation, _text(name.encode()))
    else:
        _put(record, "<IIQ24xII", kind, command.detail, command.size, id(stream) % 2**32, correlation)

    def traced(now):
        if (end := command(now)) is not None and buffer.address:
            _put(record + 16, "<QQ", now + _TO_WALL_NS, end + _TO_WALL_NS)
            buffer.unfinished, buffer.ends_ns = buffer.unfinished - 1, max(end, getattr(buffer, "ends_ns", 0))
        return end

    return traced


_TO_WALL_NS = time.time_ns() - gpu.now_ns()
gpu.trace = _trace


@contextlib.contextmanager
def calling(name):
    (number,) = [number for number, known in _FUNCTIONS.items() if known == name]
    scratch, data = ctypes.c_int64(), ctypes.create_string_buffer(72)

    def tell(is_exit, correlation):
        if name in calls_seen and "subscriber" in callbacks:
            _put(data, "<I4xQ40xQI", is_exit, _text(name), ctypes.addressof(scratch), correlation % 2**32)
            callbacks["subscriber"](0, 1, number, ctypes.addressof(data))

    tell(0, correlation := next(correlations))
    yield
    tell(1, correlation)


def cuptiGetVersion(result):
    word(result).value = version


def cuptiActivitySetAttribute(attribute, size, value):
    pass


def cuptiActivityRegisterTimestampCallback(function):
    pass


def cuptiActivityRegisterCallbacks(lend, take_back):
    callbacks.update(lend=_callback(lend, 3), take_back=_callback(take_back, 5))


def cuptiActivityEnable(kind):
    enabled.add(kind)


def cuptiActivityDisable(kind):
    enabled.discard(kind)


def cuptiSubscribe(subscriber, function, data):
    if "subscriber" in callbacks:
        return 39
    callbacks["subscriber"] = _callback(function, 4)


def cuptiUnsubscribe(subscriber):
    del callbacks["subscriber"]
    calls_seen.clear()


def cuptiGetCallbackName(domain, function, name):
    if function not in _FUNCTIONS:
        return 1
    word(name).value = _text(_FUNCTIONS[function])


def cuptiEnableCallback(on, subscriber, domain, function):
    calls_seen.add(_FUNCTIONS[function])


def cuptiGetStreamIdEx(context, stream, is_per_thread, result):
    word(result).value = id(gpu.stream_at(stream)) % 2**32


def cuptiGetGraphId(graph, result):
    word(result).value = graph


def cuptiActivityGetNumDroppedRecords(context, stream, result):
    global dropped
    word(result).value, dropped = dropped, 0


def cuptiActivityFlushAll(is_forced):
    with gpu.lock:
        with contextlib.suppress(gpu.CUDARuntimeError):
            api(lambda: None)()
        sealed.extend(current.values())
        current.clear()
        for buffer in list(sealed):
            if is_forced or not (buffer.unfinished or buffer.ends_ns > gpu.now_ns()):
                sealed.remove(buffer)
                callbacks["take_back"](0, 0, buffer.address, buffer.size, buffer.filled)
                buffer.address = 0


def cuptiActivityGetNextRecord(buffer, filled, record):
    last = word(record).value
    word(record).value = last + _SIZES[ctypes.c_uint.from_address(last).value] if last else buffer
    return 12 if word(record).value >= buffer + filled else 0


def cuptiFinalize():
    global finalised
    finalised += 1
