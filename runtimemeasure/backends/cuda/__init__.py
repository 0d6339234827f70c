"""CUDA, through the driver's own library, so that it needs no package and serves them all."""

from runtimemeasure.backends.cuda.clocks import clock_for, is_capturing

__all__ = ["clock_for", "is_capturing"]
