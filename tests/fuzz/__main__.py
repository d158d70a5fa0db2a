"""python -m tests.fuzz OUT_DIR FOLDER... copies the small models under the folders, as seeds.

A model of many independent checks gives a seed for each of its kinds of node.
"""

import sys
from collections.abc import Iterator
from pathlib import Path

import onnx
from onnx import helper

MOST_BYTES = 4096


def seeds_from(model: onnx.ModelProto) -> Iterator[onnx.ModelProto]:
    yield model
    graph = model.graph
    for node in {node.op_type: node for node in graph.node}.values():
        inputs = [x for x in graph.input if x.name in node.input]
        constants = [x for x in graph.initializer if x.name in node.input]
        if len(graph.node) > 1 and len(inputs) + len(constants) >= len(set(node.input) - {""}):
            outputs = [helper.make_empty_tensor_value_info(name) for name in node.output if name]
            alone = helper.make_graph([node], "g", inputs, outputs, constants)
            yield helper.make_model(alone, opset_imports=model.opset_import)


if __name__ == "__main__":
    corpus, *folders = map(Path, sys.argv[1:])
    corpus.mkdir(parents=True, exist_ok=True)
    paths = sorted(path for folder in folders for path in folder.rglob("*.onnx"))
    for number, seed in enumerate(seed for path in paths for seed in seeds_from(onnx.load(path))):
        if seed.ByteSize() <= MOST_BYTES:
            (corpus / f"seed_{number}").write_bytes(seed.SerializeToString())
