"""The tables as a fragment of HTML, which takes its fonts and colours from the notebook."""

from __future__ import annotations

from html import escape

from runtimemeasure.escaping import printable
from runtimemeasure.formats.sections import describe
from runtimemeasure.formats.tables import Column, Table
from runtimemeasure.results.report import ReportData

LEFT = "text-align:left"
RIGHT = "text-align:right;white-space:nowrap"


def render(report: ReportData) -> str:
    document = describe(report)
    parts = [f"<p><b>{_text(document.heading)}</b></p>"] if document.heading else []
    if document.summary:
        parts.append(f"<p>{_text(document.summary)}</p>")
    if document.findings:
        parts += ["<ul>", *(f"<li>{_text(finding.text)}</li>" for finding in document.findings), "</ul>"]
    if document.facts:
        facts = (
            f"<tr>{_cell('th', key, LEFT)}{_cell('td', text, LEFT)}</tr>" for key, text in document.facts
        )
        parts += ["<table>", *facts, "</table>"]
    parts += map(_table, document.tables)
    # The classes keep MathJax from typesetting a name that has dollar signs in it.
    return "\n".join(['<div class="tex2jax_ignore mathjax_ignore">', *parts, "</div>"])


def _table(table: Table) -> str:
    names = [
        _cell("td", label.text, f"{LEFT};padding-left:{0.5 + 1.25 * label.depth}em") for label in table.labels
    ]
    columns = [[_cell("th", table.title, LEFT), *names], *map(_cells, table.columns)]
    titles, *rows = (f"<tr>{''.join(cells)}</tr>" for cells in zip(*columns, strict=True))
    notes = (f"<p>{_text(note)}</p>" for note in table.notes)
    return "\n".join([f"<table><thead>{titles}</thead><tbody>", *rows, "</tbody></table>", *notes])


def _cells(column: Column) -> list[str]:
    style = LEFT if column.values is None else RIGHT
    return [_cell("th", column.title, style), *(_cell("td", cell, style) for cell in column.cells)]


def _cell(tag: str, text: str, style: str) -> str:
    return f'<{tag} style="{style}">{_text(text)}</{tag}>'


def _text(text: str) -> str:
    return escape(printable(text))
