"""Which CUDA stream a user's object means, and which one each library calls current."""

from __future__ import annotations

import operator
import sys
from collections.abc import Callable
from typing import Any

from runtimemeasure.errors import TimerError

# Handles 0 and 1 are the default stream, and this is the per-thread one.
PER_THREAD = 2


def is_stream(value: object) -> bool:
    return hasattr(value, "__cuda_stream__") or type(value).__name__.endswith("Stream")


def handle_of(stream: Any) -> int:
    try:
        protocol = getattr(stream, "__cuda_stream__", None)
        handle = int(protocol()[1]) if protocol else operator.index(_older_handle(stream))
    except (TypeError, AttributeError):
        handle = -1
    if not 0 <= handle <= sys.maxsize or isinstance(stream, bool):
        raise TimerError(
            f"Pass a CUDA stream (an object with __cuda_stream__, or a raw handle), not {stream!r:.80}."
        )
    return handle


def _older_handle(stream: Any) -> Any:
    if not is_stream(stream):
        return stream
    # PyTorch up to 2.9, CuPy 13, and PyCUDA or an older Numba.
    for name in ("cuda_stream", "ptr", "handle"):
        if (handle := getattr(stream, name, None)) is not None:
            return getattr(handle, "value", handle) or 0
    if stream.device.type != "cuda":
        return None
    fields = {name: getattr(stream, name) for name in ("stream_id", "device_index", "device_type")}
    return sys.modules["torch.cuda"].Stream(**fields).cuda_stream  # It was the generic torch.Stream.


# Each of these gives way to its library's own function, once the program uses that library.


def _look_for_cupy(device: int) -> Any:
    global of_cupy
    if found := getattr(sys.modules.get("cupy.cuda"), "get_current_stream", None):
        of_cupy = found
    return found and found(device)


def _look_for_torch(device: int) -> int:
    global of_torch
    if not getattr(sys.modules.get("torch.cuda"), "_initialized", False):
        return 0
    # The public torch.cuda.current_stream() takes thirty times as long.
    of_torch = sys.modules["torch._C"]._cuda_getCurrentRawStream
    return int(of_torch(device))


of_cupy: Callable[[int], Any] = _look_for_cupy
of_torch: Callable[[int], int] = _look_for_torch
