"""Builds a case from nodes in ONNX's text syntax, each beside the numpy formula for its outputs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

import numpy as np
from onnx import helper

from .harness import Case, parse


def formula_case(
    name: str,
    opset: int,
    inputs: str,
    nodes: Mapping[str, Callable[..., Any] | None],
    feeds: Sequence[Sequence[np.ndarray]],
    **initializers: Any,
) -> Case:
    """Each key of `nodes` is "a, b = Op(x)". Its formula takes the graph's inputs and returns the
    node's outputs, which become the graph's; None keeps them internal."""
    model = parse(opset, f"{name} ({inputs}) => () {{ {' '.join(nodes)} }}", **initializers)
    checked = {node: formula for node, formula in nodes.items() if formula is not None}

    def expected(feed: Sequence[np.ndarray]) -> list[np.ndarray]:
        with np.errstate(all="ignore"):
            results = [formula(*feed) for formula in checked.values()]
        return [np.asarray(y) for r in results for y in (r if isinstance(r, tuple) else (r,))]

    runs = [(feed, expected(feed)) for feed in feeds]
    names = [name.strip(' "') for node in checked for name in node.split("=")[0].split(",")]
    for output, value in zip(filter(None, names), runs[0][1], strict=True):
        element = helper.np_dtype_to_tensor_dtype(value.dtype)
        model.graph.output.append(
            helper.make_tensor_value_info(output, element, [None] * value.ndim)
        )
    return Case(name, model, runs)


def precisely(formula: Callable[..., Any]) -> Callable[..., Any]:
    """Evaluates in float64 and rounds to the type of the first input."""

    def evaluate(*feed: np.ndarray) -> Any:
        result = formula(*(x.astype(np.float64) if x.dtype.kind == "f" else x for x in feed))
        if isinstance(result, tuple):
            return tuple(np.asarray(y).astype(feed[0].dtype) for y in result)
        return np.asarray(result).astype(feed[0].dtype)

    return evaluate


def softmax(x: np.ndarray, axis: int = -1) -> np.ndarray:
    powers = np.exp(x - x.max(axis, keepdims=True, initial=-np.inf))
    return powers / powers.sum(axis, keepdims=True)
