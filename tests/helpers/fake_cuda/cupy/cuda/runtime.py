import ctypes
import time

import fake_cupti
import fake_gpu as gpu
from fake_gpu import api

streamNonBlocking = 1
streamCaptureModeGlobal = gpu.GLOBAL
hostAllocPortable, hostAllocMapped = 1, 2


def getDevice():
    return gpu.thread.device


def setDevice(device):
    gpu.thread.device = device
    gpu.bind()


@api
def hostAlloc(size, flags):
    gpu.unsafe_during_capture()
    gpu.memory.append((ctypes.c_uint8 * size)())
    ctypes.memset(gpu.memory[-1], 1, size)
    return ctypes.addressof(gpu.memory[-1])


@api
def streamCreateWithFlags(flags):
    gpu.bind()
    handle = next(gpu.handles)
    gpu.streams[handle] = gpu.Stream(getDevice(), blocking=not flags)
    return handle


@api
def _is_idle(handle):
    gpu.unsafe_during_capture()
    stream = gpu.stream_at(handle)
    return not stream.commands and stream.free_at_ns <= gpu.now_ns()


def streamSynchronize(handle):
    with fake_cupti.calling(b"cuStreamSynchronize"):
        while not _is_idle(handle):
            time.sleep(1e-4)
