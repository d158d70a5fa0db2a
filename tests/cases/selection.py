"""Scans, sorting, and operators whose output size depends on the data.

The longer inputs cross the sizes at which the kernels change method.
"""

from functools import partial
from itertools import product

import numpy as np

from tests.cases.builder import Builder
from tests.cases.harness import cases


def scan(x, axis, combine, exclusive=0, reverse=0):
    x = np.moveaxis(x, int(axis), 0)[:: -1 if reverse else 1]
    start = np.full((1, *x.shape[1:]), combine.identity, x.dtype)
    totals = combine.accumulate(np.concatenate([start, x]), dtype=x.dtype)
    return np.moveaxis(
        (totals[:-1] if exclusive else totals[1:])[:: -1 if reverse else 1], 0, int(axis)
    )


@cases
def scans(rng):
    g = Builder(rng, 26, runs=4)
    small = g.random((2, 3, 0, 1), (3, 1, 2, 5), 4)
    long = g.random((1, 2, 1, 2), (5000, 70, 2048, 40), (1, 3, 2, 1100), dtype=np.int64)
    axis = g.input(0, -1, 1, -2, dtype=np.int32)
    for exclusive, reverse in product([0, 1], repeat=2):
        flags = {"exclusive": exclusive, "reverse": reverse}
        g.check("CumSum", [small, axis], partial(scan, combine=np.add, **flags), **flags)
        g.check("CumProd", [small, 1], partial(scan, combine=np.multiply, **flags), **flags)
        if exclusive == reverse:
            g.check("CumSum", [long, 1], partial(scan, combine=np.add, **flags), **flags)
    g.check("CumSum", [g.random(7, dtype=np.float16), 0], partial(scan, combine=np.add))
    yield g.case("scans")


@cases
def compaction(rng):
    g = Builder(rng, 13, runs=3)
    for dtype in bool, np.int32:
        x = g.random((3, 0, 50), 2, (4, 2, 60), dtype=dtype)
        g.check("NonZero", [x], lambda x: np.array(x.nonzero()))
    special = g.input([0, -0.0, np.nan], [0, 0], [], dtype=np.float32)
    g.check("NonZero", [special], lambda x: np.array(x.nonzero()))
    x, condition = g.random(3, (5, 4, 2)), g.random((5, 2, 0), dtype=bool)
    g.check("Compress", [x, condition], lambda x, c: x.compress(c, -1), axis=-1)
    g.check("Compress", [x, condition], lambda x, c: x.compress(c))
    yield g.case("compaction")


def top_k(x, k, axis=-1, largest=1):
    ranks = np.unique(x, return_inverse=True)[1].reshape(x.shape)
    order = np.argsort(-ranks if largest else ranks, axis, stable=True).take(range(k[0]), axis)
    return np.take_along_axis(x, order, axis), order


@cases
def best_elements(rng):
    g = Builder(rng, 24, runs=4)
    k = g.input([1], [7], [0], [300])
    floats = g.random((3, 2, 1, 2), (900, 7, 3, 2500))
    floats.runs[0][1, [5, 700]] = floats.runs[3][0, :400:2] = np.nan
    floats.runs[0][2].sort()
    tied = g.random((90, 400, 0, 310), 2, dtype=np.int8)
    for largest in 0, 1:
        g.check("TopK", [floats, k], partial(top_k, largest=largest), largest=largest)
        g.check("TopK", [tied, k], partial(top_k, axis=0, largest=largest), axis=0, largest=largest)
    g.check(
        "TopK",
        [g.random((0, 1, 2, 3), 40, 2, dtype=np.float16), [3]],
        partial(top_k, axis=1),
        axis=-2,
    )
    yield g.case("top_k")

    g = Builder(rng, 9)
    g.check("TopK", [g.random((2, 3), 5)], partial(top_k, k=[2]), k=2)
    yield g.case("top_k_9")


def unique(x, in_order, axis=None):
    _, firsts, groups, counts = np.unique(x, True, True, True, axis)
    order = np.arange(len(firsts)) if in_order else firsts.argsort()
    return (
        x.take(firsts[order], axis),
        firsts[order],
        order.argsort()[groups.ravel()],
        counts[order],
    )


@cases
def distinct_elements(rng):
    g = Builder(rng, 11, runs=3)
    flat = g.input([2, np.nan, 1, 2, np.nan, -3], [], [4] * 3, dtype=np.float32)
    columns = g.random(2, (9, 1, 3000), 2, dtype=bool)
    for in_order in 0, 1:
        g.check("Unique", [flat], partial(unique, in_order=in_order), sorted=in_order)
        g.check(
            "Unique",
            [columns],
            partial(unique, in_order=in_order, axis=1),
            sorted=in_order,
            axis=-2,
        )
    yield g.case("unique")

    g = Builder(rng, 11)
    g.check("Unique", [g.random((9, 2), 2, dtype=object)], partial(unique, in_order=1))
    yield g.case("unique_strings")


def suppress(boxes, scores, limit=0, most_overlap=0, least_score=-np.inf, *, centred=0):
    first, second = boxes[..., :2], boxes[..., 2:]
    corners = [first - second / 2, first + second / 2] if centred else [first, second]
    low, high = np.minimum(*corners), np.maximum(*corners)
    areas = (high - low).prod(-1)
    selected = []
    for image, label in np.ndindex(scores.shape[:2]):
        kept = []
        for box in np.argsort(-scores[image, label], stable=True):
            ends = np.minimum(high[image, kept], high[image, box])
            shared = (ends - np.maximum(low[image, kept], low[image, box])).clip(0).prod(-1)
            overlaps = shared / (areas[image, kept] + areas[image, box] - shared)
            if len(kept) < limit and scores[image, label, box] > least_score:
                kept += [box] * bool((overlaps <= most_overlap).all())
        selected += [(image, label, box) for box in kept]
    return np.array(selected, np.int64).reshape(-1, 3)


@cases
def suppression(rng):
    g = Builder(rng, 11, runs=3)
    images, counts = (2, 1, 1), (30, 0, 700)
    boxes, scores = g.random(images, counts, 4), g.random(images, (3, 2, 1), counts)
    for run in boxes.runs:
        np.abs(run, out=run)
    limit, overlap = g.input(4, 2, 2**63 - 1), g.input(0.3, 0.5, 0.9, dtype=np.float32)
    g.check("NonMaxSuppression", [boxes, scores, limit, overlap], suppress)
    g.check(
        "NonMaxSuppression",
        [boxes, scores, limit, overlap, np.float32(0.25)],
        partial(suppress, centred=1),
        center_point_box=1,
    )
    g.check("NonMaxSuppression", [boxes, scores], suppress)
    yield g.case("suppression")


@cases
def determinants(rng):
    g = Builder(rng, 22, runs=3)
    g.check("Det", [g.random((2, 0, 3), (1, 3, 9), (1, 3, 9))], np.linalg.det)
    needs_pivot, singular = [[0, 2], [3, 0]], [[0, 1], [0, 5]]
    g.check("Det", [g.input(needs_pivot, singular, np.eye(0), dtype=np.float64)], np.linalg.det)
    yield g.case("determinants")
