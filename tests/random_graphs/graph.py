"""A graph under construction, which knows the shape of each value in each of its runs."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import count
from random import Random
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

RUNS = 3
MOST_ELEMENTS = 20_000
MOST_AXES = 5
# Larger values are squashed, so that rounding errors stay within a fixed tolerance.
LARGEST = 30

Size = tuple[int, ...]  # in each run
Shape = tuple[Size, ...]


class UnsuitableError(Exception):
    """An operation does not suit the values that were drawn for it."""


def need(condition: Any) -> None:
    if not condition:
        raise UnsuitableError


def fixed(size: int) -> Size:
    return (size,) * RUNS


def is_fixed(size: Size) -> bool:
    return len(set(size)) == 1


def product(sizes: Sequence[Size]) -> Size:
    return tuple(math.prod(size[run] for size in sizes) for run in range(RUNS))


def replaced(shape: Shape, axis: int, *sizes: Size) -> Shape:
    return (*shape[:axis], *sizes, *shape[axis + 1 :])


@dataclass(frozen=True)
class Value:
    """A float32 tensor."""

    name: str
    shape: Shape
    bound: float = 1  # on the magnitude of its elements

    @property
    def rank(self) -> int:
        return len(self.shape)


def describe(name: str, shape: Shape, element: int = TensorProto.FLOAT) -> onnx.ValueInfoProto:
    dims = [size[0] if is_fixed(size) else "n_" + "_".join(map(str, size)) for size in shape]
    return helper.make_tensor_value_info(name, element, dims)


class Graph:
    """A subgraph sees its parent's values, and adds its inputs to the main graph."""

    def __init__(self, random: Random, parent: "Graph | None" = None) -> None:
        self.random = random
        self.depth: int = parent.depth + 1 if parent else 0
        self.numbers: Iterator[int] = parent.numbers if parent else count()
        self.inputs: list[tuple[onnx.ValueInfoProto, list[Any]]] = parent.inputs if parent else []
        self.values: list[Value] = list(parent.values) if parent else []
        self.nodes: list[onnx.NodeProto] = []
        self.initializers: list[onnx.TensorProto] = []

    def name(self, hint: str) -> str:
        return f"{hint}_{next(self.numbers)}"

    def numpy_random(self) -> np.random.Generator:
        return np.random.default_rng(self.random.getrandbits(32))

    def pick(self, least_rank: int = 0) -> Value:
        """Recent values are likelier, which makes chains for the compiler to fuse."""
        values = [value for value in self.values if value.rank >= least_rank]
        need(values)
        return values[-1 - min(int(self.random.expovariate(0.6)), len(values) - 1)]

    def pick_axis(self, least_rank: int = 1) -> tuple[Value, int]:
        x = self.pick(least_rank)
        return x, self.random.randrange(x.rank)

    def feed(self, runs: Sequence[Any], dtype: Any = np.int64) -> str:
        arrays = [np.asarray(run, dtype) for run in runs]
        shape = tuple(zip(*(array.shape for array in arrays), strict=True))
        element = helper.np_dtype_to_tensor_dtype(arrays[0].dtype)
        self.inputs.append((describe(self.name("input"), shape, element), arrays))
        return self.inputs[-1][0].name

    def constant(self, contents: Any, dtype: Any = np.int64) -> str:
        array = np.asarray(contents, dtype)
        self.initializers.append(numpy_helper.from_array(array, self.name("constant")))
        return self.initializers[-1].name

    def parameter(self, contents: Any) -> str:
        """Integers that are usually constant, but may be known only at run time."""
        return (
            self.feed([contents] * RUNS) if self.random.random() < 0.15 else self.constant(contents)
        )

    def fresh(self, shape: Shape, bound: float = 1) -> Value:
        """A new input, or else a weight."""
        need(max(product(shape)) <= MOST_ELEMENTS)
        rng = self.numpy_random()
        runs = [rng.uniform(-bound, bound, [size[run] for size in shape]) for run in range(RUNS)]
        if self.values and all(map(is_fixed, shape)) and self.random.random() < 0.7:
            return Value(self.constant(runs[0], np.float32), shape, bound)
        return Value(self.feed(runs, np.float32), shape, bound)

    def with_shape(self, shape: Shape) -> Value:
        matches = [value for value in self.values if value.shape == shape]
        if matches and self.random.random() < 0.8:
            return self.random.choice(matches)
        return self.fresh(shape)

    def node(self, op_type: str, *inputs: Value | str, outputs: int = 1, **attributes: Any) -> str:
        """Returns the name of the first output."""
        names = [x.name if isinstance(x, Value) else x for x in inputs]
        results = [self.name(op_type) for _ in range(outputs)]
        self.nodes.append(helper.make_node(op_type, names, results, **attributes))
        return results[0]

    def size_of(self, x: Value, axis: int) -> str:
        """As a list of one, in either of the ways that exporters compute it."""
        if self.random.random() < 0.5:
            return self.node("Shape", x, start=axis, end=axis + 1)
        size = self.node("Gather", self.node("Shape", x), self.constant(axis))
        return self.node("Unsqueeze", size, self.constant([0]))

    def define(self, name: str, shape: Shape, bound: float) -> Value:
        need(len(shape) <= MOST_AXES and max(product(shape)) <= MOST_ELEMENTS)
        if bound > LARGEST:
            name, bound = self.node("Tanh", self.node("Div", name, self.real(bound**0.5))), 1
        self.values.append(Value(name, shape, bound))
        return self.values[-1]

    def real(self, value: float) -> str:
        return self.constant(value, np.float32)

    def proto(
        self, inputs: list[onnx.ValueInfoProto], outputs: list[onnx.ValueInfoProto]
    ) -> onnx.GraphProto:
        return helper.make_graph(self.nodes, self.name("graph"), inputs, outputs, self.initializers)
