"""Each operation extends a graph by one value, or raises UnsuitableError."""

from collections.abc import Callable

import numpy as np
from onnx import TensorProto, helper

from tests.random_graphs.graph import (
    MOST_ELEMENTS,
    RUNS,
    Graph,
    Shape,
    Size,
    UnsuitableError,
    Value,
    fixed,
    is_fixed,
    need,
    product,
    replaced,
)

Operation = Callable[[Graph], Value]
OPERATIONS: dict[Operation, int] = {}
ONE = fixed(1)


def operation(weight: int) -> Callable[[Operation], Operation]:
    def register(function: Operation) -> Operation:
        OPERATIONS[function] = weight
        return function

    return register


def grow(g: Graph, steps: int) -> None:
    while steps > 0:
        (extend,) = g.random.choices(list(OPERATIONS), list(OPERATIONS.values()))
        lists = g.nodes, g.initializers, g.inputs, g.values
        lengths = [len(items) for items in lists]
        try:
            extend(g)
            steps -= 1
        except UnsuitableError:
            for items, length in zip(lists, lengths, strict=True):
                del items[length:]


def draw_fixed(g: Graph) -> Size:
    return fixed(g.random.choice([1, 2, 2, 3, 4, 4, 5, 6, 8, 12, 16, 17, 32, 37]))


def draw_size(g: Graph) -> Size:
    if g.random.random() < 0.6:
        return draw_fixed(g)
    return g.random.randint(2, 9), g.random.choice([1, 2, 3, 8, 19]), g.random.choice([0, 1, 1, 4])


def broadcast_partner(g: Graph, shape: Shape) -> tuple[Value, Shape]:
    """A value that broadcasts with `shape`, and the shape of the result."""
    if g.random.random() < 0.4:
        return g.with_shape(shape), shape
    other, result = [], list(shape)
    for axis in range(g.random.randint(0, len(shape)), len(shape)):
        if shape[axis] == ONE and g.random.random() < 0.3:
            result[axis] = draw_size(g)
        ones_in_some_runs = tuple(g.random.choice([1, size]) for size in result[axis])
        stays = [ONE, ones_in_some_runs] if result[axis] == shape[axis] else []
        other.append(g.random.choice([result[axis]] * 4 + stays))
    return g.with_shape(tuple(other)), tuple(result)


@operation(8)
def unary(g: Graph) -> Value:
    x = g.pick()
    bounded = ["Tanh", "Sigmoid", "Erf", "Softsign", "HardSigmoid", "Cos"]
    op_type = g.random.choice(
        [*bounded, "Relu", "Relu", "Neg", "Abs", "LeakyRelu", "Identity", "Gelu"]
    )
    return g.define(g.node(op_type, x), x.shape, 1 if op_type in bounded else x.bound)


@operation(1)
def clip(g: Graph) -> Value:
    x = g.pick()
    return g.define(g.node("Clip", x, g.real(-0.25), g.real(0.5)), x.shape, 1)


@operation(1)
def through_float64(g: Graph) -> Value:
    x = g.pick()
    negated = g.node("Neg", g.node("Cast", x, to=TensorProto.DOUBLE))
    return g.define(g.node("Cast", negated, to=TensorProto.FLOAT), x.shape, x.bound)


@operation(10)
def binary(g: Graph) -> Value:
    x = g.pick()
    y, shape = broadcast_partner(g, x.shape)
    op_type = g.random.choice(["Add", "Add", "Add", "Sub", "Mul", "Mul", "Max", "Min"])
    bound = x.bound * y.bound if op_type == "Mul" else x.bound + y.bound
    return g.define(g.node(op_type, *g.random.sample([x, y], 2)), shape, bound)


@operation(2)
def where(g: Graph) -> Value:
    x = g.pick()
    y, shape = broadcast_partner(g, x.shape)
    # Only given data is compared, since rounding could tip a computed value either way.
    condition = g.node("Less", g.fresh(x.shape[g.random.randint(0, x.rank) :]), g.real(0.1))
    return g.define(g.node("Where", condition, x, y), shape, max(x.bound, y.bound))


@operation(4)
def integer_operand(g: Graph) -> Value:
    """Arithmetic and logic on given integers, which a kernel then mixes with floats."""
    x, rng = g.pick(), g.numpy_random()
    dtype = g.random.choice([np.int8, np.uint8, np.int16, np.int32, np.int32, np.uint32, np.int64])
    element = helper.np_dtype_to_tensor_dtype(np.dtype(dtype))

    def given(shape: Shape) -> str:
        runs = [rng.integers(-99, 99, [size[run] for size in shape]) for run in range(RUNS)]
        return g.feed([np.asarray(run).astype(dtype) for run in runs], dtype)

    name = given(x.shape[g.random.choice([0, g.random.randint(0, x.rank)]) :])
    for _ in range(g.random.randint(1, 3)):
        op_type = g.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "BitwiseXor", "Less"])
        other = g.constant(g.random.randint(2, 9), dtype)
        if op_type not in ("Div", "Mod") and g.random.random() < 0.6:
            other = given(x.shape[g.random.randint(0, x.rank) :])
        name = g.node(op_type, name, other)
        if op_type == "Less":
            name = g.node("Cast", g.node("Not", name), to=element)
    small = g.node("Mod", name, g.constant(3, dtype), fmod=g.random.randint(0, 1))
    if g.random.random() < 0.3:
        result = g.node("Where", g.node("Cast", small, to=TensorProto.BOOL), x, g.real(0.5))
    else:
        result = g.node("Add", x, g.node("Cast", small, to=TensorProto.FLOAT))
    return g.define(result, x.shape, x.bound + 2)


@operation(6)
def transpose(g: Graph) -> Value:
    x = g.pick(2)
    order = g.random.sample(range(x.rank), x.rank)
    return g.define(g.node("Transpose", x, perm=order), tuple(x.shape[k] for k in order), x.bound)


def reshape_around(g: Graph, x: Value, begin: int, end: int, sizes: list[str], new: Shape) -> Value:
    """Gives axes [begin, end) new sizes, of which one may be left to be inferred."""
    shape = (*x.shape[:begin], *new, *x.shape[end:])
    parts = [g.size_of(x, axis) for axis in range(x.rank)]
    parts[begin:end] = sizes
    is_empty = min(product(shape)) == 0
    if not is_empty and g.random.random() < 0.5:
        parts[g.random.randrange(len(parts))] = g.constant([-1])
    target = g.node("Concat", *parts, axis=0)
    return g.define(g.node("Reshape", x, target, allowzero=int(is_empty)), shape, x.bound)


@operation(4)
def merge_axes(g: Graph) -> Value:
    x = g.pick(2)
    k = g.random.randrange(x.rank - 1)
    size = g.node("Mul", g.size_of(x, k), g.size_of(x, k + 1))
    return reshape_around(g, x, k, k + 2, [size], (product(x.shape[k : k + 2]),))


@operation(6)
def split_axis(g: Graph) -> Value:
    x, axis = g.pick_axis()
    factor = g.random.choice([2, 2, 3, 4])
    need(all(size % factor == 0 for size in x.shape[axis]))
    sizes = [g.node("Div", g.size_of(x, axis), g.constant([factor])), g.constant([factor])]
    new = tuple(size // factor for size in x.shape[axis]), fixed(factor)
    order = g.random.choice([1, -1])
    return reshape_around(g, x, axis, axis + 1, sizes[::order], new[::order])


@operation(1)
def swap_sizes(g: Graph) -> Value:
    x = g.pick(2)
    k = g.random.randrange(x.rank - 1)
    sizes = [g.size_of(x, k + 1), g.size_of(x, k)]
    return reshape_around(g, x, k, k + 2, sizes, (x.shape[k + 1], x.shape[k]))


@operation(2)
def add_axis(g: Graph) -> Value:
    x = g.pick()
    axis = g.random.randint(0, x.rank)
    shape = (*x.shape[:axis], ONE, *x.shape[axis:])
    return g.define(g.node("Unsqueeze", x, g.parameter([axis])), shape, x.bound)


@operation(4)
def drop_axis(g: Graph) -> Value:
    x, axis = g.pick_axis()
    need(x.shape[axis] == ONE)
    return g.define(g.node("Squeeze", x, g.parameter([axis])), replaced(x.shape, axis), x.bound)


@operation(2)
def expand(g: Graph) -> Value:
    x = g.pick()
    y, shape = broadcast_partner(g, x.shape)
    return g.define(g.node("Expand", x, g.node("Shape", y)), shape, x.bound)


@operation(5)
def slice_axis(g: Graph) -> Value:
    x, axis = g.pick_axis()
    step = g.random.choice([1, 1, 1, 2, 3, -1, -2])
    if step > 0:
        start, end = g.random.choice([0, 0, 1, 2, -3]), g.random.choice([2**63 - 1, -1, 3, 5, 11])
    else:
        start, end = g.random.choice([-1, 4]), g.random.choice([-(2**63), 0, -5])
    size = tuple(len(range(n)[start:end:step]) for n in x.shape[axis])
    need(size[0] > 0)
    name = g.node("Slice", x, *(g.parameter([value]) for value in (start, end, axis, step)))
    return g.define(name, replaced(x.shape, axis, size), x.bound)


@operation(4)
def concat(g: Graph) -> Value:
    x, axis = g.pick_axis()
    sizes = [g.random.choice([x.shape[axis], draw_size(g)]) for _ in range(g.random.randint(1, 2))]
    parts = [x, *(g.with_shape(replaced(x.shape, axis, size)) for size in sizes)]
    g.random.shuffle(parts)
    shape = replaced(x.shape, axis, tuple(map(sum, zip(x.shape[axis], *sizes, strict=True))))
    return g.define(g.node("Concat", *parts, axis=axis), shape, max(part.bound for part in parts))


@operation(2)
def split(g: Graph) -> Value:
    x, axis = g.pick_axis()
    need(min(x.shape[axis]) >= 2)
    g.node("Split", x, outputs=2, axis=axis, num_outputs=2)
    first, second = g.nodes[-1].output
    g.define(first, replaced(x.shape, axis, tuple(n - n // 2 for n in x.shape[axis])), x.bound)
    return g.define(second, replaced(x.shape, axis, tuple(n // 2 for n in x.shape[axis])), x.bound)


@operation(1)
def tile(g: Graph) -> Value:
    x = g.pick(1)
    repeats = [g.random.choice([1, 1, 2, 3]) for _ in x.shape]
    shape = tuple(product([size, fixed(n)]) for size, n in zip(x.shape, repeats, strict=True))
    return g.define(g.node("Tile", x, g.parameter(repeats)), shape, x.bound)


@operation(2)
def pad(g: Graph) -> Value:
    x, axis = g.pick_axis()
    mode = g.random.choice(["constant", "constant", "edge", "reflect"])
    pads = [g.random.randint(0, 2), g.random.randint(0, 2)]
    need(mode == "constant" or min(x.shape[axis]) > max(pads))
    fill = g.random.choice(["", g.real(0.5)])
    name = g.node("Pad", x, g.parameter(pads), fill, g.constant([axis]), mode=mode)
    size = tuple(n + sum(pads) for n in x.shape[axis])
    return g.define(name, replaced(x.shape, axis, size), max(x.bound, 1))


@operation(3)
def gather(g: Graph) -> Value:
    x, axis = g.pick_axis()
    least = min(x.shape[axis])
    need(least > 0)
    shape = tuple(draw_size(g) for _ in range(g.random.choice([0, 1, 1, 2])))
    rng = g.numpy_random()
    runs = [rng.integers(-least, least, [size[run] for size in shape]) for run in range(RUNS)]
    indices = g.parameter(runs[0]) if all(map(is_fixed, shape)) else g.feed(runs)
    name = g.node("Gather", x, indices, axis=axis)
    return g.define(name, replaced(x.shape, axis, *shape), x.bound)


@operation(1)
def scatter_rows(g: Graph) -> Value:
    x = g.pick(1)
    need(min(x.shape[0]) > 0 and min(product(x.shape)) > 0)
    rows = g.parameter([[g.random.randrange(min(x.shape[0]))] for _ in range(2)])
    updates = g.with_shape(replaced(x.shape, 0, fixed(2)))
    name = g.node("ScatterND", x, rows, updates, reduction="add")
    return g.define(name, x.shape, x.bound + 2 * updates.bound)


@operation(1)
def add_positions(g: Graph) -> Value:
    x = g.pick(1)
    length = g.node("Squeeze", g.size_of(x, x.rank - 1), g.constant([0]))
    positions = g.node(
        "Cast", g.node("Range", g.constant(0), length, g.constant(1)), to=TensorProto.FLOAT
    )
    return g.define(g.node("Add", x, g.node("Sin", positions)), x.shape, x.bound + 1)


@operation(6)
def reduce(g: Graph) -> Value:
    x = g.pick(1)
    axes = g.random.sample(range(x.rank), g.random.choice([1, g.random.randint(1, x.rank)]))
    count = product([x.shape[axis] for axis in axes])
    kind = g.random.choice(["Sum", "Mean", "Max", "Min", "L2"]) if min(count) > 0 else "Sum"
    keep = g.random.randint(0, 1)
    shape = tuple(ONE if k in axes else n for k, n in enumerate(x.shape) if keep or k not in axes)
    name = g.node(f"Reduce{kind}", x, g.parameter(axes), keepdims=keep)
    return g.define(name, shape, x.bound * (max(count) if kind in ("Sum", "L2") else 1))


@operation(2)
def softmax(g: Graph) -> Value:
    x, axis = g.pick_axis()
    return g.define(g.node("Softmax", x, axis=g.random.choice([axis, -1])), x.shape, 1)


@operation(2)
def layer_norm(g: Graph) -> Value:
    x = g.pick(1)
    need(min(x.shape[-1]) > 0)
    name = g.node(
        "LayerNormalization", x, g.fresh(x.shape[-1:]), g.fresh(x.shape[-1:]), epsilon=0.1
    )
    return g.define(name, x.shape, max(x.shape[-1]) ** 0.5 + 1)


@operation(1)
def running_sum(g: Graph) -> Value:
    x, axis = g.pick_axis()
    name = g.node("CumSum", x, g.parameter(axis), reverse=g.random.randint(0, 1))
    return g.define(name, x.shape, x.bound * max(x.shape[axis]))


@operation(1)
def largest(g: Graph) -> Value:
    x, axis = g.pick_axis()
    need(min(product(x.shape)) > 0)
    k = g.random.randint(1, min(x.shape[axis]))
    name = g.node("TopK", x, g.parameter([k]), outputs=2, axis=axis)
    return g.define(name, replaced(x.shape, axis, fixed(k)), x.bound)


@operation(2)
def repeat(g: Graph) -> Value:
    """The last node once more."""
    need(g.nodes and list(g.nodes[-1].output) == [g.values[-1].name])
    last, x = g.nodes[-1], g.values[-1]
    need(not any(attribute.HasField("g") for attribute in last.attribute))
    name = g.node(last.op_type, *last.input)
    g.nodes[-1].attribute.extend(last.attribute)
    return g.define(name, x.shape, x.bound)


@operation(3)
def computed_positions(g: Graph) -> Value:
    """Gathers at positions that come from integer arithmetic on a Range."""
    x, axis = g.pick_axis()
    need(min(x.shape[axis]) > 0)
    length = g.node("Squeeze", g.size_of(x, axis), g.constant([0]))
    terms = [g.node("Range", g.constant(0), length, g.constant(1))]
    for _ in range(g.random.randint(1, 4)):
        op_type = g.random.choice(["Add", "Sub", "Mul", "Div", "Mod", "Min", "Max"])
        others = [g.constant(g.random.choice([-3, -2, -1, 1, 2, 3, 4, 7])), length]
        others += [] if op_type in ("Div", "Mod") else terms
        terms.append(g.node(op_type, terms[-1], g.random.choice(others)))
    positions = g.node("Mod", terms[-1], length, fmod=g.random.randint(0, 1))
    return g.define(g.node("Gather", x, positions, axis=axis), x.shape, x.bound)


@operation(1)
def gather_elements(g: Graph) -> Value:
    x, axis = g.pick_axis()
    need(min(product(x.shape)) > 0)
    shape, least = replaced(x.shape, axis, draw_fixed(g)), min(x.shape[axis])
    need(max(product(shape)) <= MOST_ELEMENTS)
    rng = g.numpy_random()
    runs = [rng.integers(-least, least, [size[run] for size in shape]) for run in range(RUNS)]
    return g.define(g.node("GatherElements", x, g.feed(runs), axis=axis), shape, x.bound)


@operation(1)
def compress(g: Graph) -> Value:
    """A size that depends on data."""
    x, axis = g.pick_axis()
    masks = [g.numpy_random().random(size) < 0.7 for size in x.shape[axis]]
    shape = replaced(x.shape, axis, tuple(int(mask.sum()) for mask in masks))
    return g.define(g.node("Compress", x, g.feed(masks, bool), axis=axis), shape, x.bound)


@operation(1)
def triangle(g: Graph) -> Value:
    x = g.pick(2)
    name = g.node("Trilu", x, g.parameter(g.random.randint(-2, 2)), upper=g.random.randint(0, 1))
    return g.define(name, x.shape, x.bound)


def draw_window(g: Graph, x: Value, dilation: int = 1) -> tuple[dict[str, list[int]], Shape]:
    """The attributes of a window that fits x, and the spatial sizes of the result."""
    need(x.rank <= 4 and min(product(x.shape[1:])) > 0)
    kernel = [g.random.choice([1, 2, 3, 3]) for _ in x.shape[2:]]
    strides = [g.random.choice([1, 1, 2]) for _ in kernel]
    pads = [g.random.randrange(size) for size in kernel * 2]
    sizes = tuple(
        tuple(
            (n + sum(pads[k :: len(kernel)]) - (kernel[k] - 1) * dilation - 1) // strides[k] + 1
            for n in size
        )
        for k, size in enumerate(x.shape[2:])
    )
    need(min(map(min, sizes)) > 0)
    return {"kernel_shape": kernel, "strides": strides, "pads": pads}, sizes


@operation(2)
def batch_norm(g: Graph) -> Value:
    x = g.pick(3)
    need(is_fixed(x.shape[1]))
    scale, bias, mean = (g.fresh(x.shape[1:2]) for _ in range(3))
    variance = g.constant(g.numpy_random().uniform(1, 2, x.shape[1][0]), np.float32)
    return g.define(
        g.node("BatchNormalization", x, scale, bias, mean, variance), x.shape, x.bound + 2
    )


@operation(4)
def pool(g: Graph) -> Value:
    x = g.pick(3)
    window, sizes = draw_window(g, x)
    if g.random.random() < 0.25:
        return g.define(
            g.node("GlobalAveragePool", x), (*x.shape[:2], *[ONE] * len(sizes)), x.bound
        )
    name = g.node(g.random.choice(["MaxPool", "AveragePool"]), x, **window)
    return g.define(name, (*x.shape[:2], *sizes), x.bound)


@operation(2)
def enlarge(g: Graph) -> Value:
    x = g.pick(4)
    need(x.rank == 4 and min(product(x.shape)) > 0)
    scales = g.constant([1, 1, 2, 2], np.float32)
    shape = (*x.shape[:2], *(product([size, fixed(2)]) for size in x.shape[2:]))
    mode = g.random.choice(["nearest", "linear"])
    return g.define(g.node("Resize", x, "", scales, mode=mode), shape, x.bound)
