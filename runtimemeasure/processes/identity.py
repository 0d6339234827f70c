"""Which process this is: a rank, a child of another Python process, or neither."""

from __future__ import annotations

import os
import sys
from typing import Any

# Each launcher's rank variable, and one that shows it is no stray: sbatch sets SLURM_PROCID too.
# The innermost launcher comes first, since torchrun may itself run under mpiexec or srun.
_LAUNCHERS = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_RANK",
    "PMI_RANK": "PMI_RANK",
    "PMIX_RANK": "PMIX_RANK",
    "SLURM_PROCID": "SLURM_STEP_ID",
}


def rank() -> int | None:
    """This process's own rank. A child inherits its parent's variables, but is not that rank."""
    visible = visible_rank()
    return None if visible == _inherited_rank and is_child() else visible


def visible_rank() -> int | None:
    """The rank of this process, or of the one that it descends from."""
    for variable, witness in _LAUNCHERS.items():
        if (value := os.environ.get(variable, "")).isdecimal() and witness in os.environ:
            return int(value)
    distributed = torch_distributed()
    return distributed.get_rank() if distributed else None


def torch_distributed() -> Any:
    """The torch.distributed module, if the program has initialised it."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if getattr(distributed, "is_initialized", bool)() else None


def is_child() -> bool:
    if _known_child or (process := sys.modules.get("multiprocessing.process")) is None:
        return _known_child
    # A spawned worker imports its modules before it learns of its parent.
    return process.parent_process() is not None or hasattr(process.current_process(), "_inheriting")


def become_child(parent_rank: int | None) -> None:
    global _known_child, _inherited_rank
    _known_child, _inherited_rank = True, parent_rank


_known_child = False
_inherited_rank = visible_rank()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=lambda: become_child(visible_rank()))
