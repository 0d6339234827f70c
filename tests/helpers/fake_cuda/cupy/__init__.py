"""The part of CuPy that the tests use, on the simulation in fake_gpu.py."""

import fake_driver  # noqa: F401
import fake_gpu

from cupy import cuda

__version__ = "fake"


class RawModule:
    def __init__(self, code):
        self._kernels = fake_gpu.Kernels()

    def get_function(self, name):
        return _Kernel(getattr(self._kernels, name))


class _Kernel:
    def __init__(self, function):
        self.ptr = function

    def __call__(self, grid, block, args):
        fake_gpu.bind()
        fake_gpu.launch(self.ptr, cuda.get_current_stream().ptr, args)
