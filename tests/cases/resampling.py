"""Resize, GridSample and the pools of regions."""

import math
from fractions import Fraction
from functools import partial
from itertools import product

import numpy as np

from tests.cases.builder import Builder
from tests.cases.harness import cases

HALF = Fraction(1, 2)
ROUNDINGS = {
    "round_prefer_floor": lambda x: math.ceil(x - HALF),
    "round_prefer_ceil": lambda x: math.floor(x + HALF),
    "floor": math.floor,
    "ceil": math.ceil,
}
COORDINATES = ["half_pixel", "half_pixel_symmetric", "pytorch_half_pixel", "asymmetric"]


def filter_weight(mode, distance, a=-0.75):
    x = abs(float(distance))
    if mode == "linear":
        return max(0, 1 - x)
    if x <= 1:
        return (a + 2) * x**3 - (a + 3) * x**2 + 1
    return a * (x**3 - 5 * x**2 + 8 * x - 4) if x < 2 else 0


def source_of(x, size, count, scale, coordinates):
    centred = (x + HALF) / scale - HALF
    return {
        "half_pixel": centred,
        "half_pixel_symmetric": centred + size * HALF * (1 - count / (size * scale)),
        "pytorch_half_pixel": centred if count > 1 else 0,
        "asymmetric": x / scale,
        "align_corners": Fraction(x * (size - 1), max(count - 1, 1)),
    }[coordinates]


def resize_matrix(size, count, scale, options):
    matrix = np.zeros((count, size))
    mode = options.get("mode", "nearest")
    squeeze = min(scale, 1) if options.get("antialias") else 1
    coordinates = options.get("coordinate_transformation_mode", "half_pixel")
    for x, row in enumerate(matrix):
        source = source_of(x, size, count, scale, coordinates)
        if mode == "nearest":
            rounding = ROUNDINGS[options.get("nearest_mode", "round_prefer_floor")]
            row[np.clip(rounding(source), 0, size - 1)] = 1
            continue
        for tap in range(size) if options.get("exclude_outside") else range(-3 * size, 4 * size):
            weight = filter_weight(
                mode, (tap - source) * squeeze, options.get("cubic_coeff_a", -0.75)
            )
            row[np.clip(tap, 0, size - 1)] += weight
        row /= row.sum()
    return matrix


def resize(x, given, options):
    """`given` holds sizes if it is of an integer type, and otherwise scales."""
    axes = options.get("axes", range(x.ndim))
    scales = [
        Fraction(value.item()) / (x.shape[axis] if given.dtype.kind == "i" else 1)
        for axis, value in zip(axes, given, strict=True)
    ]
    rounding = 0
    if policy := options.get("keep_aspect_ratio_policy"):
        scales, rounding = [(min if policy == "not_larger" else max)(scales)] * len(scales), HALF
    y = x
    for axis, scale in zip(axes, scales, strict=True):
        matrix = resize_matrix(x.shape[axis], int(x.shape[axis] * scale + rounding), scale, options)
        y = np.moveaxis(np.tensordot(matrix, y, (1, axis)), 0, axis)
    return y if x.dtype.kind == "f" else y.round().clip(0).astype(x.dtype)


def check_resize(g, x, by_sizes, given, **options):
    inputs = [x, None, None, given] if by_sizes else [x, None, given]
    g.check("Resize", inputs, partial(resize, options=options), **options)


@cases
def resizes(rng):
    for mode in "nearest", "linear", "cubic":
        g = Builder(rng, 19)
        x = g.random((1, 2), 2, (5, 8), (7, 4))
        for k in range(10):
            by_sizes = k % 2 == 0
            coordinates = str(rng.choice(COORDINATES + ["align_corners"] * by_sizes))
            options = {"mode": mode, "coordinate_transformation_mode": coordinates, "axes": [-1, 2]}
            if mode == "nearest":
                options["nearest_mode"] = str(rng.choice(list(ROUNDINGS)))
            else:
                options.update(antialias=int(rng.integers(2)), exclude_outside=int(rng.integers(2)))
            if by_sizes:
                given = rng.integers(1, 14, (g.runs, 2))
            else:
                given = np.float32(rng.choice([0.375, 0.5, 1, 1.25, 2, 3], (g.runs, 2)))
            check_resize(g, x, by_sizes, g.input(*given) if k < 4 else given[0], **options)
        every_axis = g.input([1, 1, 2, 0.5], [2, 0.5, 1, 1], dtype=np.float32)
        check_resize(g, x, False, every_axis, mode=mode, cubic_coeff_a=-0.5)
        for policy in "not_larger", "not_smaller":
            check_resize(
                g, x, True, [10, 7], mode=mode, axes=[2, 3], keep_aspect_ratio_policy=policy
            )
        check_resize(g, g.random((3, 6), dtype=np.uint8), False, np.float32([3]), mode=mode)
        yield g.case(f"resize_{mode}")


@cases
def whole_scales(rng):
    g = Builder(rng, 19)
    x = g.random((3, 2), (2, 5), dtype=np.int32)
    for coordinates, rounding in product(COORDINATES, ROUNDINGS):
        options = {"coordinate_transformation_mode": coordinates, "nearest_mode": rounding}
        check_resize(g, x, False, np.float32([2, 3]), **options)
    yield g.case("resize_whole_scales")


@cases
def crops(rng):
    def crop(x, roi, sizes):
        sources = np.linspace(roi[0], roi[1], sizes[0]) * (len(x) - 1)
        return np.interp(sources, np.arange(len(x)), x, left=9, right=9)

    g = Builder(rng, 13)
    roi = g.input([0.25, 0.75], [1.25, -0.25], dtype=np.float32)
    g.check(
        "Resize",
        [g.random((6, 9)), roi, None, g.input([4], [8])],
        crop,
        mode="linear",
        coordinate_transformation_mode="tf_crop_and_resize",
        extrapolation_value=9.0,
    )
    yield g.case("resize_crops")


@cases
def old_resizes(rng):
    scales = np.float32([1, 1, 2, 1.5])
    for op_type, opset in ("Upsample", 7), ("Upsample", 9), ("Resize", 10):
        g = Builder(rng, opset)
        x = g.random(1, 2, (3, 2), (4, 5))
        for mode in "nearest", "linear":
            options = {"coordinate_transformation_mode": "asymmetric", "nearest_mode": "floor"}
            reference = partial(resize, options={"mode": mode, **options})
            if opset == 7:
                g.check(op_type, [x], partial(reference, given=scales), mode=mode, scales=scales)
            else:
                g.check(op_type, [x, scales], reference, mode=mode)
        yield g.case(f"{op_type.lower()}_{opset}")


def grid_sample(x, grid, mode, padding_mode, align_corners):
    margin = 40
    border = {"zeros": "constant", "border": "edge"}.get(padding_mode)
    border = border or ("reflect" if align_corners else "symmetric")
    padded = np.pad(x, [(0, 0)] * 2 + [(margin, margin)] * (x.ndim - 2), border)
    y = np.zeros((*x.shape[:2], *grid.shape[1:-1]))
    for image, *point in np.ndindex(grid.shape[:-1]):
        value = padded[image]
        for size, coordinate in zip(x.shape[:1:-1], grid[(image, *point)], strict=True):
            at = (coordinate + 1) / 2 * (size - align_corners) - (not align_corners) / 2
            taps = np.arange(-margin, size + margin)
            if mode == "nearest":
                value = value @ (taps == round(at))
            else:
                value = value @ [filter_weight(mode, tap - at) for tap in taps]
        y[(image, slice(None), *point)] = value
    return y


@cases
def grids(rng):
    for mode in "nearest", "linear", "cubic":
        g = Builder(rng, 20)
        for padding, align in product(["zeros", "border", "reflection"], [0, 1]):
            rank = rng.choice([1, 2, 2, 3])
            x = g.random((1, 2), 2, *rng.integers(1, 5, (rank, g.runs)))
            shapes = [(batch, *rng.integers(2, 4, rank), rank) for batch in (1, 2)]
            grid = g.input(*(rng.normal(0, 1.2, shape) for shape in shapes), dtype=np.float32)
            options = {"mode": mode, "padding_mode": padding, "align_corners": align}
            g.check("GridSample", [x, grid], partial(grid_sample, **options), **options)
        yield g.case(f"grid_sample_{mode}")


def affine_grid(theta, size, align_corners):
    ends = [1 if align_corners else 1 - 1 / n for n in size[2:]]
    axes = [np.linspace(-end, end, n) for end, n in zip(ends, size[2:], strict=True)]
    points = np.meshgrid(*axes, indexing="ij")[::-1]
    return np.einsum("nij,j...->n...i", theta, [*points, np.ones_like(points[0])])


def roi_align(x, rois, images, sampling_ratio, coordinate_transformation_mode):
    shift = 0.5 if coordinate_transformation_mode == "half_pixel" else 0

    def matrix(start, end, size, bins):
        length = (end - start if shift else max(end - start, 1)) / bins
        samples = sampling_ratio or math.ceil(length)
        at = start - shift + (np.arange(bins * samples) + 0.5) * length / max(samples, 1)
        weights = np.maximum(0, 1 - abs(at.clip(0, size - 1)[:, None] - np.arange(size)))
        weights *= ((at >= -1) & (at <= size))[:, None]
        return weights.reshape(bins, samples, size).sum(1) / max(samples, 1)

    height, width = x.shape[2:]
    pooled = [
        matrix(top, bottom, height, 2) @ x[image] @ matrix(left, right, width, 3).T
        for image, (left, top, right, bottom) in zip(images, rois / 2, strict=True)
    ]
    return np.reshape(pooled, (len(rois), x.shape[1], 2, 3))


def max_roi_pool(x, rois):
    def spans(start, end):
        length = max(end - start + 1, 1) / 2
        ends = [
            (start + math.floor(k * length), start + math.ceil((k + 1) * length)) for k in (0, 1)
        ]
        return [slice(max(low, 0), max(high, 0)) for low, high in ends]

    y = np.zeros((len(rois), x.shape[1], 4))
    for k, (image, left, top, right, bottom) in enumerate(rois.round().astype(int)):
        for place, (rows, columns) in enumerate(product(spans(top, bottom), spans(left, right))):
            if (inside := x[image, :, rows, columns]).size:
                y[k, :, place] = inside.max((1, 2))
    return y.reshape(len(rois), x.shape[1], 2, 2)


@cases
def regions(rng):
    g = Builder(rng, 22, runs=3)
    counts = 6, 0, 9
    x = g.random(2, 11, (7, 3, 5), (6, 2, 9))
    corners = [np.sort(rng.uniform(-9, 24, (n, 2, 2)), 1).reshape(n, 4) for n in counts]
    images = [rng.integers(2, size=n) for n in counts]
    inputs = [x, g.input(*corners, dtype=np.float32), g.input(*images)]
    for samples, mode in product([0, 2], ["half_pixel", "output_half_pixel"]):
        options = {"sampling_ratio": samples, "coordinate_transformation_mode": mode}
        g.check(
            "RoiAlign",
            inputs,
            partial(roi_align, **options),
            output_height=2,
            output_width=3,
            spatial_scale=0.5,
            **options,
        )
    rois = [np.column_stack([image, box / 2]) for image, box in zip(images, corners, strict=True)]
    g.check("MaxRoiPool", [x, g.input(*rois, dtype=np.float32)], max_roi_pool, pooled_shape=[2, 2])
    for align, size in enumerate(
        [g.input([2, 1, 3, 4], [2, 5, 1, 2], [2, 1, 2, 2]), [2, 1, 2, 1, 3]]
    ):
        theta = g.random(2, 2 + align, 3 + align)
        g.check(
            "AffineGrid",
            [theta, size],
            partial(affine_grid, align_corners=align),
            align_corners=align,
        )
    yield g.case("regions")


@cases
def integer_grid_samples(rng):
    model = Builder(rng, 20, runs=1)
    grid = model.input([[[[0.5, 0], [-0.5, 0], [1, 0]]]], dtype=np.float32)
    for dtype, right, expected in (np.uint8, 9, [6, 2, 9]), (np.int32, -9, [-6, -2, -9]):
        x = model.input([[[[0, right]]]], dtype=dtype)
        y = np.array([[[expected]]], dtype)
        model.check("GridSample", [x, grid], lambda *_, y=y: y, align_corners=1)
    yield model.case("integer_grid_samples")


@cases
def wide_integers(rng):
    """float32 would round some of these the wrong way. The sizes are odd, so none is a tie."""
    g = Builder(rng, 19, runs=1)
    x = g.input(rng.integers(0, 2**16, (39, 59)), dtype=np.uint16)
    check_resize(g, x, True, np.array([71, 53]), mode="linear")
    yield g.case("resize_16_bits")
