"""Tables for a terminal or a log. The columns are laid out here, as Rich's own tables are too slow."""

from __future__ import annotations

import sys
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import TextIO

from rich.cells import cell_len, chop_cells
from rich.style import Style

from runtimemeasure.escaping import printable
from runtimemeasure.formats.sections import describe, describe_name
from runtimemeasure.formats.tables import ESSENTIAL, Column, Document, Label, Table
from runtimemeasure.formats.views import View
from runtimemeasure.results.report import ReportData

PLAIN_WIDTH = 80
GAP = "  "
INDENT = "  "
# Below this depth a row states its depth instead of moving further right.
DEEPEST_INDENT = 8
# A name that wants more of the width than this gets a line of its own, rather than pushing columns out.
NAME_FRACTION = 0.35

_BOLD = Style(bold=True)
_DIM = Style(dim=True)


def render(report: ReportData, width: int = PLAIN_WIDTH, view: View | None = None) -> str:
    return _Layout(width).render(describe(report, view))


def write(report: ReportData, file: TextIO) -> None:
    file.write(render(report) + "\n")


def print_report(
    report: ReportData,
    file: TextIO | None = None,
    *,
    sort: str | None = None,
    top: int | None = None,
    flat: bool = False,
    width: int | None = None,
) -> None:
    print_document(describe(report, View(sort, top, flat)), file, width)


def print_measurement(report: ReportData, name: str, file: TextIO | None = None) -> None:
    print_document(describe_name(report, name), file)


def print_document(document: Document, file: TextIO | None = None, width: int | None = None) -> None:
    # Like the built-in print, this accepts a bare writer, and a program with no standard output.
    file = sys.stdout if file is None else file
    if file is None:
        return
    encoding = getattr(file, "encoding", None) or "utf-8"
    layout = _Layout(width or PLAIN_WIDTH, encoding)
    if hasattr(file, "isatty") and file.isatty():
        from rich.console import Console  # Slow to import, and a log does not need it.

        console = Console(file=file, width=width)
        layout = _Layout(console.width, encoding, bool(console.color_system) and not console.legacy_windows)
    # One write, so that the tables of several ranks do not interleave.
    file.write(layout.render(document) + "\n")
    if hasattr(file, "flush"):
        file.flush()


@dataclass(frozen=True)
class _Layout:
    width: int
    encoding: str = "utf-8"
    styled: bool = False

    def render(self, document: Document) -> str:
        heading = [self._style(self._escape(document.heading), _BOLD)] if document.heading else []
        if document.summary:
            heading += _wrap(self._escape(document.summary), self.width)
        for finding in document.findings:
            heading += self._item("- ", finding.text)
        facts = list(self._facts(document.facts))
        head = [heading, facts] if document.summary or document.findings else [heading + facts]
        blocks = [*head, *map(self._table, document.tables)]
        return "\n\n".join("\n".join(lines) for lines in blocks if lines)

    def _facts(self, facts: Sequence[tuple[str, str]]) -> Iterator[str]:
        keys = [self._escape(key) for key, _ in facts]
        key_width = self._name_width(keys, self.width)
        for key, (_, value) in zip(keys, facts, strict=True):
            for line in _wrap(self._escape(value), self.width - key_width - len(GAP)):
                yield from self._row(key, key_width, GAP + line)
                key = ""

    def _table(self, table: Table) -> list[str]:
        names = [self._escape(table.title), *map(self._label, table.labels)]
        columns = [(column.priority, self._cells(column)) for column in table.columns]
        essential_width = sum(cell_len(cells[0]) for priority, cells in columns if priority == ESSENTIAL)
        name_width = self._name_width(names, self.width - essential_width)
        while (width := name_width + sum(cell_len(cells[0]) for _, cells in columns)) > self.width:
            least_needed = max(columns, key=lambda column: column[0])
            if least_needed[0] == ESSENTIAL:
                break
            columns.remove(least_needed)
        titles, *rows = map("".join, zip(*(cells for _, cells in columns), strict=True))
        lines = [self._style(line, _BOLD) for line in self._row(names[0], name_width, titles)]
        lines.append(self._style("-" * width, _DIM))
        for name, row in zip(names[1:], rows, strict=True):
            lines += self._row(name, name_width, row)
        for note in table.notes:
            lines += self._item("* ", note)
        return lines

    def _item(self, bullet: str, text: str) -> list[str]:
        first, *rest = _wrap(self._escape(text), self.width - len(INDENT))
        return [bullet + first, *(INDENT + line for line in rest)]

    def _name_width(self, names: list[str], room: int) -> int:
        limit = min(room, self.width * NAME_FRACTION)
        return max((width for width in map(cell_len, names) if width <= limit), default=0)

    def _row(self, name: str, name_width: int, rest: str) -> list[str]:
        if (padding := name_width - cell_len(name)) >= 0:
            return [(name + " " * padding + rest).rstrip()]
        return [*_chop(name, self.width), (" " * name_width + rest).rstrip()]

    def _label(self, label: Label) -> str:
        depth = f"[{label.depth}] " if label.depth > DEEPEST_INDENT else ""
        return INDENT * min(label.depth, DEEPEST_INDENT) + depth + self._escape(label.text)

    def _cells(self, column: Column) -> list[str]:
        """The title and the cells, all of one width."""
        cells = [self._escape(cell) for cell in (column.title, *column.cells)]
        widths = list(map(cell_len, cells))
        widest = max(widths)
        padded = zip(cells, [" " * (widest - width) for width in widths], strict=True)
        return [GAP + (cell + pad if column.values is None else pad + cell) for cell, pad in padded]

    def _escape(self, text: str) -> str:
        """Done before anything is measured, since an escape is wider than what it stands for."""
        return printable(text).encode(self.encoding, "backslashreplace").decode(self.encoding)

    def _style(self, line: str, style: Style) -> str:
        return style.render(line) if self.styled else line


def _wrap(text: str, width: int) -> list[str]:
    """Like `textwrap.wrap`, which takes every character for one cell wide."""
    lines: list[str] = []
    for word in text.split(" "):
        if lines and cell_len(longer := f"{lines[-1]} {word}") <= width:
            lines[-1] = longer
        else:
            lines += _chop(word, width)
    return lines


def _chop(text: str, width: int) -> list[str]:
    return chop_cells(text, max(width, 2)) or [""]  # A wide character takes two cells.
