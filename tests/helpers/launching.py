"""Real programs, alone and under real launchers."""

import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

PYTHON = [sys.executable]
_CLEARED = ("RUNTIMEMEASURE", "RANK", "WORLD_SIZE", "SLURM_", "PMI_", "PMIX_")
# Open MPI refuses root, and more ranks than cores, unless told otherwise.
_SETTINGS = {
    "OMPI_ALLOW_RUN_AS_ROOT": "1",
    "OMPI_ALLOW_RUN_AS_ROOT_CONFIRM": "1",
    "OMPI_MCA_rmaps_base_oversubscribe": "1",
    "PRTE_MCA_rmaps_default_mapping_policy": ":oversubscribe",
    "GLOO_SOCKET_IFNAME": socket.if_indextoname(1),
    "PYTHONPATH": os.pathsep.join([str(Path(__file__).parents[2]), os.environ.get("PYTHONPATH", "")]),
}


def mpiexec(ranks):
    program = shutil.which("mpiexec", path=os.path.dirname(sys.executable)) or shutil.which("mpiexec")
    if not program or not importlib.util.find_spec("mpi4py"):
        (pytest.fail if os.environ.get("CI") else pytest.skip)("no mpiexec or no mpi4py")
    return [program, "-n", str(ranks), *PYTHON]


def torchrun(ranks):
    if not importlib.util.find_spec("torch"):
        (pytest.fail if os.environ.get("RUNTIMEMEASURE_TEST_TORCH") else pytest.skip)("no PyTorch")
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = [
            "--master-addr=127.0.0.1",
            "--local-addr=127.0.0.1",
            f"--master-port={free.getsockname()[1]}",
        ]
    return [*PYTHON, "-m", "torch.distributed.run", f"--nproc-per-node={ranks}", *address]


def launch(command, folder, status=0, **variables):
    """Run a command in `folder`, and check its exit status unless that is None."""
    inherited = {name: value for name, value in os.environ.items() if not name.startswith(_CLEARED)}
    done = subprocess.run(
        command,
        cwd=folder,
        env=inherited | _SETTINGS | variables,
        stdin=subprocess.DEVNULL,
        capture_output=True,
        text=True,
        timeout=120,
    )
    assert status in (None, done.returncode), done.stdout + done.stderr
    return done


def run_program(source, folder, launcher=PYTHON, status=0, **variables):
    (folder / "program.py").write_text("from runtimemeasure import manager\n" + textwrap.dedent(source))
    return launch([*launcher, "program.py"], folder, status, **variables)
