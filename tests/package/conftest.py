import pytest

from tests.package.tools import run


@pytest.fixture(scope="session")
def prefix(onnxc, tmp_path_factory):
    """An installation, moved to a path with a space in it."""
    folder = tmp_path_factory.mktemp("install")
    run("cmake", "--install", onnxc.prefix, "--prefix", folder / "first", "--strip")
    return (folder / "first").rename(folder / "onnxc moved")


@pytest.fixture(scope="session")
def installed(prefix):
    """Its compiler."""
    return prefix / "bin/onnxc"
