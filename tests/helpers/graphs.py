"""Timed CUDA graphs, and how closely their times are known."""

import pytest
from cuda_tools import capture, spin


def about(ms):
    return pytest.approx(ms, abs=0.005 + ms / 100)


def timed_graph(manager, stream, name="kernel", ms=0.02, **keywords):
    with capture(stream) as graph, manager.cuda_timer(name, **keywords):
        spin(ms)
    return graph
