"""Which CUDA stream a user's object means, and which one each library calls current."""

from __future__ import annotations

import operator
import sys
from typing import Any

from runtimemeasure.backends.registry import is_stream
from runtimemeasure.errors import TimerError

# Handles 0 and 1 are the default stream, and this is the per-thread one.
PER_THREAD = 2
_LARGEST_HANDLE = sys.maxsize


def handle_of(stream: Any) -> int:
    try:
        protocol = getattr(stream, "__cuda_stream__", None)
        handle = int(protocol()[1]) if protocol else operator.index(_older_handle(stream))
    except (TypeError, AttributeError):
        handle = -1
    if not 0 <= handle <= _LARGEST_HANDLE or isinstance(stream, bool):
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


_modules = sys.modules
# Each library's own function, once the program uses that library.
_of_cupy: Any = None
_of_torch: Any = None


def current_of_cupy(device: int) -> Any:
    global _of_cupy
    if _of_cupy is None and "cupy.cuda" in _modules:
        _of_cupy = getattr(_modules["cupy.cuda"], "get_current_stream", None)
    return None if _of_cupy is None else _of_cupy(device)


def current_of_torch(device: int) -> int:
    global _of_torch
    if (
        _of_torch is None
        and "torch.cuda" in _modules
        and getattr(_modules["torch.cuda"], "_initialized", False)
    ):
        # The public torch.cuda.current_stream() takes thirty times as long.
        _of_torch = _modules["torch._C"]._cuda_getCurrentRawStream
    return 0 if _of_torch is None else _of_torch(device)
