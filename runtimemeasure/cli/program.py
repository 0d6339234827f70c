"""Running the user's program as `python` would.

runpy's public functions put the old `__main__` back on return, while the program's threads and exit
handlers may still need theirs, to pickle its classes for one. So this finds the code as pdb does.
"""

from __future__ import annotations

import builtins
import functools
import os
import pkgutil
import runpy
import sys
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from importlib.machinery import ModuleSpec, SourceFileLoader
from types import CodeType, ModuleType, TracebackType

_LAUNCHERS = ("runtimemeasure.cli.", "runpy", "contextlib", "importlib.", "_frozen_importlib")
# CPython goes on using the first `__main__`'s globals, and crashes if replacing it has freed them.
_launcher = sys.modules["__main__"]


class NotFound(Exception):
    """There is no such program."""


def load(argv: list[str], is_module: bool) -> Callable[[], None]:
    """Give the program its `__main__`, `sys.argv` and `sys.path`, and return the call that starts it."""
    main = sys.modules["__main__"] = ModuleType("__main__")
    vars(main).update(__builtins__=builtins)
    if sys.version_info < (3, 14):
        main.__annotations__ = {}
    sys.argv = list(argv)
    if not sys.flags.safe_path:
        del sys.path[0]
    path = os.path.join(os.getcwd(), argv[0])
    if is_module:
        code = _load_module(main, argv[0])
    elif pkgutil.get_importer(path):
        code = _load_folder_or_archive(main, path)
    else:
        code = _load_script(main, path)
    return functools.partial(exec, code, vars(main))


def _load_module(main: ModuleType, name: str) -> CodeType:
    _search_first(os.getcwd())
    sys.argv[0] = "-m"
    code = _adopt(main, *runpy._get_module_details(name, NotFound)[1:])  # type: ignore[attr-defined]
    sys.argv[0] = str(main.__file__)
    return code


def _load_folder_or_archive(main: ModuleType, path: str) -> CodeType:
    sys.path.insert(0, path)
    return _adopt(main, *runpy._get_main_module_details(NotFound)[1:])  # type: ignore[attr-defined]


def _load_script(main: ModuleType, path: str) -> CodeType:
    loader = SourceFileLoader("__main__", path)
    try:
        source = loader.get_data(path)
    except OSError as error:
        raise NotFound(error.strerror) from None
    _search_first(os.path.dirname(os.path.realpath(path)))
    vars(main).update(__file__=path, __cached__=None, __loader__=loader)
    return compile(source, path, "exec", dont_inherit=True)


def _search_first(folder: str) -> None:
    if not sys.flags.safe_path:
        sys.path.insert(0, folder)


def _adopt(main: ModuleType, spec: ModuleSpec, code: CodeType) -> CodeType:
    vars(main).update(
        __file__=spec.origin,
        __cached__=spec.cached,
        __loader__=spec.loader,
        __package__=spec.parent,
        __spec__=spec,
    )
    return code


@contextmanager
def own_tracebacks() -> Iterator[None]:
    """Let Python report an uncaught exception and set the exit status, less the launcher's frames."""
    try:
        yield
    except SystemExit:
        raise
    except BaseException as error:
        frames = error.__traceback__
        while frames and frames.tb_frame.f_globals.get("__name__", "").startswith(_LAUNCHERS):
            frames = frames.tb_next
        programs_hook = sys.excepthook

        def report(kind: type[BaseException], error: BaseException, _: TracebackType | None) -> None:
            sys.excepthook, sys.last_traceback = programs_hook, frames
            programs_hook(kind, error.with_traceback(frames), frames)

        sys.excepthook = report
        raise


def keep_interrupt_status() -> None:
    """After an uncaught Ctrl-C, make sure that Python still ends by SIGINT.

    It goes by how the latest evaluated string ended, and importing a dataclass at exit evaluates one.
    """
    if getattr(sys, "last_type", None) is KeyboardInterrupt:
        with suppress(KeyboardInterrupt):
            exec("raise KeyboardInterrupt")
