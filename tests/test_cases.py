"""The project's own cases, in tests/cases, on both targets."""

import subprocess
import sys

import pytest

from tests.command import HAS_GPU, ROOT


@pytest.fixture(scope="module")
def folders(tmp_path_factory):
    """The cases of each family."""
    root = tmp_path_factory.mktemp("cases")
    subprocess.run([sys.executable, "-m", "tests.cases", root], cwd=ROOT, check=True)
    return [sorted(family.iterdir()) for family in sorted(root.iterdir())]


def test_cpu(onnxc, folders):
    cases = [case for family in folders for case in family]
    verdict = onnxc.verify(*cases, "--atol", "1e-5")
    assert verdict.failures == {}
    assert verdict.passed == len(cases)


def test_cuda(onnxc, folders):
    """One case from each family is enough where CUDA code can be built but not run."""
    if not onnxc.has_cuda:
        pytest.skip("onnxc was built without CUDA")
    cases = [case for family in folders for case in (family if HAS_GPU else family[:1])]
    verdict = onnxc.verify(*cases, "--atol", "1e-5", "--target", "cuda")
    assert verdict.failures == {}
    assert (verdict.passed if HAS_GPU else verdict.skipped) == len(cases)
    if not HAS_GPU:
        pytest.skip("compiled and linked, but there is no GPU")
