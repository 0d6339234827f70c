"""Every rank's report, merged on one of them, in a single collective."""

from __future__ import annotations

import sys
from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import Any, NamedTuple

from runtimemeasure.checks import checked_count
from runtimemeasure.errors import TimerError, warn
from runtimemeasure.identity import torch_distributed
from runtimemeasure.report import Report
from runtimemeasure.results import thinning

# A rank's report, or why it has none.
Part = Report | str


class _Group(NamedTuple):
    size: int
    rank: int
    # Takes this rank's part and the root; gives the root all the parts, in order of rank.
    gather: Callable[[Part, int], list[Part] | None]


def gather(make_report: Callable[[], Report], group: object, root: int) -> Report | None:
    """The merged report on `root`, and None elsewhere. Ranks are numbered as `group` numbers them."""
    root = checked_count(root, "root", least=0)
    # Never imported here: importing mpi4py.MPI initialises MPI.
    mpi = sys.modules.get("mpi4py.MPI")
    ranks = _largest_world(mpi) if group is None else _given_group(mpi, group)
    if ranks is None and mpi and mpi.Is_finalized():
        warn(
            "MPI is finalised, so gather() gives this process's report alone. Call it before MPI.Finalize()."
        )
        return make_report()
    if root >= (size := ranks.size if ranks else 1):
        raise TimerError(f"root must be a rank of the group, from 0 to {size - 1}; got {root}.")
    if ranks is None:
        return make_report()
    try:
        report = make_report()
    except Exception as error:
        ranks.gather(repr(error), root)  # The others are waiting for this rank.
        raise
    # The root holds all the parts at once, so each is thinned as if those before it were as large.
    is_past_budget = (ranks.rank + 1) * thinning.bulk_of(report) > thinning.BUDGET_BYTES
    parts = ranks.gather(thinning.thinned(report) if is_past_budget else report, root)
    return None if parts is None else _merge(parts)


def _merge(parts: list[Part]) -> Report:
    if failed := [rank for rank, part in enumerate(parts) if isinstance(part, str)]:
        warn(
            f"The gathered report lacks {len(failed):,} of {len(parts):,} ranks. "
            f"Reading rank {failed[0]} raised {parts[failed[0]]}."
        )
    return Report.merge(
        replace(part, rank=rank) for rank, part in enumerate(parts) if isinstance(part, Report)
    )


def _largest_world(mpi: Any) -> _Group | None:
    """Under torchrun, importing mpi4py also makes each process an MPI world of one."""
    worlds = [_mpi_group(mpi, mpi.COMM_WORLD) if mpi else None]
    if distributed := torch_distributed():
        worlds.append(_torch_group(distributed, distributed.group.WORLD))
    return max(filter(None, worlds), key=lambda world: world.size, default=None)


def _given_group(mpi: Any, group: object) -> _Group | None:
    if mpi and isinstance(group, mpi.Comm):
        if not mpi.Is_initialized():
            raise TimerError("MPI is not initialised. Call MPI.Init() before gather().")
        return _mpi_group(mpi, group)
    if (distributed := torch_distributed()) and isinstance(group, distributed.ProcessGroup):
        return _torch_group(distributed, group)
    raise TimerError(
        "group must be an mpi4py communicator, or a live torch.distributed group that holds this process; "
        f"got {group!r:.200}."
    )


def _mpi_group(mpi: Any, comm: Any) -> _Group | None:
    if not mpi.Is_initialized() or mpi.Is_finalized():
        return None
    if comm == mpi.COMM_NULL:
        raise TimerError("The communicator is null or freed. Call gather() only on the ranks that it holds.")
    if comm.Is_inter():
        raise TimerError("An intercommunicator has two ranks of each number. Pass its Merge() to gather().")
    return _Group(comm.Get_size(), comm.Get_rank(), comm.gather)


def _torch_group(distributed: Any, group: object) -> _Group:
    try:
        rank = distributed.get_rank(group)
    except ValueError:
        raise TimerError("The group was destroyed. Call gather() before destroy_process_group().") from None
    return _Group(distributed.get_world_size(group), rank, partial(_torch_gather, distributed, group))


def _torch_gather(distributed: Any, group: object, part: Part, root: int) -> list[Any] | None:
    parts = [None] * distributed.get_world_size(group) if distributed.get_rank(group) == root else None
    distributed.gather_object(part, parts, dst=distributed.get_global_rank(group, root), group=group)
    return parts
