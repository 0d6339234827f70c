"""PyTorch for the tests: on the GPU where there is one. Importing this skips a module without PyTorch."""

import importlib.util
import os
import warnings

import pytest

if not importlib.util.find_spec("torch") and not os.environ.get("RUNTIMEMEASURE_TEST_TORCH"):
    pytest.skip("needs PyTorch", allow_module_level=True)

with warnings.catch_warnings():
    warnings.simplefilter("ignore")
    import torch
    import torch._dynamo

GPU = torch.cuda.is_available()
DEVICE, WORD, BACKEND = ("cuda", "cuda", "cuda") if GPU else ("cpu", "regular", "host")

# PyTorch's warnings about its own code are not ours to fail on.
torch_warnings = pytest.mark.filterwarnings(
    "ignore::DeprecationWarning", "ignore::FutureWarning", "ignore:.*(cuBLAS|TensorFloat32):UserWarning"
)


def timer(manager, name=None):
    return getattr(manager, f"{WORD}_timer")(name)
