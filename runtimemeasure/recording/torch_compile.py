"""Keeping torch.compile out of the timers, so that each timer call is a graph break and runs as written."""

from __future__ import annotations

import contextlib
import functools
import sys

from runtimemeasure.importing import when_imported


@functools.cache
def keep_out() -> None:
    """Called at the first enable(). Until then, timers compile to nothing and break no graph."""
    when_imported("torch._dynamo", _skip_this_package)


def _skip_this_package() -> None:
    # The public torch.compiler.disable wraps single functions, which would slow every timer call.
    with contextlib.suppress(AttributeError, KeyError):  # A PyTorch that lacks it must still import.
        sys.modules["torch._dynamo.trace_rules"].add("runtimemeasure")
