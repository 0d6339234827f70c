"""Setting up each part of PyTorch when the program imports it."""

from __future__ import annotations

import functools
import importlib

from runtimemeasure.errors import warn
from runtimemeasure.importing import when_imported


def follow_torch() -> None:
    for theirs, ours, loss in (
        ("torch", "autograd", "Timers on autograd's threads will have no parent"),
        ("torch._dynamo", "dynamo", "Timers inside torch.compile may break its graphs"),
    ):
        when_imported(theirs, functools.partial(_install, ours, loss))


def _install(module: str, loss: str) -> None:
    try:
        importlib.import_module(f"runtimemeasure.torch_hooks.{module}").install()
    except Exception as error:  # They use PyTorch's internals, and must not fail its import.
        warn(f"{loss}, as this version of PyTorch is not supported ({error!r}).")
