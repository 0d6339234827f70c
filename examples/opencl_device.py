"""The OpenCL examples' choice of device."""

import functools

import pyopencl as cl

from runtimemeasure import cpu_driver


@functools.cache  # Also keeps it alive, which a queue does not do on Intel's driver.
def best_context():
    """On a GPU if there is one, else on a system driver, else on the `cpu` extra's."""
    cpu_driver.expose()
    devices = [device for platform in cl.get_platforms() for device in platform.get_devices()]
    if not devices:
        raise SystemExit('No OpenCL device was found. Install a driver, or the "cpu" extra.')

    def preference(device):
        has_timer = device.profiling_timer_resolution > 0
        return has_timer, bool(device.type & cl.device_type.GPU), "Intel" not in device.platform.name

    return cl.Context([max(devices, key=preference)])


def profiling_queue():
    return cl.CommandQueue(best_context(), properties=cl.command_queue_properties.PROFILING_ENABLE)
