"""The figures since the last reset, and the one function that counts a finished run."""

from __future__ import annotations

import contextlib
import sys
from math import inf, nan

from runtimemeasure.core.paths import TOO_MANY_PATHS, Node, Timer, Tree
from runtimemeasure.core.places import Place
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.recording.coverage import Coverage
from runtimemeasure.recording.journal import Journal
from runtimemeasure.recording.per_step import PerStep
from runtimemeasure.recording.phases import StepLog
from runtimemeasure.recording.series import Numbered, Series
from runtimemeasure.recording.tally import Tally
from runtimemeasure.recording.timeline import TimelineRecorder
from runtimemeasure.results.measurement import NO_LAGS

FORGOTTEN = "reset() came before they had finished"

# With many paths, batches shrink from the largest size to the smallest, to stay within this many values.
_UNFOLDED_LIMIT = 1 << 18
_LARGEST_BATCH, _SMALLEST_BATCH = 4096, 128
# The stages of counting a run, in their order. Each journal is one more.
_TALLIED, _IN_STEP, _IN_NAMES_STEP, _NUMBERED = 1, 2, 3, 4


class Account:
    """What the call paths of one name share."""

    def __init__(self, steps_before: int) -> None:
        self.ledgers: list[Ledger] = []
        # Kept only for a name with several paths.
        self.per_step: PerStep | None = None
        self.busy: Coverage | None = None
        # The measured steps that came before its figures began, or were left out of them.
        self.steps_before = steps_before

    def clear(self, steps_before: int) -> None:
        for ledger in self.ledgers:
            ledger.clear()
        if self.per_step is not None:
            self.per_step.clear()
        self.busy, self.steps_before = None, steps_before

    def forget(self, step: Step) -> None:
        """Leave a measured step out of its figures per step."""
        self.steps_before += 1
        for per_step in filter(None, (self.per_step, *[ledger.per_step for ledger in self.ledgers])):
            per_step.forget(step)


class Ledger:
    """What one call path has recorded."""

    def __init__(self, node: Node, account: Account, index: int) -> None:
        self.node = node
        self.account = account
        self.index = index
        self.series = Series()
        self.tally = Tally()
        self.per_step = PerStep(node.timer, node.path)
        self.clear()

    def clear(self) -> None:
        self.series.clear()
        self.tally.clear()
        self.per_step.clear()
        self.numbered = Numbered()
        self.drops: dict[str, int] = {}
        self.busy: Coverage | None = None
        self.lags = NO_LAGS
        # What to add to its total for a share: the unmeasured steps of a sample, less the warm-up inside it.
        self.unsteady_ms = 0.0
        self.warmup_count = 0
        self.first_ms = self.last_ms = nan
        self.first_started, self.last_stopped = inf, -inf


class Book:
    """Only the holder of the collector's lock may touch it."""

    def __init__(self, tree: Tree, log: StepLog, steps_before: int, late_steps_before: int) -> None:
        self.tree = tree
        self.log = log
        self.steps_before, self.late_steps_before = steps_before, late_steps_before
        self.busy, self.busy_in_steps = Coverage(), Coverage()
        self.accounts: dict[Timer, Account] = {}
        self.ledgers: list[Ledger] = []
        self.timeline: TimelineRecorder | None = None
        # The serials of the latest step that has ended, and of the latest that late timers are done with.
        self.closed = self.late_closed = 0
        self.verbose = False
        # Each is told of all that is counted here.
        self.journals: list[Journal] = []
        # Runs that began before `covers_from` have no busy time. With `missed_commands`, none has.
        self.covers_from, self.missed_commands = -inf, False
        # (name or None for all, cause) to a name that it happened to, until a read warns of it.
        self.unwarned: dict[tuple[str | None, str], str] = {}
        self.warned: set[tuple[str | None, str]] = set()
        self._batch = _LARGEST_BATCH

    def clear(self, log: StepLog) -> None:
        """Begin again with the same paths, which is much quicker than making them."""
        for account in self.accounts.values():
            account.clear(0)
        self.log, self.unwarned, self.missed_commands = log, {}, False
        self.busy, self.busy_in_steps = Coverage(), Coverage()

    def paths_with_runs(self) -> int:
        return sum([ledger.first_started < inf for ledger in self.ledgers])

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
        steps_before = self.late_steps_before if node.timer.late else self.steps_before
        account = self.accounts.get(node.timer) or self.accounts.setdefault(node.timer, Account(steps_before))
        if len(account.ledgers) == 1:
            account.per_step = account.ledgers[0].per_step.copy(0, True, False)
            account.busy = account.ledgers[0].busy and account.ledgers[0].busy.copy()
        ledger = Ledger(node, account, len(self.ledgers))
        self.ledgers += (ledger,)  # Ctrl-C can land after `append`.
        account.ledgers += (ledger,)
        node.ledger = ledger
        self._batch = max(_SMALLEST_BATCH, min(_LARGEST_BATCH, _UNFOLDED_LIMIT // len(self.ledgers)))

    def count(self, runs: list[Run]) -> None:
        """Count finished runs, each child before its parent. After a Ctrl-C, they can be given again.

        Ctrl-C can land on any call, so each call that adds something is a stage, which is not repeated.
        """
        is_told = self.verbose or len(self.journals) > 0
        for run in runs:
            if run.counted:
                continue
            ledger: Ledger = run.node.ledger
            if ledger is None:
                ledger = self._ledger_for(run)
            step, ms = run.step, run.ms
            if (run.detailed or step is not None) and self._leaves_out(run, ledger):
                continue
            series = ledger.series
            if series.size == series.room:
                series.make_room(self._batch)
            if (run.detailed or run.covered_ms) and run.stage < _TALLIED:
                ledger.tally.add_run(run, run.extra_calls)
                run.stage = _TALLIED
            if run.detailed or step is not None or is_told:
                self._count_details(run, ledger)
            series.values[series.size], run.counted, run.stage = ms, True, 0
            series.size += 1
            if run.parent is not None:
                run.parent.covered_ms += ms
            if run.started < ledger.first_started:
                ledger.first_started, ledger.first_ms = run.started, ms
            # Several queues are collected in no particular order.
            if run.stopped >= ledger.last_stopped:
                ledger.last_stopped, ledger.last_ms = run.stopped, ms

    def _ledger_for(self, run: Run) -> Ledger:
        if self.tree.current(run.node).tree is None:
            run.cause, run.detailed = TOO_MANY_PATHS, True
        return self.ledger_of(run.node)

    def _leaves_out(self, run: Run, ledger: Ledger) -> bool:
        """Select the run's tally for its step. If it is dropped or a warm-up, count it so, and say so."""
        step = run.step
        if step is not None and step.measured:
            closed = self.late_closed if run.node.timer.late else self.closed
            ledger.per_step.turn_to(step, closed, self._batch)
            if ledger.account.per_step is not None:
                ledger.account.per_step.turn_to(step, closed, self._batch)
        if step is not None and step.warmup:
            run.warmup = True
        if run.cause is not None:
            _spoil_step(run, ledger)
            run.ms = run.covered_ms + run.overlap_ms  # Its children stand in for it.
            self._tell(run, ledger, nan)
            self._lose(ledger, 1, run.cause)
        elif run.warmup:
            self._tell(run, ledger, nan)
            ledger.warmup_count += 1
            if run.started < ledger.first_started:
                ledger.first_started, ledger.first_ms = run.started, run.ms
            if run.parent is not None and run.parent.step is step:  # Otherwise the whole step is left out.
                run.parent.warmup_ms, run.parent.detailed = run.parent.warmup_ms + run.ms, True
        else:
            return False
        run.counted, run.stage = True, 0
        if run.parent is not None:
            run.parent.covered_ms += run.ms
        return True

    def _count_details(self, run: Run, ledger: Ledger) -> None:
        step, unsteady_ms = run.step, 0.0
        if step is not None and step.measured:
            unsteady_ms = run.ms * (step.weight - 1)
            if run.stage < _IN_STEP:
                ledger.per_step.tally.add_run(run, run.extra_calls + 1)
                run.stage = _IN_STEP
            if ledger.account.per_step is not None and run.stage < _IN_NAMES_STEP:
                ledger.account.per_step.tally.add_run(run, run.extra_calls + 1)
                run.stage = _IN_NAMES_STEP
        if run.numbered or self.verbose or self.journals:
            self._tell(run, ledger, run.ms)
        if run.warmup_ms:
            unsteady_ms -= min(run.warmup_ms, run.ms)
            if run.parent is not None:
                run.parent.warmup_ms, run.parent.detailed = run.parent.warmup_ms + run.warmup_ms, True
        ledger.unsteady_ms += unsteady_ms

    def _tell(self, run: Run, ledger: Ledger, numbered_ms: float) -> None:
        """Pass a run on to all that keep or show single runs."""
        if run.stage < _NUMBERED:
            if run.numbered and not run.warmup:
                ledger.numbered.add(run.began(), numbered_ms)
            run.stage = _NUMBERED
        while run.stage - _NUMBERED < len(self.journals):
            journal = self.journals[run.stage - _NUMBERED]
            journal.note_run(run)
        if self.verbose and run.cause is None:
            _say(ledger.node, run.ms, " (warm-up)" if run.warmup else "")

    def probe(self, run: Run, start_s: float, stop_s: float, was_busy: bool, ms: float, runs: int) -> None:
        """Note how far a run's device was behind the host, at its start and at its stop."""
        ledger = self.ledger_of(run.node)
        ledger.lags = ledger.lags.plus(start_s, stop_s, was_busy, ms, runs)
        for journal in self.journals:
            journal.note_probe(run, start_s, stop_s, was_busy, ms, runs)

    def lose(self, ledger: Ledger, count: int, cause: str) -> None:
        self._lose(ledger, count, cause)
        for journal in self.journals:
            journal.note_lost(ledger.node, count, cause)

    def forget(self, node: Node) -> None:
        """A run has come that a reset forgot. Listeners are not reset, so they have lost it."""
        for journal in self.journals:
            journal.note_lost(node, 1, FORGOTTEN)

    def _lose(self, ledger: Ledger, count: int, cause: str) -> None:
        name = ledger.node.timer.name
        ledger.drops[cause] = ledger.drops.get(cause, 0) + count
        self.unwarned[None if cause is TOO_MANY_PATHS else name, cause] = name

    def cover(self, place: Place, began: float, ended: float) -> None:
        """Count a command's time as busy in the paths around its launch. Warm-ups have no such figure."""
        step = place.step
        is_sampled = step is not None and step.weight > 1
        self.busy.add(began, ended)
        if is_sampled:
            self.busy.is_partial = True
        if step is not None and step.measured:
            self.busy_in_steps.add(began, ended)
        for run in place.runs:
            if _is_left_out(run):
                continue
            ledger: Ledger = run.node.ledger or self.ledger_of(run.node)
            ledger.busy = _covering(ledger.busy, began, ended, is_sampled and run.step is not step)
            account = ledger.account
            if account.per_step is not None:
                account.busy = _covering(account.busy, began, ended, ledger.busy.is_partial)
        for journal in self.journals:
            journal.note_command(place, began, ended)

    def miss(self, place: Place) -> None:
        """A command has no number, so the paths around its launch have no busy time."""
        self.busy.is_partial = True
        self.busy_in_steps.is_partial |= place.step is not None and place.step.measured
        self.miss_in_timers(place)

    def miss_in_timers(self, place: Place) -> None:
        for run in place.runs:
            if not _is_left_out(run):
                ledger: Ledger = run.node.ledger or self.ledger_of(run.node)
                ledger.busy = Coverage() if ledger.busy is None else ledger.busy
                ledger.busy.is_partial = True
        for journal in self.journals:
            journal.note_command(place, nan, nan)

    def place(self, run: Run, track: object, began: float, ms: float) -> None:
        """Put a counted run on the timeline."""
        if self.timeline is not None and not (run.warmup or run.repeat) and run.cause is None:
            ledger: Ledger = run.node.ledger or self.ledger_of(run.node)
            step = run.step.number if run.step is not None and run.step.measured else -1
            self.timeline.add(ledger.index, track, step, began, ms)  # type: ignore[arg-type]
        run.placed = True


def _is_left_out(run: Run) -> bool:
    return run.warmup or (run.step is not None and run.step.warmup) or run.cause is not None


def _covering(coverage: Coverage | None, began: float, ended: float, is_partial: bool) -> Coverage:
    coverage = Coverage() if coverage is None else coverage
    coverage.add(began, ended)
    coverage.is_partial |= is_partial
    return coverage


def _spoil_step(run: Run, ledger: Ledger) -> None:
    if run.step is not None and run.step.measured:
        for per_step in filter(None, (ledger.per_step, ledger.account.per_step)):
            per_step.tally.spoilt = True


def _say(node: Node, ms: float, note: str) -> None:
    with contextlib.suppress(AttributeError, OSError, ValueError):  # Standard error may be gone.
        sys.stderr.write(f"{' > '.join(map(repr, node.path))} [{node.backend.name}] {ms:.4f} ms{note}\n")
