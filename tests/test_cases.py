"""The project's own cases, in tests/cases, on both targets."""

import shutil
import subprocess
import sys

import pytest

from tests.command import ROOT

# One case from each family is enough where CUDA code can be built but not run.
HAS_GPU = shutil.which("nvidia-smi") is not None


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
    if not (onnxc.prefix / "lib/libonnxc_cuda.a").exists():
        pytest.skip("onnxc was built without CUDA")
    cases = [case for family in folders for case in (family if HAS_GPU else family[:1])]
    verdict = onnxc.verify(*cases, "--atol", "1e-5", "--target", "cuda")
    assert verdict.failures == {}
    assert (verdict.passed if HAS_GPU else verdict.passed + verdict.skipped) == len(cases)
