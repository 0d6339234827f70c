"""The backward pass of a module's call, timed by hooks on the nodes that the call made anyway.

Autograd numbers nodes as they are made and runs them from the highest down. So the nodes of one call run in
one stretch, which begins at an output's node and ends where a lower number comes.
"""

from __future__ import annotations

import dataclasses
import heapq
import threading
from _thread import get_ident
from collections.abc import Callable, Mapping
from typing import Any

import torch
from torch import Tensor

from runtimemeasure.core.scopes import Scope
from runtimemeasure.torch_hooks.autograd import NO_TASK, current_pass, current_task

next_number: Callable[[], int] = torch._C._autograd._get_sequence_nr
_DEEPEST = 8


class Forward(threading.local):
    """A thread's progress through the watched modules."""

    call: Call | None = None
    hooked = -1  # The number of the latest node at which a call begins.


class Call:
    """One call of a module. It holds no node, since the nodes' hooks hold it."""

    __slots__ = ("device", "ends_too", "ends_with_child", "first", "parent", "scope", "task", "timed_in")

    def __init__(self, scope: Scope, device: int | None, parent: Call | None, task: int) -> None:
        self.scope = scope
        self.device = device  # Its GPU, where that need not be the current one.
        self.parent = parent
        self.task = task  # The pass that recomputed it, if one did.
        self.first = next_number()
        self.timed_in: OpenCalls | None = None
        # The first child's end is its parent's too, if the parent made no node before it.
        self.ends_with_child = False
        self.ends_too: Call | None = None

    def hook(self, inputs: tuple[Any, ...], outputs: object, hooked_before: int, forward: Forward) -> None:
        """Set the hooks, once the call has returned."""
        first, own = self.first, _output_nodes(outputs, self.first)
        if not own:
            return
        for number, node in own.items():
            # Otherwise a child's hook on this node starts this call too.
            if number != forward.hooked:
                node.register_prehook(self.begin)
        forward.hooked = max(own)
        if self.ends_with_child:
            return
        if (following := _input_node(inputs, first - 1)) is None:
            number, last = _last_node(own, first)
            last.register_hook(self.end)
            if number != first:
                return
        elif hooked_before != first - 1:  # Or another call begins there, and that ends this one.
            following.register_prehook(self.end)
        around = self.parent
        while around is not None and around.first == first and around.task == self.task:
            around.ends_with_child, self.ends_too, around = True, around, around.parent

    def begin(self, gradients: object) -> None:
        if (calls := open_calls()) is not None:
            calls.begin(self)

    def end(self, *gradients: object) -> None:
        call = self.ends_too or self
        if call.timed_in is not None:
            call.timed_in.end(call)


class OpenCalls:
    """The calls whose backward timers are open in one pass, the outermost first."""

    def __init__(self) -> None:
        self._calls: list[Call] = []
        self._entries: list[Scope] = []
        self._thread = 0
        self._lock = threading.RLock()  # Each device has its own thread.

    def begin(self, call: Call) -> None:
        """Leave just `call` and the calls around it open."""
        with self._lock:
            if self._thread != (thread := get_ident()):
                self._thread = thread
                self._close(0)
            calls, missing = self._calls, []
            around: Call | None = call
            while around is not None and around not in calls:
                missing.append(around)
                around = around.parent
            if missing:
                self._close(0 if around is None else calls.index(around) + 1)
            for each in reversed(missing):
                scope = each.scope.continuing() if each.timed_in is self else each.scope.copy()
                each.timed_in, entry = self, on_device(scope, each.device)
                calls.append(each)
                self._entries.append(entry)
                entry.enter()

    def end(self, call: Call) -> None:
        with self._lock:
            if call in self._calls:
                self._close(self._calls.index(call))

    def end_recomputed(self) -> Call | None:
        """End the calls that this pass recomputed. Return the innermost that stays open."""
        task = current_task()
        with self._lock:
            while self._calls and self._calls[-1].task == task != NO_TASK:
                self._close(len(self._calls) - 1)
            return self._calls[-1] if self._calls else None

    def pass_ended(self, is_outermost: bool) -> None:
        if is_outermost:
            self._close(0)
        else:
            self.end_recomputed()

    def _close(self, depth: int) -> None:
        del self._calls[depth:]
        while len(self._entries) > depth:
            self._entries.pop().leave()


def open_calls() -> OpenCalls | None:
    """Those of the pass that this thread is working on."""
    if (found := current_pass()) is None:
        return None
    if found.outermost.open_calls is None:
        found.outermost.open_calls = OpenCalls()
    return found.outermost.open_calls  # type: ignore[no-any-return]


def on_device(scope: Scope, device: int | None) -> Scope:
    """The same timer on that GPU's current stream."""
    if device is None or device == torch.cuda.current_device():
        return scope
    stream = torch.cuda.current_stream(device)
    return scope.copy().describe(scope._recorder, scope._name, scope._backend, stream, False, 0)


def tensors_in(value: Any, depth: int = _DEEPEST) -> list[Tensor]:
    """Those in tuples, lists, mappings and dataclasses, which may contain themselves."""
    if isinstance(value, Tensor):
        return [value]
    if isinstance(value, (tuple, list)):
        parts: Any = value
    elif isinstance(value, (dict, Mapping)):
        parts = value.values()
    elif hasattr(type(value), "__dataclass_fields__"):
        parts = [getattr(value, field.name, None) for field in dataclasses.fields(value)]
    else:
        return []
    found = []
    for part in parts:
        if isinstance(part, Tensor):
            found.append(part)
        elif part is not None and depth:
            found += tensors_in(part, depth - 1)
    return found


def _node_of(tensor: Tensor) -> Any:
    try:
        return tensor.grad_fn
    except RuntimeError:  # A view that autograd would refuse to use.
        return None


def _output_nodes(outputs: object, first: int) -> dict[int, Any]:
    """The call's own, by number. A view that is later changed in place leaves only its base's node."""
    nodes = {}
    for tensor in (outputs,) if type(outputs) is Tensor else tensors_in(outputs):
        part: Tensor | None = tensor
        while part is not None and (node := _node_of(part)) is not None:
            if first <= (number := node._sequence_nr()) < next_number():
                nodes[number] = node
            part = part._base
    return nodes


def _input_node(inputs: tuple[Any, ...], number: int) -> Any:
    """That of an argument, if one has this number."""
    for value in inputs:
        if isinstance(value, Tensor) and (node := _node_of(value)) and node._sequence_nr() == number:
            return node
    return None


def _last_node(outputs: dict[int, Any], first: int) -> tuple[int, Any]:
    """The lowest number from `first` on that the outputs lead to, and its node."""
    seen, waiting, end = dict(outputs), sorted(outputs), next_number()
    # The lowest first, which follows residual connections past most of a model.
    while waiting and first not in seen:
        for node, _ in seen[heapq.heappop(waiting)].next_functions:
            if node is not None and first <= (number := node._sequence_nr()) < end and number not in seen:
                seen[number] = node
                heapq.heappush(waiting, number)
    return min(seen), seen[min(seen)]
