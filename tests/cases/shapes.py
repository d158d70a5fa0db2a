"""Operators that read shapes, or move elements by position."""

import numpy as np
from onnx import TensorProto, numpy_helper

from tests.cases.builder import Builder
from tests.cases.formulas import formula_case
from tests.cases.harness import cases, uniform

LOWEST, HIGHEST = -(2**63), 2**63 - 1


def reshape(x, shape):
    return x.reshape([x.shape[k] if size == 0 else size for k, size in enumerate(shape)])


def shape_of(x):
    return np.array(x.shape, np.int64)


def sliced(x, starts, ends, axes, steps=None):
    for k, axis in enumerate(axes):
        size, step = x.shape[axis], 1 if steps is None else int(steps[k])
        start, end = (int(bound) + size * int(bound < 0) for bound in (starts[k], ends[k]))
        low, high = (0, size) if step > 0 else (-1, size - 1)
        positions = range(min(max(start, 0), high), min(max(end, low), high), step)
        x = np.take(x, np.array(positions, np.int64), axis)
    return x


def padder(mode):
    def pad(x, pads, fill=0, axes=None):
        for k, axis in enumerate(range(x.ndim) if axes is None else axes):
            before, after = pads[k], pads[k + len(pads) // 2]
            x = np.take(x, np.arange(max(-before, 0), x.shape[axis] + min(after, 0)), axis)
            widths = [(0, 0)] * x.ndim
            widths[axis] = max(before, 0), max(after, 0)
            x = np.pad(x, widths, mode, **({"constant_values": fill} if mode == "constant" else {}))
        return x

    return pad


@cases
def computed_shapes(rng):
    g = Builder(rng, 21, runs=3)
    x = g.random((2, 3, 0), (5, 1, 4), 12)
    front = g.check("Shape", [x], lambda x: shape_of(x)[:2], start=-9, end=-1)
    g.check("Shape", [x], lambda x: shape_of(x)[2:1], start=2, end=1)
    heads = g.check("Concat", [front, [3, 4]], lambda a, b: np.append(a, b), axis=0)
    g.check("Reshape", [x, heads], reshape)
    rows = g.check("ReduceProd", [front], lambda a: a.prod(keepdims=True))
    flat = g.check("Concat", [rows, [12]], lambda a, b: np.append(a, b), axis=0)
    g.check("Reshape", [x, flat], reshape)
    g.check("Reshape", [x, [-1, 6]], reshape)
    g.check("Reshape", [x, [0, 0, 2, 6]], reshape)
    g.check("Flatten", [x], lambda x: x.reshape(x.size, 1), axis=3)
    g.check("Flatten", [x], lambda x: x.reshape(-1, 12), axis=-1)
    g.check("Expand", [g.random(1, 1, 1), heads], lambda x, shape: np.broadcast_to(x, shape))
    seven = numpy_helper.from_array(np.int8([7]))
    g.check("ConstantOfShape", [front], lambda shape: np.full(shape, 7, np.int8), value=seven)
    g.check("ConstantOfShape", [np.int64([])], lambda _: np.float32(0))
    size = g.check("Size", [x], lambda x: np.int64(x.size))
    g.check("Range", [3, size, 7], np.arange)
    g.check("Range", [size, -2, -9], np.arange)
    yield g.case("computed_shapes")


@cases
def parameters_at_run_time(rng):
    g = Builder(rng, 18)
    x = g.random((2, 1), (1, 6), (6, 1))
    g.check("Reshape", [x, g.input([0, 3, -1], [-1, 2, 0])], reshape)
    g.check("Reshape", [g.random((0, 2), 3), g.input([5, 0], [1, 6])], np.reshape, allowzero=1)
    g.check("Squeeze", [x, g.input([1], [-1])], lambda x, axes: x.squeeze(tuple(axes)))
    g.check("Unsqueeze", [x, g.input([4, 0], [-3, 1])], lambda x, a: np.expand_dims(x, tuple(a)))
    g.check("Expand", [x, g.input([2, 1, 4, 1], [1, 3, 6, 0])], lambda x, shape: x * np.ones(shape))
    g.check("Tile", [x, g.input([2, 3, 1], [0, 1, 2])], np.tile)
    sizes, axis = g.input([1, 0, 4], [3, 3, 1]), -1
    y = g.random(2, (5, 7))
    g.check("Split", [y, sizes], lambda y, s: tuple(np.split(y, s.cumsum()[:-1], axis)), axis=axis)
    start, limit, delta = (g.input(*v, dtype=np.float32) for v in ((1, 2), (3.1, -1), (0.5, -0.75)))
    g.check("Range", [start, limit, delta], np.arange)
    g.check(
        "Range",
        [g.input(*v, dtype=np.int16) for v in ((-30000, 4), (30000, 4), (7000, 1))],
        lambda *ends: np.arange(*map(int, ends)).astype(np.int16),
    )
    g.check("Trilu", [y, g.input(1, HIGHEST)], lambda y, k: np.triu(y, min(k, 99)))
    g.check("Trilu", [y, g.input(-1, 2)], np.tril, upper=0)
    yield g.case("parameters_at_run_time")


@cases
def squeeze_without_axes(rng):
    g = Builder(rng, 13)
    g.check("Squeeze", [g.random(1, (2, 3), 1, 4)], np.squeeze)
    g.check("Squeeze", [g.random((1, 3), 2, (5, 1))], np.squeeze)
    g.check("Squeeze", [g.random(1, 1)], np.squeeze)
    yield g.case("squeeze_without_axes")


@cases
def slices(rng):
    g = Builder(rng, 13, runs=24)
    x = g.random(rng.integers(0, 6, g.runs), 4, rng.integers(1, 7, g.runs))

    def draw(*choices):
        return g.input(*rng.choice(choices, (g.runs, 2)))

    bounds = [LOWEST, -7, -3, -1, 0, 0, 1, 2, 5, HIGHEST, HIGHEST]
    axes = g.input(*(rng.permutation(3)[:2] - rng.choice([0, 3]) for _ in range(g.runs)))
    steps = draw(LOWEST, -2, -1, 1, 1, 2, HIGHEST)
    g.check("Slice", [x, draw(*bounds), draw(*bounds), axes, steps], sliced)
    for _ in range(16):
        starts, ends = rng.choice(bounds, (2, 2))
        g.check("Slice", [x, starts, ends, [0, -1], rng.choice([-3, -1, 1, 2], 2)], sliced)
    g.check("Slice", [x, np.int32([1]), np.int32([2**31 - 1])], lambda x, *_: x[1:])
    yield g.case("slices")


@cases
def pads(rng):
    g = Builder(rng, 19, runs=3)
    x = g.random(2, (3, 4, 2), (5, 2, 3))
    given = g.input([2, 7, 0, 1], [-1, 3, 9, -1], [4, 0, -1, 0])
    axes = g.input([1, 2], [-2, 2], [2, 0])
    for mode in "constant", "reflect", "edge", "wrap":
        g.check("Pad", [x, given, g.random(), axes], padder(mode), mode=mode)
        g.check("Pad", [x, [0, 1, -1, 0, 5, 2]], padder(mode), mode=mode)
    g.check("Pad", [g.random((0, 2, 0), 2), [1, 0, 1, 1]], padder("constant"))

    def centre(x, sizes):
        before = [int((size - have) / 2) for size, have in zip(sizes, x.shape[1:], strict=True)]
        after = sizes - x.shape[1:] - before
        return padder("constant")(x, [0, *before, 0, *after])

    g.check("CenterCropPad", [x, g.input([6, 2], [1, 5], [2, 3])], centre, axes=[1, -1])
    yield g.case("pads")


@cases
def element_types(rng):
    for dtype in bool, np.uint8, np.float16, np.float64, object:
        g = Builder(rng, 21)
        x, y = (g.random(2, size, 3, dtype=dtype) for size in ((4, 2), (0, 3)))
        zero = np.array("" if dtype is object else 0, dtype)
        g.check("Transpose", [x], np.transpose)
        g.check("Concat", [y, x, y], lambda *parts: np.concatenate(parts, 1), axis=-2)
        g.check("Tile", [x, [1, 2, 2]], np.tile)
        g.check("Split", [x], lambda x: (x[..., :2], x[..., 2:]), axis=2, num_outputs=2)
        g.check("Pad", [x, [0, 1, 0, 0, 0, 2]], lambda x, p, z=zero: padder("constant")(x, p, z))
        g.check("Gather", [x, g.input([1, -1], [0, -2])], lambda x, i: x[:, i], axis=1)
        yield g.case(f"moves_{np.dtype(dtype).name}")


@cases
def blocks_and_patterns(rng):
    g = Builder(rng, 13)
    x = g.random((1, 2), 8, (2, 4), (6, 2))

    def blocks(split, order, joined):
        def rearrange(x):
            n, c, h, w = x.shape
            return x.reshape(split(n, c, h, w)).transpose(order).reshape(joined(n, c, h, w))

        return rearrange

    def spread(n, c, h, w):
        return n, c // 4, 2 * h, 2 * w

    depth_first = blocks(lambda n, c, h, w: (n, 2, 2, c // 4, h, w), (0, 3, 4, 1, 5, 2), spread)
    channel_first = blocks(lambda n, c, h, w: (n, c // 4, 2, 2, h, w), (0, 1, 4, 2, 5, 3), spread)
    to_depth = blocks(
        lambda n, c, h, w: (n, c, h // 2, 2, w // 2, 2),
        (0, 3, 5, 1, 2, 4),
        lambda n, c, h, w: (n, 4 * c, h // 2, w // 2),
    )
    g.check("DepthToSpace", [x], depth_first, blocksize=2)
    g.check("DepthToSpace", [x], channel_first, blocksize=2, mode="CRD")
    g.check("SpaceToDepth", [x], to_depth, blocksize=2)

    y = g.random((3, 2), (4, 5))
    g.check("EyeLike", [y], lambda y: np.eye(*y.shape, -1, np.int32), k=-1, dtype=TensorProto.INT32)

    def reverse(y, lengths):
        return np.stack(
            [np.append(row[:n][::-1], row[n:]) for row, n in zip(y, lengths, strict=True)]
        )

    g.check("ReverseSequence", [y, g.input([0, 4, 2], [5, 1])], reverse, batch_axis=0, time_axis=1)

    def one_hot(indices, depth, values):
        hot = np.arange(depth)[:, None]
        return values[((hot == indices) | (hot == indices + depth)).astype(int)]

    g.check("OneHot", [g.input([0, -1, 9], [2, -4]), g.input(4, 3), g.random(2)], one_hot, axis=0)
    yield g.case("blocks_and_patterns")


@cases
def attribute_forms(rng):
    g = Builder(rng, 9)
    x = g.random((2, 4), 1, 6)
    g.check("Squeeze", [x], lambda x: x[:, 0], axes=[1])
    g.check("Unsqueeze", [x], lambda x: x[None, ..., None], axes=[4, 0])
    g.check("Slice", [x], lambda x: x[1:, :, :-2], starts=[0, 1], ends=[-2, 99], axes=[2, 0])
    g.check("Split", [x], lambda x: (x[..., :1], x[..., 1:]), axis=2, split=[1, 5])
    g.check("Split", [x], lambda x: tuple(np.split(x, 2)))
    pads = [1, 0, 0, 0, 0, 2]
    g.check("Pad", [x], lambda x: padder("constant")(x, pads, 0.5), pads=pads, value=0.5)
    g.check(
        "OneHot", [g.input([1, -1], [0, 3]), 3, [0, 1]], lambda i, *_: 1 * (i[:, None] == range(3))
    )
    yield g.case("opset_9")

    g = Builder(rng, 1)
    x = g.random((2, 4), 3)
    g.check("Reshape", [x], lambda x: x.reshape(len(x), 1, 3), shape=[0, 1, -1])
    g.check("Concat", [x, x], lambda *parts: np.concatenate(parts, 1))
    g.check("Tile", [x, np.float32(2), np.float32(1)], lambda x, *_: np.tile(x, 2))
    g.check("Pad", [x], lambda x: np.pad(x, (0, 1), "edge"), paddings=[0, 0, 1, 1], mode="edge")
    yield g.case("opset_1")


@cases
def lists_of_open_length(rng):
    def padded(x, axes, *_):
        return np.pad(x, [(2 + k, 1) if k - 3 in axes else (0, 0) for k in range(3)])

    def cut(x, axes, *_):
        return x[tuple(slice(1, None, 2) if k - 3 in axes else slice(None) for k in range(3))]

    nodes = {
        "sums = ReduceSum(x, axes)": lambda x, axes, *_: x.sum(tuple(axes) or None, keepdims=True),
        "part = Slice(x, starts, ends, axes, steps)": cut,
        "wider = Pad(x, pads, , axes)": padded,
        "turned = Reshape(x, shape)": lambda x, *lists: x.reshape(lists[-1]),
        "tiled = Tile(x, shape)": lambda x, *lists: np.tile(x, lists[-1]),
        "filled = ConstantOfShape(shape)": lambda x, *lists: np.zeros(lists[-1], np.float32),
        "same = Expand(x, starts)": lambda x, *_: x,
    }
    feeds = []
    for axes in [-1, -3], [-2], []:
        axes = np.array(axes, np.int64)
        ones = np.ones_like(axes)
        lists = [axes, ones, 9 * ones, 2 * ones, np.r_[axes + 5, ones], rng.permutation([2, 3, 4])]
        feeds.append([uniform(rng, 2, 3, 4), *lists])
    names = ", ".join(
        f"int64[?] {name}" for name in ["axes", "starts", "ends", "steps", "pads", "shape"]
    )
    yield formula_case("open_lists", 18, f"float[2, 3, 4] x, {names}", nodes, feeds)
