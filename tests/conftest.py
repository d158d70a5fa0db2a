from pathlib import Path

import pytest

from tests import models
from tests.command import Onnxc


@pytest.fixture(scope="session")
def onnxc() -> Onnxc:
    return Onnxc()


@pytest.fixture(scope="session")
def model_folder(tmp_path_factory):
    """Gives the folder of one of tests.models, written on first use."""
    root = tmp_path_factory.mktemp("models")

    def find(name: str) -> Path:
        return root / name if (root / name).exists() else models.write(name, root)

    return find
