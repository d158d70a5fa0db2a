"""Test cases in ONNX's backend test layout, which `onnxc verify` checks on either target.

Each module in this package registers generators with @cases. Expected values come from numpy,
following the operator specification.
"""

import zlib
from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import onnx
import onnx.parser
from onnx import helper, numpy_helper

# A value is an array, a list of arrays (a sequence), a dict, or None (an absent optional).
Run = tuple[Sequence[Any], Sequence[Any]]


@dataclass
class Case:
    name: str
    model: onnx.ModelProto
    runs: Sequence[Run]


Generator = Callable[[np.random.Generator], Iterable[Case]]
GENERATORS: list[Generator] = []


def cases(generator: Generator) -> Generator:
    GENERATORS.append(generator)
    return generator


def generate(generator: Generator) -> Iterable[Case]:
    return generator(np.random.default_rng(zlib.crc32(generator.__name__.encode())))


def parse(opset: int, graph: str, **initializers: Any) -> onnx.ModelProto:
    """A model from ONNX's text syntax."""
    proto = onnx.parser.parse_graph(graph)
    proto.initializer.extend(
        numpy_helper.from_array(np.asarray(value), name) for name, value in initializers.items()
    )
    opsets = [helper.make_opsetid("", opset)]
    return helper.make_model(
        proto, opset_imports=opsets, ir_version=max(4, helper.find_min_ir_version_for(opsets))
    )


def uniform(rng: np.random.Generator, *shape: int, dtype: Any = np.float32) -> np.ndarray:
    return rng.uniform(-1, 1, shape).astype(dtype)


def random_bytes(rng: np.random.Generator, dtype: Any, *shape: int) -> np.ndarray:
    limits = np.iinfo(dtype)
    return rng.integers(limits.min, limits.max, shape, dtype, endpoint=True)


def to_map(row: dict[Any, Any], declared: onnx.TypeProto) -> onnx.MapProto:
    """numpy_helper.from_dict() fails on string keys."""
    keys = [key.encode() if isinstance(key, str) else key for key in row]
    dtype = helper.tensor_dtype_to_np_dtype(declared.map_type.value_type.tensor_type.elem_type)
    values = [np.array(value, dtype) for value in row.values()]
    sequence = numpy_helper.from_list(values, dtype=onnx.SequenceProto.TENSOR)
    return helper.make_map("", declared.map_type.key_type, keys, sequence)


def serialize(value: Any, declared: onnx.TypeProto) -> bytes:
    if declared.HasField("optional_type"):
        return numpy_helper.from_optional(value).SerializeToString()
    if declared.HasField("map_type"):
        return to_map(value, declared).SerializeToString()
    if declared.sequence_type.elem_type.HasField("map_type"):
        maps = [to_map(row, declared.sequence_type.elem_type) for row in value]
        return helper.make_sequence("", onnx.SequenceProto.MAP, maps).SerializeToString()
    if declared.HasField("sequence_type"):
        return numpy_helper.from_list(value, dtype=onnx.SequenceProto.TENSOR).SerializeToString()
    return numpy_helper.from_array(np.array(value, order="C")).SerializeToString()


def write(case: Case, root: Path) -> Path:
    folder = root / case.name
    folder.mkdir(parents=True)
    onnx.save(case.model, folder / "model.onnx")
    graph = case.model.graph
    for number, (inputs, outputs) in enumerate(case.runs):
        data = folder / f"test_data_set_{number}"
        data.mkdir()
        for kind, ports, values in (
            ("input", graph.input, inputs),
            ("output", graph.output, outputs),
        ):
            for position, value in enumerate(values):
                (data / f"{kind}_{position}.pb").write_bytes(serialize(value, ports[position].type))
    return folder
