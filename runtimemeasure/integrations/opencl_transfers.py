"""What each of pyopencl's transfer functions moves, and which way.

Each function here takes the arguments of the one it describes, after the queue and under the same names.
"""

from __future__ import annotations

import functools
import math
from collections.abc import Callable
from typing import Any

import numpy as np
import pyopencl as cl

from runtimemeasure.integrations.names import FILL, ON_DEVICE, TO_DEVICE, TO_HOST

# The driver does not say whether these move any bytes.
MAP, MIGRATE = "copy:map", "copy:migrate"

# The timer's name, and the number of bytes.
Transfer = tuple[str, int]


def _host_buffer(name: str, mem: Any, hostbuf: Any, *_: Any, **__: Any) -> Transfer:
    # memoryview refuses some of NumPy's types.
    return name, (hostbuf if isinstance(hostbuf, np.ndarray) else memoryview(hostbuf)).nbytes


def _buffer_copy(src: Any, dst: Any, byte_count: int = -1, *_: Any, **__: Any) -> Transfer:
    return ON_DEVICE, min(src.size, dst.size) if byte_count < 0 else byte_count


def _buffer_fill(mem: Any, pattern: Any, offset: int, size: int, *_: Any, **__: Any) -> Transfer:
    return FILL, size


def _host_rectangle(
    name: str, mem: Any, hostbuf: Any, buffer_origin: Any, host_origin: Any, region: Any, *_: Any, **__: Any
) -> Transfer:
    return name, _volume(region)


def _rectangle_copy(
    src: Any, dst: Any, src_origin: Any, dst_origin: Any, region: Any, *_: Any, **__: Any
) -> Transfer:
    return ON_DEVICE, _volume(region)


def _host_image(name: str, mem: Any, origin: Any, region: Any, *_: Any, **__: Any) -> Transfer:
    return name, _image_bytes(mem, region)


def _image_copy(
    src: Any, dest: Any, src_origin: Any, dest_origin: Any, region: Any, *_: Any, **__: Any
) -> Transfer:
    return ON_DEVICE, _image_bytes(src, region)


def _image_to_buffer(src: Any, dest: Any, origin: Any, region: Any, *_: Any, **__: Any) -> Transfer:
    return ON_DEVICE, _image_bytes(src, region)


def _buffer_to_image(
    src: Any, dest: Any, offset: int, origin: Any, region: Any, *_: Any, **__: Any
) -> Transfer:
    return ON_DEVICE, _image_bytes(dest, region)


def _image_fill(mem: Any, color: Any, origin: Any, region: Any, *_: Any, **__: Any) -> Transfer:
    return FILL, _image_bytes(mem, region)


def _svm_copy(
    is_blocking: bool, dst: Any, src: Any, wait_for: Any = None, byte_count: int | None = None
) -> Transfer:
    name = TO_HOST if _is_host_memory(dst) else TO_DEVICE if _is_host_memory(src) else ON_DEVICE
    return name, min(dst.size, src.size) if byte_count is None else byte_count


def _svm_fill(dst: Any, pattern: Any, byte_count: int | None = None, wait_for: Any = None) -> Transfer:
    return FILL, dst.size if byte_count is None else byte_count


def _unknown_amount(name: str, *_: Any, **__: Any) -> Transfer:
    return name, 0


def _volume(region: Any) -> int:
    return math.prod(map(int, region))


def _image_bytes(image: Any, region: Any) -> int:
    return _volume(region) * int(image.get_image_info(cl.image_info.ELEMENT_SIZE))


def _is_host_memory(pointer: Any) -> bool:
    """pyopencl wraps an ordinary array in SVM too, so this asks who owns the memory."""
    owner = pointer.mem if isinstance(pointer, cl.SVM) else pointer
    while isinstance(owner, np.ndarray):
        owner = owner.base
    return not isinstance(owner, cl.SVMPointer)


DESCRIBERS: dict[str, Callable[..., Transfer]] = {
    "_enqueue_write_buffer": functools.partial(_host_buffer, TO_DEVICE),
    "_enqueue_read_buffer": functools.partial(_host_buffer, TO_HOST),
    "_enqueue_copy_buffer": _buffer_copy,
    "_enqueue_fill_buffer": _buffer_fill,
    "_enqueue_write_buffer_rect": functools.partial(_host_rectangle, TO_DEVICE),
    "_enqueue_read_buffer_rect": functools.partial(_host_rectangle, TO_HOST),
    "_enqueue_copy_buffer_rect": _rectangle_copy,
    "_enqueue_write_image": functools.partial(_host_image, TO_DEVICE),
    "_enqueue_read_image": functools.partial(_host_image, TO_HOST),
    "_enqueue_copy_image": _image_copy,
    "_enqueue_copy_image_to_buffer": _image_to_buffer,
    "_enqueue_copy_buffer_to_image": _buffer_to_image,
    "enqueue_fill_image": _image_fill,
    "_enqueue_svm_memcpy": _svm_copy,
    "_enqueue_svm_memfill": _svm_fill,
    "enqueue_map_buffer": functools.partial(_unknown_amount, MAP),
    "enqueue_map_image": functools.partial(_unknown_amount, MAP),
    "_enqueue_svm_map": functools.partial(_unknown_amount, MAP),
    "_enqueue_svm_unmap": functools.partial(_unknown_amount, MAP),
    "enqueue_migrate_mem_objects": functools.partial(_unknown_amount, MIGRATE),
    "_enqueue_svm_migrate_mem": functools.partial(_unknown_amount, MIGRATE),
}

# Where `is_blocking` comes after the queue, in the functions that have it. Its default is True.
BLOCKING_AT = {
    "_enqueue_write_buffer": 4,
    "_enqueue_read_buffer": 4,
    "_enqueue_write_buffer_rect": 8,
    "_enqueue_read_buffer_rect": 8,
    "_enqueue_write_image": 7,
    "_enqueue_read_image": 7,
    "_enqueue_svm_memcpy": 0,
    "enqueue_map_buffer": 8,
    "enqueue_map_image": 9,
    "_enqueue_svm_map": 0,
}
