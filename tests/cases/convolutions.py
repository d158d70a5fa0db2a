"""Conv, ConvTranspose, DeformConv and the integer convolutions, with seeded random attributes."""

from functools import partial

import numpy as np

from tests.cases.builder import Builder
from tests.cases.harness import Case, cases, parse, random_bytes, uniform
from tests.cases.products import byte_input, dequantized, requantize


def geometry(w, attributes):
    """The strides, dilations, spans, and pads before and after."""
    rank = w.ndim - 2
    strides, dilations = (np.array(attributes.get(k, [1] * rank)) for k in ("strides", "dilations"))
    before, after = np.reshape(attributes.get("pads", [0] * 2 * rank), (2, rank))
    return strides, dilations, (np.array(w.shape[2:]) - 1) * dilations + 1, before, after


def share(total, attributes):
    total = np.maximum(total, 0)
    before = total // 2 if attributes.get("auto_pad") == "SAME_UPPER" else total - total // 2
    return before, total - before


def under_tap(tap, counts, strides, dilations):
    starts = np.array(tap) * dilations
    return ..., *map(slice, starts, starts + counts * strides, strides)


def mix(x, matrices):
    """x[N, groups * C, ...] times matrices[groups, O, C]."""
    groups, filters, channels = matrices.shape
    grouped = x.reshape(len(x), groups, channels, *x.shape[2:])
    y = np.einsum("ngc...,goc->ngo...", grouped, matrices)
    return y.reshape(len(x), groups * filters, *x.shape[2:])


def per_channel(values, rank):
    return np.reshape(values, (-1,) + (1,) * rank)


def conv(x, w, bias=0, *, group=1, **attributes):
    strides, dilations, spans, before, after = geometry(w, attributes)
    sizes = np.array(x.shape[2:])
    if attributes.get("auto_pad", "").startswith("SAME"):
        before, after = share((-(-sizes // strides) - 1) * strides + spans - sizes, attributes)
    x = np.pad(x, [(0, 0), (0, 0), *zip(before, after, strict=True)])
    counts = (sizes + before + after - spans) // strides + 1
    return per_channel(bias, len(sizes)) + sum(
        mix(
            x[under_tap(tap, counts, strides, dilations)],
            w[..., *tap].reshape(group, -1, w.shape[1]),
        )
        for tap in np.ndindex(w.shape[2:])
    )


def conv_transpose(x, w, bias=0, *, group=1, **attributes):
    strides, dilations, spans, before, after = geometry(w, attributes)
    sizes = np.array(x.shape[2:])
    whole = (sizes - 1) * strides + spans + attributes.get("output_padding", 0)
    counts = whole - before - after
    if "output_shape" in attributes or attributes.get("auto_pad", "").startswith("SAME"):
        counts = np.array(attributes.get("output_shape", sizes * strides))
        before, _ = share(whole - counts, attributes)
    y = np.zeros((len(x), group * w.shape[1], *np.maximum(whole, counts)))
    for tap in np.ndindex(w.shape[2:]):
        matrices = w[..., *tap].reshape(group, -1, w.shape[1]).swapaxes(1, 2)
        y[under_tap(tap, sizes, strides, dilations)] += mix(x, matrices)
    return y[..., *map(slice, before, before + counts)] + per_channel(bias, len(sizes))


def check(g, op_type, operands, reference, **attributes):
    return g.check(op_type, operands, partial(reference, **attributes), **attributes)


def draw(g, rank, group):
    """Attributes, the kernel's sizes, and the input's batch and spatial sizes in each run."""
    rng = g.rng
    kernel, dilations = rng.integers(1, 4, rank), rng.integers(1, 3, rank)
    attributes = {"strides": rng.integers(1, 4, rank).tolist(), "dilations": dilations.tolist()}
    if rng.random() < 0.3:
        attributes["auto_pad"] = str(rng.choice(["VALID", "SAME_UPPER", "SAME_LOWER"]))
    else:
        attributes["pads"] = rng.integers(0, 3, 2 * rank).tolist()
    sizes = (kernel * dilations)[:, None] + rng.integers(3, 7, (rank, g.runs))
    return attributes | {"group": group}, kernel, (2, rng.integers(2)), sizes


# The rank, the groups, and the channels and filters of each group.
LAYERS = [
    (1, 1, 5, 19),
    (1, 4, 1, 1),
    (2, 1, 3, 16),
    (2, 3, 2, 5),
    (2, 6, 3, 4),
    (2, 20, 1, 1),
    (2, 3, 1, 2),
    (3, 2, 2, 3),
]


@cases
def convs(rng):
    for opset, dtype in (1, np.float32), (11, np.float64), (22, np.float32):
        g = Builder(rng, opset)
        for rank, group, channels, filters in LAYERS:
            attributes, kernel, batch, sizes = draw(g, rank, group)
            weights = partial(g.random if opset == 1 else partial(uniform, rng), dtype=dtype)
            operands = [
                g.random(batch, group * channels, *sizes, dtype=dtype),
                weights(group * filters, channels, *kernel),
                weights(group * filters),
            ]
            check(g, "Conv", operands[: rng.integers(2, 4)], conv, **attributes)
        yield g.case(f"conv_{opset}")


@cases
def wide_convs(rng):
    """Enough channels for Winograd's algorithm."""
    g = Builder(rng, 22)
    for sizes, kernel in [
        ([(13, 2), (18, 5)], [3, 3]),
        ([6, 8], [3, 3]),
        ([(70, 3)], [3]),
        ([(41, 9), 1], [5, 1]),
        ([3, (50, 1)], [1, 7]),
    ]:
        operands = [g.random(1, 70, *sizes), uniform(rng, 75, 70, *kernel) / 32, uniform(rng, 75)]
        check(g, "Conv", operands, conv, pads=[k // 2 for k in kernel] * 2)
    for sizes, kernel, dilations in ([(19, 14), 21], [3, 3], [2, 3]), ([(150, 40)], [7], [5]):
        operands = [g.random(1, 33, *sizes), uniform(rng, 40, 33, *kernel) / 32]
        check(g, "Conv", operands, conv, dilations=dilations)
    yield g.case("conv_wide")

    g = Builder(rng, 22)
    for sizes, kernel, attributes in [
        ([(150, 60)], [11], {"dilations": [3], "pads": [15, 15]}),
        ([(90, 31)], [9], {"group": 2}),
        ([(17, 9), 25], [5, 5], {"dilations": [2, 1], "pads": [2, 2, 1, 3]}),
        ([12, (40, 7)], [2, 4], {}),
        ([(19, 4), 21], [3, 3], {"group": 2, "pads": [1] * 4}),
    ]:
        w = uniform(rng, 140, 66 // attributes.get("group", 1), *kernel) / 32
        operands = [g.random((1, 2), 66, *sizes), w, uniform(rng, 140) + 3]
        check(g, "Conv", operands, conv, **attributes)
    yield g.case("conv_wide_in_pieces")

    g = Builder(rng, 22)
    for sizes, kernel, attributes in [
        ([(1600, 20)], [10], {"strides": [5]}),
        ([(35, 3), 37], [3, 2], {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 2, 0, 1]}),
    ]:
        operands = [g.random((2, 1), 2, *sizes), uniform(rng, 45, 2, *kernel), uniform(rng, 45)]
        check(g, "Conv", operands, conv, **attributes)
    operands = [g.random(2, 20, 5, (50, 3)), uniform(rng, 40, 1, 3, 3), uniform(rng, 40)]
    check(g, "Conv", operands, conv, group=20, pads=[1] * 4, strides=[2, 1])
    for group in 1, 3:
        operands = [g.random(2, 3, 9, (70, 5)), uniform(rng, 3, 3 // group, 5, 4), uniform(rng, 3)]
        check(
            g, "Conv", operands, conv, group=group, pads=[2, 1, 2, 2], strides=[1, 1 + group // 3]
        )
        operands = [g.random(2, 3, 4, (37, 2)), uniform(rng, 3, 3 // group, 3, 3), uniform(rng, 3)]
        attributes = {"strides": [2, 2], "pads": [1] * 4, "output_padding": [0, 1]}
        check(g, "ConvTranspose", operands, conv_transpose, group=group, **attributes)
    yield g.case("conv_into_planes")

    g = Builder(rng, 22)
    operands = [g.random((2, 1), 20, (9, 5), 19), uniform(rng, 3, 20, 3, 2), uniform(rng, 3)]
    check(g, "Conv", operands, conv, dilations=[2, 1], pads=[3, 0, 1, 2])
    yield g.case("conv_to_few_filters")


def spoiled(rng, *shape):
    """Infinities of both signs and a NaN, in random places and in the first and last."""
    x = uniform(rng, *shape)
    x.flat[[0, -1, *rng.choice(x.size, 4)]] = np.inf, -np.inf, np.nan, np.inf, np.inf, -np.inf
    return x


@cases
def nonfinite_inputs(rng):
    """They reach only the outputs whose windows hold them, and an infinity keeps its sign."""
    g = Builder(rng, 22)
    for channels, filters, sizes, kernel, attributes in [
        (70, 75, [13, 18], [3, 3], {"pads": [1] * 4}),
        (70, 75, [6, 8], [3, 3], {"pads": [1] * 4}),
        (33, 40, [19, 21], [3, 3], {"dilations": [2, 3]}),
        (33, 40, [150], [7], {"dilations": [2], "pads": [6, 6]}),
        (66, 70, [5, 40], [2, 9], {}),
        (40, 36, [9, 11], [3, 3], {"group": 2}),
        (20, 20, [9, 11], [3, 3], {"group": 5, "pads": [1] * 4}),
        (21, 6, [30], [2], {"group": 3}),
        (20, 3, [9, 11], [3, 2], {}),
        (3, 70, [20, 21], [3, 3], {"strides": [2, 2]}),
        (70, 130, [9, 11], [1, 1], {}),
    ]:
        w = uniform(rng, filters, channels // attributes.get("group", 1), *kernel) / 32
        w.flat[::29] = 0
        operands = [g.input(*(spoiled(rng, n, channels, *sizes) for n in (1, 2))), w]
        with np.errstate(invalid="ignore"):
            check(g, "Conv", [*operands, uniform(rng, filters) + 3], conv, **attributes)
    for kernel, attributes in [
        ([3, 3], {"strides": [2, 2], "pads": [1, 1, 0, 0]}),
        ([4, 2], {"strides": [2, 2]}),
        ([1, 2], {"strides": [2, 3], "output_padding": [1, 2]}),
        ([3, 2], {"strides": [2, 2], "dilations": [2, 3], "group": 2}),
    ]:
        x = g.input(*(spoiled(rng, n, 6, 7, 9) for n in (1, 2)))
        with np.errstate(invalid="ignore"):
            check(
                g, "ConvTranspose", [x, uniform(rng, 6, 5, *kernel)], conv_transpose, **attributes
            )
    yield g.case("conv_nonfinite")


@cases
def balanced_convs(rng):
    g = Builder(rng, 22)
    for kernel, strides in (1, [1, 1]), (1, [2, 2]), (3, [2, 1]):
        w = uniform(rng, 130, 70, kernel, kernel) / 32
        operands = [g.random((1, 2), 70, (9, 1), 11), w, uniform(rng, 130)]
        check(g, "Conv", operands, conv, strides=strides, pads=[kernel // 2] * 4)
    yield g.case("conv_balanced")


@cases
def wide_windows_on_one_channel(rng):
    g = Builder(rng, 22)
    for kernel, strides, dilations in ((3, 7), [2, 2], [1, 1]), ((1, 11), [1, 5], [1, 2]):
        operands = [g.random((1, 2), 1, (9, 4), (40, 23)), uniform(rng, 24, 1, *kernel)]
        check(g, "Conv", operands, conv, strides=strides, dilations=dilations, pads=[1, 3, 0, 2])
    yield g.case("conv_one_channel")


@cases
def quantized_residual_block(rng):
    """Only the last bytes are an output, so all the rest is the integer product's epilogue."""
    graph = """block (uint8[n, 20, 9, 11] x) => (int8[n, 9, 11, 20] y) {
      image = DequantizeLinear(x, x_scale, x_zero)
      filters = DequantizeLinear(w, w_scale)
      sums = Conv<pads = [1, 1, 1, 1]>(image, filters)
      steps = QuantizeLinear(sums, scale, x_zero)
      rounded = DequantizeLinear(steps, scale, x_zero)
      total = Add(rounded, image)
      bytes = QuantizeLinear(total, scale, y_zero)
      y = Transpose<perm = [0, 2, 3, 1]>(bytes)
    }"""
    w, x_zero, y_zero = random_bytes(rng, np.int8, 20, 20, 3, 3), np.uint8(100), np.int8(-9)
    runs = []
    for batch in 1, 2:
        x = random_bytes(rng, np.uint8, batch, 20, 9, 11)
        steps = requantize(conv_integer(x, w, x_zero, pads=[1] * 4), 2**-10, x_zero)
        runs.append(
            ([x], [requantize(steps - 100.0 + (x - 100.0) / 2, 1, y_zero).transpose(0, 2, 3, 1)])
        )
    scales = {"x_scale": np.float32(0.5), "w_scale": np.float32(2**-9), "scale": np.float32(1)}
    model = parse(21, graph, w=w, x_zero=x_zero, y_zero=y_zero, **scales)
    yield Case("quantized_residual_block", model, runs)


@cases
def bottleneck(rng):
    graph = """bottleneck (float[n, 8, 50, 37] x) => (float[n, 8, 50, 37] y) {
      a = Conv(x, expand, bias)
      b = Relu(a)
      c = Conv<group = 72, pads = [1, 1, 1, 1]>(b, depthwise, bias)
      d = Clip(c, low, high)
      e = Conv(d, project)
      y = Add(e, x)
    }"""
    expand, depthwise = uniform(rng, 72, 8, 1, 1), uniform(rng, 72, 1, 3, 3)
    bias, project = uniform(rng, 72), uniform(rng, 8, 72, 1, 1) / 8
    runs = []
    for x in uniform(rng, 1, 8, 50, 37), uniform(rng, 2, 8, 50, 37):
        wide = conv(
            conv(x.astype(float), expand, bias).clip(0), depthwise, bias, group=72, pads=[1] * 4
        )
        runs.append(([x], [(conv(wide.clip(0, 2), project) + x).astype(np.float32)]))
    model = parse(
        21,
        graph,
        expand=expand,
        depthwise=depthwise,
        project=project,
        bias=bias,
        low=np.float32(0),
        high=np.float32(2),
    )
    yield Case("bottleneck", model, runs)


@cases
def transposed_convs(rng):
    for opset in 1, 22:
        g = Builder(rng, opset)
        for rank, group, channels, filters in LAYERS:
            attributes, kernel, batch, sizes = draw(g, rank, group)
            attributes["output_padding"] = rng.integers(0, attributes["strides"]).tolist()
            weights = g.random if opset == 1 else partial(uniform, rng)
            operands = [
                g.random(batch, group * channels, *sizes),
                weights(group * channels, filters, *kernel),
                weights(group * filters),
            ]
            check(g, "ConvTranspose", operands, conv_transpose, **attributes)
        operands = [g.random(1, 2, (4, 5), 3), uniform(rng, 2, 3, 3, 4)]
        check(g, "ConvTranspose", operands, conv_transpose, strides=[2, 3], output_shape=[10, 7])
        yield g.case(f"conv_transpose_{opset}")


@cases
def single_columns(rng):
    """An image one pixel wide is laid flat, also within the rewrites for few filters."""
    g = Builder(rng, 22)
    for channels, width in (32, 3), (32, 1), (2, 1):
        operands = [g.random((1, 2), channels, 19, 1), uniform(rng, 3, channels, 3, width) / 4]
        y = check(g, "Conv", operands, conv, pads=[1, width - 1, 1, width - 1])
        g.outputs.pop()  # so that the sum becomes the convolution's own
        g.check("Add", [y, g.random((1, 2), 3, 19, width)], np.add)
    yield g.case("conv_single_columns")


@cases
def wide_transposed_convs(rng):
    """Lines that end within a period of the stride, at fixed and open widths."""
    g = Builder(rng, 22, runs=3)
    for stride, kernel, pads, width in (2, 3, 1, 37), (3, 4, 2, (1, 20, 41)), (4, 4, 1, (2, 9, 33)):
        operands = [g.random(1, 3, 4, width), uniform(rng, 3, 1, 3, kernel)]
        attributes = {"strides": [2, stride], "pads": [1, pads, 1, 1], "group": 3}
        check(g, "ConvTranspose", operands, conv_transpose, **attributes)
    yield g.case("conv_transpose_wide")


def deform_conv(x, w, offset, bias=0, mask=None, *, group, offset_group, **attributes):
    strides, dilations, _, before, _ = geometry(w, attributes)
    rank, pixels = w.ndim - 2, offset.shape[2:]
    offset = offset.reshape(len(x), offset_group, *w.shape[2:], rank, *pixels)
    mask = np.ones(offset.size // rank) if mask is None else mask
    mask = mask.reshape(len(x), offset_group, *w.shape[2:], *pixels)
    y = per_channel(bias, rank)
    for tap in np.ndindex(w.shape[2:]):
        samples = np.zeros((*x.shape[:2], *pixels))
        for n, c, *pixel in np.ndindex(samples.shape):
            part = c // (x.shape[1] // offset_group)
            point = pixel * strides + tap * dilations - before + offset[n, part, *tap, :, *pixel]
            value = x[n, c]
            for position in point:
                value = np.tensordot((1 - abs(np.arange(len(value)) - position)).clip(0), value, 1)
            samples[n, c, *pixel] = value * mask[n, part, *tap, *pixel]
        y = y + mix(samples, w[..., *tap].reshape(group, -1, w.shape[1]))
    return y


@cases
def deformable_convs(rng):
    g = Builder(rng, 22)
    n = (2, 1)
    offset = g.input(*(3 * uniform(rng, size, 3 * 6 * 2, 3, 2) for size in n))
    operands = [
        g.random(n, 6, 5, 5),
        uniform(rng, 4, 3, 2, 3),
        offset,
        uniform(rng, 4),
        g.random(n, 18, 3, 2),
    ]
    attributes = {"strides": [2, 1], "dilations": [1, 2], "pads": [1, 0, 0, 1]}
    check(g, "DeformConv", operands, deform_conv, group=2, offset_group=3, **attributes)
    operands = [
        g.random(n, 2, 3, 2, (3, 4)),
        g.random(3, 2, 2, 1, 2),
        g.random(n, 12, 2, 2, (2, 3)),
    ]
    check(g, "DeformConv", operands, deform_conv, group=1, offset_group=1)
    yield g.case("deform_conv")


def conv_integer(x, w, x_zero=0, w_zero=0, bias=0, **attributes):
    w = w.astype(int) - per_channel(w_zero, w.ndim - 1)
    return conv(x.astype(int) - x_zero, w, bias, **attributes).astype(np.int32)


def qlinear_conv(x, x_scale, x_zero, w, w_scale, w_zero, y_scale, y_zero, bias, **attributes):
    sums = conv_integer(x, w, x_zero, w_zero, bias, **attributes)
    return requantize(sums, per_channel(x_scale * w_scale / y_scale, x.ndim - 2), y_zero)


@cases
def integer_convs(rng):
    for x_type, w_type in (np.uint8, np.int8), (np.int8, np.uint8):
        g = Builder(rng, 13)
        for rank, group, channels, filters in LAYERS:
            attributes, kernel, batch, sizes = draw(g, rank, group)
            x = byte_input(g, x_type, batch, group * channels, *sizes)
            w = random_bytes(rng, w_type, group * filters, channels, *kernel)
            w_zero = random_bytes(rng, w_type, len(w))
            operands = [x, w, byte_input(g, x_type), w_zero]
            check(g, "ConvInteger", operands[: rng.integers(2, 5)], conv_integer, **attributes)
            # Scales that are powers of two leave no doubt about rounding.
            scales = np.float32(2) ** rng.integers(-9, -6, len(w)).astype(np.float32)
            bias = rng.integers(-5000, 5000, len(w), np.int32)
            operands = [x, np.float32(2**-6), x_type(90), w, scales, w_zero]
            if rank == 2:
                result = [np.float32(2**-4), x_type(20), bias]
                check(g, "QLinearConv", operands + result, qlinear_conv, **attributes)
            else:
                floats = [dequantized(g, *operands[:3]), dequantized(g, *operands[3:], axis=0)]
                check(g, "Conv", [*floats, uniform(rng, len(w))], conv, **attributes)
        yield g.case(f"integer_conv_{x_type.__name__}")


@cases
def wide_integer_convs(rng):
    """Winograd's algorithm takes the first two. The last two would overflow its numbers."""
    g = Builder(rng, 13)
    x = byte_input(g, np.int8, (1, 2), 34, 15, 18)
    w = random_bytes(rng, np.uint8, 70, 34, 3, 3)
    w_zero = rng.integers(100, 150, len(w), np.uint8)
    check(g, "ConvInteger", [x, w, byte_input(g, np.int8), w_zero], conv_integer, pads=[1, 2, 0, 1])
    for channels, weight in (114, np.int8(-128)), (116, np.int8(-128)), (32, np.uint8(255)):
        bright = g.input(*(np.full((n, channels, 14, 14), 255, np.uint8) for n in (1, 2)))
        check(g, "ConvInteger", [bright, np.full((32, channels, 3, 3), weight)], conv_integer)
    yield g.case("integer_conv_wide")
