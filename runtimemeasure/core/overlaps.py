"""What becomes of the runs that started inside another, and are still open at its stop."""

from __future__ import annotations

from runtimemeasure.core import frames
from runtimemeasure.core.lanes import Lane, Lanes
from runtimemeasure.core.runs import RESTARTED, Run


def part_from_later_runs(run: Run, lane: Lane, lanes: Lanes) -> None:
    """Detach `run` from the runs on its lane that started after it and are still open at its stop."""
    # A repeat is not in the chain: what lies below it is what was on top at its start.
    first_earlier = run.below if run.repeat else run
    while not first_earlier.open:
        first_earlier = first_earlier.below
    ends_block = (run.scoped or run.cause is RESTARTED) and not run.stranded
    later = lane.top
    while later is not first_earlier and later is not lane.base:
        if later.open:
            if later.parent is run:
                run.overlap_with(later)
            # What a suspended generator's consumer has started is not inside the generator's block.
            is_inside = run.frame is None or run.frame is later.frame or frames.is_coroutine(run.frame)
            if ends_block and is_inside and lane is lanes.current():
                later.detailed = True
                later.stranded |= later.frame is run.frame or not later.is_set_aside()
        below = later.below
        if below is run:
            later.below = run.below  # Or timers that keep overlapping would chain up for ever.
        later = below


def part_from_helpers(run: Run, lanes: Lanes) -> None:
    """Detach `run` from its children that are still open on helper threads, such as autograd's."""
    for child in lanes.open_runs():
        if child.parent is run:
            run.overlap_with(child)
