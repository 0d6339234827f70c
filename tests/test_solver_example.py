"""The heat solver example, alone and over ranks."""

from pathlib import Path

import pytest
from launching import PYTHON, launch, mpiexec, run_program
from opencl_devices import DEVICES

from runtimemeasure import Report

SOLVER = Path(__file__).parents[1] / "examples" / "heat_solver.py"

pytestmark = pytest.mark.skipif(not DEVICES, reason="no OpenCL device")


def run_solver_after(change, folder, steps, **options):
    source = f"""
        import sys
        sys.path.insert(0, {str(SOLVER.parent)!r})
        sys.modules["mpi4py"] = None
        sys.argv += ["--size", "32", "--steps", "{steps}"]
        import heat_solver
        {change}
        heat_solver.main()
    """
    return run_program(source, folder, PYTHON, **options)


def test_alone_it_needs_no_mpi4py_and_reports_steps_families_and_quantities(tmp_path):
    done = run_solver_after("", tmp_path, steps=255, RUNTIMEMEASURE_OUTPUT="out.json")
    report = Report.load(tmp_path / "out.json")
    assert (report.steps_seen, report.steps.count) == (255, 250)
    assert report["diffuse"].quantity == 250 * report.metadata["cells"] == 250 * 32 * 32
    assert report["write"].quantity == 34 * 34 * 4
    assert {family for family, _ in report.families} == {"kernel", "copy", "alloc", "io"}
    assert "diffuse" in done.stdout


def test_a_wrong_kernel_fails_the_check(tmp_path):
    change = "heat_solver.KERNELS = heat_solver.KERNELS.replace('rate *', '0.9f * rate *')"
    assert "differs from the exact" in run_solver_after(change, tmp_path, steps=10, status=1).stderr


def test_the_report_points_at_the_rank_with_more_work(tmp_path):
    # A GPU that two processes share needs large kernels to tell them apart; a simulator needs small ones.
    size = 80 if any("Oclgrind" in name for name in DEVICES) else 3000
    options = ["--size", str(size), "--steps", "45", "--slow-rank", "1"]
    done = launch([*mpiexec(2), SOLVER, *options], tmp_path, RUNTIMEMEASURE_OUTPUT="out.json")
    report = Report.merge(map(Report.load, tmp_path.glob("out.rank?.json")))
    assert report["diffuse"].slowest_rank == 1
    assert report.ranks[1]["diffuse"].quantity == 4 * report.ranks[0]["diffuse"].quantity
    assert report["sendrecv"].family == "communication"
    assert report["sendrecv"].quantity == 2 * 40 * (size + 2) * 4
    assert done.stdout.count("Merged from 2 ranks") == done.stdout.count("Rank 1 computes longest") == 1
