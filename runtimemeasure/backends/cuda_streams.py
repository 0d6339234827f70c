"""Which CUDA stream a user's object means, and which device it is on."""

from __future__ import annotations

import operator
from typing import Any

from cupy.cuda import runtime

from runtimemeasure.backends.clock import Unreadable
from runtimemeasure.backends.cuda_device import checked, driver
from runtimemeasure.errors import TimerError

# Handles 0 and 1 are the default stream, and this is the per-thread one.
PER_THREAD = 2


def handle_of(stream: Any) -> int:
    try:
        protocol = getattr(stream, "__cuda_stream__", None)
        handle = operator.index(stream) if protocol is None else int(protocol()[1])
    except TypeError:
        handle = -1
    if handle < 0 or isinstance(stream, bool):
        raise TimerError(
            f"Pass a CUDA stream (an object with __cuda_stream__, or a raw handle), not {stream!r:.80}."
        )
    return handle


def device_of(stream: object, handle: int) -> int:
    # CuPy's and PyTorch's streams say; CuPy's external ones say -1.
    index: int = getattr(stream, "device_id", getattr(stream, "device_index", -1))
    if index >= 0:
        return index
    try:
        return ask_driver_for_device(handle)
    except Unreadable:
        return int(runtime.getDevice())  # After a fault. The mark will fail too, and drop the run.


def ask_driver_for_device(handle: int) -> int:
    # cuStreamGetDevice would destroy a capture on the stream.
    cuda = driver()
    checked(cuda.cuCtxPushCurrent(*checked(cuda.cuStreamGetCtx(handle))))
    try:
        return int(checked(cuda.cuCtxGetDevice())[0])
    finally:
        cuda.cuCtxPopCurrent()
