"""Which call of `backward()` or `autograd.grad()` a thread is working for.

Each device has one autograd thread, which serves every caller. It knows only the number of its graph task, so
a hook on the first node of each pass tells whose that number is.
"""

from __future__ import annotations

import sys
from _thread import get_ident
from collections.abc import Callable
from typing import Any

import torch

from runtimemeasure.core import owners
from runtimemeasure.core.owners import Owner
from runtimemeasure.manager import _managers

current_task: Callable[[], int] = torch._C._current_graph_task_id
NO_TASK = -1


class Pass:
    """One backward pass. Reentrant checkpointing runs one inside another."""

    def __init__(self, caller: Owner, outer: Pass | None) -> None:
        self.caller = caller
        self._thread = get_ident()
        self.outermost: Pass = self if outer is None else outer.outermost
        self.tasks: set[int] = set()
        # Of the outermost: what `watch` has open. It is told when each of the passes ends.
        self.open_calls: Any = None

    def claim(self, gradients: object) -> None:
        self.tasks.add(current_task())
        if get_ident() != self._thread:
            _serving_threads.add(get_ident())


_passes: list[Pass] = []
_serving_threads: set[int] = set()


def current_pass() -> Pass | None:
    """None outside a pass, and where it could be any of several."""
    task, passes = current_task(), _passes[:]
    if task != NO_TASK:
        if len(passes) == 1:
            return passes[0]
        # A hook on the loss itself comes before the claim.
        passes = [each for each in passes if task in each.tasks] or [
            each for each in passes if not each.tasks
        ]
    elif get_ident() not in _serving_threads:  # Otherwise it is in one of a pass's final callbacks.
        return None
    return passes[0] if len(passes) == 1 else None


def _find_sponsor() -> Owner | None:
    found = current_pass()
    return None if found is None else found.caller


class _Engine(torch._C._ImperativeEngine):
    """All instances are the one engine. Some libraries call it directly, and `backward()` does."""

    def run_backward(self, *args: Any, **kwargs: Any) -> Any:
        run: Any = super().run_backward
        recorders = [manager._recorder for manager in list(_managers) if manager._recorder.enabled]
        compiled = sys.modules.get("torch._dynamo.compiled_autograd")
        if not recorders or getattr(compiled, "compiled_autograd_enabled", False):
            return run(*args, **kwargs)
        this = Pass(owners.current(), None if current_task() == NO_TASK else current_pass())
        if this.caller.is_task:
            for recorder in recorders:
                recorder.lanes.current()  # A task inherits its path when it gets its lane.
        roots = args[0] if args else kwargs.get("tensors", ())
        nodes = [getattr(root, "grad_fn", None) or getattr(root, "node", None) for root in roots]
        hooks = [node.register_prehook(this.claim) for node in nodes if node is not None]
        try:
            _passes.append(this)
            return run(*args, **kwargs)
        finally:
            if this in _passes:
                _passes.remove(this)
            for hook in hooks:
                hook.remove()
            if (open_calls := this.outermost.open_calls) is not None:
                open_calls.pass_ended(this is this.outermost)


def install() -> None:
    torch.autograd.Variable._execution_engine = _Engine()
    owners.sponsor_finders.append(_find_sponsor)
