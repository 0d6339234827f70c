"""Which process this is."""

from __future__ import annotations

import os

# The innermost launcher first: torchrun may itself run under mpiexec or srun.
_RANK_VARIABLES = ("RANK", "OMPI_COMM_WORLD_RANK", "PMI_RANK", "PMIX_RANK", "SLURM_PROCID")


def rank() -> int | None:
    """The rank that a launcher gave this process."""
    values = (os.environ.get(name, "") for name in _RANK_VARIABLES)
    return next((int(value) for value in values if value.isdecimal()), None)
