import os
import sysconfig

import pytest
from opencl_devices import DEVICES, PROFILING, cl
from rigs import CudaRig, HostRig, OpenCLRig, enabled_manager

from runtimemeasure import native

pytest.register_assert_rewrite("figures", "model")

if sysconfig.get_config_var("Py_GIL_DISABLED"):
    # Importing pyopencl or gevent warns of this, and tests check that their programs print no warning.
    os.environ.setdefault("PYTHONWARNINGS", "ignore:The global interpreter lock (GIL) has been enabled")


@pytest.fixture
def manager():
    return enabled_manager()


class FakeClock:
    """Stands in for the host's clock. Request it before `manager`, whose wall clock starts at enable()."""

    def __init__(self):
        self.now_ms = 0.0

    def __call__(self):
        return 64 + self.now_ms / 1e3

    def advance(self, ms):
        self.now_ms += ms


@pytest.fixture
def clock():
    native.use_clock(fake := FakeClock())
    yield fake
    native.use_clock(None)


@pytest.fixture(params=list(DEVICES) or [None])
def cl_device(request):
    """Each OpenCL device whose timer works."""
    if request.param is None:
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no OpenCL device")
    return DEVICES[request.param]


@pytest.fixture
def queue(cl_device):
    return cl.CommandQueue(cl.Context([cl_device]), properties=PROFILING)


def _rig(name):
    return HostRig() if name == "host" else CudaRig() if name == "cuda" else OpenCLRig(DEVICES[name])


@pytest.fixture(params=["host", "cuda", *DEVICES])
def rig(request):
    """Every backend, and every OpenCL driver."""
    return _rig(request.param)


@pytest.fixture(params=["cuda", *DEVICES])
def device(request):
    return _rig(request.param)


@pytest.fixture
def opencl(cl_device):
    return OpenCLRig(cl_device)
