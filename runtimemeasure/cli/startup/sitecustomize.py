"""Run at the start of each Python under `runtimemeasure run -o`, which puts this folder on PYTHONPATH.

A child that never imports runtimemeasure is made to, once it imports a library whose kernels can be timed.
That Python may be of any version, and may not have the package, so this file uses no recent syntax.
"""

import os
import sys


def _import_quietly(name, errors):  # type: (str, type[Exception]) -> None
    try:  # noqa: SIM105
        __import__(name)
    except errors:
        pass


def _after_import_of(library, libraries):  # type: (str, tuple[str, ...]) -> None
    """One library may import another, and our hooks need the outer one whole. Its own turn comes later."""
    specs = [getattr(sys.modules.get(other), "__spec__", None) for other in libraries if other != library]
    if not any(getattr(spec, "_initializing", False) for spec in specs):
        _import_quietly("runtimemeasure", Exception)


def _start():  # type: () -> None
    folder = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [path for path in sys.path if os.path.abspath(path) != folder]
    if sys.version_info >= (3, 11):  # noqa: UP036
        from importlib.machinery import SourceFileLoader

        # By its path, as importing the package would make every child save.
        importing = type(sys)("runtimemeasure.importing")
        path = os.path.join(folder, os.pardir, os.pardir, "importing.py")
        SourceFileLoader(importing.__name__, path).exec_module(importing)
        libraries = ("pyopencl",) + importing.CUDA_LIBRARIES  # noqa: RUF005
        for library in libraries:
            importing.when_imported(library, lambda name=library: _after_import_of(name, libraries))
    # Give way to the sitecustomize that this one hides.
    this = sys.modules.pop(__name__)
    try:
        _import_quietly(__name__, ImportError)
    finally:
        sys.modules.setdefault(__name__, this)


if __name__ == "sitecustomize":
    _start()
