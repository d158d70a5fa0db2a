"""Small benchmark workloads, written directly in ONNX."""

from functools import partial

import numpy as np
import onnx

from tests.cases.harness import parse
from tests.models.inputs import normal
from tests.models.reference import ModelWithRuns, Registry, with_reference

OPSET = 21


def weights(*shape: int, fan_in: int, seed: int = 1) -> np.ndarray:
    return normal(*shape, scale=fan_in**-0.5, seed=seed)


def gathernd() -> ModelWithRuns:
    model = parse(
        OPSET,
        """gathernd (int32[2,64,56,56] data, int64[2,16,16,3] indices) => (int32[2,16,16] y) {
            y = GatherND <batch_dims = 1> (data, indices)
        }""",
    )
    rng = np.random.default_rng(0)
    data = rng.integers(0, 1000, (2, 64, 56, 56), dtype=np.int32)
    return with_reference(model, [[data, rng.integers(0, [64, 56, 56], (2, 16, 16, 3))]])


def mlp() -> ModelWithRuns:
    layers = {}
    for k, (inputs, outputs) in enumerate([(32, 64), (64, 64), (64, 10)]):
        layers[f"w{k}"] = weights(inputs, outputs, fan_in=inputs)
        layers[f"b{k}"] = weights(outputs, fan_in=inputs, seed=k)
    model = parse(
        OPSET,
        """mlp (float[1,32] x) => (float[1,10] y) {
            a0 = Gemm (x, w0, b0)
            h0 = Relu (a0)
            a1 = Gemm (h0, w1, b1)
            h1 = Relu (a1)
            logits = Gemm (h1, w2, b2)
            y = Softmax (logits)
        }""",
        **layers,
    )
    return with_reference(model, [[normal(1, 32)]])


def loop() -> ModelWithRuns:
    model = parse(
        OPSET,
        """loop (float[1,32] start, float[1,32] x) => (float[1,32] y) {
            y = Loop (trips, always, start) <body = body (int64 i, bool go, float[1,32] s)
                    => (bool again, float[1,32] next) {
                again = Identity (go)
                product = MatMul (s, w)
                sum = Add (product, x)
                next = Tanh (sum)
            }>
        }""",
        trips=np.int64(1000),
        always=True,
        w=weights(32, 32, fan_in=64),
    )
    return with_reference(model, [[normal(1, 32), normal(1, 32, seed=2)]])


def sequence_map_model() -> onnx.ModelProto:
    return parse(
        OPSET,
        """sequence_map (float[n,64] x) => (float[n,64] y) {
            rows = SplitToSequence (x)
            mapped = SequenceMap (rows) <body = body (float[1,64] row) => (float[1,64] out) {
                scaled = Mul (row, scale)
                out = Relu (scaled)
            }>
            y = ConcatFromSequence <axis = 0> (mapped)
        }""",
        scale=normal(64),
    )


def appending_loop_model() -> onnx.ModelProto:
    return parse(
        OPSET,
        """appending_loop (float[n,64] x) => (float[n,64] y) {
            shape = Shape <end = 1> (x)
            trips = Squeeze (shape)
            empty = SequenceEmpty ()
            rows = Loop (trips, always, empty) <body = body (int64 i, bool go, seq(float[64]) some)
                    => (bool again, seq(float[64]) more) {
                again = Identity (go)
                row = Gather (x, i)
                scaled = Mul (row, scale)
                out = Relu (scaled)
                more = SequenceInsert (some, out)
            }>
            y = ConcatFromSequence <axis = 0, new_axis = 1> (rows)
        }""",
        always=True,
        scale=normal(64),
    )


def sequence_map(length: int) -> ModelWithRuns:
    return with_reference(sequence_map_model(), [[normal(n, 64)] for n in (length, 7)])


def lstm(batch: int, inputs: int, hidden: int) -> ModelWithRuns:
    model = parse(
        OPSET,
        f"""lstm (float[steps,{batch},{inputs}] x) => (float[steps,1,{batch},{hidden}] y) {{
            y = LSTM <hidden_size = {hidden}> (x, w, r, b)
        }}""",
        w=weights(1, 4 * hidden, inputs, fan_in=inputs),
        r=weights(1, 4 * hidden, hidden, fan_in=hidden, seed=2),
        b=weights(1, 8 * hidden, fan_in=hidden),
    )
    return with_reference(model, [[normal(steps, batch, inputs)] for steps in (100, 7)])


MODELS: Registry = {
    "gathernd": gathernd,
    "mlp": mlp,
    "loop": loop,
    "sequence_map_1k": partial(sequence_map, 1000),
    "sequence_map": partial(sequence_map, 10_000),
    "lstm_small": partial(lstm, batch=1, inputs=64, hidden=128),
    "lstm_large": partial(lstm, batch=32, inputs=512, hidden=512),
}
