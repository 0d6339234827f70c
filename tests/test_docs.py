"""The docs' samples run, their links lead somewhere, and the reference is complete."""

import re
from pathlib import Path

import pytest
from cuda_tools import IS_FAKE
from opencl_devices import DEVICES, cl
from subprocesses import run_python

import runtimemeasure

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def samples(page):
    return "\n".join(re.findall(r"^```python\n(.*?)^```", page.read_text(), re.DOTALL | re.MULTILINE))


@pytest.mark.parametrize("page", list(filter(samples, PAGES)), ids=lambda page: page.name)
def test_the_samples_on_a_page_run_in_order(page, tmp_path):
    code, platform = samples(page), ""
    if "import torch" in code and IS_FAKE:
        pytest.skip("needs a real GPU")
    if "import pyopencl" in code:
        if not (devices := [device for name, device in DEVICES.items() if name != "Oclgrind"]):
            pytest.skip("needs an OpenCL driver that is no simulator")
        platform = str(cl.get_platforms().index(devices[0].platform))
    result = run_python(f"import os\nos.chdir({str(tmp_path)!r})\n{code}", PYOPENCL_CTX=f"{platform}:0")
    assert result.returncode == 0, result.stderr
    assert "TimerWarning" not in result.stderr


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_lead_to_files_and_headings(page):
    for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text()):
        target = page.parent / file if file else page
        assert target.exists()
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w -]", "", text.lower()).replace(" ", "-") for text in headings]


def test_the_reference_has_every_public_name():
    words = set(re.findall(r"\w+", (ROOT / "docs" / "reference.md").read_text()))
    names = [*runtimemeasure.__all__, *dir(runtimemeasure.manager), *dir(runtimemeasure.Stopwatch())]
    assert [name for name in names if not name.startswith("_") and name not in words] == []
