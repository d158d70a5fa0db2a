"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import numpy as np

from .formulas import formula_case
from .harness import cases, uniform


def quantized(x, scale, zero_point):
    limits = np.iinfo(zero_point.dtype)
    return np.clip(np.rint(x / scale) + zero_point, limits.min, limits.max).astype(zero_point.dtype)


def round_trip(attributes, spread):
    def restored(x, s, z):
        s, z = spread(x, s), spread(x, z)
        return (quantized(x, s, z).astype(np.float32) - z) * s

    return {
        f"q = QuantizeLinear<{attributes}>(x, s, z)": lambda x, s, z: quantized(
            x, spread(x, s), spread(x, z)
        ),
        f"y = DequantizeLinear<{attributes}>(q, s, z)": restored,
    }


@cases
def linear_quantization(rng):
    def feed(shape, parameters, dtype):
        # Halves are ties, and the largest values saturate.
        x = (rng.integers(-600, 600, shape) / 2).astype(np.float32)
        x.flat[:2] = np.inf, -1e30
        scale = np.float32(2.0 ** rng.integers(-1, 2, parameters))
        return [x, scale, rng.integers(0, 9, parameters).astype(dtype)]

    nodes = round_trip("axis=1", lambda x, p: p)
    feeds = [feed((n,), (), np.uint8) for n in (70, 3)]
    yield formula_case("quantize_per_tensor", 13, "float[n] x, float s, uint8 z", nodes, feeds)

    nodes = round_trip("axis=-2", lambda x, p: p[:, None])
    feeds = [feed((n, 19), (n,), np.int8) for n in (4, 1)]
    yield formula_case(
        "quantize_per_axis", 19, "float[n, 19] x, float[n] s, int8[n] z", nodes, feeds
    )

    nodes = round_trip("axis=1, block_size=4", lambda x, p: p.repeat(4, 1)[:, : x.shape[1]])
    feeds = [feed((2, n), (2, -(-n // 4)), np.int16) for n in (8, 21, 2)]
    inputs = "float[2, n] x, float[2, b] s, int16[2, b] z"
    yield formula_case("quantize_blocked", 21, inputs, nodes, feeds)


@cases
def dynamic_quantization(rng):
    def expected(x):
        low, high = x.min(initial=0), x.max(initial=0)
        scale = np.float32(high - low or 1) / np.float32(255)
        zero_point = np.rint(-low / scale).astype(np.uint8)
        return quantized(x, scale, zero_point), scale, zero_point

    x = uniform(rng, 3, 37)
    feeds = [[x], [x + 2], [x[:1] - 2], [0 * x], [x[:0]]]
    nodes = {"y, scale, zero_point = DynamicQuantizeLinear(x)": expected}
    yield formula_case("quantize_dynamically", 11, "float[n, 37] x", nodes, feeds)
