"""Telling OpenCL kernels and programs apart, alike with a cold cache and a warm one."""

from __future__ import annotations

import re
from collections.abc import Hashable
from typing import Any

import pyopencl as cl

# pyopencl adds this to a source that it did not find in its own cache.
_CACHE_BUSTER = re.compile(r"\s*__constant int pyopencl_defeat_cache_\w+ = 0;\s*$")
_IDENTITY = "_runtimemeasure_identity"


def identity_of(kernel: Any) -> Hashable:
    """Equal for kernels of one name that were built from the same source with the same options.

    Ask early: Intel's CPU runtime forgets a kernel's program once its last other handle is freed.
    """
    if _IDENTITY not in vars(kernel):
        vars(kernel)[_IDENTITY] = hash(_origin_of(kernel))
    identity: int = vars(kernel)[_IDENTITY]
    return identity


def _origin_of(kernel: Any) -> Hashable:
    try:
        source = kernel._source
    except (AttributeError, TypeError):  # It came from `all_kernels`, or from a binary.
        source = None
    try:
        program = kernel.get_info(cl.kernel_info.PROGRAM)
        devices = program.get_info(cl.program_info.DEVICES)
        options = [program.get_build_info(device, cl.program_build_info.OPTIONS) for device in devices]
        source = source or _CACHE_BUSTER.sub("", _source_of(program))
        return source or tuple(program.get_info(cl.program_info.BINARIES)), frozenset(options)
    except cl.Error:
        return hash(source or kernel.int_ptr)


def _source_of(program: Any) -> str:
    try:
        return program.get_info(cl.program_info.SOURCE) or ""
    except cl.Error:  # Some drivers refuse, for a program that was made from a binary.
        return ""


def title_of(program: Any) -> str:
    """Its first kernel in the alphabet, since drivers list them in different orders."""
    try:
        return min(filter(None, program.get_info(cl.program_info.KERNEL_NAMES).split(";")), default="program")
    except (cl.Error, AttributeError):  # It is not linked yet, or the driver is older than OpenCL 1.2.
        return "program"
