"""Sequence operators, and sequences in control flow."""

import numpy as np

from tests.cases.control_flow import f32, i64
from tests.cases.formulas import softmax
from tests.cases.harness import Case, cases, parse, uniform


@cases
def edits(rng):
    """Each edit leaves the sequence that it started from as it was."""
    model = parse(
        17,
        """g (seq(float[?,2]) xs, float[N,2] x, int64 at, int32 gone)
            => (seq(float[?,2]) more, seq(float[?,2]) fewer, seq(float[?,2]) shorter,
                seq(float[?,2]) xs, float[?,2] picked, float[?,2] joined, int64 length) {
        more = SequenceInsert (xs, x, at)
        fewer = SequenceErase (more, gone)
        shorter = SequenceErase (more)
        picked = SequenceAt (more, gone)
        joined = ConcatFromSequence <axis=-2> (more)
        length = SequenceLength (fewer)
        }""",
    )

    def run(sizes, at, gone):
        xs, x = [uniform(rng, size, 2) for size in sizes], uniform(rng, 3, 2)
        more = list(xs)
        more.insert(at, x)
        fewer = list(more)
        picked = fewer.pop(gone)
        outputs = [more, fewer, more[:-1], xs, picked, np.concatenate(more), i64(len(xs))]
        return [xs, x, i64(at), np.int32(gone)], outputs

    runs = [run([1, 4, 0], -1, 0), run([], 0, -1), run([2, 2], 2, 1), run([700, 5], -2, -3)]
    yield Case("edits", model, runs)


@cases
def constructed(rng):
    model = parse(
        13,
        """g (int32[2,N] a, int32[2,M] b, int64 at, string[2] words)
            => (int32[2,?] wide, int32[2,2,N] paired, int32[2,?] any, int32[2,M] second,
                seq(int32[]) mixed, seq(int64[]) none, seq(string[2]) texts) {
        both = SequenceConstruct (a, b, a)
        wide = ConcatFromSequence <axis=1> (both)
        same = SequenceErase (both, one)
        paired = ConcatFromSequence <axis=1, new_axis=1> (same)
        any = SequenceAt (both, at)
        second = SequenceAt (both, one)
        mixed = SequenceInsert (same, seven)
        none = SequenceEmpty <dtype=7> ()
        texts = SequenceConstruct (words, words)
        }""",
        one=i64(1),
        seven=np.int32(7),
    )

    def run(n, m, at):
        a, b = (rng.integers(0, 99, (2, size), np.int32) for size in (n, m))
        words = np.array(["é", f"n={n}"], object)
        outputs = [np.hstack([a, b, a]), np.stack([a, a], 1), [a, b, a][at], b]
        return [a, b, i64(at), words], [*outputs, [a, a, np.array(7, np.int32)], [], [words] * 2]

    yield Case("constructed", model, [run(3, 1, 1), run(2, 0, -1)])


@cases
def splits(rng):
    model = parse(
        24,
        """g (float[2,N,5] x, int64 chunk, int32[K] sizes)
            => (seq(float[]) kept, seq(float[]) dropped, seq(float[]) chunks, seq(float[]) parts,
                float[2,N,1] rest, float[2,N,3] tail, float[2,N,5] again, float[2,5,N] turned) {
        kept = SplitToSequence <axis=1> (x)
        dropped = SplitToSequence <axis=-2, keepdims=0> (x)
        chunks = SplitToSequence <axis=1, keepdims=0> (x, chunk)
        parts = SplitToSequence <axis=1> (x, sizes)
        twos = SplitToSequence <axis=2> (x, two)
        rest = SequenceAt (twos, two)
        uneven = SplitToSequence <axis=2> (x, fixed)
        tail = SequenceAt (uneven, two)
        again = ConcatFromSequence <axis=1> (parts)
        turned = ConcatFromSequence <axis=-1, new_axis=1> (dropped)
        }""",
        two=i64(2),
        fixed=i64([2, 0, 3]),
    )

    def run(chunk, sizes):
        size = sum(sizes)
        x = uniform(rng, 2, size, 5)
        outputs = [
            [x[:, k : k + 1] for k in range(size)],
            [x[:, k] for k in range(size)],
            [x[:, k : k + chunk] for k in range(0, size, chunk)],
            np.split(x, np.cumsum(sizes)[:-1], 1),
        ]
        outputs += [x[..., 4:], x[..., 2:], x, x.swapaxes(1, 2)]
        return [x, i64(chunk), np.int32(sizes)], outputs

    yield Case("splits", model, [run(3, [2, 0, 5]), run(9, [4]), run(1, [0, 0])])


@cases
def maps(rng):
    model = parse(
        17,
        """g (seq(float[?]) xs, seq(float[?]) ys, float[1] gain, float[1] bias)
            => (seq(float[?,?]) products, seq(int64) sizes, seq(float[1]) gains) {
        products, sizes, gains = SequenceMap (xs, gain, ys) <body = body
                (float[?] x, float[1] g, float[?] y) => (product, size, same) {
            column = Unsqueeze (x, one)
            outer = Mul (column, y)
            product = Sum (outer, g, bias)
            size = Size (outer)
            same = Identity (g)
        }>
        }""",
        one=i64([1]),
    )

    def run(*sizes):
        xs, ys = ([uniform(rng, pair[side]) for pair in sizes] for side in (0, 1))
        gain, bias = uniform(rng, 2, 1)
        products = [np.outer(x, y) + gain + bias for x, y in zip(xs, ys, strict=True)]
        return [xs, ys, gain, bias], [products, [i64(p.size) for p in products], [gain] * len(xs)]

    yield Case("maps", model, [run((2, 3), (0, 1), (4, 1)), run(), run((1, 1))])


@cases
def like_shaped_maps(rng):
    w = uniform(rng, 6, 4)
    model = parse(
        21,
        """g (float[N,6] x, float[6] gain) => (float[?,6] y, seq(float[1,4]) mixed) {
        rows = SplitToSequence (x)
        scaled = SequenceMap (rows) <body = body (row) => (positive) {
            product = Mul (row, gain)
            positive = Relu (product)
        }>
        y = ConcatFromSequence <axis=0> (scaled)
        mixed = SequenceMap (scaled) <body = dense (v) => (u) { u = MatMul (v, w) }>
        }""",
        w=w,
    )

    def run(rows):
        x, gain = uniform(rng, rows, 6), uniform(rng, 6)
        y = (x * gain).clip(0)
        return [x, gain], [y, list((y @ w)[:, None])]

    yield Case("like_shaped_maps", model, [run(300), run(0), run(1)])


def integer_map_model(w):
    graph = """g (uint8[N,3,200] x) => (int32[?,3,24] y) {
        rows = SplitToSequence (x)
        sums = SequenceMap (rows) <body = body (row) => (s) { s = MatMulInteger (row, w, z, z) }>
        y = ConcatFromSequence <axis=0> (sums)
    }"""
    return parse(21, graph, w=w, z=np.uint8(7))


@cases
def integer_maps(rng):
    w = rng.integers(0, 256, (200, 24), np.uint8)
    inputs = [rng.integers(0, 256, (n, 3, 200), np.uint8) for n in (50, 1)]
    runs = [([x], [(np.int32(x) - 7) @ (np.int32(w) - 7)]) for x in inputs]
    yield Case("integer_maps", integer_map_model(w), runs)


@cases
def carried_sequences(rng):
    """One sequence grows from nothing and reads its own end; a queue turns; a third is chosen."""
    model = parse(
        21,
        """g (int64 trips, float[N] x, seq(float[?]) queue)
            => (float[?,N] powers, seq(float[?]) turned, seq(float[?]) heads) {
        none = SequenceEmpty ()
        all, turned, heads = Loop (trips, "", none, queue, none) <body = body
                (int64 i, bool go, list, waiting, served) => (go, longer, moved, more) {
            length = SequenceLength (list)
            first = Equal (length, zero)
            power, more = If (first) <
                then_branch = t () => (a, same) {
                    a = Identity (x)
                    same = Identity (served)
                },
                else_branch = e () => (b, added) {
                    last = SequenceAt (list, back)
                    b = Mul (last, x)
                    added = SequenceInsert (served, head, zero)
                }>
            longer = SequenceInsert (list, power)
            head = SequenceAt (waiting, zero)
            rest = SequenceErase (waiting, zero)
            moved = SequenceInsert (rest, head)
        }>
        powers = ConcatFromSequence <axis=0, new_axis=1> (all)
        }""",
        zero=i64(0),
        back=i64(-1),
    )

    def run(trips, size):
        x, queue = uniform(rng, size), [uniform(rng, length) for length in (2, 0, 5)]
        powers = f32([x.astype(float) ** (k + 1) for k in range(trips)])
        turned = queue[trips % 3 :] + queue[: trips % 3]
        return [i64(trips), x, queue], [powers, turned, [queue[k % 3] for k in range(trips)][:0:-1]]

    yield Case("carried_sequences", model, [run(5, 3), run(1, 2), run(400, 16)])


@cases
def grouped_maps(rng):
    """Elements of a few shapes in any order, through a convolution, a product and a softmax."""
    w, filters = uniform(rng, 6, 4), uniform(rng, 2, 2, 1)
    model = parse(
        21,
        """g (seq(float[?,2,6]) xs, seq(float[?]) gains, float[K,4] shared)
            => (seq(float[?,2,4]) ys, seq(float[?,2,2]) grams, seq(float[?]) doubled) {
        ys, grams, doubled = SequenceMap (xs, gains) <body = body (x, gain) => (y, gram, twice) {
            mixed = Conv (x, filters)
            product = MatMul (mixed, w)
            other = MatMul (x, shared)
            sum = Add (product, other)
            y = Softmax (sum)
            turned = Transpose <perm=[0,2,1]> (x)
            gram = MatMul (x, turned)
            twice = Add (gain, gain)
        }>
        }""",
        w=w,
        filters=filters,
    )

    def run(sizes, gain_sizes):
        xs, shared = [uniform(rng, size, 2, 6) for size in sizes], uniform(rng, 6, 4)
        gains = [uniform(rng, size) for size in gain_sizes]
        ys = [softmax(filters[..., 0] @ x @ w + x @ shared, -1) for x in xs]
        return [xs, gains, shared], [ys, [x @ x.swapaxes(1, 2) for x in xs], [2 * g for g in gains]]

    ragged = rng.integers(0, 5, 400)
    runs = [
        run([3] * 9, [1] * 9),
        run([], []),
        run(ragged, ragged),
        run([2, 1, 2, 2], [1, 1, 1, 3]),
    ]
    yield Case("grouped_maps", model, runs)


@cases
def maps_to_open_sizes(rng):
    """The results of like-shaped elements differ in size."""
    model = parse(
        21,
        """g (seq(bool[?]) masks) => (seq(int64[1,?]) found) {
        found = SequenceMap (masks) <body = body (mask) => (at) { at = NonZero (mask) }>
        }""",
    )
    masks = [rng.random(size) < 0.5 for size in (5, 3, 5, 0, 3, 5)]
    yield Case("maps_to_open_sizes", model, [([masks], [[i64(np.nonzero(m)) for m in masks]])])
