"""Which CUDA stream a user's object means, and which device it is on."""

from __future__ import annotations

import operator
import sys
from typing import Any

from cupy.cuda import get_current_stream, runtime

from runtimemeasure.backends.cuda_device import checked, driver
from runtimemeasure.errors import TimerError

DEFAULT, LEGACY, PER_THREAD = 0, 1, 2


def current_stream(device: int) -> tuple[int, object]:
    """The handle of the stream that work on the current `device` goes to, and its owner."""
    stream = get_current_stream()
    handle = stream.ptr
    torch: Any = sys.modules.get("torch") if handle <= PER_THREAD else None
    # The public torch.cuda.current_stream() takes thirty times as long. PyTorch never frees its streams.
    if torch and torch.cuda.is_initialized() and (its := torch._C._cuda_getCurrentRawStream(device)):
        return its, None
    return handle, stream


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


def default_stream_device(stream: object, current: int) -> int:
    """A default stream means the current device's, except that PyTorch's names its own."""
    return getattr(stream, "device_index", current)


def created_stream_device(stream: object, handle: int) -> int:
    # CuPy's and PyTorch's streams say; CuPy's external ones say -1.
    index: int = getattr(stream, "device_id", getattr(stream, "device_index", -1))
    if index >= 0:
        return index
    return 0 if runtime.getDeviceCount() == 1 else ask_driver_for_device(handle)


def ask_driver_for_device(handle: int) -> int:
    # cuStreamGetDevice would destroy a capture on the stream.
    cuda = driver()
    checked(cuda.cuCtxPushCurrent(*checked(cuda.cuStreamGetCtx(handle))))
    try:
        return int(checked(cuda.cuCtxGetDevice())[0])
    finally:
        cuda.cuCtxPopCurrent()
