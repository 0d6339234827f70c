"""The examples check their own results. These check that they run, and what they print."""

import re
import subprocess
import sys
from pathlib import Path

import pytest
from cuda_tools import IS_FAKE
from opencl_devices import DEVICES

from runtimemeasure.native import IS_COMPILED

EXAMPLES = Path(__file__).parents[1] / "examples"

needs_a_gpu = pytest.mark.skipif(IS_FAKE, reason="needs a real GPU")


def counts_in_table_of(example):
    result = subprocess.run([sys.executable, EXAMPLES / example], capture_output=True, text=True)
    assert result.returncode == 0, result.stderr
    assert "Warning" not in result.stderr
    return re.findall(r"^ *(\w[\w ]*?) +(?:opencl|cuda) +(\d+) ", result.stdout, re.MULTILINE)


@pytest.mark.skipif(not DEVICES.keys() - {"Oclgrind"}, reason="needs an OpenCL driver that is no simulator")
def test_the_image_pipeline_times_every_stage_of_every_frame():
    stages = ["frame", "upload", "blur", "gradient", "threshold", "download"]
    assert counts_in_table_of("image_pipeline.py") == [(stage, "100") for stage in stages]


@pytest.mark.skipif("Intel_R_OpenCL" not in DEVICES, reason="needs the cpu extra's driver")
def test_the_image_pipeline_needs_no_system_driver(monkeypatch, tmp_path):
    monkeypatch.setenv("OCL_ICD_VENDORS", str(tmp_path))
    monkeypatch.delenv("OCL_ICD_FILENAMES")
    assert ("blur", "100") in counts_in_table_of("image_pipeline.py")


@needs_a_gpu
def test_the_cupy_filter_times_every_stage_of_every_frame():
    stages = ["upload", "fft", "filter", "inverse fft", "download"]
    assert counts_in_table_of("cupy_filter.py") == [(stage, "100") for stage in stages]


@needs_a_gpu
@pytest.mark.skipif(not IS_COMPILED, reason="CUPTI's callbacks must be compiled")
def test_the_cupy_solver_lists_its_kernels():
    command = [sys.executable, EXAMPLES / "cupy_kernels.py"]
    result = subprocess.run(command, capture_output=True, text=True)
    assert re.search(r"^ +kernel:cupy_add\S*\s+cuda +1,500 ", result.stdout, re.MULTILINE), (
        result.stdout + result.stderr
    )
