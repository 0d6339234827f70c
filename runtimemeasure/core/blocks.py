"""What every `with` block shares: it may be entered again while it is open, and it is always left."""

from __future__ import annotations

from types import FrameType
from typing import Self

from runtimemeasure import native
from runtimemeasure.core import frames
from runtimemeasure.core.interrupts import Guard, guarded_enter, guarded_exit
from runtimemeasure.core.recorder import Recorder

# The open stand-ins of each block on each lane, in the order of their entry.
_stand_ins: dict[tuple[Block, object], list[Block]] = {}


class Block:
    """An entry keeps its state in the block itself, if that is free and was made by the same thread.

    Any other entry, from recursion, a generator or another thread, gets a stand-in.
    """

    _recorder: Recorder
    thread: int
    inside: bool
    frame: FrameType | None  # The generator or coroutine that holds it.
    _was_shared: bool
    _key: tuple[Block, object] | None  # Where a stand-in is listed.
    offered: Guard | None
    _guard: Guard | None

    def prepare(self, recorder: Recorder) -> None:
        self._recorder, self.thread = recorder, native.thread_id()

    def copy(self) -> Self:
        raise NotImplementedError

    def __copy__(self) -> Self:
        return self.copy()

    def __deepcopy__(self, memo: object) -> Self:
        return self.copy()

    def begin(self) -> None:
        raise NotImplementedError

    def end(self) -> None:
        """Undo `begin`, however far that came. A second call does nothing."""
        raise NotImplementedError

    def claim(self) -> Self:
        """The block, or a stand-in, for an entry."""
        entry = self
        is_own_thread = self.thread == native.thread_id()
        if self.inside or not is_own_thread:
            self._was_shared = True
            entry = self.copy()
            entry._key = self, self._recorder.lanes.current()
        if is_own_thread and self.offered is not None:
            entry._guard, self.offered = self.offered, None
            entry._guard.entry = entry
        return entry

    def enter(self) -> Self:
        try:
            self.inside = True
            if self._key is not None:
                _stand_ins.setdefault(self._key, []).append(self)
            if self._recorder.on or not self._recorder.quiet:
                caller = native.caller(2)
                self.frame = None if caller is None else frames.holder(caller)
            self.begin()
        except BaseException:
            self.leave()
            raise
        return self

    def leave(self) -> None:
        try:
            self.end()
        except BaseException:
            self.end()
            raise
        finally:
            self.inside = False
            self.frame = self._guard = None
            if self._key is not None:
                self._withdraw(self._key)

    def _withdraw(self, key: tuple[Block, object]) -> None:
        self._key = None
        entries = _stand_ins.get(key, [])
        if entries and entries[-1] is self:
            entries.pop()
        elif self in entries:
            entries.remove(self)
        if not entries:
            _stand_ins.pop(key, None)

    def _entry_to_leave(self) -> Block:
        frame = frames.holder(native.caller(2))
        entries = _stand_ins.get((self, self._recorder.lanes.current()), [])
        for entry in reversed(entries):
            if entry.frame is frame:
                return entry
        if self.inside and (self.frame is frame or not entries):
            return self
        # A generator may be closed by another thread or task than the one that ran it.
        elsewhere = [entry for key, own in _stand_ins.copy().items() if key[0] is self for entry in own]
        same_frame = [entry for entry in elsewhere if frame is not None and entry.frame is frame]
        return (same_frame or entries or elsewhere or [self])[-1]

    def _enter(self) -> Self:
        return self.claim().enter()

    def _exit(self, kind: object, error: object, traceback: object) -> None:
        (self._entry_to_leave() if self._was_shared else self).leave()

    __enter__ = guarded_enter(_enter)
    __exit__ = guarded_exit(_exit)


native.start_at_zero(Block)
