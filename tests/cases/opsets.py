"""One graph of shape, control-flow and recurrent operators, at every opset from 13 on."""

import numpy as np
import onnx

from tests.cases.control_flow import f32, i64
from tests.cases.harness import Case, cases, parse, uniform

OPSETS = range(13, 28)
GRAPH = """g (float[T,N,4] x) => (float[N,2] y, float[N,2] last, float[T,N,2] sums, int64 size) {
    dims = Shape (x)
    size = Size (x)
    steps = Gather (dims, nought)
    batch = Gather (dims, one)
    turned = Transpose <perm=[1,0,2]> (x)
    flat = Flatten (turned)
    target = Concat <axis=0> (batch, rest)
    blocks = Reshape (flat, target)
    same = Identity (blocks)
    source = Transpose <perm=[1,0,2]> (same)
    hidden = LSTM <hidden_size=2> (source, w, r)
    states = Squeeze (hidden, one)
    state_shape = Concat <axis=0> (batch, two)
    start = ConstantOfShape <value = float[1] {0.5}> (state_shape)
    last, sums = Scan (start, states) <num_scan_inputs=1, body = add
            (float[N,2] s, float[N,2] v) => (float[N,2] next, float[N,2] seen) {
        next = Add (s, v)
        seen = Identity (next)
    }>
    y = Loop (steps, yes, last) <body = body
            (int64 i, bool go, float[N,2] u) => (bool again, float[N,2] changed) {
        again = Identity (go)
        position = Unsqueeze (i, nought_list)
        early = Less (position, two)
        changed = If (early) <
            then_branch = t () => (float[N,2] a) { a = Add (u, u) },
            else_branch = e () => (float[N,2] b) { b = Neg (u) }>
    }>
}"""


def lstm(x, w, r):
    hidden = memory = np.zeros((x.shape[1], 2))
    for step in x:
        *gates, candidate = np.split(step @ w.T + hidden @ r.T, 4, 1)
        i, o, f = (1 / (1 + np.exp(-gate)) for gate in gates)
        memory = f * memory + i * np.tanh(candidate)
        hidden = o * np.tanh(memory)
        yield hidden


@cases
def every_opset(rng):
    w, r = uniform(rng, 1, 8, 4), uniform(rng, 1, 8, 2)
    lists = {"nought_list": [0], "one": [1], "two": [2], "rest": [-1, 4], "nought": 0}
    constants = {name: i64(values) for name, values in lists.items()}

    def run(steps, batch):
        x = uniform(rng, steps, batch, 4)
        sums = f32(0.5 + np.cumsum(list(lstm(x, w[0], r[0])), 0))
        factor = np.prod([2 if k < 2 else -1 for k in range(steps)])
        return [x], [f32(sums[-1] * factor), sums[-1], sums, i64(x.size)]

    runs = [run(3, 2), run(4, 1)]
    for opset in OPSETS:
        model = parse(OPSETS[0], GRAPH, w=w, r=r, yes=True, **constants)
        model.opset_import[0].version, model.ir_version = opset, onnx.IR_VERSION
        yield Case(f"opset_{opset}", model, runs)
