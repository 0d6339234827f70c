"""Reports to and from files, in the format that the suffix names."""

from __future__ import annotations

import os
import shutil
from collections.abc import Iterator
from contextlib import contextmanager
from importlib import import_module
from pathlib import Path
from typing import TextIO

from runtimemeasure.errors import TimerError
from runtimemeasure.results.report import ReportData

# The module that writes each suffix, imported only to save. The first match wins.
_WRITERS = {".trace.json": "trace", ".json": "json", ".csv": "csv", ".html": "html", ".txt": "text"}


def split_suffix(path: str | os.PathLike[str]) -> tuple[str, str]:
    """Split "out.trace.json" into "out" and ".trace.json". A suffix that cannot be saved is an error."""
    name = os.fspath(path)
    with _naming_the_file("save", name):
        if not (suffix := _known_suffix(name)):
            raise TimerError(f"its name must end in one of {', '.join(_WRITERS)}.")
    return name[: -len(suffix)], name[-len(suffix) :]


def check_can_save(path: str | os.PathLike[str]) -> None:
    """Fail now where a save would, as far as can be told without writing."""
    split_suffix(path)
    with _naming_the_file("save", path):
        target = Path(path).absolute()
        folder = next(parent for parent in target.parents if parent.exists())
        if target.is_dir():
            raise TimerError("it is a folder.")
        if not (folder.is_dir() and os.access(folder, os.W_OK)):
            raise TimerError(f"{str(folder)!r} is not a folder that can be written to.")


def save(report: ReportData, path: str | os.PathLike[str]) -> None:
    """Write the report whole, or leave whatever was at `path` as it was."""
    _, suffix = split_suffix(path)
    with _naming_the_file("save", path):
        writer = import_module(f"runtimemeasure.formats.{_WRITERS[suffix.lower()]}")
        with _replacing(Path(os.path.realpath(path))) as file:
            writer.write(report, file)


def load(path: str | os.PathLike[str]) -> ReportData:
    """Read a report that was saved as `.json`."""
    from runtimemeasure.formats import json

    with _naming_the_file("load", path):
        if (suffix := _known_suffix(os.fspath(path))) not in (".json", None):
            raise TimerError(f"a {suffix} file does not hold a whole report. Save the report as .json.")
        json.check_size(os.path.getsize(path))
        return json.parse(Path(path).read_bytes())


def _known_suffix(name: str) -> str | None:
    return next((suffix for suffix in _WRITERS if name.lower().endswith(suffix)), None)


@contextmanager
def _naming_the_file(action: str, path: str | os.PathLike[str]) -> Iterator[None]:
    try:
        yield
    except (TimerError, OSError, ValueError) as error:
        cause = f"{error.strerror}." if isinstance(error, OSError) and error.strerror else error
        raise TimerError(f"Cannot {action} {os.fspath(path)!r}: {cause}") from error


@contextmanager
def _replacing(target: Path) -> Iterator[TextIO]:
    """A new file that takes the place, and the permissions, of `target` once it is complete."""
    if not target.parent.exists():
        target.parent.mkdir(parents=True, exist_ok=True)
    if (existed := target.exists()) and not target.is_file():
        raise TimerError("it is a folder or a device, not a file.")
    # Not from tempfile, whose files only their owner can read.
    draft = target.with_name(f".runtimemeasure-{os.urandom(8).hex()}.tmp")
    try:
        with draft.open("x", encoding="utf-8", errors="backslashreplace", newline="") as file:
            if existed:
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    finally:
        draft.unlink(missing_ok=True)
