"""Products, in the company that the compiler merges into them."""

import numpy as np

from tests.random_graphs.graph import RUNS, Graph, Shape, Value, fixed, is_fixed, need, product
from tests.random_graphs.operations import (
    ONE,
    draw_fixed,
    draw_size,
    draw_window,
    operation,
    reshape_around,
    unary,
)


def followed(g: Graph, y: Value, channels: int) -> Value:
    """Adds scales, biases, residuals and clamps, in any order."""
    for _ in range(g.random.choice([0, 1, 2, 3, 4]) if y.rank else 0):
        if y.rank == 0:  # an "other" step may turn to any value
            break
        along = g.random.choice([channels, channels, g.random.randrange(y.rank)]) % y.rank
        shape = g.random.choice(
            [(), y.shape, *[(y.shape[along], *[ONE] * (y.rank - along - 1))] * 2]
        )
        step = g.random.choice(["Add", "Add", "Sub", "Mul", "Div", "Max", "Min", "Clip", "other"])
        if step == "other":
            y = unary(g)
        elif step == "Clip":
            limits = [g.random.choice(["", g.real(g.random.uniform(-1, 1))]) for _ in range(2)]
            y = g.define(g.node(step, y, *limits), y.shape, max(y.bound, 1))
        elif step == "Div":
            divisor = g.node("Add", g.fresh(shape), g.real(g.random.choice([-2, 2])))
            y = g.define(g.node(step, y, divisor), y.shape, y.bound)
        else:
            other = g.with_shape(shape)
            bound = y.bound * other.bound if step == "Mul" else y.bound + other.bound
            y = g.define(g.node(step, *g.random.sample([y, other], 2)), y.shape, bound)
    return y


@operation(7)
def matmul(g: Graph) -> Value:
    x = g.pick(1)
    depth, columns = x.shape[-1], draw_size(g)
    batch = tuple(g.random.choice([size, size, ONE]) for size in x.shape[:-2])
    batch = batch[g.random.choice([0, len(batch), g.random.randint(0, len(batch))]) :]
    if g.random.random() < 0.3:
        y = g.with_shape((*batch, columns, depth))
        operand = g.node("Transpose", y, perm=[*range(len(batch)), y.rank - 1, y.rank - 2])
    else:
        y = g.with_shape((*batch, depth, columns))
        operand = y.name
    bound = x.bound * y.bound * max(depth) ** 0.5
    return followed(g, g.define(g.node("MatMul", x, operand), (*x.shape[:-1], columns), bound), -1)


@operation(2)
def gemm(g: Graph) -> Value:
    x = g.pick(2)
    need(x.rank == 2)
    turn_a, turn_b = g.random.randint(0, 1), g.random.randint(0, 1)
    (rows, depth), columns = x.shape[:: 1 - 2 * turn_a], draw_size(g)
    need(min(depth) > 0)  # else onnxruntime leaves its output unwritten
    y = g.with_shape((depth, columns)[:: 1 - 2 * turn_b])
    addend = g.with_shape(g.random.choice([(), (columns,), (rows, ONE), (rows, columns)]))
    alpha, beta = (g.random.choice([1.0, 1.0, -0.5]) for _ in range(2))
    name = g.node("Gemm", x, y, addend, transA=turn_a, transB=turn_b, alpha=alpha, beta=beta)
    bound = x.bound * y.bound * max(depth) ** 0.5 + addend.bound
    return followed(g, g.define(name, (rows, columns), bound), -1)


def project(g: Graph, x: Value, columns: int) -> Value:
    need(is_fixed(x.shape[-1]) and x.shape[-1][0] > 0)
    weights = g.fresh((x.shape[-1], fixed(columns)), x.shape[-1][0] ** -0.5)
    name = g.node("MatMul", x, weights)
    if g.random.random() < 0.6:
        name = g.node("Add", name, g.fresh((fixed(columns),)))
    return g.define(name, (*x.shape[:-1], fixed(columns)), x.bound + 1)


@operation(2)
def siblings(g: Graph) -> Value:
    x = g.pick(1)
    return [project(g, x, g.random.choice([16, 32])) for _ in range(g.random.randint(2, 3))][-1]


def draw_mask(g: Graph, scores: Shape) -> tuple[str, Shape]:
    """Hides some keys, and now and then all those of a query."""
    shape = tuple(g.random.choice([size, ONE]) for size in scores[:-1]) + scores[-1:]
    shape = shape[g.random.randrange(len(shape)) :]
    rng = g.numpy_random()
    runs = [rng.random([size[run] for size in shape]) < 0.6 for run in range(RUNS)]
    is_constant = all(map(is_fixed, shape)) and g.random.random() < 0.5
    return g.constant(runs[0], bool) if is_constant else g.feed(runs, bool), shape


def masked_softmax(g: Graph, scores: str, shape: Shape) -> str:
    kind = g.random.choice(["none", "bias", "where", "where not", "add"])
    # Added to a score, a moderate fill would keep some of its digits, by chance of rounding.
    fills = [-np.inf, np.finfo(np.float32).min, *([] if kind == "add" else [-1e4])]
    fill = g.random.choice(fills) if kind not in ("none", "bias") else 0
    mask, mask_shape = draw_mask(g, shape)
    if kind == "bias":
        scores = g.node(g.random.choice(["Add", "Sub"]), scores, g.fresh(mask_shape))
    elif kind == "add":
        scores = g.node("Add", scores, g.node("Where", mask, g.real(0), g.real(fill)))
    elif kind != "none":
        scores = g.node("Where", mask, *[scores, g.real(fill)][:: 1 if kind == "where" else -1])
    weights = g.node("Softmax", scores)
    if fill == -np.inf or g.random.random() < 0.2:
        weights = g.node("Where", g.node("IsNaN", weights), g.real(0), weights)
    return weights


def attend(g: Graph, query: Value, key: Value, value: Value) -> Value:
    need(min(query.shape[-1]) > 0)
    shape = (*query.shape[:-1], key.shape[-2])
    need(max(product(shape)) <= 20_000)
    order = [*range(key.rank - 2), key.rank - 1, key.rank - 2]
    factors = [query.name, g.node("Transpose", key, perm=order)]
    divisor = max(1, query.bound * key.bound)
    scales_early = g.random.random() < 0.3
    if scales_early:
        factors = [g.node("Mul", factor, g.real(divisor**-0.5)) for factor in factors]
    scores = g.node("MatMul", *factors)
    if not scales_early:
        scale = g.random.choice([("Div", divisor), ("Mul", 1 / divisor), ("Mul", -1 / divisor)])
        scores = g.node(scale[0], scores, g.real(scale[1]))
    name = g.node("MatMul", masked_softmax(g, scores, shape), value)
    return g.define(name, (*query.shape[:-1], value.shape[-1]), value.bound)


@operation(4)
def attention(g: Graph) -> Value:
    query = g.pick(2)
    keys = g.random.choice([query.shape[-2], draw_size(g)])
    batches = [tuple(g.random.choice([n, n, n, ONE]) for n in query.shape[:-2]) for _ in range(2)]
    key = g.with_shape((*batches[0], keys, query.shape[-1]))
    value = g.with_shape((*batches[1], keys, g.random.choice([query.shape[-1], draw_size(g)])))
    return attend(g, query, key, value)


@operation(2)
def self_attention(g: Graph) -> Value:
    x, heads = g.pick(2), g.random.choice([1, 2, 4])
    order = [*range(x.rank - 2), x.rank - 1, x.rank - 2, x.rank]
    sizes = heads, 16 // heads
    parts = []
    for _ in range(3):
        lists = [g.constant([size]) for size in sizes]
        y = reshape_around(g, project(g, x, 16), x.rank - 1, x.rank, lists, (*map(fixed, sizes),))
        shape = tuple(y.shape[k] for k in order)
        parts.append(g.define(g.node("Transpose", y, perm=order), shape, y.bound))
    del g.values[-9:]
    return attend(g, *parts)


@operation(8)
def convolution(g: Graph) -> Value:
    x = g.pick(3)
    need(is_fixed(x.shape[1]))
    dilation = g.random.choice([1, 1, 1, 2])
    window, sizes = draw_window(g, x, dilation)
    channels = x.shape[1][0]
    groups = g.random.choice([1, 1, channels, 2 - channels % 2])
    outputs = draw_fixed(g) if groups == 1 else fixed(groups * g.random.choice([1, 1, 2]))
    filter_shape = (fixed(channels // groups), *map(fixed, window["kernel_shape"]))
    weights = g.fresh((outputs, *filter_shape), product(filter_shape)[0] ** -0.5)
    bias = g.random.choice(["", g.fresh((outputs,))])
    name = g.node(
        "Conv", x, weights, bias, group=groups, dilations=[dilation] * len(sizes), **window
    )
    return followed(g, g.define(name, (x.shape[0], outputs, *sizes), 2 * x.bound + 1), 1)


@operation(2)
def image_block(g: Graph) -> Value:
    """The layers of image networks, at sizes that their special kernels take."""
    sides = [g.random.choice([fixed(7), fixed(14), (13, 5, 1), (8, 16, 3)]) for _ in range(2)]
    x = g.fresh((g.random.choice([ONE, (1, 2, 1)]), fixed(g.random.choice([3, 16, 32])), *sides))
    for layer in g.random.choice(
        ["full", "full full", "point depth point", "point full point"]
    ).split():
        channels, kernel = x.shape[1][0], 1 if layer == "point" else 3
        groups = channels if layer == "depth" else 1
        outputs = fixed(channels if layer == "depth" else g.random.choice([16, 24, 32, 39]))
        stride = g.random.choice([1, 1, 1, 2])
        filter_shape = fixed(channels // groups), fixed(kernel), fixed(kernel)
        weights = g.fresh((outputs, *filter_shape), product(filter_shape)[0] ** -0.5)
        window = {"group": groups, "pads": [kernel // 2] * 4, "strides": [stride] * 2}
        name = g.node("Conv", x, weights, g.fresh((outputs,)), **window)
        sides = [tuple((n - 1) // stride + 1 for n in size) for size in x.shape[2:]]
        x = g.define(name, (x.shape[0], outputs, *sides), x.bound + 1)
        if g.random.random() < 0.3:
            x = followed(g, x, 1)
            need(x.rank == 4 and is_fixed(x.shape[1]) and min(product(x.shape)) > 0)
        else:
            x = g.define(g.node("Relu", x), x.shape, x.bound)
    return x


@operation(1)
def transposed_convolution(g: Graph) -> Value:
    x = g.pick(3)
    need(x.rank <= 4 and is_fixed(x.shape[1]) and min(product(x.shape)) > 0)
    kernel, stride, outputs = g.random.randint(1, 3), g.random.randint(1, 2), draw_fixed(g)
    spatial = x.rank - 2
    limit = (x.shape[1][0] * kernel**spatial) ** -0.5
    weights = g.fresh((x.shape[1], outputs, *[fixed(kernel)] * spatial), limit)
    sizes = (tuple((n - 1) * stride + kernel for n in size) for size in x.shape[2:])
    name = g.node("ConvTranspose", x, weights, strides=[stride] * spatial)
    return followed(g, g.define(name, (x.shape[0], outputs, *sizes), 2 * x.bound), 1)


@operation(1)
def recurrence(g: Graph) -> Value:
    x = g.pick(3)
    need(x.rank == 3 and is_fixed(x.shape[2]) and min(product(x.shape)) > 0)
    op_type, gates = g.random.choice([("LSTM", 4), ("GRU", 3), ("RNN", 1)])
    direction = g.random.choice(["forward", "reverse", "bidirectional"])
    ways, hidden = fixed(1 + (direction == "bidirectional")), draw_fixed(g)
    rows = fixed(gates * hidden[0])
    w, r = (g.fresh((ways, rows, size), size[0] ** -0.5) for size in (x.shape[2], hidden))
    name = g.node(op_type, x, w, r, hidden_size=hidden[0], direction=direction)
    return g.define(name, (x.shape[0], ways, x.shape[1], hidden), 1)
