import os
from pathlib import Path

import pytest
from harness import Workspace, has_gpu


@pytest.fixture(params=["cpu", "gpu"])
def device(request):
    if request.param == "gpu" and not has_gpu():
        (pytest.fail if "TOMOBATCH_REQUIRE_GPU" in os.environ else pytest.skip)("no GPU")
    return request.param


@pytest.fixture
def work(tmp_path):
    """A folder for one job on the CPU."""
    return Workspace(tmp_path, "cpu")


@pytest.fixture
def both(tmp_path, device):
    """The same, on each back end in turn."""
    return Workspace(tmp_path, device)


@pytest.fixture
def public_data():
    if "TOMOBATCH_DATA" not in os.environ:
        pytest.skip("TOMOBATCH_DATA does not name the folder of the public data")
    return Path(os.environ["TOMOBATCH_DATA"])
