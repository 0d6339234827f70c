"""What a person reads, before it is laid out for a terminal, a notebook or a page.

Text in here is as the user gave it: each layout escapes it in its own way.
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import NamedTuple

from runtimemeasure.results.findings import Finding

# The priority of a column that stays however narrow the terminal is.
ESSENTIAL = 0


class Label(NamedTuple):
    text: str
    depth: int = 0


class Column(NamedTuple):
    title: str
    cells: Sequence[str]
    # What the cells sort by; None for a column of words, which is aligned to the left.
    values: Sequence[float] | None = None
    # Where room is short, the highest number is left out first.
    priority: int = ESSENTIAL


class Table(NamedTuple):
    title: str
    labels: Sequence[Label]
    columns: Sequence[Column]
    notes: Sequence[str] = ()


class Document(NamedTuple):
    heading: str = ""
    facts: Sequence[tuple[str, str]] = ()
    tables: Sequence[Table] = ()
    # The wall time, and how much of it is timed.
    summary: str = ""
    findings: Sequence[Finding] = ()
