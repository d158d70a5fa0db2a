"""LSTM, GRU and RNN, with seeded random attributes, against their equations in float64.

Where the specification is silent these follow onnxruntime: input_forget makes the forget gate one
less the input gate, Y is zero past an entry's length, an entry of length 0 ends with zero states,
and clip does not bound the cell state.
"""

from dataclasses import dataclass, field
from functools import partial

import numpy as np
from onnx import TensorProto, helper

from tests.cases.builder import Builder
from tests.cases.harness import cases

BFLOAT16 = helper.tensor_dtype_to_np_dtype(TensorProto.BFLOAT16)
GATES = {"RNN": 1, "GRU": 3, "LSTM": 4}
USUAL = {"RNN": ["Tanh"], "GRU": ["Sigmoid", "Tanh"], "LSTM": ["Sigmoid", "Tanh", "Tanh"]}

# Each function, and how many of alpha and beta it takes.
ACTIVATIONS = {
    "Sigmoid": (lambda x: 1 / (1 + np.exp(-x)), 0),
    "Tanh": (np.tanh, 0),
    "Relu": (lambda x: np.maximum(x, 0), 0),
    "Affine": (lambda a, b, x: a * x + b, 2),
    "LeakyRelu": (lambda a, x: np.where(x < 0, a * x, x), 1),
    "ThresholdedRelu": (lambda a, x: np.where(x < a, 0, x), 1),
    "ScaledTanh": (lambda a, b, x: a * np.tanh(b * x), 2),
    "HardSigmoid": (lambda a, b, x: np.clip(a * x + b, 0, 1), 2),
    "Elu": (lambda a, x: np.where(x < 0, a * np.expm1(x), x), 1),
    "Softsign": (lambda x: x / (1 + abs(x)), 0),
    "Softplus": (lambda x: np.logaddexp(x, 0), 0),
}


@dataclass
class Layer:
    op_type: str
    hidden: int
    attributes: dict = field(default_factory=dict)
    optional_inputs: tuple = ("b",)  # of b, lengths, h, c and p
    outputs: tuple = (0, 1, 2)

    @property
    def backwards(self):
        choices = {"forward": [False], "reverse": [True], "bidirectional": [False, True]}
        return choices[self.attributes.get("direction", "forward")]

    def functions(self):
        """The specification's f, g and h of each direction."""
        names = self.attributes.get("activations", USUAL[self.op_type] * len(self.backwards))
        sources = [iter(self.attributes.get(f"activation_{k}", [])) for k in ("alpha", "beta")]
        bound = [
            partial(function, *map(next, sources[:count]))
            for function, count in map(ACTIVATIONS.get, names)
        ]
        return np.reshape(bound, (len(self.backwards), -1))

    def step(self, functions, given, r, rb, p, h, c):
        """The next h and c of one entry. `given` is W x + Wb, and all are split by gate."""
        limit = self.attributes.get("clip", np.inf)
        f, g = (lambda v, k=k: functions[k](np.clip(v, -limit, limit)) for k in (0, 1))
        sums = given + r @ h + rb
        if self.op_type == "RNN":
            return f(sums[0]), c
        if self.op_type == "GRU":
            update, reset = f(sums[:2])
            if self.attributes.get("linear_before_reset"):
                candidate = g(given[2] + reset * (r[2] @ h + rb[2]))
            else:
                candidate = g(given[2] + r[2] @ (reset * h) + rb[2])
            return (1 - update) * candidate + update * h, c
        admit = f(sums[0] + p[0] * c)
        keep = 1 - admit if self.attributes.get("input_forget") else f(sums[2] + p[2] * c)
        c = keep * c + admit * g(sums[3])
        return f(sums[1] + p[1] * c) * functions[2](c), c

    def evaluate(self, x, w, r, *optional):
        given = dict(zip(self.optional_inputs, optional, strict=True))
        batch_first = self.attributes.get("layout")
        swap = (lambda v: v.swapaxes(0, 1)) if batch_first else (lambda v: v)
        x = swap(x)
        directions, gates = len(self.backwards), GATES[self.op_type]
        steps, batch, _ = x.shape
        state = (directions, batch, self.hidden)
        h, c = (swap(given[k]).copy() if k in given else np.zeros(state) for k in "hc")
        w, r = (v.reshape(directions, gates, self.hidden, -1) for v in (w, r))
        b = given.get("b", np.zeros(directions * 2 * gates * self.hidden))
        b = b.reshape(directions, 2, gates, -1)
        p = given.get("p", np.zeros(directions * 3 * self.hidden)).reshape(directions, 3, -1)
        y = np.zeros((steps, *state))
        for d, functions in enumerate(self.functions()):
            for n, length in enumerate(given.get("lengths", [steps] * batch)):
                if length == 0:
                    h[d, n] = c[d, n] = 0
                for t in range(length)[:: -1 if self.backwards[d] else 1]:
                    projected = w[d] @ x[t, n] + b[d, 0]
                    h[d, n], c[d, n] = self.step(
                        functions, projected, r[d], b[d, 1], p[d], h[d, n], c[d, n]
                    )
                    y[t, d, n] = h[d, n]
        results = [y.transpose(2, 0, 1, 3) if batch_first else y, swap(h), swap(c)]
        count = 3 if self.op_type == "LSTM" else 2
        return tuple(results[k] if k in self.outputs else None for k in range(count))

    def check(self, g, steps, batch, width, dtype=np.float32, constant=True):
        """`steps` and `batch` have a size for each run."""
        directions, rows = len(self.backwards), GATES[self.op_type] * self.hidden
        order = -1 if self.attributes.get("layout") else 1

        def weights(*shape):
            scale = shape[-1] ** -0.5 if len(shape) == 3 else 0.5
            runs = g.rng.uniform(-scale, scale, (g.runs, *shape)).astype(dtype)
            return runs[0] if constant else g.input(*runs)

        def lengths():
            runs = [g.rng.integers(0, t + 1, n) for t, n in zip(steps, batch, strict=True)]
            return g.input(*runs, dtype=np.int32)

        def state():
            return g.random(*[directions, batch][::order], self.hidden, dtype=dtype)

        makers = {
            "b": lambda: weights(directions, 2 * rows),
            "lengths": lengths,
            "h": state,
            "c": state,
            "p": lambda: weights(directions, 3 * self.hidden),
        }
        inputs = [
            g.random(*[steps, batch][::order], width, dtype=dtype),
            weights(directions, rows, width),
            weights(directions, rows, self.hidden),
            *(make() if name in self.optional_inputs else None for name, make in makers.items()),
        ]
        while inputs[-1] is None:
            inputs.pop()
        g.check(self.op_type, inputs, self.evaluate, hidden_size=self.hidden, **self.attributes)


def draw_activations(rng, count):
    names = [str(name) for name in rng.choice(list(ACTIVATIONS), count)]
    attributes = {"activations": names}
    for position, parameter in enumerate(["alpha", "beta"]):
        if users := sum(ACTIVATIONS[name][1] > position for name in names):
            attributes[f"activation_{parameter}"] = (rng.integers(1, 8, users) / 8).tolist()
    return attributes


def draw_layer(rng, op_type, opset):
    def sometimes(chance=0.5):
        return rng.random() < chance

    is_lstm = op_type == "LSTM"
    optional = ["b", "lengths", "h", "c", "p"][: 5 if is_lstm else 3]
    count = 3 if is_lstm else 2
    mask = rng.integers(1, 2**count)
    layer = Layer(
        op_type,
        int(rng.choice([1, 3, 16, 21, 40])),
        {"direction": str(rng.choice(["forward", "reverse", "bidirectional"]))},
        tuple(name for name in optional if sometimes()),
        tuple(k for k in range(count) if mask >> k & 1),
    )
    if opset >= 14 and sometimes():
        layer.attributes["layout"] = 1
    if sometimes(0.3):
        layer.attributes["clip"] = 0.625
    if is_lstm and sometimes(0.3):
        layer.attributes["input_forget"] = 1
    if op_type == "GRU" and sometimes():
        layer.attributes["linear_before_reset"] = 1
    if sometimes():
        layer.attributes |= draw_activations(rng, len(USUAL[op_type]) * len(layer.backwards))
    return layer


def draw_checks(g, op_type, count, dtype):
    for _ in range(count):
        steps, batch = g.rng.integers(1, 6, (2, g.runs))
        steps = steps if g.rng.random() < 0.7 else steps[:1].repeat(g.runs)
        batch = batch if g.rng.random() < 0.7 else batch[:1].repeat(g.runs)
        layer = draw_layer(g.rng, op_type, g.opset)
        layer.check(g, steps, batch, g.rng.integers(1, 20), dtype, constant=g.rng.random() < 0.6)


@cases
def random_attributes(rng):
    for op_type in GATES:
        for opset, count in (7, 3), (14, 12 if op_type == "LSTM" else 7):
            g = Builder(rng, opset)
            draw_checks(g, op_type, count, np.float32)
            yield g.case(f"{op_type.lower()}_{opset}")


@cases
def element_types(rng):
    for dtype in map(np.dtype, (np.float64, np.float16)):
        g = Builder(rng, 22)
        for op_type in "LSTM", "GRU", "LSTM", "GRU", "RNN":
            draw_checks(g, op_type, 1, dtype)
        yield g.case(f"recurrent_{dtype}")


@cases
def bfloat16(rng):
    """A last place of bfloat16 is beyond the tolerance, so the values are few."""
    g = Builder(rng, 22)
    for op_type in GATES:
        Layer(op_type, 2, {"direction": "bidirectional"}).check(g, (2, 3), (1, 1), 3, BFLOAT16)
    yield g.case("recurrent_bfloat16")


@cases
def everything_at_once(rng):
    g = Builder(rng, 22)
    common = {"direction": "bidirectional", "layout": 1, "clip": 0.5}
    for input_forget in 0, 1:
        attributes = common | draw_activations(rng, 6) | {"input_forget": input_forget}
        Layer("LSTM", 19, attributes, ("b", "lengths", "h", "c", "p")).check(g, (4, 2), (9, 5), 3)
    for linear in 0, 1:
        attributes = common | draw_activations(rng, 4) | {"linear_before_reset": linear}
        Layer("GRU", 19, attributes, ("b", "lengths", "h")).check(g, (4, 2), (9, 5), 3)
    yield g.case("recurrent_everything")


@cases
def empty_sizes(rng):
    g = Builder(rng, 14, runs=3)
    for op_type in GATES:
        layer = Layer(op_type, 3, {"direction": "bidirectional"}, ("b", "h"))
        layer.check(g, (0, 2, 3), (2, 0, 1), 4)
    yield g.case("recurrent_empty")


@cases
def usual_layers(rng):
    """Default attributes at sizes where the kernels tile units and entries, with remainders."""
    both = {"direction": "bidirectional"}
    for name, layer, batch in (
        ("lstm_one_entry", Layer("LSTM", 128), (1, 1)),
        ("lstm_one_short_entry", Layer("LSTM", 50, both, ("b", "lengths", "h", "c")), (1, 1)),
        ("lstm_wide", Layer("LSTM", 264, {}, ("b", "h", "c")), (35, 2)),
        ("lstm_ragged", Layer("LSTM", 72, both, ("b", "lengths")), (13, 70)),
        ("gru_wide", Layer("GRU", 136, both | {"linear_before_reset": 1}), (1, 19)),
        ("gru_two_phases", Layer("GRU", 136, {}, ("b", "lengths", "h")), (19, 1)),
        ("rnn_one_entry", Layer("RNN", 70, both, ("b", "h")), (1, 1)),
        ("rnn_wide", Layer("RNN", 200, both), (3, 33)),
    ):
        g = Builder(rng, 14)
        layer.check(g, (12, 5), batch, 24)
        yield g.case(name)
