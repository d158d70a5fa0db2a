"""Reductions, searches and softmax."""

from functools import partial

import numpy as np

from .formulas import formula_case, precisely, softmax
from .harness import cases, uniform

REDUCTIONS = {
    "Sum": np.sum,
    "Prod": np.prod,
    "Max": lambda x, **how: x.max(initial=-np.inf, **how),
    "Min": lambda x, **how: x.min(initial=np.inf, **how),
    "L1": lambda x, **how: abs(x).sum(**how),
    "L2": lambda x, **how: np.sqrt((x * x).sum(**how)),
    "SumSquare": lambda x, **how: (x * x).sum(**how),
    "LogSumExp": lambda x, **how: np.log(np.exp(x).sum(**how)),
}


@cases
def reduce_axes(rng):
    feeds = [[uniform(rng, *shape)] for shape in [(2, 3, 37), (5, 1, 4), (2, 0, 3), (0, 2, 3)]]
    for name, axes in ("last", [-1]), ("middle", [1]), ("outer", [0, 2]):
        nodes = {
            f"y{op} = Reduce{op}<keepdims=0>(x, axes)": precisely(
                lambda x, reduce=reduce, axes=axes: reduce(x, axis=tuple(axes))
            )
            for op, reduce in REDUCTIONS.items()
        }
        yield formula_case(f"reduce_{name}", 18, "float[a, b, c] x", nodes, feeds, axes=axes)

    nodes = {
        "kept = ReduceMean(x, axes)": lambda x, axes: x.mean(tuple(axes), keepdims=True),
        "dropped = ReduceLogSumExp<keepdims=0>(x, axes)": lambda x, axes: REDUCTIONS["LogSumExp"](
            x, axis=tuple(axes)
        ),
        "squares = ReduceSumSquare<noop_with_empty_axes=1>(x)": lambda x, axes: x * x,
    }
    feeds = [[uniform(rng, 2, 3, 4, 5), np.array(axes)] for axes in ([0, 1], [-1, 1], [2, 0])]
    inputs = "float[n, 3, 4, 5] x, int64[2] axes"
    yield formula_case("reduce_run_time_axes", 18, inputs, nodes, feeds)


@cases
def reduce_extremes(rng):
    x = np.array([[1000, 999, -np.inf], [-np.inf] * 3, [1, np.nan, 2], [1, np.inf, 2]], np.float32)
    nodes = {
        "soft = ReduceLogSumExp<axes=[1], keepdims=0>(x)": lambda x, i: np.logaddexp.reduce(x, 1),
        "most = ReduceMax<axes=[1], keepdims=0>(x)": lambda x, i: x.max(1),
        "mean = ReduceMean<keepdims=0>(i)": lambda x, i: np.trunc(i.mean()).astype(np.int32),
        "norm = ReduceL2<keepdims=0>(i)": lambda x, i: np.linalg.norm(i).astype(np.int32),
    }
    feeds = [[x, np.array([-70000, 3, 50000], np.int32)]]
    yield formula_case("reduce_extremes", 13, "float[4, 3] x, int32[n] i", nodes, feeds)

    nodes = {"y = ReduceSum<keepdims=0>(x)": precisely(np.sum)}
    feeds = [[np.full(20_000, 0.25, np.float16)]]
    yield formula_case("reduce_half_accumulates_in_float", 13, "float16[n] x", nodes, feeds)


@cases
def arg_extremes(rng):
    nodes = {
        "first = ArgMax<axis=1, keepdims=0>(x)": lambda x: x.argmax(1),
        "last = ArgMax<axis=-1, keepdims=0, select_last_index=1>(x)": lambda x: (
            x.shape[1] - 1 - x[:, ::-1].argmax(1)
        ),
        "least = ArgMin(x)": lambda x: x.argmin(0, keepdims=True),
    }
    for name, dtype in {"float": "f4", "double": "f8", "uint32": "u4", "int64": "i8"}.items():
        ties = rng.integers(-3, 3, (7, 45)).astype(dtype)
        if ties.dtype.kind == "f":
            ties[0], ties[1, 5], ties[2, 9] = [-0.0, 0, -1] * 15, np.nan, -np.inf
        feeds = [[ties], [ties[:2, :1]]]
        yield formula_case(f"arg_extremes_{name}", 13, f"{name}[m, n] x", nodes, feeds)


@cases
def softmaxes(rng):
    def hardmax(x, axis):
        return (x == x.max(axis, keepdims=True, initial=-np.inf)).astype(x.dtype)

    def log_softmax(x, axis):
        return x - np.logaddexp.reduce(x, axis, keepdims=True)

    def flattened(function):
        return lambda x, axis: function(x.reshape(len(x), np.prod(x.shape[1:])), 1).reshape(x.shape)

    feeds = [[200 * uniform(rng, *shape)] for shape in [(2, 3, 37), (1, 20, 2), (0, 2, 2)]]
    for opset, view in (11, flattened), (13, lambda function: function):
        functions = {"Softmax": softmax, "LogSoftmax": log_softmax, "Hardmax": hardmax}
        nodes = {
            f"y{op} = {op}<axis=1>(x)": precisely(partial(view(function), axis=1))
            for op, function in functions.items()
        }
        yield formula_case(f"softmax_opset_{opset}", opset, "float[a, b, c] x", nodes, feeds)
