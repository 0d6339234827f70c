"""Importing the compiled modules only if all of them were built from the source as it is now.

A module is compiled if it has a `.pxd` beside it. They call each other's C functions, so it is all or none.
The build loads this file by its path, so it imports nothing from the package.
"""

from __future__ import annotations

import os
import sys
import zlib
from collections.abc import Sequence
from importlib.machinery import EXTENSION_SUFFIXES, FileFinder, ModuleSpec, SourceFileLoader
from types import ModuleType

PACKAGE = os.path.dirname(__file__)
# Written last by a build. Each line is the checksum and the path of a file that went into it.
STAMP = f"extensions{os.path.splitext(EXTENSION_SUFFIXES[0])[0]}.stamp"


def stamp_line(path: str) -> str:
    with open(os.path.join(PACKAGE, path), "rb") as source:
        return f"{zlib.crc32(source.read()):08x} {path}"


def _are_fresh() -> bool:
    try:
        with open(os.path.join(PACKAGE, STAMP), encoding="utf-8") as stamp:
            return all(line == stamp_line(line[9:]) for line in stamp.read().splitlines())
    except OSError:
        return False


class _SourceFinder:
    """Finds the package's `.py` files, which Python would pass over for an extension."""

    @staticmethod
    def find_spec(
        name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if not (name.startswith("runtimemeasure.") and path):
            return None
        return FileFinder(path[0], (SourceFileLoader, [".py"])).find_spec(name)


if __package__ and (os.environ.get("RUNTIMEMEASURE_UNCOMPILED") == "1" or not _are_fresh()):
    sys.meta_path.insert(0, _SourceFinder)
