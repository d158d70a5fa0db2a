"""Formulas computed in vector lanes, at sizes with whole, partial and unrolled vectors."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .builder import Builder
from .formulas import softmax
from .harness import cases, uniform
from .quantization import quantized


def hidden(model, *node, **attributes):
    """A node whose result is no output, so that it fuses into its reader."""
    model.check(*node, **attributes)
    return model.outputs.pop()


def windows(x, size, stride, pad, fill):
    padded = np.pad(x, [(0, 0), (0, 0), (pad, pad), (pad, pad)], constant_values=fill)
    return sliding_window_view(padded, (size, size), (2, 3))[:, :, ::stride, ::stride]


@cases
def padded_windows(rng):
    model = Builder(rng, 21, runs=3)
    for width in 53, (67, 16, 5):
        x = model.random(1, 2, (7, 3, 4), width)
        for size, stride, pad in (3, 1, 1), (3, 2, 1), (7, 3, 3):
            window = {"kernel_shape": [size] * 2, "strides": [stride] * 2, "pads": [pad] * 4}

            def taps(x, geometry=(size, stride, pad)):
                return windows(x, *geometry, np.nan)

            model.check("MaxPool", [x], lambda x, taps=taps: np.nanmax(taps(x), (4, 5)), **window)
            model.check(
                "AveragePool",
                [model.check("Abs", [x], np.abs)],
                lambda x, taps=taps: np.nanmean(taps(x), (4, 5)),
                **window,
            )
    yield model.case("padded_windows")


@cases
def tiled_transposes(rng):
    model = Builder(rng, 21, runs=4)
    for dtype in np.float32, np.int32:
        x = model.random((2, 1, 3, 0), (37, 5, 3, 8), (70, 4, 9, 8), dtype=dtype)
        for perm in (0, 2, 1), (2, 1, 0), (2, 0, 1):
            model.check("Transpose", [x], lambda x, perm=perm: x.transpose(perm), perm=perm)
    model.check("Transpose", [model.random(301, 523)], np.transpose)
    yield model.case("tiled_transposes")


@cases
def column_reductions(rng):
    model = Builder(rng, 21)
    for width in 40, 151, (200, 3):
        x = model.random(2, (33, 17), width)
        model.check("ReduceL1", [x, [1]], lambda x, _: np.abs(x).sum(1, keepdims=True))
        model.check("Softmax", [x], lambda x: softmax(x, 1), axis=1)
    for axis in 0, 1:
        ties = model.input(*rng.integers(0, 9, (2, 37, 70)), dtype=np.float32)
        model.check("ArgMin", [ties], lambda x, k=axis: x.argmin(k, keepdims=True), axis=axis)
    yield model.case("column_reductions")


@cases
def narrow_lanes(rng):
    model = Builder(rng, 21)
    specials = np.tile([np.inf, -np.inf, np.nan, 65504, 6e-8, -0.0, 1.5], 5)
    x = model.input(specials, specials[:18], dtype=np.float16)
    model.check("Neg", [x], np.negative)
    model.check("IsNaN", [x], np.isnan)
    model.check("Not", [model.check("Greater", [x, np.float16(1)], np.greater)], np.logical_not)
    model.check("Trilu", [model.random((19, 40), (35, 7))], np.triu)
    yield model.case("narrow_lanes")


@cases
def interleaved_rows(rng):
    model = Builder(rng, 21)
    for count in 2, 3, 4:
        x = model.random(2, count, (37, 16))
        model.check("Transpose", [x], lambda x: x.transpose(0, 2, 1), perm=[0, 2, 1])
    halves = [model.random((3, 1), 29), model.random((3, 1), 29)]
    both = hidden(model, "Concat", halves, lambda *x: np.hstack(x), axis=1)
    groups = hidden(model, "Reshape", [both, [0, 2, 29]], lambda x, _: x.reshape(-1, 2, 29))
    model.check("Transpose", [groups], lambda x: x.transpose(0, 2, 1), perm=[0, 2, 1])
    rows = [model.random(5, 21), model.random(5, 40)]
    wide = hidden(model, "Concat", rows, lambda *x: np.hstack(x), axis=1)
    model.check("ReduceMax", [wide, [0]], lambda x, _: x.max(0, keepdims=True))
    yield model.case("interleaved_rows")


@cases
def tiny_products(rng):
    model = Builder(rng, 21)
    for depth, columns in (32, 32), (4, 21), (96, 17):
        weights, bias = (uniform(rng, rows, columns) for rows in (depth, 1))
        model.check("Gemm", [model.random(1, depth), weights, bias], lambda x, w, b: x @ w + b)
    yield model.case("tiny_products")


@cases
def blended_neighbours(rng):
    model = Builder(rng, 19, runs=3)
    for scale, width in (2, (37, 1, 16)), (4, 21):

        def stretched(x, scales):
            size, scale = x.shape[1], int(scales[1])
            sources = (np.arange(size * scale) + 0.5) / scale - 0.5
            return np.array([np.interp(sources, np.arange(size), row) for row in x])

        inputs = [model.random(3, width), None, np.float32([1, scale])]
        model.check("Resize", inputs, stretched, mode="linear")
    yield model.case("blended_neighbours")


@cases
def shared_positions(rng):
    """Rows in fours, with the last four incomplete."""
    model = Builder(rng, 21, runs=3)
    for rows in 12, 9, (13, 2, 0):
        x = model.random(2, rows, 37)
        positions = model.input(*(rng.integers(-37, 37, n) for n in (21, 1, 5)))
        model.check("Gather", [x, positions], lambda x, i: x[..., i], axis=2)
    yield model.case("shared_positions")


@cases
def wide_integers_from_lanes(rng):
    model = Builder(rng, 21, runs=3)
    for columns in 141, (25, 7, 40):
        x = model.random(19, columns)
        model.check("ArgMin", [x], lambda x: x.argmin(0, keepdims=True), axis=0)
        for to, dtype in (6, np.int32), (7, np.int64):
            signs = hidden(model, "Less", [x, np.float32(0)], np.less)
            model.check("Cast", [signs], lambda x, dtype=dtype: x.astype(dtype), to=to)
    yield model.case("wide_integers_from_lanes")


@cases
def packed_bytes(rng):
    """Ties, both ends of the range and far beyond, in whole fours of vectors and after them."""
    model = Builder(rng, 21)
    values = np.float32([*np.arange(-300, 300, 0.5), 1e10, -1e10, np.inf, -np.inf])
    x = model.input(*(rng.choice(values, size) for size in (4099, 70)))
    for zero in np.uint8(0), np.uint8(7), np.int8(0), np.int8(-9):
        model.check("QuantizeLinear", [x, np.float32(1), zero], quantized)
    yield model.case("packed_bytes")


@cases
def packed_bytes_of_known_size(rng):
    """What comes from bytes needs no clamp before it is packed, unless its factor is huge."""
    model = Builder(rng, 21)
    x = model.input(*(rng.integers(0, 256, size) for size in (4099, 70)), dtype=np.uint8)
    for factor in np.float32([1.5, -300, 1e9]):
        floats = hidden(model, "Cast", [x], np.float32, to=1)
        scaled = hidden(model, "Mul", [floats, factor], np.multiply)
        for zero in np.uint8(0), np.uint8(255), np.int8(-9):
            model.check("QuantizeLinear", [scaled, np.float32(1), zero], quantized)
    yield model.case("packed_bytes_of_known_size")
