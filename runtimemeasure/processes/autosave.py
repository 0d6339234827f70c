"""Each process saves its own report when it ends, with no communication."""

from __future__ import annotations

import contextlib
import json
import os
import sys
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import TYPE_CHECKING, NamedTuple

from runtimemeasure.backends.waiting import DEFAULT_TIMEOUT_S
from runtimemeasure.errors import TimerError, without_warnings
from runtimemeasure.escaping import printable
from runtimemeasure.processes import identity

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager

OUTPUT_VARIABLE = "RUNTIMEMEASURE_OUTPUT"
# What a process that saves tells its descendants: a _Parent, as JSON.
_PARENT = "RUNTIMEMEASURE_PARENT"
_TIMEOUT_WHEN_TERMINATED_S = 1.0


class _Parent(NamedTuple):
    pid: int
    rank: int | None
    output_variable: str
    paths: list[str]


class _Output(NamedTuple):
    manager: RuntimeMeasurementsManager
    stem: str
    suffix: str
    # An exported variable also reaches the programs that only read the file.
    from_environment: bool


_outputs: dict[str, _Output] = {}


def save_at_exit(manager: RuntimeMeasurementsManager, paths: Iterable[str | os.PathLike[str]]) -> None:
    """Enable `manager`, and have this process and each of its children save its own copy of each file."""
    _add_outputs(manager, paths, from_environment=False)


def save_nothing() -> None:
    """For a command that only reads reports, and may have inherited the variable."""
    _outputs.clear()


def follow_environment(manager: RuntimeMeasurementsManager) -> None:
    """Save the files that RUNTIMEMEASURE_OUTPUT, or a parent process, asks for."""
    variable = os.environ.get(OUTPUT_VARIABLE, "")
    paths = [variable] if variable else []
    with _failing_in_one_line(f"{OUTPUT_VARIABLE} is ignored. "):
        parent = _Parent(*json.loads(os.environ[_PARENT])) if _PARENT in os.environ else None
        # A process that was given a file of its own is no one's child.
        if parent and parent.output_variable == variable:
            paths = parent.paths
            is_new_rank = parent.rank is None and identity.visible_rank() is not None
            if parent.pid != os.getpid() and not is_new_rank:
                identity.become_child(parent.rank)
        if paths:
            _add_outputs(manager, paths, from_environment=True)


def _add_outputs(
    manager: RuntimeMeasurementsManager, paths: Iterable[str | os.PathLike[str]], from_environment: bool
) -> None:
    from runtimemeasure.formats.files import split_suffix

    added = {}
    for path in paths:
        _, suffix = split_suffix(path)
        absolute = str(Path(path).expanduser().absolute())
        added[absolute] = _Output(manager, absolute.removesuffix(suffix), suffix, from_environment)
    if any(output.suffix.lower() == ".trace.json" for output in added.values()):
        manager.configure(timeline=True)
    manager.enable()
    if not added:
        return
    if not _outputs:
        from runtimemeasure.processes.ending import call_at_end

        call_at_end(_save_all)
    _outputs.update(added)
    # A child gives no pid, so that it is still a child after an exec.
    pid = 0 if identity.is_child() else os.getpid()
    parent = _Parent(pid, identity.visible_rank(), os.environ.get(OUTPUT_VARIABLE, ""), list(_outputs))
    os.environ[_PARENT] = json.dumps(parent)


def _save_all(terminated: bool) -> None:
    timeout = _TIMEOUT_WHEN_TERMINATED_S if terminated else DEFAULT_TIMEOUT_S
    for manager in dict.fromkeys(output.manager for output in _outputs.values()):
        with _failing_in_one_line("Nothing was saved. "):
            with without_warnings():
                report = manager.report(timeout=timeout)
            is_empty = not report and not report.steps_seen
            if is_empty and identity.is_child():
                continue
            for output in [output for output in _outputs.values() if output.manager is manager]:
                with _failing_in_one_line():
                    path = _own_path(output)
                    if is_empty and output.from_environment and report.rank is None and os.path.exists(path):
                        raise TimerError(f"Nothing was recorded, so {path!r} is left as it was.")
                    report.save(path)


def _own_path(output: _Output) -> str:
    """A name that no other process of the job uses. Process ids repeat between machines."""
    stem, rank = output.stem, identity.visible_rank()
    if rank is not None and "{rank}" not in stem:
        stem += ".rank{rank}"
    if identity.is_child() and "{pid}" not in stem:
        stem += ".pid{pid}"
    return stem.replace("{rank}", str(rank or 0)).replace("{pid}", str(os.getpid())) + output.suffix


@contextlib.contextmanager
def _failing_in_one_line(consequence: str = "") -> Iterator[None]:
    """Neither an import nor an exit may fail for the sake of a report."""
    try:
        yield
    except Exception as error:
        cause = str(error) if isinstance(error, TimerError) else repr(error)
        with contextlib.suppress(AttributeError, OSError, ValueError):  # Standard error may be gone.
            sys.stderr.write(f"runtimemeasure: {consequence}{printable(cause)}\n")
            sys.stderr.flush()
