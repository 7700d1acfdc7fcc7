import os

import pytest
import torch
from harness import Workspace


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    """As PyTorch names it."""
    if request.param == "gpu" and not torch.cuda.is_available():
        (pytest.fail if "TOMOBATCH_REQUIRE_GPU" in os.environ else pytest.skip)("no GPU")
    return {"cpu": "cpu", "gpu": "cuda"}[request.param]


@pytest.fixture
def job(tmp_path, device):
    return Workspace(tmp_path, {"cpu": "cpu", "cuda": "gpu"}[device])
