"""What a report says about where it was measured."""

from __future__ import annotations

import datetime
import functools
import platform
import re
import sys
from pathlib import Path
from typing import Any

from runtimemeasure import native, version
from runtimemeasure.backends.clock import devices_seen

_PACKAGES = ("numpy", "pyopencl", "cupy", "torch", "mpi4py")


@functools.cache
def _cpu() -> str:
    # On Linux, platform.processor() gives the architecture at best.
    cpuinfo = Path("/proc/cpuinfo")
    model = cpuinfo.exists() and re.search(r"^model name\s*: (.+)$", cpuinfo.read_text(), re.MULTILINE)
    return model[1] if model else platform.processor() or platform.machine()


def describe() -> dict[str, Any]:
    loaded = {name: getattr(sys.modules.get(name), "__version__", None) for name in _PACKAGES}
    return {
        "date": datetime.datetime.now().astimezone().isoformat(timespec="seconds"),
        "os": f"{platform.system()} {platform.release()} {platform.machine()}",
        "cpu": _cpu(),
        "hostname": platform.node(),
        "devices": list(devices_seen),
        "drivers": list(dict.fromkeys(list(devices_seen.values()))),
        "versions": {
            "runtimemeasure": version.VERSION,
            "runtimemeasure build": native.BUILD,
            "python": platform.python_version(),
            **{name: str(number) for name, number in loaded.items() if number},
        },
    }
