import fcntl
import os
from pathlib import Path

import pytest

from tests import models
from tests.command import HAS_GPU, Onnxc


@pytest.fixture(scope="session")
def onnxc() -> Onnxc:
    return Onnxc()


@pytest.fixture(scope="session", params=["cpu", "cuda"])
def target(request, onnxc) -> str:
    """Each target that this machine can run."""
    if request.param == "cuda" and not (HAS_GPU and onnxc.has_cuda):
        pytest.skip("needs a GPU and the CUDA runtime")
    return request.param


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Gives the folder of one of tests.models, written by the first process to ask for it."""
    base = tmp_path_factory.getbasetemp()
    root = (base.parent if "PYTEST_XDIST_WORKER" in os.environ else base) / "models"
    root.mkdir(exist_ok=True)

    def find(name: str) -> Path:
        with open(root / f"{name}.lock", "w") as lock:
            fcntl.flock(lock, fcntl.LOCK_EX)
            return root / name if (root / name).exists() else models.write(name, root)

    return find
