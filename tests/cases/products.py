"""MatMul, Gemm, Einsum and the integer matrix products."""

from functools import partial

import numpy as np
from onnx import TensorProto, helper

from tests.cases.builder import Builder
from tests.cases.harness import Case, cases, parse, random_bytes, uniform


def byte_input(g, dtype, *dims):
    sizes = [np.broadcast_to(dim, g.runs) for dim in dims]
    return g.input(*(random_bytes(g.rng, dtype, *(s[run] for s in sizes)) for run in range(g.runs)))


def requantize(sums, factor, zero):
    limits = np.iinfo(zero.dtype)
    return np.clip(np.rint(sums * factor) + zero, limits.min, limits.max).astype(zero.dtype)


def dequantized(g, x, scale, zero, **attributes):
    def reference(x, scale, zero):
        shape = (-1,) + (1,) * (x.ndim - 1 - attributes.get("axis", x.ndim))
        return (x.astype(int) - zero.reshape(shape)) * scale.reshape(shape)

    return g.check("DequantizeLinear", [x, scale, zero], reference, **attributes)


@cases
def matmuls(rng):
    g = Builder(rng, 13, runs=3)
    m, k, n = (7, 1, 0), (19, 0, 40), (33, 2, 16)
    for a, b in [
        ([m, k], [k, n]),
        ([k], [k]),
        ([k], [3, k, n]),
        ([2, m, k], [k]),
        ([2, 1, m, k], [3, k, n]),
        ([2, 1, 3, 4, k], [1, 2, 3, k, 5]),
        ([(1, 4, 2), 3, 5], [(4, 1, 2), 5, 2]),
    ]:
        g.check("MatMul", [g.random(*a), g.random(*b)], np.matmul)
    for shape in [(37, 1), (37, 3), (37, 70), (2, 37, 18)]:
        g.check("MatMul", [g.random(2, m, 37), uniform(rng, *shape)], np.matmul)
    g.check("MatMul", [uniform(rng, 9, 37), g.random(2, 37, n)], np.matmul)
    yield g.case("matmul_shapes")

    g = Builder(rng, 13)
    for dtype in np.float64, np.float16, np.int32, np.uint64:
        operands = [g.random(2, (3, 1), 5, dtype=dtype), g.random(5, (4, 9), dtype=dtype)]
        g.check("MatMul", operands, np.matmul)
    yield g.case("matmul_types")


@cases
def balanced_matmuls(rng):
    """Large enough to pair, with columns of very different sizes and one of zeros."""
    g = Builder(rng, 13, runs=3)
    w = uniform(rng, 100, 150) * np.float32(10) ** rng.uniform(-6, -1, 150).astype(np.float32)
    w[:, 7] = 0
    x = g.random((40, 1, 13), 100)
    g.check("MatMul", [x, w], np.matmul)
    g.check("Gemm", [g.random((13, 70, 0), 100), w, uniform(rng, 150)], gemm)
    yield g.case("matmul_balanced")


@cases
def one_hot_matmuls(rng):
    graph = """g (int64[n, 3] keys, float[n, 1] reals) => (float[n, 3, 20] y, float[n, 20] z) {
      hot = OneHot(keys, depth, values)
      y = MatMul(hot, w)
      same = Equal(reals, labels)
      flags = Cast<to = 1>(same)
      z = Gemm(flags, w, bias)
    }"""
    w, bias, labels = uniform(rng, 70, 20), uniform(rng, 20), np.arange(-3, 67, dtype=np.float32)
    runs = []
    for reals in [-3, 66, 67, -4, 0.5, np.nan, np.inf, 9], [5]:
        keys = rng.integers(-90, 90, (len(reals), 3))
        reals = np.float32(reals)[:, None]
        hot = np.where(keys < 0, keys + 70, keys)[..., None] == np.arange(70)
        runs.append(([keys, reals], [np.float32(2) * hot @ w, (reals == labels) @ w + bias]))
    constants = {"depth": np.int64(70), "values": np.float32([0, 2]), "labels": labels}
    yield Case("matmul_one_hot", parse(21, graph, w=w, bias=bias, **constants), runs)

    # These only look like look-ups.
    g = Builder(rng, 21)
    keys = g.random((4, 1), 1, dtype=np.int32)
    infinite = uniform(rng, 5, 3)
    infinite[2, 1] = np.inf
    for labels, w in ([0, 1, 1, 3, 4], uniform(rng, 5, 3)), (range(5), infinite):
        same = g.check("Equal", [keys, np.int32(labels)], np.equal)
        with np.errstate(invalid="ignore"):
            g.check("MatMul", [g.check("Cast", [same], np.float32, to=1), w], np.matmul)
    yield g.case("matmul_not_one_hot")


def gemm(a, b, c=0, *, transA=0, transB=0, alpha=1, beta=1, broadcast=1):
    result = alpha * (a.T if transA else a) @ (b.T if transB else b) + beta * c
    return result.astype(a.dtype)


@cases
def gemms(rng):
    def check(g, operands, **attributes):
        g.check("Gemm", operands, partial(gemm, **attributes), **attributes)

    g = Builder(rng, 13)
    m = (6, 1)
    for c in [], [1], [6], [m, 1], [1, 6], [m, 6]:
        check(g, [g.random(m, 9), uniform(rng, 6, 9), g.random(*c)], transB=1, beta=0.25)
    check(g, [g.random(9, m), g.random(9, 21)], transA=1, alpha=-1.5)
    check(g, [g.random(9, m), g.random(21, 9), uniform(rng, 21)], transA=1, transB=1, beta=0.0)
    for alpha in 2.0, 0.5:
        check(
            g, [g.random(*shape, dtype=np.int64) for shape in [(m, 3), (3, 4), (4,)]], alpha=alpha
        )
    yield g.case("gemm_13")

    g = Builder(rng, 6)
    check(g, [g.random(m, 9), g.random(9, 5), g.random(5)], broadcast=1)
    check(g, [g.random(m, 9), g.random(9, 5), g.random(m, 5)])
    yield g.case("gemm_6")


@cases
def einsums(rng):
    g = Builder(rng, 12)
    n = (3, 5)
    for equation, shapes in {
        "ba": [(n, 2)],
        "aB": [(n, 2)],
        "ii": [(n, n)],
        "...ii -> ...i": [(2, n, n)],
        "ijk->k": [(2, n, 4)],
        "i,j": [(n,), (4,)],
        "i,i->": [(n,), (n,)],
        ",ij->ji": [(), (n, 2)],
        "bhqd,bkhd->bqhk": [(2, 3, n, 8), (2, 7, 3, 8)],
        "a...b,...bc": [(2, 1, n, 4), (6, 1, 4, 3)],
        "iij,jkl->ki": [(n, n, 4), (4, 2, 3)],
        "ij,jk,kl,j->il": [(n, 4), (4, 6), (6, 2), (4,)],
    }.items():
        operands = [g.random(*shape) for shape in shapes]
        g.check("Einsum", operands, partial(np.einsum, equation), equation=equation)
    integers = [g.random(n, 4, dtype=np.int32), g.random(2, 4, dtype=np.int32)]
    g.check("Einsum", integers, partial(np.einsum, "ij,kj"), equation="ij,kj")
    yield g.case("einsum")


def matmul_integer(a, b, a_zero=0, b_zero=0):
    a_zero = np.reshape(a_zero, (-1, 1)) if np.ndim(a_zero) == 1 else a_zero
    return ((a.astype(int) - a_zero) @ (b.astype(int) - b_zero)).astype(np.int32)


def qlinear_matmul(a, a_scale, a_zero, b, b_scale, b_zero, y_scale, y_zero):
    return requantize(matmul_integer(a, b, a_zero, b_zero), a_scale * b_scale / y_scale, y_zero)


@cases
def integer_matmuls(rng):
    g = Builder(rng, 21)
    m = (9, 1)
    for a, b in (np.uint8, np.int8), (np.int8, np.uint8):
        x = byte_input(g, a, 2, m, 301)
        w = random_bytes(rng, b, 301, 21)
        g.check("MatMulInteger", [x, w], matmul_integer)
        g.check("MatMulInteger", [x, w, byte_input(g, a), random_bytes(rng, b, 21)], matmul_integer)
        zeros = [byte_input(g, a, 2, m, 1), byte_input(g, b, 2, 1, 3)]
        g.check("MatMulInteger", [x, byte_input(g, b, 2, 301, 3), *zeros], matmul_integer)
        operands = [byte_input(g, a, m, 6), byte_input(g, b, 6, 5), byte_input(g, a, m)]
        g.check("MatMulInteger", operands, matmul_integer)
        # Scales that are powers of two leave no doubt about rounding.
        scales = np.float32(2) ** rng.integers(-8, -5, 21).astype(np.float32)
        operands = [
            x,
            np.float32(0.5),
            a(100),
            w,
            scales,
            np.full(21, 100, b),
            np.float32(16),
            a(9),
        ]
        g.check("QLinearMatMul", operands, qlinear_matmul)
    extremes = [g.input(*[np.full((2, 700), 255, np.uint8)] * 2), np.full((700, 3), -128, np.int8)]
    g.check("MatMulInteger", extremes, matmul_integer)
    yield g.case("integer_matmul")


@cases
def dequantized_matmuls(rng):
    m = (9, 1)
    g = Builder(rng, 21)
    x = dequantized(g, byte_input(g, np.uint8, m, 40), np.float32(0.01), np.uint8(77))
    scales = rng.uniform(0.001, 0.002, 70).astype(np.float32)
    w = dequantized(g, random_bytes(rng, np.int8, 70, 40), scales, np.zeros(70, np.int8), axis=0)
    g.check("Gemm", [x, w, uniform(rng, 70)], partial(gemm, transB=1), transB=1)
    for axis in 0, 1:
        w = random_bytes(rng, np.uint8, 40, 40)
        w = dequantized(g, w, scales[:40], random_bytes(rng, np.uint8, 40), axis=axis)
        g.check("MatMul", [x, w], np.matmul)
    yield g.case("dequantized_matmul")


@cases
def low_bit_weights(rng):
    """Float activations by weights in blocks. Those of the last two products do not fit a byte."""
    depth, columns = 136, 75
    nibbles = [helper.tensor_dtype_to_np_dtype(t) for t in (TensorProto.INT4, TensorProto.UINT4)]
    stored, weights, nodes = {"bias": uniform(rng, columns)}, [], []
    for k, (dtype, low, high, block) in enumerate(
        [
            (nibbles[0], -8, 7, 16),
            (nibbles[1], 0, 15, 64),
            (np.int8, -128, 127, 32),
            (np.uint8, 0, 255, depth),
            (np.int16, -300, 300, 32),
            (np.int16, 0, 256, 32),
        ]
    ):
        grid = (-(-depth // block), columns)
        steps, zeros = (rng.integers(low, high + 1, shape) for shape in ((depth, columns), grid))
        scales = uniform(rng, *grid) / (4 * high)
        weights.append((steps - zeros.repeat(block, 0)[:depth]) * scales.repeat(block, 0)[:depth])
        axis = k % 2
        for name, array in ("q", steps.astype(dtype)), ("z", zeros.astype(dtype)), ("s", scales):
            stored[f"{name}{k}"] = array.T if axis else array
        nodes += [
            f"w{k} = DequantizeLinear<axis = {axis}, block_size = {block}>(q{k}, s{k}, z{k})",
            f"p{k} = Gemm<transB = {axis}, alpha = 0.5>(x, w{k}, {'rest' if axis else 'bias'})",
            f"y{k} = {['Relu', 'Tanh', 'Identity'][k % 3]}(p{k})",
        ]
    outputs = ", ".join(f"float[] y{k}" for k in range(len(weights)))
    inputs = f"float[n, {depth}] x, float[n, {columns}] rest"
    model = parse(21, f"g ({inputs}) => ({outputs}) {{ {' '.join(nodes)} }}", **stored)

    def run(rows):
        x, rest = uniform(rng, rows, depth), uniform(rng, rows, columns)
        functions = [partial(np.maximum, 0), np.tanh, np.array] * 2
        sums = [0.5 * x @ w + (rest if k % 2 else stored["bias"]) for k, w in enumerate(weights)]
        return [x, rest], [f(y).astype(np.float32) for f, y in zip(functions, sums, strict=True)]

    yield Case("low_bit_weights", model, [run(rows) for rows in (1, 2, 3, 5, 8, 9, 50, 0)])


@cases
def crossed_clamps(rng):
    graph = """g (float[17, 5] a, float[n, 5] b) => (float[17, n] y) {
      columns = Transpose(b)
      product = MatMul(a, columns)
      y = Clip(product, low, high)
    }"""
    runs = [
        ([uniform(rng, 17, 5), uniform(rng, n, 5)], [np.full((17, n), -0.5, np.float32)])
        for n in (3, 40)
    ]
    yield Case("crossed_clamps", parse(21, graph, low=np.float32(0), high=np.float32(-0.5)), runs)
