"""Pools with seeded random windows, and the operators that undo a window."""

from dataclasses import dataclass
from functools import partial
from itertools import product

import numpy as np

from tests.cases.builder import Builder
from tests.cases.formulas import formula_case
from tests.cases.harness import cases, uniform


@dataclass
class Window:
    """The input positions under one window; those in the padding are out of range."""

    positions: list[int]
    size: int
    padded_end: int

    @property
    def inside(self):
        return [position for position in self.positions if 0 <= position < self.size]


def windows_on(size, axis, attributes):
    rank = len(attributes["kernel_shape"])
    kernel = attributes["kernel_shape"][axis]
    stride, dilation = (attributes.get(name, [1] * rank)[axis] for name in ("strides", "dilations"))
    before, after = attributes.get("pads", [0] * 2 * rank)[axis::rank]
    span = (kernel - 1) * dilation + 1
    if attributes.get("auto_pad", "").startswith("SAME"):
        total = max(0, (-(-size // stride) - 1) * stride + span - size)
        before = total // 2 if attributes["auto_pad"] == "SAME_UPPER" else total - total // 2
        after = total - before
    overhang = stride - 1 if attributes.get("ceil_mode") else 0
    starts = range(-before, min(size, size + after + overhang - span + 1), stride)
    return [Window(list(range(s, s + span, dilation)), size, size + after) for s in starts]


def pool(x, attributes, summarize):
    """summarize(values[N, C, taps], their offsets in x, the window on each axis) at each window."""
    axes = [windows_on(size, axis, attributes) for axis, size in enumerate(x.shape[2:])]
    offsets = np.arange(x.size).reshape(x.shape)
    if attributes.get("storage_order"):
        reversed_shape = x.shape[:2] + x.shape[:1:-1]
        offsets = offsets.reshape(reversed_shape).transpose(0, 1, *range(x.ndim - 1, 1, -1))
    results = []
    for windows in product(*axes):
        where = (
            ...,
            *map(list, zip(*product(*(window.inside for window in windows)), strict=True)),
        )
        results.append(summarize(x[where], offsets[where], windows))
    return np.stack(results, -1).reshape(*x.shape[:2], *map(len, axes))


def max_pool(x, attributes):
    def first_maximum(values, offsets, _):
        return np.take_along_axis(offsets, values.argmax(-1)[..., None], -1)[..., 0]

    return pool(x, attributes, lambda v, *_: v.max(-1)), pool(x, attributes, first_maximum)


def average_pool(x, attributes):
    def mean(values, _, windows):
        if not attributes.get("count_include_pad"):
            return values.mean(-1)
        return values.sum(-1) / np.prod(
            [sum(p < w.padded_end for p in w.positions) for w in windows]
        )

    return pool(x, attributes, mean)


def lp_pool(x, attributes):
    return pool(x, attributes, lambda v, *_: np.linalg.norm(v, attributes["p"], -1))


def draw_window(g, dtype=np.float32):
    rng = g.rng
    rank = rng.choice([1, 2, 2, 3])
    kernel = rng.integers(1, 4, rank)
    attributes = {"kernel_shape": kernel.tolist(), "strides": rng.integers(1, 4, rank).tolist()}
    dilations = rng.integers(1, 3, rank) if g.opset >= 19 else np.ones(rank, int)
    if g.opset >= 19:
        attributes["dilations"] = dilations.tolist()
    if rng.random() < 0.3:
        attributes["auto_pad"] = str(rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
    else:
        attributes["pads"] = rng.integers(0, np.tile(kernel, 2)).tolist()
        if g.opset >= 19:
            attributes["ceil_mode"] = int(rng.integers(2))
    sizes = ((kernel - 1) * dilations + 1)[:, None] + rng.integers(0, 5, (rank, g.runs))
    return g.random(
        rng.integers(0, 3, g.runs), rng.choice([1, 3, 19]), *sizes, dtype=dtype
    ), attributes


@cases
def max_pools(rng):
    for opset, types in (8, [np.float32] * 3), (22, [np.float32] * 7 + [np.int8, np.float16]):
        g = Builder(rng, opset)
        for dtype in types:
            x, attributes = draw_window(g, dtype)
            attributes["storage_order"] = int(rng.integers(2))
            g.check("MaxPool", [x], partial(max_pool, attributes=attributes), **attributes)
        yield g.case(f"max_pool_{opset}")


@cases
def average_pools(rng):
    for opset, count in (7, 4), (22, 14):
        g = Builder(rng, opset)
        for _ in range(count):
            x, attributes = draw_window(g, rng.choice([np.float32, np.float32, np.float64]))
            attributes["count_include_pad"] = int(rng.integers(2))
            g.check("AveragePool", [x], partial(average_pool, attributes=attributes), **attributes)
        yield g.case(f"average_pool_{opset}")


@cases
def norm_and_global_pools(rng):
    for opset, powers in (1, [1.5]), (22, [1, 2, 2, 3]):
        g = Builder(rng, opset)
        x = g.random((2, 0), 3, (5, 2), 7)
        axes = {"axis": (2, 3), "keepdims": True}
        g.check("GlobalMaxPool", [x], partial(np.max, **axes))
        g.check("GlobalAveragePool", [x], partial(np.mean, **axes))
        for p in powers:
            g.check("GlobalLpPool", [x], partial(np.linalg.vector_norm, ord=p, **axes), p=p)
            y, attributes = draw_window(g)
            attributes["p"] = p
            g.check("LpPool", [y], partial(lp_pool, attributes=attributes), **attributes)
        yield g.case(f"norm_and_global_pools_{opset}")


@cases
def undoing_windows(rng):
    g = Builder(rng, 18)
    halving = {"kernel_shape": [2, 2], "strides": [2, 2]}
    x = g.random(2, 2, (4, 2), (6, 4))
    g.check("MaxPool", [x], partial(max_pool, attributes=halving), **halving)

    def unpool(values, offsets):
        y = np.zeros((2, 2, 2 * values.shape[2], 2 * values.shape[3]))
        y.flat[offsets.ravel()] = values.ravel()
        return y

    g.check("MaxUnpool", g.outputs[-2:], unpool, **halving)

    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}

    def blocks_of(image, block):
        window = {"kernel_shape": block, **attributes}
        return list(product(*(windows_on(size, axis, window) for axis, size in enumerate(image))))

    def col2im(x, image, block):
        y = np.zeros((len(x), 2, *image))
        for k, (rows, columns) in enumerate(blocks_of(image, block)):
            taps = x[..., k].reshape(len(x), 2, -1)
            for tap, (i, j) in enumerate(product(rows.positions, columns.positions)):
                if i in rows.inside and j in columns.inside:
                    y[..., i, j] += taps[..., tap]
        return y

    images, blocks = ([5, 6], [4, 4]), ([3, 2], [2, 2])
    x = g.random(2, (12, 8), [len(found) for found in map(blocks_of, images, blocks)])
    g.check("Col2Im", [x, g.input(*images), g.input(*blocks)], col2im, **attributes)
    yield g.case("undoing_windows")


@cases
def unpool_to_odd_sizes(rng):
    def only_maxima(x):
        y = np.zeros_like(x)
        for i, j in product(range(0, x.shape[2] - 1, 2), range(0, x.shape[3] - 1, 2)):
            window = x[..., i : i + 2, j : j + 2]
            y[..., i : i + 2, j : j + 2] = window * (window == window.max((2, 3), keepdims=True))
        return y

    halving = "<kernel_shape = [2, 2], strides = [2, 2]>"
    nodes = {
        f"maxima, indices = MaxPool{halving}(x)": None,
        "shape = Shape(x)": None,
        f"y = MaxUnpool{halving}(maxima, indices, shape)": only_maxima,
    }
    feeds = [[uniform(rng, 2, 3, height, width)] for height, width in ((5, 7), (4, 4))]
    yield formula_case("unpool_to_odd_sizes", 22, "float[2, 3, h, w] x", nodes, feeds)
