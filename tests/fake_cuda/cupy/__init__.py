"""The part of CuPy that the product and its tests use, on the simulation in fake_gpu.py."""

import fake_gpu

from cupy import cuda

__version__ = "fake"


class RawModule:
    def __init__(self, code, options=()):
        sizes = dict(option[2:].removesuffix("ull").split("=") for option in options)
        self._kernels = fake_gpu.Kernels({name: int(value) for name, value in sizes.items()})

    def get_function(self, name):
        return _Kernel(getattr(self._kernels, name))


class _Kernel:
    def __init__(self, function):
        self.kernel, self.ptr = self, function

    def __call__(self, grid, block, args):
        fake_gpu.launch(self.ptr, cuda.get_current_stream().ptr, args)
