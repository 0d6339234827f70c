"""JAX works on streams of its own, which a timer with no stream can only follow through CUPTI."""

from __future__ import annotations

import sys
from typing import TYPE_CHECKING

from runtimemeasure.core.runs import Run

if TYPE_CHECKING:
    from runtimemeasure.manager import RuntimeMeasurementsManager


def prepare(manager: RuntimeMeasurementsManager, run: Run) -> None:
    """Before a start's mark, and again before its stop's."""
    if "cuda" not in getattr(sys.modules.get("jax._src.xla_bridge"), "_backends", ()):
        return
    from runtimemeasure.backends.cupti.library import Unavailable
    from runtimemeasure.integrations.cupti_kernels import follow

    try:
        follow(manager)
    except Unavailable as error:
        run.cause = f"JAX's streams could not be followed: {error}"
    else:
        if run.open and run.span is not None and not (run.span.stream_id or run.span.clock.captures):
            run.cause = "JAX's GPU backend started in the middle of the run"
