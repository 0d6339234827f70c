"""The compiled build and the uncompiled one."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from subprocesses import ROOT, run_python

import runtimemeasure
from runtimemeasure import extensions, native

PACKAGE = Path(runtimemeasure.__file__).parent
needs_extensions = pytest.mark.skipif(not native.IS_COMPILED, reason="needs the compiled build")


def python_in(folder, *arguments, **environment):
    result = subprocess.run(
        [sys.executable, "-B", *arguments],
        cwd=folder,
        env=os.environ | environment,
        capture_output=True,
        text=True,
    )
    assert result.returncode == 0, result.stderr
    return result.stdout.strip()


def edit(path, old, new):
    """Keep the time stamp, as restoring a backup does."""
    before = path.stat()
    path.write_text(path.read_text(encoding="utf-8").replace(old, new), encoding="utf-8")
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))


_BUILD_AND_DOCSTRING = """
from runtimemeasure import manager
manager.enable()
with manager.regular_timer("a"):
    pass
report = manager.report()
print(report["a"].count, report.machine["versions"]["runtimemeasure build"], manager.add_sample.__doc__[:7])
"""


@needs_extensions
@pytest.mark.parametrize(
    ("file", "old", "new", "expected"),
    [
        ("manager.py", "The front door", "The door", "1 compiled Add one"),
        ("core/timers.py", "Add one", "Add just one", "1 uncompiled Add jus"),
        ("core/runs.pxd", "warmup_ms", "warmup_us", "1 uncompiled Add one"),
    ],
)
def test_a_stale_extension_never_hides_an_edit(tmp_path, file, old, new, expected):
    edit(shutil.copytree(PACKAGE, tmp_path / PACKAGE.name) / file, old, new)
    assert python_in(tmp_path, "-c", _BUILD_AND_DOCSTRING) == expected


@needs_extensions
def test_a_second_build_keeps_nothing_stale_of_the_first(tmp_path):
    pytest.importorskip("Cython")
    (package := tmp_path / PACKAGE.name).mkdir()
    shutil.copy(ROOT / "setup.py", tmp_path)
    shutil.copy(extensions.__file__, package)
    (package / "__init__.py").write_text("from runtimemeasure import extensions")
    for name in ("native", "retired"):
        (package / f"{name}.py").write_text("VALUE = 1")
        (package / f"{name}.pxd").touch()

    def build_and_read():
        python_in(tmp_path, "setup.py", "build_ext", "-i")
        code = "from runtimemeasure import native as a, retired as b; print(a.VALUE, b.VALUE, a.__file__)"
        *values, file = python_in(tmp_path, "-c", code).split(maxsplit=2)
        assert not file.endswith(".py")
        return values

    assert build_and_read() == ["1", "1"]
    for name in ("native", "retired"):
        edit(package / f"{name}.py", "1", "2")
    (package / "retired.pxd").unlink()
    assert build_and_read() == ["2", "2"]


def test_the_build_succeeds_with_no_compiler(tmp_path):
    pytest.importorskip("setuptools")
    built = shutil.ignore_patterns("*.so", "*.pyd", "*.stamp", "__pycache__")
    shutil.copytree(PACKAGE, tmp_path / PACKAGE.name, ignore=built)
    for name in ("setup.py", "pyproject.toml", "README.md"):
        shutil.copy(ROOT / name, tmp_path)
    python_in(tmp_path, "setup.py", "build", "--build-lib", "built", CC="false")
    assert python_in(tmp_path / "built", "-c", _BUILD_AND_DOCSTRING) == "1 uncompiled Add one"


_SIGNATURES = """
import inspect, json
from runtimemeasure import manager

def describe(method):
    parameters = inspect.signature(method).parameters.values()
    return [str(each.replace(annotation=each.empty)) for each in parameters], inspect.getdoc(method)

scope = manager.regular_timer("a")
methods = {name: getattr(manager, name) for name in dir(manager) if name[0] != "_"}
methods |= {f"scope.{name}": getattr(scope, name) for name in ("next", "add_quantity")}
print(json.dumps({name: describe(method) for name, method in methods.items()}))
"""


def test_both_builds_have_the_same_signatures_and_docstrings():
    results = [run_python(_SIGNATURES, RUNTIMEMEASURE_UNCOMPILED=switch) for switch in "01"]
    assert [result.stderr for result in results] == ["", ""]
    built, source = [json.loads(result.stdout) for result in results]
    assert built == source
    assert [name for name, (_, docstring) in built.items() if not docstring] == []
    assert built["stop_cl_timer"][0] == ["name", "queue=None", "calls=1", "quantity=0"]
    assert built["scope.next"][0] == ["name"]


def test_a_report_names_its_build(manager):
    expected = "uncompiled" if native.__file__.endswith(".py") else "compiled"
    assert manager.report().machine["versions"]["runtimemeasure build"] == expected
