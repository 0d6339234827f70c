"""The part of cuda-bindings that the product uses. A context is its device's number."""

import enum
import functools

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
    return (1 + capture.broken, capture.id) if capture else (0, 0)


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
