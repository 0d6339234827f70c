"""Imports point one way, and a program that never measures loads little."""

import ast
import graphlib

from subprocesses import ROOT, run_python

PACKAGE = ROOT / "runtimemeasure"
MODULES = {path.relative_to(PACKAGE).with_suffix("").parts: path for path in PACKAGE.rglob("*.py")}


def imports_in(node):
    """Those in functions too, but not those that only a type checker reads."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.ImportFrom) and child.module.startswith("runtimemeasure"):
            module = tuple(child.module.split(".")[1:])
            for name in child.names:
                whole = (*module, name.name)
                yield (
                    whole if whole in MODULES or (*whole, "__init__") in MODULES else module or ("__init__",)
                )
        elif not (isinstance(child, ast.If) and "TYPE_CHECKING" in ast.unparse(child.test)):
            yield from imports_in(child)


def order_of(unit):
    """Raises CycleError, with the circle, if there is none."""
    sorter = graphlib.TopologicalSorter()
    for module, path in MODULES.items():
        imported = set(map(unit, imports_in(ast.parse(path.read_text(encoding="utf-8")))))
        sorter.add(unit(module), *imported - {unit(module)})
    return list(sorter.static_order())


def test_no_modules_import_each_other():
    order = order_of(lambda module: tuple(part for part in module if part != "__init__"))
    assert order.index(("core", "runs")) < order.index(("core", "recorder")) < order.index(("manager",))


def test_no_folders_import_each_other():
    order = order_of(lambda module: module[0])
    for chain in (["backends", "core", "recording", "manager"], ["results", "formats", "processes", "cli"]):
        assert sorted(chain, key=order.index) == chain


def test_timers_that_stay_off_load_no_numpy():
    result = run_python("""
        import sys
        from runtimemeasure import manager
        for _ in manager.steps(range(2)):
            with manager.regular_timer("a"), manager.paused():
                manager.start_cuda_timer("b")
                manager.stop_cuda_timer("b")
        manager.disable()
        print({"numpy", "msgspec", "inspect", "ctypes", "json"} & set(sys.modules), len(manager.report()))
    """)
    assert result.stdout == "set() 0\n", result.stderr
