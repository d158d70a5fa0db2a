"""The gather and scatter operators, with seeded random ranks, axes, types and reductions."""

from functools import partial

import numpy as np

from tests.cases.builder import Builder
from tests.cases.harness import cases

TYPES = [np.float32, np.float32, np.float64, np.float16, np.int8, np.int32, np.uint64, bool]
REDUCTIONS = {
    "none": lambda _, update: update,
    "add": np.add,
    "mul": np.multiply,
    "max": np.maximum,
    "min": np.minimum,
}


def draw_sizes(g, rank, least=1):
    """[rank, runs] sizes, of which about half are open."""
    sizes = g.rng.integers(least, 5, (rank, g.runs))
    return np.where(g.rng.random((rank, 1)) < 0.5, sizes, np.maximum(sizes[:, :1], 1))


def draw_data(g):
    sizes = draw_sizes(g, g.rng.integers(1, 5))
    dtype = TYPES[g.rng.integers(len(TYPES))]
    return g.random(*sizes, dtype=dtype), sizes, dtype


def draw_indices(g, sizes, limits, dtype=np.int64):
    runs = [g.rng.integers(-limits[..., r], limits[..., r], sizes[:, r]) for r in range(g.runs)]
    return g.input(*runs, dtype=dtype)


def draw_reduction(g, dtype):
    # A GPU combines in any order, which would show in float16's rounding.
    return str(g.rng.choice(["none", "max", "min"] if dtype == np.float16 else list(REDUCTIONS)))


def element_address(position, indices, axis):
    address = list(position)
    address[axis] = indices[position]
    return tuple(address)


def gather_elements(x, indices, axis):
    values = [x[element_address(position, indices, axis)] for position in np.ndindex(indices.shape)]
    return np.array(values, x.dtype).reshape(indices.shape)


def gather_nd(x, indices, batch_dims):
    y = np.empty(indices.shape[:-1] + x.shape[batch_dims + indices.shape[-1] :], x.dtype)
    for position in np.ndindex(indices.shape[:-1]):
        y[position] = x[(*position[:batch_dims], *indices[position])]
    return y


def scatter_elements(x, indices, updates, axis, reduction):
    y = x.copy()
    for position in np.ndindex(indices.shape):
        address = element_address(position, indices, axis)
        y[address] = REDUCTIONS[reduction](y[address], updates[position])
    return y


def scatter_nd(x, indices, updates, reduction):
    y = x.copy()
    for position in np.ndindex(indices.shape[:-1]):
        address = tuple(indices[position])
        y[address] = REDUCTIONS[reduction](y[address], updates[position])
    return y


@cases
def gather(rng):
    g = Builder(rng, 13)
    for _ in range(12):
        x, sizes, _ = draw_data(g)
        axis = int(rng.integers(-len(sizes), len(sizes)))
        index_type = rng.choice([np.int32, np.int64])
        indices = draw_indices(g, draw_sizes(g, rng.integers(3), 0), sizes[axis], index_type)
        g.check("Gather", [x, indices], partial(np.take, axis=axis), axis=axis)
    x = g.random((3, 1), (2, 5))
    for constant in -1, [0, -2, 1], np.int64([]):
        g.check("Gather", [x, constant], partial(np.take, axis=1), axis=1)
    g.check("Gather", [g.random((0, 2), 3), g.input([], [1], dtype=np.int64)], lambda x, i: x[i])
    yield g.case("gather")


@cases
def gather_by_element(rng):
    g = Builder(rng, 13)
    for _ in range(12):
        x, sizes, _ = draw_data(g)
        axis = int(rng.integers(-len(sizes), len(sizes)))
        picked = np.minimum(sizes, draw_sizes(g, len(sizes)))
        picked[axis] = rng.integers(0, 7, g.runs)
        indices = draw_indices(g, picked, sizes[axis], rng.choice([np.int32, np.int64]))
        g.check("GatherElements", [x, indices], partial(gather_elements, axis=axis), axis=axis)
    yield g.case("gather_elements")


@cases
def gather_by_tuple(rng):
    for opset in 11, 13:
        g = Builder(rng, opset)
        for _ in range(14):
            x, sizes, _ = draw_data(g)
            batch = int(rng.integers(len(sizes))) if opset > 11 else 0
            depth = rng.integers(1, len(sizes) - batch + 1)
            shape = np.vstack([sizes[:batch], draw_sizes(g, rng.integers(3), 0), [depth] * g.runs])
            indices = draw_indices(g, shape, sizes[batch : batch + depth])
            attributes = {"batch_dims": batch} if batch else {}
            g.check("GatherND", [x, indices], partial(gather_nd, batch_dims=batch), **attributes)
        yield g.case(f"gather_nd_{opset}")


@cases
def scatter_by_element(rng):
    for op_type, opset, count in ("Scatter", 9, 3), ("ScatterElements", 18, 16):
        g = Builder(rng, opset)
        for _ in range(count):
            x, sizes, dtype = draw_data(g)
            axis = int(rng.integers(-len(sizes), len(sizes)))
            reduction = draw_reduction(g, dtype) if opset >= 18 else "none"
            written = np.minimum(sizes, draw_sizes(g, len(sizes), 0))
            if reduction == "none":  # no position may be written twice
                orders = [rng.random(shape).argsort(axis) for shape in written.T]
                indices = g.input(*orders)
            else:
                indices = draw_indices(g, written, sizes[axis])
            reference = partial(scatter_elements, axis=axis, reduction=reduction)
            attributes = {"reduction": reduction} if opset >= 18 else {}
            updates = g.random(*written, dtype=dtype)
            g.check(op_type, [x, indices, updates], reference, axis=axis, **attributes)
        yield g.case(f"scatter_elements_{opset}")


@cases
def scatter_by_tuple(rng):
    g = Builder(rng, 18)
    for _ in range(16):
        x, sizes, dtype = draw_data(g)
        depth = rng.integers(1, len(sizes) + 1)
        reduction = draw_reduction(g, dtype)
        tuples = []
        for shape in sizes[:depth].T:
            count = rng.integers(shape.prod() + 1)
            offsets = rng.choice(shape.prod(), count, replace=reduction != "none")
            from_end = rng.integers(2, size=(count, depth))
            tuples.append(np.stack(np.unravel_index(offsets, shape), -1) - from_end * shape)
        updates = g.random([len(run) for run in tuples], *sizes[depth:], dtype=dtype)
        reference = partial(scatter_nd, reduction=reduction)
        g.check("ScatterND", [x, g.input(*tuples), updates], reference, reduction=reduction)
    yield g.case("scatter_nd")


@cases
def cache_updates(rng):
    def write(cache, update, starts=(0, 0)):
        cache = cache.copy()
        for batch, start in enumerate(starts):
            positions = (start + np.arange(update.shape[2])) % cache.shape[2]
            cache[batch][:, positions] = update[batch]
        return cache

    g = Builder(rng, 24)
    cache, update = g.random(2, 3, (5, 4), 2), g.random(2, 3, (2, 1), 2)
    g.check("TensorScatter", [cache, update], write)
    g.check("TensorScatter", [cache, update, g.input([3, 0], [1, 3])], write)
    g.check("TensorScatter", [cache, update, g.input([4, 11], [7, 0])], write, mode="circular")
    yield g.case("tensor_scatter")
