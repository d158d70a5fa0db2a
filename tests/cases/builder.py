"""Builds a model of many independent checks, together with its expected results."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
import onnx
from onnx import helper, numpy_helper

from tests.cases.harness import Case


def is_float(array: np.ndarray) -> bool:
    return array.dtype.kind == "f" or array.dtype.name == "bfloat16"


@dataclass
class Value:
    name: str
    runs: list[np.ndarray]

    def describe(self) -> onnx.ValueInfoProto:
        """Sizes that differ between runs are open, and share a name where they always agree."""
        dims = [
            sizes[0] if len(set(sizes)) == 1 else "n_" + "_".join(map(str, sizes))
            for sizes in zip(*(array.shape for array in self.runs), strict=True)
        ]
        element = helper.np_dtype_to_tensor_dtype(self.runs[0].dtype)
        return helper.make_tensor_value_info(self.name, element, dims)


class Builder:
    def __init__(self, rng: np.random.Generator, opset: int, runs: int = 2) -> None:
        self.rng = rng
        self.opset = opset
        self.runs = runs
        self.inputs: list[Value] = []
        self.outputs: list[Value] = []
        self.initializers: list[onnx.TensorProto] = []
        self.nodes: list[onnx.NodeProto] = []

    def input(self, *runs: Any, dtype: Any = None) -> Value:
        """A graph input, from its value in each run."""
        assert len(runs) == self.runs
        self.inputs.append(Value(f"x{len(self.inputs)}", [np.array(run, dtype) for run in runs]))
        return self.inputs[-1]

    def random(self, *dims: int | Sequence[int], dtype: Any = np.float32) -> Value:
        """A random input. Each dimension is a size, or a size for each run."""
        shapes = [
            [np.broadcast_to(dim, self.runs)[run] for dim in dims] for run in range(self.runs)
        ]
        if dtype in (bool, object) or np.issubdtype(dtype, np.integer):
            values = [self.rng.integers(0, 2 if dtype is bool else 5, shape) for shape in shapes]
            if dtype is object:
                values = [np.array(["", "a", "ab", "b", "é"], object)[value] for value in values]
        else:
            values = [self.rng.uniform(-1, 1, shape) for shape in shapes]
        return self.input(*values, dtype=dtype)

    def constant(self, contents: Any) -> Value:
        value = Value(f"c{len(self.initializers)}", [np.asarray(contents)] * self.runs)
        self.initializers.append(numpy_helper.from_array(value.runs[0], value.name))
        return value

    def check(
        self, op_type: str, inputs: Sequence[Any], reference: Callable[..., Any], **attributes: Any
    ) -> Value:
        """Adds a node whose results, a tuple if there are several, are reference(*inputs).

        An input is a Value, None, or the contents of a constant, and a result of None is left out.
        The reference works in float64, and such results take the type of the first float input.
        """
        values = [x if x is None or isinstance(x, Value) else self.constant(x) for x in inputs]
        given = [value for value in values if value is not None]
        floats = [value.runs[0].dtype for value in given if is_float(value.runs[0])]
        results = []
        for run in range(self.runs):
            arrays = [value.runs[run] for value in given]
            result = reference(*(x.astype(float) if is_float(x) else x for x in arrays))
            results.append(result if isinstance(result, tuple) else [result])
        name = f"{op_type}_{len(self.nodes)}"
        outputs = []
        for k, runs in enumerate(zip(*results, strict=True)):
            arrays = [y.astype(floats[0]) if y.dtype == float else y for y in map(np.asarray, runs)]
            outputs.append(None if runs[0] is None else Value(f"{name}_{k}", arrays))
        self.outputs += filter(None, outputs)
        ports = [[value.name if value else "" for value in side] for side in (values, outputs)]
        self.nodes.append(helper.make_node(op_type, *ports, name, **attributes))
        return outputs[0]

    def case(self, name: str) -> Case:
        inputs = [value.describe() for value in self.inputs]
        outputs = [value.describe() for value in self.outputs]
        for output in outputs:
            for dim in output.type.tensor_type.shape.dim:
                dim.Clear()
        graph = helper.make_graph(self.nodes, name, inputs, outputs, self.initializers)
        opsets = [helper.make_opsetid("", self.opset)]
        version = max(4, helper.find_min_ir_version_for(opsets, ignore_unknown=True))
        model = helper.make_model(graph, opset_imports=opsets, ir_version=version)
        runs = [
            ([x.runs[run] for x in self.inputs], [y.runs[run] for y in self.outputs])
            for run in range(self.runs)
        ]
        return Case(name, model, runs)
