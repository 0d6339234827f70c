"""The wall time that measuring adds, beside other methods: python -m benchmarks [GROUP...]"""

import argparse
import importlib
import importlib.util
import json
import platform
from pathlib import Path

from benchmarks import harness
from runtimemeasure import native
from runtimemeasure.recording import machine

# Each group, and the package that it needs.
GROUPS = {
    "host": "codetiming",
    "uncompiled": "codetiming",
    "opencl": "pyopencl",
    "cuda": "cupy",
    "pytorch": "cupy",
    "reading": "numpy",
    "memory": "pyopencl",
    "wide": "pyopencl",
    "merging": "numpy",
    "gate": "pyopencl",
    "findings": "numpy",
    "live": "prometheus_client",
    "watch": "transformers",
    "kernels": "triton",
}

parser = argparse.ArgumentParser(prog="python -m benchmarks", description=__doc__)
parser.add_argument("groups", nargs="*", metavar="GROUP", help=f"{', '.join(GROUPS)}; all by default")
parser.add_argument("--json", type=Path, help="also save the comparisons, for benchmarks.chart")
options = parser.parse_args()
if unknown := set(options.groups) - GROUPS.keys():
    parser.error(f"no such group: {', '.join(unknown)}")

print(f"{machine.describe()['cpu']}, Python {platform.python_version()}, {native.BUILD}")
for group in options.groups or GROUPS:
    if importlib.util.find_spec(GROUPS[group]):
        importlib.import_module(f"benchmarks.{group}").main()
    else:
        print(f"\nLeaving out {group}, which needs {GROUPS[group]}.")
if options.json:
    options.json.write_text(json.dumps(harness.comparisons, indent=1))
