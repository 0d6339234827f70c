"""Acting on a module once the program imports it, without being the one to import it."""

from __future__ import annotations

import sys
from collections.abc import Callable, Sequence
from importlib.machinery import ModuleSpec
from types import ModuleType

# A program that imports one of these may launch kernels. `run` loads this file into children, by its path.
CUDA_LIBRARIES = "cupy", "torch", "jax", "numba.cuda", "triton", "pycuda", "cuda.bindings", "warp", "tensorrt"


def when_imported(name: str, action: Callable[[], None]) -> Callable[[], None]:
    """Call `action` as soon as the module has run, which may be now. Return the call that cancels this."""
    watcher = _Watcher(name, action)
    if sys.modules.get(name):
        action()
    else:
        sys.meta_path.insert(0, watcher)
    return watcher.leave


class _Watcher:
    """An import finder that leaves the finding to the others."""

    def __init__(self, name: str, action: Callable[[], None]) -> None:
        self._name = name
        self._action = action

    def leave(self) -> None:
        # A new list, as another thread's import may be going through the old one.
        sys.meta_path = [finder for finder in sys.meta_path if finder is not self]

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        if name != self._name:
            return None
        later_finders = [f for f in sys.meta_path[sys.meta_path.index(self) + 1 :] if hasattr(f, "find_spec")]
        spec = next(filter(None, (finder.find_spec(name, path, target) for finder in later_finders)), None)
        if spec is None or (loader := spec.loader) is None:
            return spec
        execute = loader.exec_module

        def exec_module(module: ModuleType) -> None:
            vars(loader).pop("exec_module", None)  # Another watcher of this module may have done so.
            execute(module)
            self.leave()
            self._action()

        loader.exec_module = exec_module  # type: ignore[method-assign]
        return spec
