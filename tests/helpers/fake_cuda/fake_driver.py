"""The part of libcuda that the product uses, as C functions on the simulation. Importing it installs it.

A primary context's handle is its device's number plus one.
"""

import ctypes
import inspect
import re
import traceback
from pathlib import Path

import fake_cupti
import fake_gpu as gpu
from fake_gpu import CUDARuntimeError, api, thread, word

_NAMES = {status: ctypes.create_string_buffer(name.encode()) for status, name in gpu.ERRORS.items()}
_objects = {}


def _handle_of(thing):
    _objects[id(thing)] = thing
    return id(thing)


def _int(address):
    return ctypes.c_int.from_address(address)


def _need_context():
    if not thread.has_context:
        raise CUDARuntimeError(201)
    if thread.device not in gpu.contexts:
        raise CUDARuntimeError(709)


def cuInit(flags):
    pass


def cuGetErrorName(status, name):
    word(name).value = ctypes.addressof(_NAMES[status])


def cuDriverGetVersion(version):
    _int(version).value = 13000


def cuDeviceGetCount(count):
    _int(count).value = gpu.DEVICE_COUNT


def cuDeviceGetName(name, size, device):
    ctypes.memmove(name, b"Fake GPU %d" % device, 11)


def cuDevicePrimaryCtxGetState(device, flags, is_active):
    _int(is_active).value = device in gpu.contexts


def cuDevicePrimaryCtxRetain(context, device):
    gpu.activate(device)
    word(context).value = device + 1


def cuDevicePrimaryCtxReset_v2(device):
    gpu.reset(device)


def cuCtxGetCurrent(context):
    word(context).value = thread.has_context and thread.device + 1


def cuCtxGetId(context, identity):
    if not context:
        _need_context()
    if (device := context - 1 if context else thread.device) not in gpu.contexts:
        raise CUDARuntimeError(709)
    word(identity).value = gpu.contexts[device]


def cuCtxGetApiVersion(context, version):
    with fake_cupti.calling(b"cuCtxGetApiVersion"):
        _int(version).value = 3020


def cuCtxGetDevice(device):
    _int(device).value = thread.device


def cuCtxPushCurrent_v2(context):
    thread.pushed.append((thread.device, thread.has_context))
    thread.device, thread.has_context = context - 1, True


def cuCtxPopCurrent_v2(context):
    thread.device, thread.has_context = thread.pushed.pop()


def cuThreadExchangeStreamCaptureMode(mode):
    thread.mode, _int(mode).value = _int(mode).value, thread.mode


@api
def cuMemHostAlloc(address, size, flags):
    gpu.unsafe_during_capture()
    gpu.memory.append((ctypes.c_uint8 * size)())
    ctypes.memset(gpu.memory[-1], 1, size)
    word(address).value = ctypes.addressof(gpu.memory[-1])


@api
def cuMemAlloc_v2(address, size):
    gpu.unsafe_during_capture()
    word(address).value = next(gpu.handles)


@api
def cuMemsetD32Async(address, value, count, stream):
    gpu.submit(stream, gpu.Transfer(2, value, 4 * count))


@api
def cuMemcpyHtoDAsync_v2(address, source, size, stream):
    gpu.submit(stream, gpu.Transfer(1, 1, size))


@api
def cuMemcpyDtoHAsync_v2(target, address, size, stream):
    gpu.submit(stream, gpu.Transfer(1, 2, size))


def cuGraphCreate(graph, flags):
    word(graph).value = next(gpu.graph_ids)


def cuGraphDestroy(graph):
    pass


@api
def cuStreamCreate(stream, flags):
    _need_context()
    word(stream).value = handle = next(gpu.handles)
    gpu.streams[handle] = gpu.Stream(thread.device, blocking=not flags)


@api
def cuStreamGetCtx(stream, context):
    word(context).value = gpu.stream_at(stream).device + 1


@api
def cuStreamGetFlags(stream, flags):
    _int(flags).value = not gpu.stream_at(stream).blocking


@api
def cuStreamIsCapturing(stream, status):
    if stream < 2 and any(stream.blocking for stream in gpu.captures()):
        raise CUDARuntimeError(906)
    capture = gpu.stream_at(stream).capture
    _int(status).value = 1 + capture.broken if capture else 0


@api
def cuStreamQuery(handle):
    stream = gpu.stream_at(handle)
    if stream.capture:
        stream.capture.broken = True
    gpu.unsafe_during_capture()
    if stream.commands or stream.free_at_ns > gpu.now_ns():
        raise CUDARuntimeError(600)


def cuStreamSynchronize(stream):
    from cupy.cuda.runtime import streamSynchronize

    streamSynchronize(stream)


@api
def cuEventCreate(event, flags):
    _need_context()
    word(event).value = handle = next(gpu.handles)
    gpu.events[handle] = gpu.Event()


@api
def cuEventDestroy_v2(event):
    del gpu.events[event]


@api
def cuEventRecord(handle, stream):
    event = gpu.events[handle]
    if event.device != gpu.stream_at(stream).device:
        raise CUDARuntimeError(400)
    event.stream, event.captured = stream, gpu.stream_at(stream).capture is not None
    event.recording, event.time_ns = (recording := object()), None

    def stamp(now):
        if event.recording is recording:
            event.time_ns = now
        return now

    gpu.submit(stream, stamp)


@api
def cuEventQuery(event):
    gpu.unsafe_during_capture()
    if gpu.events[event].time_ns is None:
        raise CUDARuntimeError(600)


@api
def cuEventElapsedTime(ms, first, second):
    start, stop = gpu.events[first], gpu.events[second]
    if start.captured or stop.captured:
        raise CUDARuntimeError(907)
    if start.device != stop.device or not (start.recording and stop.recording):
        raise CUDARuntimeError(400)
    if start.time_ns is None or stop.time_ns is None:
        raise CUDARuntimeError(600)
    ctypes.c_float.from_address(ms).value = (stop.time_ns - start.time_ns) / 1e6


@api
def cuModuleLoadData(module, text):
    bits = re.search(rb"shr.u64 %lap, %ticket, (\d+)", ctypes.string_at(text))[1]
    word(module).value = _handle_of(gpu.Kernels(1 << int(bits)))


@api
def cuModuleGetFunction(function, module, name):
    word(function).value = _handle_of(
        getattr(_objects[module], ctypes.string_at(name).decode().removeprefix("runtimemeasure_"))
    )


def _arguments(kernel, addresses):
    return [word(word(addresses, index).value).value for index in range(kernel.__code__.co_argcount - 2)]


def cuLaunchKernel(function, x, y, z, width, height, depth, shared, stream, arguments, extra):
    gpu.launch(_objects[function], stream, _arguments(_objects[function], arguments))


@api
def cuStreamGetCaptureInfo_v2(stream, status, identity, graph, nodes, count):
    if capture := gpu.stream_at(stream).capture:
        capture.last_nodes = (ctypes.c_size_t * 1)(*map(id, capture.commands[-1:]))
        _int(status).value, word(identity).value, word(graph).value = 1 + capture.broken, capture.id, stream
        word(nodes).value, word(count).value = (
            ctypes.addressof(capture.last_nodes),
            len(capture.commands[-1:]),
        )


@api
def cuGraphGetNodes(stream, nodes, count):
    word(count).value = len(gpu.stream_at(stream).capture.commands)


def _captured(node):
    return next(c for stream in gpu.captures() for c in stream.capture.commands if id(c) == node)


@api
def cuGraphKernelNodeGetParams_v2(node, parameters):
    word(parameters).value = id(_captured(node).kernel)


@api
def cuGraphKernelNodeSetParams_v2(node, parameters):
    kernel = _objects[word(parameters).value]
    _captured(node).kernel, _captured(node).arguments = kernel, _arguments(kernel, word(parameters, 5).value)


class Library:
    def __init__(self, functions):
        self._functions = functions

    def __getitem__(self, name):
        function = self._functions[name]

        def with_status(*arguments):
            try:
                return function(*[argument or 0 for argument in arguments]) or 0
            except CUDARuntimeError as error:
                return error.status
            except Exception:  # The real driver would crash.
                traceback.print_exc()
                return 400

        words = [ctypes.c_void_p] * len(inspect.signature(function).parameters)
        return ctypes.CFUNCTYPE(ctypes.c_int, *words)(with_status)


libraries = {"libcuda": Library(globals()), "libcupti": Library(vars(fake_cupti))}


class _Loader(ctypes.CDLL):
    def __new__(cls, name, *args, **kwargs):
        return libraries.get(Path(name or "").name.partition(".")[0]) or super().__new__(cls)


ctypes.CDLL = _Loader
