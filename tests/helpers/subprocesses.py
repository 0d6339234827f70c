import os
import subprocess
import sys
import textwrap
from pathlib import Path

HELPERS = Path(__file__).parent
ROOT = HELPERS.parents[1]


def run_python(code, **environment):
    """Run code in a fresh interpreter that can import the tests' helpers."""
    path = os.pathsep.join([str(HELPERS), str(ROOT), os.environ.get("PYTHONPATH", "")])
    return subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)],
        env=os.environ | {"PYTHONPATH": path} | environment,
        capture_output=True,
        text=True,
        timeout=150,
    )
