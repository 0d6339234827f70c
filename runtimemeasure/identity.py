"""Which process this is: a rank, a child, or neither; and whether it has workers of its own."""

from __future__ import annotations

import os
import sys
from typing import Any

OUTPUT_VARIABLE = "RUNTIMEMEASURE_OUTPUT"
# Set by a process that saves, for its descendants.
PARENT_VARIABLE = "RUNTIMEMEASURE_PARENT"

# Each launcher's variables for the rank and the number of ranks.
# The innermost launcher comes first, since torchrun may itself run under mpiexec or srun.
_LAUNCHERS = {
    "RANK": "WORLD_SIZE",
    "OMPI_COMM_WORLD_RANK": "OMPI_COMM_WORLD_SIZE",
    "PMI_RANK": "PMI_SIZE",
    "PMIX_RANK": "PMIX_SIZE",
    "SLURM_PROCID": "SLURM_STEP_NUM_TASKS",
}
# From here on, Slurm's step numbers stand for a batch script, salloc's shell and the like.
_FIRST_SPECIAL_STEP = 0xFFFFFFF0


def rank() -> int | None:
    """This process's own rank. A child inherits its parent's variables, but is not that rank."""
    visible = visible_rank()
    return None if _is_spawned_by_mpi() or (visible == _inherited_rank and is_child()) else visible


def visible_rank() -> int | None:
    """The rank of this process, or of the one that it descends from."""
    if given := [variable for variable in _LAUNCHERS if _gives_a_rank(variable)]:
        # A world of one, which container images often set, tells no two processes apart.
        among_many = [variable for variable in given if os.environ.get(_LAUNCHERS[variable]) != "1"]
        return int(os.environ[(among_many or given)[0]])
    distributed = torch_distributed()
    return distributed.get_rank() if distributed else None


def _gives_a_rank(variable: str) -> bool:
    if not os.environ.get(variable, "").isdecimal():
        return False
    if variable == "SLURM_PROCID":
        step = os.environ.get("SLURM_STEP_ID", "")
        return step.isdecimal() and int(step) < _FIRST_SPECIAL_STEP
    return variable != "RANK" or "WORLD_SIZE" in os.environ


def _is_spawned_by_mpi() -> bool:
    """Such a worker's rank is in a world of its own, and repeats one of its parents'."""
    return os.environ.get("PMI_SPAWNED") == "1" or "OMPI_PARENT_PORT" in os.environ


def torch_distributed() -> Any:
    """The torch.distributed module, if the program has initialised it."""
    distributed = sys.modules.get("torch.distributed")
    return distributed if getattr(distributed, "is_initialized", bool)() else None


def is_child() -> bool:
    if _known_child or (process := _multiprocessing()) is None:
        return _known_child
    # A spawned worker imports its modules before it learns of its parent.
    return process.parent_process() is not None or hasattr(process.current_process(), "_inheriting")


def _multiprocessing() -> Any:
    """Its process module, once that is whole: another thread may be importing it."""
    process = sys.modules.get("multiprocessing.process")
    return None if getattr(getattr(process, "__spec__", None), "_initializing", False) else process


def become_child(parent_rank: int | None) -> None:
    global _known_child, _inherited_rank
    _known_child, _inherited_rank = True, parent_rank


def has_output() -> bool:
    """Whether the processes that this one starts are told to save."""
    return bool(os.environ.get(OUTPUT_VARIABLE) or os.environ.get(PARENT_VARIABLE))


def has_unsaved_workers() -> bool:
    """Whether this process has forked, or made multiprocessing workers, and their runs go to no file."""
    return (_has_forked or _process_counter() not in (_NO_PROCESSES, _inherited_counter)) and not has_output()


def _process_counter() -> str:
    """multiprocessing numbers the processes that it makes. Asking the counter itself would use a number."""
    counter = getattr(_multiprocessing(), "_process_counter", None)
    return _NO_PROCESSES if counter is None else repr(counter)


def _after_fork_in_parent() -> None:
    global _has_forked
    # subprocess runs the fork hooks for a preexec_fn, but starts another program.
    caller = sys._getframe().f_back
    _has_forked |= caller is None or caller.f_globals.get("__name__") != "subprocess"


def _after_fork_in_child() -> None:
    global _has_forked, _inherited_counter
    _has_forked, _inherited_counter = False, _process_counter()
    become_child(visible_rank())


_NO_PROCESSES = _inherited_counter = "count(1)"
_has_forked = False
_known_child = _is_spawned_by_mpi()
_inherited_rank = visible_rank()

if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_parent=_after_fork_in_parent, after_in_child=_after_fork_in_child)
