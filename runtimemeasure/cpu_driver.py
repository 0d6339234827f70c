"""The OpenCL driver that the `cpu` extra installs, which registers itself nowhere."""

import os
import sys
from pathlib import Path


def expose() -> None:
    """List the driver, if it is installed, after the system's. Call this before pyopencl lists platforms."""
    library = Path(sys.prefix, "lib", "libintelocl.so")
    listed = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
    if library.exists() and str(library) not in listed:
        os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join([*listed, str(library)])
