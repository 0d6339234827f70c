"""The forward and backward time of every layer of a PyTorch model."""

from __future__ import annotations

import sys
from collections.abc import Iterator
from typing import Self

from torch import nn

from runtimemeasure.checks import checked_count
from runtimemeasure.errors import TimerError
from runtimemeasure.manager import RuntimeMeasurementsManager
from runtimemeasure.manager import manager as _shared
from runtimemeasure.torch_hooks.modules import TimedCall, untimed_call
from runtimemeasure.torch_hooks.notice import note

__all__ = ["Watch", "watch"]


class Watch:
    """The timers on a model. As a `with` block, it removes them at the end."""

    def __init__(self, timers: list[TimedCall]) -> None:
        self._timers = timers

    def remove(self) -> None:
        """Leave the model as it was. The runs so far stay in the report."""
        while self._timers:
            self._timers.pop().remove()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.remove()

    def __reduce__(self) -> tuple[object, ...]:
        return Watch, ([],)  # A model may keep its handle, and its copies are not watched.


def watch(model: nn.Module, *, depth: int = 2, manager: RuntimeMeasurementsManager = _shared) -> Watch:
    """Time the forward and backward pass of `model`, and of its submodules down to `depth`.

    The model's timer has its class's name, and a submodule's has its qualified name. Containers with no
    `forward` are no level. A compiled module is timed whole.
    """
    if not isinstance(model, nn.Module):
        raise TimerError(f"watch() takes a torch.nn.Module; got {model!r:.80}.")
    if not isinstance(manager, RuntimeMeasurementsManager):
        raise TimerError(f"watch() takes a RuntimeMeasurementsManager as manager; got {manager!r:.80}.")
    named = [(type(_unwrapped(model)).__name__, model)]
    named += _submodules(model, "", checked_count(depth, "depth"), {model})
    for name, module in named:
        if depth and _is_compiled(module) and list(_unwrapped(module).children()):
            note(manager, f"the submodules of {name!r}")
    return Watch([TimedCall(module, name, manager, module is model) for name, module in named])


def _unwrapped(module: nn.Module) -> nn.Module:
    dynamo = sys.modules.get("torch._dynamo.eval_frame")
    return module._orig_mod if dynamo and isinstance(module, dynamo.OptimizedModule) else module


def _is_compiled(module: nn.Module) -> bool:
    if _unwrapped(module) is module:
        return untimed_call(module) is not None
    # `torch.compiler.disable` uses the same wrapper.
    return not getattr(module.forward, "_torchdynamo_disable", False)


def _submodules(
    module: nn.Module, prefix: str, depth: int, seen: set[nn.Module]
) -> Iterator[tuple[str, nn.Module]]:
    """A module that has several names gets the first."""
    if depth == 0 or _is_compiled(module):
        return
    for name, child in _unwrapped(module).named_children():
        if child in seen:
            continue
        seen.add(child)
        is_level = type(child).forward is not nn.Module.forward or "forward" in vars(child)
        if is_level:
            yield prefix + name, child
        yield from _submodules(child, f"{prefix}{name}.", depth - is_level, seen)
