"""The host group again, in the build that an install with no compiler gets."""

import os
import subprocess
import sys


def main():
    print(flush=True)
    command = [sys.executable, "-m", "benchmarks", "host"]
    subprocess.run(command, env=os.environ | {"RUNTIMEMEASURE_UNCOMPILED": "1"}, check=True)
