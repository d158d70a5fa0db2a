"""ONNX's own backend suite, at its own tolerances."""

import json
import shutil
from pathlib import Path

import onnx
import pytest
from onnx import numpy_helper
from onnx.backend.test import BackendTest

DATA = Path(onnx.__file__).parent / "backend/test/data"
SUITES = [DATA / name for name in ("node", "simple", "pytorch-operator", "pytorch-converted")]
LIGHT_MODELS = sorted(folder.name.removeprefix("test_") for folder in (DATA / "real").iterdir())


def exceptions():
    lines = Path(__file__).with_name("conformance_exceptions.txt").read_text().splitlines()
    return {line.split(":")[0] for line in lines if not line.startswith("#")}


def test_only_the_listed_cases_fail(onnxc, target):
    verdict = onnxc.verify(*SUITES, "--target", target)
    listed = exceptions()
    assert {case: why for case, why in verdict.failures.items() if case not in listed} == {}
    assert listed - verdict.failures.keys() == set(), "these pass now"
    assert verdict.passed == sum(len(list(suite.iterdir())) for suite in SUITES) - len(listed)


@pytest.mark.parametrize("name", LIGHT_MODELS)
def test_light_model_gives_its_stored_output(onnxc, tmp_path, name):
    model = shutil.copy(DATA / f"light/light_{name}.onnx", tmp_path / "model.onnx")
    data = tmp_path / "test_data_set_0"
    data.mkdir()
    shutil.copy(DATA / f"light/light_{name}_output_0.pb", data / "output_0.pb")
    graph = onnx.load(model).graph
    weights = {initializer.name for initializer in graph.initializer}
    (image,) = (port for port in graph.input if port.name not in weights)
    pixels = numpy_helper.from_array(BackendTest.generate_dummy_data(image), image.name)
    onnx.save_tensor(pixels, data / "input_0.pb")

    tolerance = json.loads((DATA / f"real/test_{name}/data.json").read_text())
    verdict = onnxc.verify(tmp_path, "--rtol", tolerance["rtol"], "--atol", tolerance["atol"])
    assert (verdict.passed, verdict.failures) == (1, {})
