"""The part of cuda-bindings that the product uses. A context is its device's number."""

import enum
import functools
import types

import fake_gpu as gpu

CUresult = enum.IntEnum("CUresult", {"CUDA_SUCCESS": 0} | {name: code for code, name in gpu.ERRORS.items()})
_pushed = []


class CUstreamCaptureMode:
    CU_STREAM_CAPTURE_MODE_RELAXED = gpu.RELAXED


class CUstreamCaptureStatus:
    CU_STREAM_CAPTURE_STATUS_ACTIVE = 1


def _with_status(function):
    @functools.wraps(function)
    def call(*args):
        try:
            return CUresult(0), *(gpu.api(function)(*args) or ())
        except gpu.CUDARuntimeError as error:
            return (CUresult(error.status),)

    return call


@_with_status
def cuThreadExchangeStreamCaptureMode(mode):
    old, gpu.thread.mode = gpu.thread.mode, mode
    return (old,)


@_with_status
def cuStreamGetCaptureInfo(handle):
    capture = gpu.stream_at(handle).capture
    if not capture:
        return 0, 0, None, []
    return 1 + capture.broken, capture.id, capture, [id(command) for command in capture.commands[-1:]]


@_with_status
def cuGraphGetNodes(capture):
    return [], len(capture.commands)


def _captured(node):
    (command,) = [c for stream in gpu.captures() for c in stream.capture.commands if id(c) == node]
    return command


@_with_status
def cuGraphKernelNodeGetParams(node):
    return (types.SimpleNamespace(func=_captured(node).kernel),)


@_with_status
def cuGraphKernelNodeSetParams(node, parameters):
    _captured(node).kernel, (_captured(node).arguments, _types) = parameters.func, parameters.kernelParams


@_with_status
def cuLaunchKernel(kernel, *arguments):
    *_, stream, (values, _types), _extra = arguments
    gpu.launch(kernel, stream, values)


@_with_status
def cuStreamGetCtx(handle):
    return (gpu.stream_at(handle).device,)


@_with_status
def cuCtxPushCurrent(context):
    _pushed.append(gpu.thread.device)
    gpu.thread.device = context


@_with_status
def cuCtxPopCurrent():
    gpu.thread.device = _pushed.pop()


@_with_status
def cuCtxGetDevice():
    return (gpu.thread.device,)
