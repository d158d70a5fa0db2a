"""Sizes at which kernels change their schedule: wide accesses, shared and split reductions, and
scatters whose updates collide."""

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view

from .builder import Builder
from .formulas import softmax
from .harness import cases
from .normalization import standardized


def reduce_over(model, op_type, x, axes, function):
    model.check(op_type, [x, axes], lambda x, axes: function(x, tuple(axes)), keepdims=0)


@cases
def streaming(rng):
    model = Builder(rng, 21, runs=3)
    x = model.random((3, 70, 2), (1, 1027, 64))
    model.check("Add", [x, model.random((1, 1027, 64))], np.add)
    model.check("Mul", [x, model.random((3, 70, 2), 1)], np.multiply)
    model.check("Slice", [x, [1], [2**31], [1]], lambda x, *_: x[:, 1:])
    model.check("Cast", [x], lambda x: x.astype(np.float32).astype(np.float16), to=10)
    model.check("Less", [x, np.float32(0)], np.less)
    for dtype in np.uint8, np.float16, np.float32, np.int64:
        table = model.random(9, (48, 37, 256), dtype=dtype)
        rows = model.input(*(rng.integers(-9, 9, (count, 1)) for count in (5, 0, 300)))
        model.check("GatherND", [table, rows], lambda table, rows: table[rows[:, 0]])
    yield model.case("streaming")


@cases
def transposes(rng):
    model = Builder(rng, 21, runs=3)
    for dtype in np.uint8, np.float16, np.float32, np.float64:
        x = model.random((2, 1, 3), (67, 1, 32), (45, 130, 0), dtype=dtype)
        for perm in [0, 2, 1], [2, 1, 0]:
            model.check("Transpose", [x], lambda x, perm=perm: x.transpose(perm), perm=perm)
    model.check("Transpose", [model.random(259, 257)], np.transpose)
    yield model.case("transposes")


@cases
def long_rows(rng):
    """Rows that a block holds in registers, and longer ones that it streams."""
    model = Builder(rng, 21)
    for length in 1025, 4096, 20_011, 32_768, 33_001:
        x = model.random((3, 1), length)
        model.check("Softmax", [x], softmax)
    for dtype in np.float32, np.float64:
        x, scale = model.random((2, 5), 3001, dtype=dtype), model.random(3001, dtype=dtype)
        model.check(
            "LayerNormalization",
            [x, scale],
            lambda x, scale: standardized(x, 1) * scale,
        )
    yield model.case("long_rows")


@cases
def longer_rows(rng):
    """Rows that take a cluster of blocks, and open ones that only sometimes do."""
    model = Builder(rng, 21, runs=3)
    for x in model.random((2, 1, 0), 50_257), model.random((3, 1, 2), (16_385, 262_144, 70)):
        model.check("Softmax", [x], softmax)
        model.check("LogSoftmax", [x], lambda x: np.log(softmax(x)))
    x = model.random((2, 1, 1), 2, (40_001, 9, 262_145))
    scale, bias = np.float32([1, 2]), np.float32([0, 1])
    model.check(
        "InstanceNormalization",
        [x, scale, bias],
        lambda x, scale, bias: standardized(x, 2) * scale[:, None] + bias[:, None],
    )
    yield model.case("longer_rows")


@cases
def image_statistics(rng):
    """Sums over the pixels of a convolution's result, which has its channels last."""
    model = Builder(rng, 21, runs=3)
    w = rng.uniform(-1, 1, (12, 5, 1, 1)).astype(np.float32)
    for x in model.random((2, 1, 1), 5, (37, 1, 70), (41, 3, 64)), model.random(2, 5, 47, 45):
        x = model.check("Conv", [x, w], lambda x, w: np.einsum("nchw,ocij->nohw", x, w))
        model.check("GlobalAveragePool", [x], lambda x: x.mean((2, 3), keepdims=True))
        ones = np.ones(12, np.float32)
        model.check(
            "GroupNormalization",
            [x, ones, ones],
            lambda x, *_: standardized(x.reshape(len(x), 3, -1), 2).reshape(x.shape) + 1,
            num_groups=3,
        )
        for groups in 1, 4, 12:
            rows = model.check(
                "Reshape", [x, [0, groups, -1]], lambda x, shape: x.reshape(len(x), *shape[1:])
            )
            terms = [rows, ones[:groups], ones[:groups]]
            model.check("InstanceNormalization", terms, lambda x, *_: standardized(x, 2) + 1)
    model.check("Softmax", [model.random(2500, 7)], lambda x: softmax(x, 0), axis=0)
    yield model.case("image_statistics")


@cases
def deep_integer_products(rng):
    """Sums past 2^24, which float32 would round."""
    model = Builder(rng, 21)
    zero = np.uint8(1)
    for depth in 250, 300, 1500:
        x = model.input(*(rng.integers(250, 256, (n, depth)) for n in (40, 3)), dtype=np.uint8)
        w = rng.integers(100, 128, (depth, 24), np.int8)
        model.check("MatMulInteger", [x, w, zero], lambda x, w, z: (np.int32(x) - z) @ w)

    def convolve(x, w, zero):
        windows = sliding_window_view(np.int32(x) - zero, (3, 3), (2, 3))
        grouped = windows.reshape(len(x), 2, 200, 7, 7, 3, 3)
        sums = np.einsum("ngcyxij,gocij->ngoyx", grouped, w.reshape(2, 8, 200, 3, 3))
        return sums.reshape(len(x), 16, 7, 7)

    x = model.input(*(rng.integers(250, 256, (n, 400, 9, 9)) for n in (2, 1)), dtype=np.uint8)
    w = rng.integers(100, 128, (16, 200, 3, 3), np.int8)
    model.check("ConvInteger", [x, w, zero], convolve, group=2)
    yield model.case("deep_integer_products")


@cases
def independent_towers(rng):
    """Chains of products that a GPU runs side by side. Later runs replay a graph."""
    model = Builder(rng, 21, runs=5)
    for rows, width in [((40, 40, 40, 0, 700), 256), (33, 512), ((9, 9, 9, 9, 1), 264)]:
        x = model.random(rows, width)
        for _ in range(4):
            w = rng.uniform(-1, 1, (width, width)).astype(np.float32) / np.float32(width**0.5)
            x = model.check("Tanh", [model.check("MatMul", [x, w], np.matmul)], np.tanh)
    yield model.case("independent_towers")


@cases
def shared_reductions(rng):
    model = Builder(rng, 21, runs=4)
    x = model.random((1, 7, 300, 2), (17, 33, 2, 0), (5000, 130, 64, 40))
    for axes in [0], [1], [2], [0, 2], [1, 2]:
        reduce_over(model, "ReduceMax", x, axes, lambda x, axes: x.max(axes, initial=-np.inf))
    for axis in 1, 2:
        model.check("Softmax", [x], lambda x, axis=axis: softmax(x, axis), axis=axis)
    for dtype in np.int32, np.int64:
        y = model.random((3, 70, 1, 9), (2100, 31, 16, 1), dtype=dtype)
        for axes in [0], [1]:
            reduce_over(model, "ReduceSum", y, axes, lambda y, axes: y.sum(axes, dtype=y.dtype))
    for dtype in bool, np.uint8, np.float64:
        reduce_over(model, "ReduceMin", model.random(40, 50, dtype=dtype), [1], np.min)
    yield model.case("shared_reductions")


@cases
def split_reductions(rng):
    model = Builder(rng, 21, runs=3)
    open_length = model.random((100_003, 4096, 1))
    reduce_over(model, "ReduceMean", open_length, [0], np.mean)
    reduce_over(model, "ReduceMean", model.random((9001, 5, 1), 12), [0], np.mean)
    fixed = model.random(2, 40_000)
    reduce_over(model, "ReduceMax", fixed, [1], np.max)
    model.check("Softmax", [fixed], lambda x: softmax(x, 1))
    model.check("ArgMax", [fixed], lambda x: x.argmax(1), axis=1, keepdims=0)
    yield model.case("split_reductions")


@cases
def colliding_scatters(rng):
    model = Builder(rng, 18)
    positions = model.input(rng.integers(0, 7, 200), rng.integers(0, 3, 9))
    for dtype in np.int8, np.uint16, np.float16, np.int32, np.float32, np.int64, np.float64:
        x = model.input(np.arange(7), np.ones(7), dtype=dtype)
        updates = model.input(rng.integers(0, 3, 200), rng.integers(1, 3, 9), dtype=dtype)
        for name, function in ("add", np.add), ("max", np.maximum), ("mul", np.multiply):

            def reference(x, positions, updates, function=function):
                y = x.copy()
                function.at(y, positions, updates)
                return y

            if name != "mul" or np.issubdtype(dtype, np.integer):
                model.check("ScatterElements", [x, positions, updates], reference, reduction=name)
    yield model.case("colliding_scatters")
