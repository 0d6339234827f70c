"""Timing the calls of one module.

The timer goes where `Module.compile` puts its function. Unlike a hook, that is left out of copies and
pickles, is not traced by Dynamo, and does not turn off PyTorch's fused attention and transformer layers.
"""

from __future__ import annotations

import functools
from collections.abc import Callable
from typing import Any

import torch
from torch import nn

from runtimemeasure.backends.registry import CUDA, HOST
from runtimemeasure.core.scopes import Scope
from runtimemeasure.manager import RuntimeMeasurementsManager
from runtimemeasure.torch_hooks.autograd import NO_TASK, current_task
from runtimemeasure.torch_hooks.backward import Call, Forward, on_device, open_calls, tensors_in
from runtimemeasure.torch_hooks.notice import note

SLOT = "_compiled_call_impl"

_forward = Forward()
_is_exporting = torch.compiler.is_exporting
_has_used_cuda: Callable[[], bool] = torch.cuda.is_initialized
_compiler_callback = torch._C._dynamo.eval_frame.get_eval_frame_callback


class TimedCall:
    """Stands for a module's call. `inner` was in its slot: a compiled call, another timer, or None."""

    def __init__(
        self, module: nn.Module, name: str, manager: RuntimeMeasurementsManager, is_root: bool
    ) -> None:
        _keep_slots_right()
        self.module, self.name, self.manager, self.is_root = module, name, manager, is_root
        self._recorder = manager._recorder
        self._scopes: dict[bool, tuple[Scope, Scope]] = {}
        self._several_gpus = torch.cuda.device_count() > 1
        # Where its first parameter is kept, since moving a model may replace the parameter itself.
        places = ((part._parameters, key) for part in module.modules() for key, _ in part._parameters.items())
        self._weight = next(((held, key) for held, key in places if held[key] is not None), None)
        self.inner: Any = vars(module).get(SLOT)
        vars(module)[SLOT] = self

    def remove(self) -> None:
        timers = timers_of(self.module)
        if self not in timers:
            return
        if timers[0] is not self:
            timers[timers.index(self) - 1].inner = self.inner
        else:
            _set_slot(self.module, self.inner)

    def __reduce__(self) -> tuple[Any, ...]:
        return type(None), ()  # Recurrent layers and parametrized modules do copy the slot.

    def __call__(self, /, *args: Any, **kwargs: Any) -> Any:
        function = self.inner or self.module._call_impl
        if not self._recorder.on or _is_exporting():
            return function(*args, **kwargs)
        if _compiler_callback() is not None and not self.is_root:
            note(self.manager, repr(self.name))
            return function(*args, **kwargs)
        if (task := current_task()) != NO_TASK and not _is_recomputing_with_a_graph():
            return function(*args, **kwargs)
        gpu = self._gpu(args, kwargs)
        scope, backward = self._scopes.get(gpu is None) or self._make_scopes(gpu is None)
        device = gpu if self._several_gpus else None
        if device is not None:
            scope = on_device(scope, device)
        if not torch.is_grad_enabled():
            return scope.call(function, args, kwargs, False) if task == NO_TASK else function(*args, **kwargs)

        forward = _forward
        outer, hooked_before = forward.call, forward.hooked
        call = Call(backward, device, outer, task)
        if task != NO_TASK and (outer is None or outer.task != task) and (calls := open_calls()) is not None:
            call.parent = calls.end_recomputed()
            calls.begin(call)
        try:
            forward.call = call
            result = (
                scope.call(function, args, kwargs, False) if task == NO_TASK else function(*args, **kwargs)
            )
        finally:
            forward.call = outer
        call.hook((*args, *kwargs.values()) if kwargs else args, result, hooked_before, forward)
        return result

    def _gpu(self, args: tuple[Any, ...], kwargs: dict[str, Any]) -> int | None:
        """That of its weights, or else of its inputs."""
        weight = None if self._weight is None else self._weight[0].get(self._weight[1])
        if weight is not None and weight.is_cuda:
            return weight.get_device()
        if not _has_used_cuda():
            return None
        for tensor in tensors_in((args, kwargs) if kwargs else args):
            if tensor.is_cuda:
                return tensor.get_device()
        return None

    def _make_scopes(self, on_host: bool) -> tuple[Scope, Scope]:
        backend, name = HOST if on_host else CUDA, self.name
        timer = self._recorder.tree.timers.get(name)
        if timer is not None and timer.backend not in (None, backend):  # A name has one backend for good.
            name = f"{name} ({backend.name})"
        scope = Scope().describe(self._recorder, name, backend, None, False, 0)
        return self._scopes.setdefault(on_host, (scope, scope.named(f"{name} backward")))


def timers_of(module: nn.Module) -> list[TimedCall]:
    """The outermost first."""
    timers, timer = [], vars(module).get(SLOT)
    while isinstance(timer, TimedCall):
        timers.append(timer)
        timer = timer.inner
    return timers


def untimed_call(module: nn.Module) -> Any:
    """What its slot would hold without timers."""
    timers = timers_of(module)
    return timers[-1].inner if timers else vars(module).get(SLOT)


def _set_slot(module: nn.Module, call: object) -> None:
    if call is None:
        vars(module).pop(SLOT, None)
    else:
        vars(module)[SLOT] = call


def _is_recomputing_with_a_graph() -> bool:
    """Whether this is reentrant checkpointing. The other kind recomputes inside a backward timer already."""
    node = torch._C._current_autograd_node()
    return (
        isinstance(node, torch.autograd.function.BackwardCFunction)
        and torch._C._autograd._top_saved_tensors_default_hooks(False) is None
    )


@functools.cache
def _keep_slots_right() -> None:
    """Mend the two methods of `Module` that would copy or overwrite a timer."""
    methods: Any = nn.Module
    their_replicate, their_compile = methods._replicate_for_data_parallel, methods.compile

    @functools.wraps(their_replicate)
    def replicate(module: nn.Module) -> Any:
        replica = their_replicate(module)
        _set_slot(replica, untimed_call(replica))  # Or it would call the original, on another GPU.
        return replica

    @functools.wraps(their_compile)
    def compile(module: nn.Module, *args: Any, **kwargs: Any) -> None:
        timers = timers_of(module)
        their_compile(module, *args, **kwargs)
        if timers:
            timers[-1].inner, vars(module)[SLOT] = vars(module)[SLOT], timers[0]

    methods._replicate_for_data_parallel, methods.compile = replicate, compile
