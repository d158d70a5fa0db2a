"""Quantised models against onnxruntime.

A difference in a float's last place can round an activation to the next step, and each later layer
multiplies such steps. So the models are compared exactly between their roundings, and loosely
as a whole.
"""

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.cases.harness import Case, write
from tests.models.reference import evaluator, with_reference

ORIGINALS = {"all_minilm_quantized": "all_minilm", "resnet50_quantized": "resnet50"}


def tensors(folder, kind):
    paths = sorted(folder.glob(f"test_data_set_0/{kind}_*.pb"))
    return [numpy_helper.to_array(onnx.load_tensor(path)) for path in paths]


def cut_at_roundings(model, inputs):
    """Makes each float that is rounded an output, and rounds onnxruntime's value in its place."""
    graph = model.graph
    computed = {name for node in graph.node for name in node.output}
    roundings = [
        node
        for node in graph.node
        if node.op_type in ("QuantizeLinear", "DynamicQuantizeLinear") and node.input[0] in computed
    ]
    assert len(roundings) > 20
    graph.output.extend(helper.make_empty_tensor_value_info(node.input[0]) for node in roundings)
    values = evaluator(model)(inputs)[-len(roundings) :]
    for node, value in zip(roundings, values, strict=True):
        node.input[0] = node.output[0] + "_unrounded"
        graph.input.append(
            helper.make_tensor_value_info(node.input[0], onnx.TensorProto.FLOAT, value.shape)
        )
    return with_reference(model, [[*inputs, *values]])


@pytest.mark.parametrize("name", ORIGINALS)
def test_matches_between_roundings(onnxc, model_folder, tmp_path, name):
    folder = model_folder(name)
    cut = cut_at_roundings(onnx.load(folder / "model.onnx"), tensors(folder, "input"))
    verdict = onnxc.verify(write(Case(name, *cut), tmp_path), "--rel-l2", "1e-4")
    assert (verdict.passed, verdict.failures) == (1, {})


@pytest.mark.parametrize("name", ORIGINALS)
def test_differs_by_less_than_half_the_error_of_quantizing(onnxc, model_folder, name):
    [quantized], [original] = (tensors(model_folder(k), "output") for k in (name, ORIGINALS[name]))
    error = np.linalg.norm(quantized - original) / np.linalg.norm(original)
    verdict = onnxc.verify(model_folder(name), "--rel-l2", error / 2)
    assert (verdict.passed, verdict.failures) == (1, {})
