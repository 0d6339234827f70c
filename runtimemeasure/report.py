"""The report that users get: its data, and a door to all that is made from them."""

from __future__ import annotations

import os
from collections.abc import Iterable, Mapping
from typing import TYPE_CHECKING, Any

from runtimemeasure.results.report import ReadOnly, ReportData

if TYPE_CHECKING:
    from runtimemeasure.results.findings import Finding


class Report(ReportData):
    """A read-only mapping from each name to its measurement, with the call tree, steps and phases."""

    ranks: Mapping[int, Report]

    @staticmethod
    def _of(data: ReportData, **changes: Any) -> Report:
        if isinstance(data, Report) and not changes:
            return data
        ranks = ReadOnly((rank, Report._of(own)) for rank, own in data.ranks.items())
        fields: dict[str, Any] = {**vars(data), "ranks": ranks, **changes}
        return Report(**fields)

    # Each module is imported at the call, so that a program loads only the outputs that it uses.

    @property
    def findings(self) -> tuple[Finding, ...]:
        """What the figures show beyond doubt: at most five sentences, the costliest first."""
        from runtimemeasure.results.findings import find

        return find(self)

    @staticmethod
    def merge(reports: Iterable[Report]) -> Report:
        """One report from several, merged by name and path.

        Processes stand side by side. One process's intervals add up, and its later checkpoints replace
        its earlier ones.
        """
        from runtimemeasure.results.merging import merge

        return Report._of(merge(reports))

    @staticmethod
    def load(path: str | os.PathLike[str]) -> Report:
        """Read a report that was saved as `.json`."""
        from runtimemeasure.formats.files import load

        return Report._of(load(path))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write `.json`, `.csv`, `.html`, `.txt` or `.trace.json`, atomically."""
        from runtimemeasure.formats.files import save

        save(self, path)

    def to_rows(self) -> list[dict[str, Any]]:
        """One flat dict per call path, for `pandas.DataFrame`."""
        from runtimemeasure.formats.rows import to_rows

        return to_rows(self)

    def to_scalars(self) -> dict[str, float]:
        """Finite floats with keys like `forward/attention/mean_ms`, for an experiment tracker."""
        from runtimemeasure.formats.scalars import to_scalars

        return to_scalars(self)

    def __str__(self) -> str:
        from runtimemeasure.formats.text import render

        return render(self)

    def _repr_html_(self) -> str:
        from runtimemeasure.formats.notebook import render

        return render(self)
