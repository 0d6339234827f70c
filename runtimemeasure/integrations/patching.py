"""Putting a wrapper in the place of a library's function, so that the program cannot tell."""

from __future__ import annotations

import ctypes
from contextlib import ExitStack


def replace(owner: object, name: str, wrapper: object, undo: ExitStack) -> None:
    """Set an attribute that a module or class has, until `undo` is closed."""
    original = vars(owner)[name]
    if name == "__init__":
        _stop_bypassing_init(owner, undo)
    undo.callback(setattr, owner, name, original)
    setattr(owner, name, wrapper)


def leave_out_this_frame(error: BaseException) -> None:
    """Take a wrapper out of the traceback of an error that it has caught. A bare `raise` keeps it out."""
    error.__traceback__ = error.__traceback__ and error.__traceback__.tb_next


def _stop_bypassing_init(cls: object, undo: ExitStack) -> None:
    """Clear the vectorcall pointer through which nanobind builds instances without looking up `__init__`.

    The pointer is optional, and CPython then calls the class the ordinary way. No API sets it, and its
    place depends on how nanobind was built, so it is found by its value.
    """
    pointer_of = ctypes.PYFUNCTYPE(ctypes.c_void_p, ctypes.py_object)(
        ("PyVectorcall_Function", ctypes.pythonapi)
    )
    if pointer := pointer_of(cls):
        count = type(cls).__basicsize__ // ctypes.sizeof(ctypes.c_void_p)
        words = (ctypes.c_void_p * count).from_address(id(cls))
        index = list(words).index(pointer)
        undo.callback(words.__setitem__, index, pointer)
        words[index] = None
