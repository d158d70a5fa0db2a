"""QuantizeLinear, DequantizeLinear and DynamicQuantizeLinear."""

import numpy as np

from .convolutions import conv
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


def dynamically_quantized(x):
    low, high = x.min(initial=0), x.max(initial=0)
    scale = np.float32(high - low or 1) / np.float32(255)
    zero_point = np.rint(-low / scale).astype(np.uint8)
    return quantized(x, scale, zero_point), scale, zero_point


def convolved(x, w, stride=1):
    """With padding that keeps the size."""
    groups = x.shape[1] // w.shape[1]
    return conv(x, w, group=groups, strides=[stride] * 2, pads=[w.shape[2] // 2] * 4)


@cases
def dynamic_quantization(rng):
    x = uniform(rng, 3, 37)
    feeds = [[x], [x + 2], [x[:1] - 2], [0 * x], [x[:0]]]
    nodes = {"y, scale, zero_point = DynamicQuantizeLinear(x)": dynamically_quantized}
    yield formula_case("quantize_dynamically", 11, "float[n, 37] x", nodes, feeds)


@cases
def requantization(rng):
    """Scales that are powers of two make exact ties, and odd zero points tell how they round."""
    scales = {"half": 0.5, "one": 1, "fine": 2**-8, "sum_step": 2**-9}
    constants = {name: np.float32(scale) for name, scale in scales.items()} | {
        "z": np.uint8(101),
        "low": np.float32(-3.5),
        "high": np.float32(20.25),
        "w": rng.integers(-127, 128, (6, 6, 1, 1), np.int8),
        "taps": rng.integers(-127, 128, (6, 1, 1, 1), np.int8),
        "b": rng.integers(-9000, 9000, 6, np.int32),
    }
    w, taps, b = (constants[name].astype(float) for name in ("w", "taps", "b"))

    def steps(y):
        return quantized(y, 1, constants["z"])

    def mixed(x):
        return np.einsum("nchw,ocij->nohw", x - 101.0, w) + b[:, None, None]

    def peaks(x):
        return np.maximum(x, x[..., [0, *range(7)]])

    nodes = {
        "image = DequantizeLinear(x, half, z)": None,
        "other = DequantizeLinear(x, one)": None,
        "filters = DequantizeLinear(w, fine)": None,
        "scalings = DequantizeLinear(taps, fine)": None,
        "bias = DequantizeLinear(b, sum_step)": None,
        "odd_bias = DequantizeLinear(b, fine)": None,
        "dense = Conv(image, filters, bias)": None,
        "y0 = QuantizeLinear(dense, one, z)": lambda x: steps(mixed(x) / 512),
        "clipped = Clip(dense, low, high)": None,
        "y1 = QuantizeLinear(clipped, one, z)": lambda x: steps(
            np.clip(mixed(x) / 512, -3.5, 20.25)
        ),
        "shifted = Conv(image, filters, odd_bias)": None,
        "y2 = QuantizeLinear(shifted, one, z)": lambda x: steps(
            (mixed(x) + b[:, None, None]) / 512
        ),
        "depthwise = Conv<group=6>(image, scalings, bias)": None,
        "y3 = QuantizeLinear(depthwise, one, z)": lambda x: steps(
            ((x - 101.0) * taps[:, 0] + b[:, None, None]) / 512
        ),
        "total = Add(image, other)": None,
        "y4 = QuantizeLinear(total, one, z)": lambda x: steps((x - 101.0) / 2 + x),
        "mean = GlobalAveragePool(image)": None,
        "y5 = QuantizeLinear(mean, one, z)": lambda x: steps(
            (x - 101.0).mean((2, 3), keepdims=True) / 2
        ),
        "peaks = MaxPool<kernel_shape=[1, 2], pads=[0, 1, 0, 0]>(image)": None,
        "y6 = QuantizeLinear(peaks, half, z)": peaks,
        "y7 = QuantizeLinear(peaks, one, z)": lambda x: steps((peaks(x) - 101.0) / 2),
    }
    feeds = [[rng.integers(0, 256, (n, 6, 4, 8), np.uint8)] for n in (3, 1)]
    yield formula_case("requantize", 21, "uint8[n, 6, 4, 8] x", nodes, feeds, **constants)


@cases
def dynamically_quantized_layers(rng):
    constants = {
        "w": rng.integers(-127, 128, (20, 6, 3, 3), np.int8),
        "matrix": rng.integers(0, 256, (24, 10), np.uint8),
        "matrix_zero": rng.integers(100, 156, 10, np.uint8),
        "steps": uniform(rng, 20, 1, 1) / np.float32(64),
        "bias": uniform(rng, 20, 1, 1),
    }

    def centered(x):
        y, _, zero = dynamically_quantized(x)
        return np.int32(y) - zero

    def layer(x):
        scales = dynamically_quantized(x)[1] * constants["steps"]
        return np.float32(convolved(centered(x), constants["w"])) * scales + constants["bias"]

    nodes = {
        "q, scale, zero = DynamicQuantizeLinear(x)": dynamically_quantized,
        "sums = ConvInteger<pads=[1, 1, 1, 1]>(q, w, zero)": None,
        "reals = Cast<to=1>(sums)": None,
        "scales = Mul(scale, steps)": None,
        "scaled = Mul(reals, scales)": None,
        "y = Add(scaled, bias)": layer,
        "product = MatMulInteger(q, matrix, zero, matrix_zero)": lambda x: (
            centered(x) @ (np.int32(constants["matrix"]) - constants["matrix_zero"])
        ),
    }
    feeds = [[uniform(rng, n, 6, 9, 24)] for n in (5, 1, 0)]
    yield formula_case("dynamic_layers", 21, "float[n, 6, 9, 24] x", nodes, feeds, **constants)


@cases
def dynamically_quantized_siblings(rng):
    """Products of the same bytes. The last has no bias."""
    nodes = {"q, scale, zero = DynamicQuantizeLinear(x)": None}
    constants = {}
    for name, columns in ("a", 32), ("b", 21), ("c", 8):
        w = rng.integers(-127, 128, (144, columns), np.int8)
        steps, bias = uniform(rng, 2, columns) / np.float32(64)
        constants |= {f"w{name}": w, f"steps{name}": steps, f"bias{name}": bias}

        def scaled(x, w=w, steps=steps):
            y, scale, zero = dynamically_quantized(x)
            return np.float32((np.int32(y) - zero) @ w) * (scale * steps)

        nodes |= {
            f"sums{name} = MatMulInteger(q, w{name}, zero)": None,
            f"reals{name} = Cast<to=1>(sums{name})": None,
            f"scales{name} = Mul(scale, steps{name})": None,
            f"{name} = Mul(reals{name}, scales{name})": scaled if name == "c" else None,
        }
        if name != "c":
            nodes[f"y{name} = Add({name}, bias{name})"] = lambda x, f=scaled, b=bias: f(x) + b
    feeds = [[uniform(rng, n, 144)] for n in (37, 1)]
    yield formula_case("dynamic_siblings", 21, "float[n, 144] x", nodes, feeds, **constants)


@cases
def quantized_blocks(rng):
    """A stem, then a depthwise and a pointwise layer with a residual sum, in QDQ form."""
    weights = {
        "w0": rng.integers(-127, 128, (24, 3, 5, 5), np.int8),
        "w1": rng.integers(-127, 128, (24, 1, 3, 3), np.int8),
        "w2": rng.integers(-127, 128, (24, 24, 1, 1), np.int8),
    }
    scales = {"half": 0.5, "fine": 2**-9, "coarse": 1.3719, "wide": 2.1137}
    for zero in np.uint8(101), np.int8(-27):

        def layer(x, name, stride=1, least=-np.inf, step=0.5, zero=zero):
            sums = convolved(np.int32(x) - zero, weights[name], stride)
            return quantized(np.maximum(sums / 1024, least), step, zero)

        def block(x, zero=zero):
            stem = layer(x, "w0", stride=2, least=0)
            branch = layer(layer(stem, "w1"), "w2", step=np.float32(1.3719))
            total = (np.int32(branch) - zero) * np.float32(1.3719) + (np.int32(stem) - zero) / 2
            return quantized(total, np.float32(2.1137), zero)

        def rounding(name, step):
            return f"""q{name} = QuantizeLinear({name}, {step}, z)
                       r{name} = DequantizeLinear(q{name}, {step}, z)"""

        steps = [
            "image = DequantizeLinear(x, half, z)",
            *(f"f{name} = DequantizeLinear({name}, fine)" for name in weights),
            "a = Conv<pads=[2, 2, 2, 2], strides=[2, 2]>(image, fw0) stem = Relu(a)",
            rounding("stem", "half"),
            "b = Conv<pads=[1, 1, 1, 1], group=24>(rstem, fw1)",
            rounding("b", "half"),
            "c = Conv(rb, fw2)",
            rounding("c", "coarse"),
            "total = Add(rc, rstem)",
        ]
        nodes = dict.fromkeys(steps) | {"y = QuantizeLinear(total, wide, z)": block}
        feeds = [[rng.integers(0, 256, (n, 3, 13, 18)).astype(zero.dtype)] for n in (3, 1)]
        constants = (
            weights | {"z": zero} | {name: np.float32(each) for name, each in scales.items()}
        )
        inputs = f"{zero.dtype}[n, 3, 13, 18] x"
        yield formula_case(f"block_{zero.dtype}", 21, inputs, nodes, feeds, **constants)
