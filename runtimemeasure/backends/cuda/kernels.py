"""Loading and launching the kernels of stamp.ptx."""

from __future__ import annotations

import ctypes
import string
from importlib import resources
from typing import Any

from runtimemeasure.backends.cuda.driver import call, make

CAPACITY = 1 << 20
KINDS = 1 << 17
SLOTS = 1 << 16
_ONE_THREAD = 1, 1, 1, 1, 1, 1, 0


def load() -> dict[str, int]:
    """Each kernel by name, in the current context."""
    sizes = {"CAPACITY_BITS": CAPACITY.bit_length() - 1, "LAST_ROW": CAPACITY - 1, "SLOT_WORDS": 2 * SLOTS}
    template = string.Template(resources.files(__package__).joinpath("stamp.ptx").read_text())
    module = make("cuModuleLoadData", template.substitute(sizes, KINDS=KINDS).encode())
    return {
        name: make("cuModuleGetFunction", module, name.encode()) for name in ("stamp", "read_clock", "spin")
    }


def pack(*values: int) -> Any:
    """Arguments as the driver takes them: an array of their addresses. They follow it in the same memory."""
    count = len(values)
    words = (ctypes.c_uint64 * (2 * count))()
    first = ctypes.addressof(words) + 8 * count
    words[:] = [*range(first, first + 8 * count, 8), *values]
    return words


def launch(kernel: int, stream: int, arguments: Any) -> None:
    call("cuLaunchKernel", kernel, *_ONE_THREAD, stream, arguments, 0)
