"""Elementwise operators, activations and casts, at the values and types where they go wrong."""

import math

import ml_dtypes
import numpy as np

from .formulas import formula_case, precisely
from .harness import cases, uniform

EXTREMES = np.array(
    [0, -0.0, 1e-20, -1e-20, 0.5, -2.5, 20, -20, 100, -100, 1e9, np.nan], np.float32
)


def softplus(x):
    return np.logaddexp(0, x)


@cases
def activations(rng):
    erf = np.vectorize(math.erf, otypes=[float])
    formulas = {
        "relu = Relu(x)": lambda x: np.maximum(x, 0),
        "leaky = LeakyRelu<alpha=2.0>(x)": lambda x: np.where(x < 0, 2 * x, x),
        "elu = Elu<alpha=0.5>(x)": lambda x: np.where(x < 0, np.expm1(x) / 2, x),
        "selu = Selu<alpha=2.0, gamma=3.0>(x)": lambda x: 3 * np.where(x < 0, 2 * np.expm1(x), x),
        "gelu = Gelu(x)": lambda x: x * (1 + erf(x / 2**0.5)) / 2,
        'gelu_tanh = Gelu<approximate="tanh">(x)': lambda x: (
            x * (1 + np.tanh((2 / np.pi) ** 0.5 * (x + 0.044715 * x**3))) / 2
        ),
        "sigmoid = Sigmoid(x)": lambda x: 1 / (1 + np.exp(-x)),
        "tanh = Tanh(x)": np.tanh,
        "softplus = Softplus(x)": softplus,
        "softsign = Softsign(x)": lambda x: x / (1 + abs(x)),
        "mish = Mish(x)": lambda x: x * np.tanh(softplus(x)),
        "swish = Swish<alpha=2.0>(x)": lambda x: x / (1 + np.exp(-2 * x)),
        "hard_swish = HardSwish(x)": lambda x: x * np.clip(x / 6 + 0.5, 0, 1),
        "threshold = ThresholdedRelu<alpha=0.5>(x)": lambda x: np.where(x > 0.5, x, 0),
        "sign = Sign(x)": np.sign,
        "round = Round(x)": np.rint,
    }
    nodes = {node: precisely(formula) for node, formula in formulas.items()}
    feeds = [[EXTREMES], [5 * uniform(rng, 131)], [uniform(rng, 0)]]
    yield formula_case("activations_float", 24, "float[n] x", nodes, feeds)
    feeds = [[5 * uniform(rng, 19, dtype=np.float64)]]
    yield formula_case("activations_double", 24, "double[n] x", nodes, feeds)
    feeds = [[5 * uniform(rng, 19, dtype=np.float16)]]
    yield formula_case("activations_half", 24, "float16[n] x", nodes, feeds)


@cases
def broadcasting(rng):
    nodes = {
        "sum = Sum(a, b, c)": lambda a, b, c: a + b + c,
        "mean = Mean(a, b, c)": lambda a, b, c: (a + b + c) / 3,
        "most = Max(a, b, c)": lambda a, b, c: np.maximum(np.maximum(a, b), c),
        "above = Greater(a, b)": lambda a, b, c: a > b,
        "chosen = Where(above, c, b)": lambda a, b, c: np.where(a > b, c, b),
        "rest = Mod<fmod=1>(a, b)": lambda a, b, c: np.fmod(a, b),
        'floor = Clip(a, c, "")': lambda a, b, c: np.maximum(a, c),
    }
    shapes = [((3, 1), (1, 5)), ((1, 37), (4, 37)), ((2, 3), (1, 1)), ((0, 3), (1, 3))]
    feeds = [[uniform(rng, *a), uniform(rng, *b), uniform(rng)] for a, b in shapes]
    inputs = "float[i, j] a, float[k, l] b, float c"
    yield formula_case("elementwise_open_broadcast", 21, inputs, nodes, feeds)

    nodes = {
        "middle = Add<broadcast=1, axis=1>(x, v)": lambda x, v: x + v[:, None],
        "suffix = Mul<broadcast=1>(x, v)": lambda x, v: x * v,
        "slopes = PRelu(x, v)": lambda x, v: np.where(x < 0, x * v[:, None], x),
        "clipped = Clip<min=0.25>(x)": lambda x, v: np.maximum(x, np.float32(0.25)),
        "positive = Relu<consumed_inputs=[0]>(x)": lambda x, v: np.maximum(x, 0),
        'wide = Cast<to="DOUBLE">(x)': lambda x, v: x.astype(np.float64),
    }
    feeds = [[uniform(rng, 2, 3, 3), uniform(rng, 3)]]
    yield formula_case("elementwise_opset_1", 1, "float[n, 3, 3] x, float[3] v", nodes, feeds)


@cases
def powers(rng):
    exponents = [0, 1, 2, 3, 4, 0.5, 0.75, -0.5, -1, -2, 2.5]
    nodes = {f"y{k} = Pow(x, e{k})": lambda x, i, e=e: x**e for k, e in enumerate(exponents)}
    nodes["by_integer = Pow(x, i)"] = lambda x, i: (x**i).astype(np.float32)
    nodes["exact = Pow(i, i)"] = lambda x, i: i**i
    nodes["root = Pow(i, e5)"] = lambda x, i: np.sqrt(i).astype(np.int64)
    feeds = [[3 * uniform(rng, 16), np.arange(16)]]
    constants = {f"e{k}": np.float32(e) for k, e in enumerate(exponents)}
    yield formula_case("pow_exponents", 15, "float[n] x, int64[n] i", nodes, feeds, **constants)


@cases
def integers(rng):
    for name in "int8", "uint16", "int32", "uint64":
        limits = np.iinfo(name)
        a, b = rng.integers(limits.min, limits.max, (2, 41), name, endpoint=True)
        a[:2], b[:2] = (limits.min, limits.max), (limits.max, 3)
        b[b == 0] = 1
        nodes = {
            "sum = Add(a, b)": np.add,
            "difference = Sub(a, b)": np.subtract,
            "product = Mul(a, b)": np.multiply,
            "quotient = Div(a, b)": lambda a, b: (a - np.fmod(a, b)) // b,
            "floored = Mod(a, b)": np.mod,
            "truncated = Mod<fmod=1>(a, b)": np.fmod,
            "least = Min(sum, b)": lambda a, b: np.minimum(a + b, b),
            "wrapped = Less(sum, a)": lambda a, b: a + b < a,
            "either = BitwiseXor(a, b)": np.bitwise_xor,
            "size = Abs(a)": lambda a, b: abs(a),
            "sign = Sign(a)": lambda a, b: np.sign(a),
        }
        yield formula_case(f"integers_{name}", 18, f"{name}[n] a, {name}[n] b", nodes, [[a, b]])


@cases
def casts(rng):
    def there_and_back(dtype, limit=np.inf):
        return lambda x: np.clip(x, -limit, limit).astype(dtype).astype(np.float32)

    def power_of_two(rounding):
        return lambda x: 2 ** np.clip(rounding(np.log2(abs(x))), -127, 127)

    conversions = {
        "to=10": there_and_back(np.float16),
        "to=16": there_and_back(ml_dtypes.bfloat16),
        "to=17": there_and_back(ml_dtypes.float8_e4m3fn, 448),
        "to=17, saturate=0": there_and_back(ml_dtypes.float8_e4m3fn),
        "to=18": there_and_back(ml_dtypes.float8_e4m3fnuz, 240),
        "to=19, saturate=0": there_and_back(ml_dtypes.float8_e5m2),
        "to=20": there_and_back(ml_dtypes.float8_e5m2fnuz, 57344),
        "to=24": power_of_two(np.ceil),
        'to=24, round_mode="down"': power_of_two(np.floor),
        "to=9": there_and_back(bool),
    }
    nodes = {}
    for k, (attributes, formula) in enumerate(conversions.items()):
        nodes[f"narrow{k} = Cast<{attributes}>(x)"] = None
        nodes[f"y{k} = CastLike(narrow{k}, x)"] = formula
    x = np.concatenate([EXTREMES, [np.inf, -np.inf], 500 * uniform(rng, 50)], dtype=np.float32)
    yield formula_case("cast_round_trips", 24, "float[n] x", nodes, [[x]])
