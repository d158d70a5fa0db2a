"""The backend suite's single operators, with their sizes open or their inputs constant.

The suite itself has fixed sizes and run-time parameters, the reverse of most real models. Each
variant takes every third case; with ONNXC_ALL_VARIANTS=1 it takes them all.
"""

import os
import shutil

import onnx
import pytest

from tests.test_conformance import DATA, exceptions


def make_constant(graph, folder, first):
    data = folder / "test_data_set_0"
    for position in range(first, len(graph.input)):
        tensor = onnx.load_tensor(data / f"input_{position}.pb")
        tensor.name = graph.input[position].name
        graph.initializer.append(tensor)
        (data / f"input_{position}.pb").unlink()
    del graph.input[first:]


def constant_inputs(graph, folder):
    make_constant(graph, folder, 0)


def constant_parameters(graph, folder):
    make_constant(graph, folder, 1)


def open_sizes(graph, _):
    """Of every input, but where the last one decides a rank."""
    for position, port in enumerate(graph.input):
        dims = port.type.tensor_type.shape.dim
        is_address = position == 1 and graph.node[0].op_type in ("GatherND", "ScatterND")
        for dim in dims[: -1 if is_address else None]:
            dim.Clear()


CHANGES = [constant_inputs, constant_parameters, open_sizes]
STRIDE = 1 if os.environ.get("ONNXC_ALL_VARIANTS") else len(CHANGES)


def write_variants(change, root):
    skipped = exceptions()
    for case in sorted((DATA / "node").iterdir())[CHANGES.index(change) % STRIDE :: STRIDE]:
        if case.name in skipped or "_expanded" in case.name:
            continue
        model = onnx.load(case / "model.onnx")
        if not all(port.type.HasField("tensor_type") for port in model.graph.input):
            continue
        folder = shutil.copytree(case, root / case.name)
        before = model.SerializeToString()
        change(model.graph, folder)
        if model.SerializeToString() == before:
            shutil.rmtree(folder)
        else:
            onnx.save(model, folder / "model.onnx")


@pytest.mark.parametrize("change", CHANGES)
def test_variant_passes(onnxc, tmp_path, change):
    write_variants(change, tmp_path)
    verdict = onnxc.verify(tmp_path)
    assert verdict.failures == {}
    assert verdict.passed > 250
