import ctypes
import time

import fake_gpu as gpu
from fake_gpu import CUDARuntimeError, api

streamNonBlocking = 1
streamCaptureModeGlobal = gpu.GLOBAL
hostAllocPortable, hostAllocMapped = 1, 2


def getDeviceCount():
    return gpu.DEVICE_COUNT


def getDevice():
    return gpu.thread.device


def setDevice(device):
    gpu.thread.device = device


def getDeviceProperties(device):
    return {"name": b"Fake GPU %d" % device}


def driverGetVersion():
    return 13000


@api
def hostAlloc(size, flags):
    gpu.unsafe_during_capture()
    gpu.memory.append((ctypes.c_uint8 * size)())
    ctypes.memset(gpu.memory[-1], 1, size)
    return ctypes.addressof(gpu.memory[-1])


@api
def streamCreateWithFlags(flags):
    handle = next(gpu.handles)
    gpu.streams[handle] = gpu.Stream(getDevice(), blocking=not flags)
    return handle


@api
def streamIsCapturing(handle):
    if handle < 2 and any(stream.blocking for stream in gpu.captures()):
        raise CUDARuntimeError(906)
    if (capture := gpu.stream_at(handle).capture) and capture.broken:
        raise RuntimeError("the stream capture is invalidated")
    return capture is not None


@api
def _is_idle(handle):
    gpu.unsafe_during_capture()
    stream = gpu.stream_at(handle)
    return not stream.commands and stream.free_at_ns <= gpu.now_ns()


def streamSynchronize(handle):
    while not _is_idle(handle):
        time.sleep(1e-4)


@api
def eventCreate():
    handle = next(gpu.handles)
    gpu.events[handle] = gpu.Event()
    return handle


@api
def eventRecord(handle, stream):
    event = gpu.events[handle]
    if event.device != gpu.stream_at(stream).device:
        raise CUDARuntimeError(400)
    event.captured = gpu.stream_at(stream).capture is not None
    event.recording, event.time_ns = (recording := object()), None

    def stamp(now):
        if event.recording is recording:
            event.time_ns = now
        return now

    gpu.submit(stream, stamp)


@api
def eventElapsedTime(first, second):
    start, stop = gpu.events[first], gpu.events[second]
    if start.captured or stop.captured:
        raise CUDARuntimeError(907)
    if start.device != stop.device or not (start.recording and stop.recording):
        raise CUDARuntimeError(400)
    if start.time_ns is None or stop.time_ns is None:
        raise CUDARuntimeError(600)
    return ctypes.c_float((stop.time_ns - start.time_ns) / 1e6).value
