"""The OpenCL devices at hand, one per driver."""

import re
import warnings

from runtimemeasure import cpu_driver

cpu_driver.expose()

with warnings.catch_warnings():
    # On free-threaded Python, pyopencl turns the GIL on, unless PYTHON_GIL=0.
    warnings.filterwarnings("ignore", "The global interpreter lock", RuntimeWarning)
    import pyopencl as cl

PROFILING = cl.command_queue_properties.PROFILING_ENABLE


def _devices():
    try:
        platforms = cl.get_platforms()
    except cl.LogicError:
        return {}
    return {re.sub(r"\W+", "_", p.name): device for p in platforms for device in p.get_devices()[:1]}


ALL_DEVICES = _devices()
DEVICES = {name: device for name, device in ALL_DEVICES.items() if device.profiling_timer_resolution}
