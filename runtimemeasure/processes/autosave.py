"""Which outputs a process saves, as asked by `run`, the environment or its parent. Nothing communicates."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable
from pathlib import Path
from typing import Any, NamedTuple

from runtimemeasure import identity
from runtimemeasure.complaints import failing_in_one_line
from runtimemeasure.formats.files import split_suffix
from runtimemeasure.identity import OUTPUT_VARIABLE, PARENT_VARIABLE
from runtimemeasure.processes.schedule import cancel, saver_of

# Set by `run`, so that the descendants that save time their kernels too.
KERNELS_VARIABLE = "RUNTIMEMEASURE_KERNELS"


class _Parent(NamedTuple):
    """What a process that saves tells its descendants, as JSON."""

    pid: int
    rank: int | None
    output_variable: str
    paths: list[str]


def save_at_exit(manager: Any, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Enable `manager`, and have this process and each of its children save its own copy of each file."""
    _add_outputs(manager, paths, is_exported=False)


def save_nothing() -> None:
    """For a command that only reads reports, and may have inherited the variable."""
    if identity.has_output():
        cancel()


def follow_environment(manager: Any) -> None:
    """Save the files that RUNTIMEMEASURE_OUTPUT, or a parent process, asks for."""
    variable = os.environ.get(OUTPUT_VARIABLE, "")
    paths = [variable] if variable else []
    with failing_in_one_line(f"{OUTPUT_VARIABLE} is ignored. "):
        parent = _Parent(*json.loads(told)) if (told := os.environ.get(PARENT_VARIABLE)) else None
        # A process that was given a file of its own is no one's child.
        if parent and parent.output_variable == variable:
            paths = parent.paths
            is_new_rank = parent.rank is None and identity.visible_rank() is not None
            if parent.pid != os.getpid() and not is_new_rank:
                identity.become_child(parent.rank)
        if paths:
            _add_outputs(manager, paths, is_exported=True)
            if os.environ.get(KERNELS_VARIABLE) == "1":
                manager.configure(kernels=True)


def _add_outputs(manager: Any, paths: Iterable[str | os.PathLike[str]], is_exported: bool) -> None:
    suffixes = {str(Path(path).expanduser().absolute()): split_suffix(path)[1] for path in paths}
    if ".trace.json" in map(str.lower, suffixes.values()):
        manager.configure(timeline=True)
    manager.enable()
    if not suffixes:
        return
    saver = saver_of(manager)
    for output in suffixes:
        saver.add(output, is_exported)
    # A child gives no pid, so that it is still a child after an exec.
    pid = 0 if identity.is_child() else os.getpid()
    parent = _Parent(pid, identity.visible_rank(), os.environ.get(OUTPUT_VARIABLE, ""), saver.outputs)
    os.environ[PARENT_VARIABLE] = json.dumps(parent)
