"""Timing every command for the length of a block, and what its events say that should give."""

import contextlib
from unittest import mock

import pytest


@contextlib.contextmanager
def timing_kernels(manager):
    with mock.patch("runtimemeasure.integrations.kernels.CUDA_LIBRARIES", ()):  # The tests import CuPy.
        manager.configure(kernels=True)
    try:
        yield
    finally:
        manager.configure(kernels=False)


def union_ms(events):
    """The time during which at least one of the finished commands ran, by their own stamps."""
    total_ns = reached = 0
    for start, end in sorted((event.profile.start, event.profile.end) for event in events):
        total_ns += max(0, end - max(start, reached))
        reached = max(reached, end)
    return total_ns / 1e6


def busy_as(events):
    """Queues that are read at different times may be placed a little apart, as the clocks drift."""
    return pytest.approx(union_ms(events), rel=0.01, abs=1e-3)
