"""Which rows a table shows, and in what order."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from runtimemeasure.errors import TimerError
from runtimemeasure.formats.rows import Row
from runtimemeasure.labels import Path

# The titles of the timers' columns, and the figures in them.
SORT_KEYS = {
    **{title: title for title in ("name", "backend", "count", "share")},
    **{title: f"{title}_ms" for title in ("total", "busy", "host", "self")},
    **{title: f"{title}_ms" for title in ("median", "mean", "std", "min", "p95", "max")},
}
# How many automatic rows a printed table has under a timer, and under none.
COMMANDS_INSIDE, COMMANDS_OUTSIDE = 5, 10
_SUMMED = ("count", "total_ms", "share", "step_mean_ms", "loop_share", "calls_per_step")


@dataclass(frozen=True)
class View:
    sort: str | None = None
    top: int | None = None
    flat: bool = False
    # With all automatic rows, and in the order of the tree.
    every_command: bool = False

    def __post_init__(self) -> None:
        if self.sort not in (None, *SORT_KEYS, *SORT_KEYS.values()):
            raise TimerError(f"Sort by one of {', '.join(SORT_KEYS)}; got {self.sort!r}.")
        if self.top is not None and (type(self.top) is not int or self.top < 1):
            raise TimerError(f"top is a whole number of 1 or more; got {self.top!r}.")

    def arrange(self, rows: dict[Path, Row]) -> list[Row]:
        """Parents first. A row that stands for several has `is_rest`, and only the figures that add up."""
        children: dict[Path, list[Path]] = {}
        for path in rows:
            children.setdefault(path[:-1], []).append(path)
        arranged = []
        stack: list[tuple[Path | None, Row]] = [((), {})]
        while stack:
            parent, row = stack.pop()
            arranged.append(row)
            if parent in children:
                siblings = {path: rows[path] for path in children[parent]}
                kept = self._kept(siblings)
                below = [(path, siblings.pop(path)) for path in kept]
                stack += [*below, *((None, rest) for rest in _rest(list(siblings.values())))][::-1]
        return arranged[1:]

    def _kept(self, siblings: dict[Path, Row]) -> list[Path]:
        key = SORT_KEYS.get(self.sort or "total", self.sort or "")
        ranked = sorted(siblings, key=lambda path: _order(siblings[path][key]))
        costliest = sorted(siblings, key=lambda path: -siblings[path]["total_ms"])
        by_figure = costliest if key in ("name", "backend") else ranked
        left_out = []
        if self.top is not None:
            left_out = by_figure[self.top :]
        elif not self.every_command:
            most = COMMANDS_INSIDE if ranked[0][1:] else COMMANDS_OUTSIDE
            commands = [path for path in by_figure if siblings[path]["automatic"]]
            left_out = commands[most:] if len(commands) > most + 1 else []
        if self.sort is None and self.every_command:
            ranked = list(siblings)
        elif self.sort is None:  # The program's own order, and then its commands by cost.
            own = [path for path in siblings if not siblings[path]["automatic"]]
            ranked = own + [path for path in costliest if siblings[path]["automatic"]]
        hidden = set(left_out)
        return [path for path in ranked if path not in hidden]


def _order(value: str | float) -> tuple[Any, ...]:
    """Words from A, with "layer 2" before "layer 10". Figures from the largest, and absent ones last."""
    if isinstance(value, str):
        parts = re.split("([0-9]+)", value.casefold())
        return tuple((len(part), part) if index % 2 else part for index, part in enumerate(parts))
    return (1, 0) if math.isnan(value) else (0, -value)


def _rest(rows: list[Row]) -> Iterator[Row]:
    """One for each backend, since host and device times are never added."""
    for backend in dict.fromkeys(row["backend"] for row in rows):
        alike = [row for row in rows if row["backend"] == backend]
        known = {key: [row[key] for row in alike if not math.isnan(row[key])] for key in _SUMMED}
        yield {
            "name": f"({len(alike):,} more)",
            "depth": alike[0]["depth"],
            "backend": backend,
            "is_rest": True,
            "in_loop": any(row["in_loop"] for row in alike),
            **{key: sum(values) if values else math.nan for key, values in known.items()},
        }
