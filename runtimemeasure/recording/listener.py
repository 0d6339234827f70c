"""A second book, which is told what the manager's was, step by step, and can be cut into intervals."""

from __future__ import annotations

import math

from runtimemeasure.core.paths import Node, Tree
from runtimemeasure.core.places import Place
from runtimemeasure.core.runs import Run, Step
from runtimemeasure.recording.book import Account, Book
from runtimemeasure.recording.journal import Journal, Page
from runtimemeasure.recording.phases import StepLog

# Each reset of the manager brings new nodes for the same paths.
_MOST_NODES = 20_000

_Kept = tuple[Book, dict[Node, Node]]


class Listener:
    """Only the holder of the collector's lock may touch it, apart from `ready`.

    Its book has its own paths, names and steps, since counting leaves marks on them.
    """

    def __init__(self, journal: Journal, origin: float, steps: float, seconds: float) -> None:
        """A book is full once it has `steps` steps, or steps that reach `seconds` past its origin."""
        self.journal = journal
        self._steps, self.seconds = steps, seconds
        # The serial of the latest step that the devices are done with.
        self.passed = 0
        # Of the first step that is not in a book yet.
        self.next_number = 0
        # A full book and the time at which it ends. Until that is taken, only one more is filled.
        self.ready: tuple[Book, float] | None = None
        self.is_wanted = True
        # Stands in for the step that the book has a part of.
        self._step: Step | None = None
        self._runs = [Run()]
        # The latest book to be handed over, with its paths; and one that has been read.
        self._handed_over: _Kept | None = None
        self._spare: _Kept | None = None
        self._begin(origin, origin)

    def _begin(self, origin: float, host_origin: float) -> None:
        log, spare, self._spare = StepLog(origin), self._spare, None
        book: Book = Book(Tree({}), log, 0, 0) if spare is None else spare[0]
        book.clear(log)
        book.closed, book.covers_from = self.journal.closed, host_origin
        # The book's path for each of the manager's.
        self._nodes: dict[Node, Node] = {} if spare is None else spare[1]
        self.book, self._has_renamed = book, False
        # When the book began, and when its latest step was over.
        self.origin = self._reached = origin

    def cut(self, now: float) -> tuple[Book, float]:
        """Hand over the book, and the time at which it ends."""
        book = self.book
        self._describe_timers()
        # A program may keep making up new names, and each reset of the manager brings new nodes.
        is_worth_keeping = len(self._nodes) <= 2 * book.paths_with_runs() and not self._has_renamed
        self._handed_over = (book, self._nodes) if is_worth_keeping else None
        # A merge takes an interval that covers no time for a repeat of its neighbour.
        end = max(now, self._reached, math.nextafter(self.origin, math.inf))
        self._begin(end, book.log.ended if book.log.seen else now)
        return book, end

    def take_back(self, book: Book) -> None:
        """Use a book again that has been read. This needs no lock."""
        if (kept := self._handed_over) is not None and kept[0] is book:
            self._handed_over, self._spare = None, kept

    def ends_a_book(self, count: int) -> bool:
        """Whether a book is full with the step that brings the number of ended steps to `count`."""
        return (count - self.next_number + self.book.log.seen) % self._steps == 0

    def is_between_steps(self) -> bool:
        return self._step is None and not self.journal.ended

    def advance(self) -> None:
        """Count as far as the first step that is not passed. A book is never cut inside that one."""
        journal = self.journal
        while True:
            if self.book.log.seen >= self._steps or self._reached - self.origin >= self.seconds:
                if self.ready is not None:
                    return
                self.ready = self.cut(self._reached)
            step = journal.ended[0] if journal.ended else None
            # A serial is missing where Ctrl-C came in the middle of a step's start.
            for serial in range(
                journal.closed + 1, (journal.closed + 1 if step is None else step.serial) + 1
            ):
                self._count(serial)
            if step is None or step.serial > self.passed:
                return
            self._close(step)

    def count_the_rest(self) -> None:
        """Count the runs of the steps that are not passed. They are in no figure per step."""
        for serial in sorted(self.journal.pages):
            self._count(serial)

    def _close(self, step: Step) -> None:
        """After Ctrl-C, it can be given the same step again."""
        book, own = self.book, self._stand_in(step)
        own.cancelled, own.ms = step.cancelled, step.ms
        if not step.cancelled:
            book.log.add(step)
            book.log.add_passed(step, own)
            book.log.device_ended = max(book.log.device_ended, step.device_ended)
        reached = max(self._reached, step.reached)
        self._step, self._reached, self.next_number = None, reached, step.number + (not step.cancelled)
        self.journal.closed = book.closed = step.serial
        del self.journal.ended[0]
        parted = self.journal.parted.pop(step.serial, ())
        if (step.holds or parted) and not step.cancelled:
            # A run outlasts the step, so its name's time in it is unknown.
            for name in {timer.name for timer in [*(step.holds or ()), *parted]}:
                book.accounts.setdefault(book.tree.timer(name), Account(0)).forget(own)

    def _stand_in(self, step: Step) -> Step:
        own = self._step
        if own is None or own.serial != step.serial:
            own = Step()
            own.serial, own.number, own.weight = step.serial, step.number, step.weight
            own.measured, own.warmup = step.measured, step.warmup
            self._step = own
        return own

    def _count(self, serial: int) -> None:
        page = self.journal.pages.get(serial)
        if page is None:
            return
        self._count_runs(page)
        self.journal.discard(serial)
        self._count_details(page)

    def _count_runs(self, page: Page) -> None:
        """After Ctrl-C, it goes on where it was."""
        book, run = self.book, self._runs[0]
        step = None if page.step is None else self._stand_in(page.step)
        while page.position < len(page.runs):
            counted = page.runs[page.position]
            counted.copy_to(run)
            run.numbered, run.counted = run.numbered and self.journal.follows_steps, False
            try:
                self._count_run(run, counted.node, step if counted.in_step else None)
            finally:
                page.position += run.counted
        while page.lost:
            (node, cause, in_step), count = page.lost.popitem()
            run.cause, run.numbered = cause, False
            self._count_run(run, node, step if in_step else None)
            book.lose(book.ledger_of(run.node), count - 1, run.cause)

    def _count_details(self, page: Page) -> None:
        book, run = self.book, self._runs[0]
        had_missed, book.missed_commands = book.missed_commands, True  # If Ctrl-C comes, it has.
        for node, start_s, stop_s, was_busy, ms, runs in page.probes:
            run.node = self.own(node)
            book.probe(run, start_s, stop_s, was_busy, ms, runs)
        latest = own = None
        for place, began, ended in page.commands:
            if own is None or place is not latest:
                latest, own = place, self._own_place(place)
            book.cover(own, began, ended)
        book.missed_commands = had_missed or page.missed_commands

    def _count_run(self, run: Run, node: Node, step: Step | None) -> None:
        run.node, run.step, run.counted, run.detailed = self.own(node), step, False, True
        self.book.count(self._runs)

    def own(self, node: Node) -> Node:
        """The same path in its book."""
        own = self._nodes.get(node)
        if own is not None:
            return own
        tree, name = self.book.tree, node.timer.name
        if node.tree is None:
            return node
        if node.parent is None:
            return tree.root
        timer = tree.timers.get(name)
        if timer is not None and timer.backend is not None and timer.backend is not node.backend:
            name = f"{name} [{node.backend.name}]"  # After a reset, a name may change its backend.
            self._has_renamed = True
        if len(self._nodes) >= _MOST_NODES:
            self._describe_timers()
            self._nodes = {}
        own = self._nodes[node] = tree.place(self.own(node.parent), name, node.backend)
        return own

    def _describe_timers(self) -> None:
        """As late as can be, since a name may be defined after its first run."""
        for node, own in self._nodes.items():
            own.timer.family, own.timer.unit = node.timer.family, node.timer.unit
            own.timer.automatic, own.timer.captured = node.timer.automatic, node.timer.captured

    def _own_place(self, place: Place) -> Place:
        own = Place()
        own.step, own.runs = place.step, []
        for run in place.runs:
            like = Run()
            like.node, like.step, like.warmup, like.cause = (
                self.own(run.node),
                run.step,
                run.warmup,
                run.cause,
            )
            own.runs.append(like)
        return own
