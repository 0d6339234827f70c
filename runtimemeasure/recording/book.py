"""The figures since the last reset, and the one function that counts a finished run."""

from __future__ import annotations

import contextlib
import math
import sys
from array import array

from runtimemeasure.core.paths import TOO_MANY_PATHS, Node, Timer, Tree
from runtimemeasure.core.runs import Run
from runtimemeasure.recording.per_step import PerStep
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.series import Series
from runtimemeasure.recording.tally import Tally
from runtimemeasure.recording.timeline import TimelineRecorder

# With many paths, batches shrink from the largest size to the smallest, to stay within this many values.
_UNFOLDED_LIMIT = 1 << 18
_LARGEST_BATCH, _SMALLEST_BATCH = 8192, 128


class Account:
    """What the call paths of one name share."""

    def __init__(self, steps_before: int) -> None:
        self.ledgers: list[Ledger] = []
        # Kept only for a name with several paths.
        self.per_step: PerStep | None = None
        # How many measured steps its figures leave behind.
        self.steps_before = steps_before


class Ledger:
    """What one call path has recorded."""

    def __init__(self, node: Node, account: Account, index: int) -> None:
        self.node = node
        self.account = account
        self.index = index
        self.clear()

    def clear(self) -> None:
        self.tally = Tally(Series())
        self.per_step = PerStep(self.node.timer)
        # Pairs of a run's number and its duration.
        self.numbered = array("d")
        self.drops: dict[str, int] = {}
        self.warmup_count = 0
        self.first_ms = self.last_ms = math.nan
        self.first_started, self.last_stopped = math.inf, -math.inf
        # Which of two runs that stopped at the same reading of the clock was counted later.
        self.last_serial = 0


class Book:
    """Only the holder of the collector's lock may touch it."""

    def __init__(self, tree: Tree, log: StepLog, steps_before: int) -> None:
        self.tree = tree
        self.log = log
        self.steps_before = steps_before
        self.accounts: dict[Timer, Account] = {}
        self.ledgers: list[Ledger] = []
        self.timeline: TimelineRecorder | None = None
        # The serial of the latest step that is known to have ended.
        self.closed = 0
        self.verbose = False
        # (name or None for all, cause) to a name that it happened to, until a read warns of it.
        self.unwarned: dict[tuple[str | None, str], str] = {}
        self.warned: set[tuple[str | None, str]] = set()
        self._batch = _LARGEST_BATCH
        self._serial = 0

    def ledger_of(self, node: Node) -> Ledger:
        """A path past the limit gets a stand-in's."""
        node = self.tree.current(node)
        if node.tree is None:
            node = self.tree.stand_in(node.timer.name)
        if node.ledger is None:
            if node.parent is not None and node.parent.parent is not None:
                self.ledger_of(node.parent)
            self._open_ledger(node)
        return node.ledger  # type: ignore[no-any-return]

    def _open_ledger(self, node: Node) -> None:
        account = self.accounts.get(node.timer) or self.accounts.setdefault(node.timer, Account(self.steps_before))
        if len(account.ledgers) == 1:
            account.per_step = account.ledgers[0].per_step.copy()
        ledger = Ledger(node, account, len(self.ledgers))
        self.ledgers.append(ledger)
        account.ledgers.append(ledger)
        node.ledger = ledger
        self._batch = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, _UNFOLDED_LIMIT // len(self.ledgers)))

    def count(self, run: Run, ms: float) -> None:
        """Count a run of `ms`, as a warm-up or a drop if it is one."""
        if run.counted:
            return
        node, step = run.node, run.step
        ledger: Ledger = node.ledger
        if ledger is None or node.tree is not self.tree:
            ledger = self.ledger_of(node)
            if self.tree.current(node).tree is None:
                run.cause = TOO_MANY_PATHS
        of_path = of_name = None
        if step is not None and step.measured:
            of_path = ledger.per_step.tally_of(step, self.closed, self._batch)
            if ledger.account.per_step is not None:
                of_name = ledger.account.per_step.tally_of(step, self.closed, self._batch)
        if run.cause is not None:
            self._drop(run, ledger, of_path, of_name)
            return
        covered_ms = run.covered_ms + run.overlap_ms
        if covered_ms > ms:
            covered_ms = ms
        if run.warmup:
            ledger.warmup_count += 1
        else:
            ledger.tally.add(ms, run.host_ms, covered_ms, run.calls, run.quantity, self._batch)
        run.counted = True
        if run.started < ledger.first_started:
            ledger.first_started, ledger.first_ms = run.started, ms
        if not run.warmup:
            # Several queues are collected in no particular order.
            if run.stopped >= ledger.last_stopped:
                self._serial += 1
                ledger.last_stopped, ledger.last_serial, ledger.last_ms = run.stopped, self._serial, ms
            try:
                if run.number:
                    ledger.numbered.extend((run.number, ms))
                if of_path is not None:
                    of_path.add(ms, run.host_ms, covered_ms, run.calls, run.quantity, 0)
                if of_name is not None:
                    of_name.add(ms, run.host_ms, covered_ms, run.calls, run.quantity, 0)
            except BaseException:
                _spoil(of_path, of_name)
                raise
        if self.verbose:
            _say(ledger.node, ms, run.warmup)

    def _drop(self, run: Run, ledger: Ledger, of_path: Tally | None, of_name: Tally | None) -> None:
        _spoil(of_path, of_name)
        self.lose(ledger, 1, run.cause or "")
        run.counted = True
        if run.number and not run.warmup:
            ledger.numbered.extend((run.number, math.nan))

    def lose(self, ledger: Ledger, count: int, cause: str) -> None:
        name = ledger.node.timer.name
        ledger.drops[cause] = ledger.drops.get(cause, 0) + count
        self.unwarned[None if cause is TOO_MANY_PATHS else name, cause] = name

    def place(self, run: Run, track: object, began: float, ms: float) -> None:
        """Put a counted run on the timeline."""
        if self.timeline is not None and not run.warmup and run.cause is None:
            ledger: Ledger = run.node.ledger if run.node.tree is self.tree else self.ledger_of(run.node)
            step = run.step.number if run.step is not None and run.step.measured else -1
            self.timeline.add(ledger.index, track, step, began, ms)  # type: ignore[arg-type]


def _spoil(*tallies: Tally | None) -> None:
    for tally in filter(None, tallies):
        tally.spoilt = True


def _say(node: Node, ms: float, warmup: bool) -> None:
    note = " (warm-up)" if warmup else ""
    with contextlib.suppress(AttributeError, OSError, ValueError):  # Standard error may be gone.
        sys.stderr.write(f"{' > '.join(map(repr, node.path))} [{node.backend.name}] {ms:.4f} ms{note}\n")
