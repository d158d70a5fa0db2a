"""The model that this folder's programs run. `task` chooses what it does."""

from pathlib import Path

import numpy as np
import onnx

from tests.cases.harness import parse, uniform
from tests.command import Onnxc

# Each trip branches, updates a row in place, and makes and drops sequences.
STEADY = """
    steady = Loop (trips, "", x) <body = body (int64 i, bool go, s) => (go, next) {
        product = MatMul (s, w)
        parity = Mod (i, two)
        is_odd = Cast <to=9> (parity)
        chosen = If (is_odd) <
            then_branch = t () => (a) { a = Tanh (product) },
            else_branch = e () => (b) { b = Softmax (product) }>
        doubled = Concat <axis=0> (chosen, chosen)
        pair = SequenceConstruct (doubled, chosen, x)
        first = SequenceErase (pair, parity)
        picked = SequenceAt (first, parity)
        top = ReduceMax (picked, zero)
        next = ScatterND (chosen, first_row, top)
    }>"""

# Neither the trips nor the sizes of what they append are known ahead.
GROWING = """
    none = SequenceEmpty ()
    yes = Less (nought, trips)
    ragged, stacked = Loop ("", yes, none) <body = body (int64 i, bool go, held)
            => (more, longer, x) {
        count = Add (i, unit)
        more = Less (count, trips)
        odd = Mod (i, two)
        end = Add (odd, one)
        part = Slice (x, zero, end)
        longer = SequenceInsert (held, part)
    }>
    mapped = SequenceMap (ragged) <body = each (item) => (r) { r = Relu (item) }>
    joined = ConcatFromSequence <axis=0> (mapped)
    rows = Flatten <axis=2> (stacked)
    growing = Concat <axis=0> (joined, rows)"""

# Kernels that use the model's threads and workspace, one of them on the input itself.
LAYERS = """
    steps = Unsqueeze (x, one)
    states = LSTM <hidden_size=16> (steps, gates, gates)
    flat = Flatten (states)
    columns = Transpose (flat)
    scores = MatMul (flat, columns)
    weights = Softmax (scores)
    pairs = Sub (steps, x)
    gaps = ReduceL1 <keepdims=0> (pairs, last)
    near = Div (gaps, many)
    shares = Add (weights, near)
    mixed = MatMul (shares, x)
    layers, places = TopK <axis=0> (mixed, one)"""

GRAPH = f"""g (int64 task, int64 trips, float[n,16] x) => (float[?,16] y) {{
    is_steady = Equal (task, nought)
    is_growing = Equal (task, unit)
    y = If (is_steady) <
        then_branch = t () => (steady) {{ {STEADY} }},
        else_branch = e () => (other) {{
            other = If (is_growing) <
                then_branch = t () => (growing) {{ {GROWING} }},
                else_branch = e () => (layers) {{ {LAYERS} }}>
        }}>
    }}"""


def write_source(onnxc: Onnxc, folder: Path) -> Path:
    rng = np.random.default_rng(0)
    integers = {"nought": 0, "unit": 1, "two": 2, "zero": [0], "one": [1], "first_row": [[0]]}
    model = parse(
        21,
        GRAPH,
        last=[-1],
        many=np.float32(4096),
        w=uniform(rng, 16, 16),
        gates=uniform(rng, 1, 64, 16),
        **integers,
    )
    onnx.save(model, folder / "tasks.onnx")
    onnxc("compile", folder / "tasks.onnx", "-o", folder / "tasks.cpp")
    return folder / "tasks.cpp"
