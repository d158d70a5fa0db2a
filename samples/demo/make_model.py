"""Trains dial.onnx, a small LSTM that hears telephone keys through noise, on synthetic audio."""

from pathlib import Path

import numpy as np
import onnx
import onnx.parser
from onnx import numpy_helper

RATE, FRAME, HIDDEN = 8000, 80, 32
ROWS, COLUMNS = np.array([697, 770, 852, 941]), np.array([1209, 1336, 1477])
SILENCE = 12  # the class after the keys 123 456 789 *0#
BANDS = np.linspace(620, 1550, 20)
PHASES = 2 * np.pi * np.outer(np.arange(FRAME), BANDS) / RATE
FILTERS = np.hstack([np.cos(PHASES), np.sin(PHASES)]) / (FRAME / 2)

GRAPH = f"""
dial (float[frames, {FRAME}] audio) => (float[frames, {SILENCE + 1}] keys) {{
  bands = MatMul(audio, filters)
  pairs = Reshape(bands, pair_shape)
  levels = ReduceL2(pairs, axis_1)
  states = LSTM<hidden_size = {HIDDEN}>(levels, W, R, B)
  hidden = Squeeze(states, axes_1_2)
  scores = Gemm(hidden, readout, readout_bias)
  keys = Softmax(scores)
}}
"""

Weights = dict[str, np.ndarray]


def make_batch(rng: np.random.Generator, steps: int, size: int) -> tuple[np.ndarray, np.ndarray]:
    """Band levels [steps, size, bands] of random dialling, and the key heard at each step."""
    pressed = np.full((steps, size), SILENCE)
    for call in range(size):
        start = rng.integers(0, 8)
        while start < steps:
            length = rng.integers(7, 14)
            pressed[start : start + length, call] = rng.integers(SILENCE)
            start += length + rng.integers(5, 12)
    time = np.arange(steps * FRAME).reshape(steps, 1, FRAME) / RATE
    audio = rng.normal(size=(steps, size, FRAME)) * rng.uniform(0, 2.2, (size, 1))
    for tones in ROWS[pressed // 3 % 4], COLUMNS[pressed % 3]:
        phase = 2 * np.pi * (tones[..., None] * time + rng.uniform(size=(size, 1)))
        audio += np.sin(phase) * (pressed != SILENCE)[..., None]
    levels = np.linalg.norm((audio @ FILTERS).reshape(steps, size, 2, -1), axis=2)
    # Answering three frames late lets the network gather evidence first.
    return levels, np.vstack([np.full((3, size), SILENCE), pressed[:-3]])


def gradients(weights: Weights, levels: np.ndarray, labels: np.ndarray) -> tuple[float, Weights]:
    """The accuracy, and the cross-entropy's gradients by back-propagation through time."""
    h = c = np.zeros((labels.shape[1], HIDDEN))
    tape = []
    for x in levels:
        gates = x @ weights["W"].T + h @ weights["R"].T + weights["B"]
        i, o, f = np.split(1 / (1 + np.exp(-gates[:, : 3 * HIDDEN])), 3, axis=1)
        g = np.tanh(gates[:, 3 * HIDDEN :])
        previous_h, previous_c, c = h, c, f * c + i * g
        h = o * np.tanh(c)
        tape.append((x, previous_h, previous_c, i, o, f, g, np.tanh(c), h))

    total = {name: np.zeros_like(value) for name, value in weights.items()}
    dh, dc, correct = np.zeros_like(h), np.zeros_like(c), 0
    for step, label in zip(tape[::-1], labels[::-1], strict=True):
        x, previous_h, previous_c, i, o, f, g, tanh_c, h = step
        scores = np.exp(h @ weights["readout"] + weights["readout_bias"])
        correct += (scores.argmax(axis=1) == label).sum()
        error = scores / scores.sum(axis=1, keepdims=True) - np.eye(SILENCE + 1)[label]
        dh = dh + error @ weights["readout"].T
        dc = dc + dh * o * (1 - tanh_c**2)
        sigmoids = [dc * g * i * (1 - i), dh * tanh_c * o * (1 - o), dc * previous_c * f * (1 - f)]
        gates = np.hstack([*sigmoids, dc * i * (1 - g**2)])
        total["readout"] += h.T @ error
        total["readout_bias"] += error.sum(axis=0)
        total["W"] += gates.T @ x
        total["R"] += gates.T @ previous_h
        total["B"] += gates.sum(axis=0)
        dh, dc = gates @ weights["R"], dc * f
    return correct / labels.size, total


def train(rng: np.random.Generator, updates: int = 1200) -> Weights:
    shapes = {
        "W": (4 * HIDDEN, len(BANDS)),
        "R": (4 * HIDDEN, HIDDEN),
        "B": (4 * HIDDEN,),
        "readout": (HIDDEN, SILENCE + 1),
        "readout_bias": (SILENCE + 1,),
    }
    weights = {name: rng.normal(0, 0.15, shape) for name, shape in shapes.items()}
    means = {name: np.zeros(shape) for name, shape in shapes.items()}
    squares = dict(means)
    for update in range(updates):
        accuracy, gradient = gradients(weights, *make_batch(rng, steps=48, size=24))
        rate = 0.015 * (1 - update / updates)
        for name in weights:  # Adam
            means[name] = 0.9 * means[name] + 0.1 * gradient[name]
            squares[name] = 0.99 * squares[name] + 0.01 * gradient[name] ** 2
            weights[name] -= rate * means[name] / (np.sqrt(squares[name]) + 1e-8)
    print(f"{accuracy:.1%} of the last batch's frames are right")
    return weights


def build(weights: Weights) -> onnx.ModelProto:
    model = onnx.parser.parse_model(f'<ir_version: 10, opset_import: ["" : 21]> {GRAPH}')
    floats = weights | {
        "filters": FILTERS,
        "W": weights["W"][None],
        "R": weights["R"][None],
        "B": np.pad(weights["B"], (0, 4 * HIDDEN))[None],
    }
    integers = {"pair_shape": [-1, 2, len(BANDS)], "axis_1": [1], "axes_1_2": [1, 2]}
    for values, dtype in (floats, np.float32), (integers, np.int64):
        for name, value in values.items():
            model.graph.initializer.append(numpy_helper.from_array(np.array(value, dtype), name))
    onnx.checker.check_model(model, full_check=True)
    return model


if __name__ == "__main__":
    onnx.save(build(train(np.random.default_rng(0))), Path(__file__).with_name("dial.onnx"))
