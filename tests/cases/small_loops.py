"""Loops that a GPU runs without the host: as one kernel, or from a graph's conditional node."""

import numpy as np

from tests.cases.formulas import softmax
from tests.cases.harness import Case, cases, parse, uniform

YES = np.array(True)


@cases
def one_block(rng):
    """Tensors that swap, a shared reduction, a slice chosen by the trip, and a scan output."""
    w = uniform(rng, 48, 48) / 4
    model = parse(
        21,
        """g (int64 trips, float[3,48] a, float[3,48] b, float[T,48] rows)
            => (float[3,48] a2, float[3,48] b2, float[?,3,48] all) {
        a2, b2, all = Loop (trips, "", a, b) <body = body (int64 i, bool go, p, q)
                => (go, q, next, weights) {
            row = Gather (rows, i)
            product = MatMul (p, w)
            sum = Add (product, row)
            weights = Softmax (sum)
            mixed = Sub (weights, sum)
            next = Tanh (mixed)
        }>
        }""",
        w=w,
    )

    def run(trips):
        a, b, rows = uniform(rng, 3, 48), uniform(rng, 3, 48), uniform(rng, trips + 1, 48)
        p, q, seen = a, b, []
        for row in rows[:trips]:
            total = p.astype(np.float64) @ w + row
            seen.append(softmax(total, -1))
            p, q = q, np.tanh(seen[-1] - total)
        results = [p, q, np.reshape(seen, (trips, 3, 48))]
        return [np.int64(trips), a, b, rows], [np.float32(result) for result in results]

    yield Case("one_block", model, [run(7), run(0), run(1100), run(1)])


@cases
def many_blocks(rng):
    """Each trip reads what other blocks wrote, and the data decides the branch and the end."""
    model = parse(
        21,
        """g (int32[N] x, int32 limit) => (int32[N] y, int64 count) {
        first = ReduceMax <keepdims=0> (x)
        start = Less (first, limit)
        y, count = Loop ("", start, x, zero) <body = body (int64 i, bool go, v, n)
                => (again, next, more) {
            reversed = Slice (v, back, least, axis, back)
            lowest = ReduceMin <keepdims=0> (v)
            parity = Mod (lowest, two)
            odd = Cast <to=9> (parity)
            next = If (odd) <then_branch = t () => (a) { a = Add (reversed, three) },
                             else_branch = e () => (b) { m = Max (v, reversed) b = Add (m, two) }>
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
            more = Add (n, i)
        }>
        }""",
        zero=np.int64(0),
        two=np.int32(2),
        three=np.int32(3),
        axis=np.int64([0]),
        back=np.int64([-1]),
        least=np.int64([np.iinfo(np.int64).min]),
    )

    def run(size, limit):
        v = x = rng.integers(1, 9, size, np.int32)
        count = trip = 0
        while v.max() < limit:
            v = v[::-1] + 3 if v.min() % 2 else np.maximum(v, v[::-1]) + 2
            count, trip = count + trip, trip + 1
        return [x, np.int32(limit)], [v, np.int64(count)]

    yield Case("many_blocks", model, [run(300_001, 30), run(5, 0), run(5000, 400), run(3, 20)])


@cases
def nested_updates(rng):
    """An inner loop whose length is the outer trip's number updates a table where it lies."""
    model = parse(
        21,
        """g (int64 trips, float16[100] table, int64[7] at) => (float16[100] y) {
        y = Loop (trips, "", table) <body = outer (int64 i, bool go, t) => (go, u) {
            u = Loop (i, "", t) <body = inner (int64 k, bool on, v) => (on, updated) {
                shifted = Add (at, k)
                updated = ScatterElements <reduction="add"> (v, shifted, ones)
            }>
        }>
        }""",
        ones=np.ones(7, np.float16),
    )

    def run(trips):
        table, at = rng.integers(0, 9, 100).astype(np.float16), rng.integers(-4, 4, 7)
        y = table.copy()
        for trip in range(trips):
            for k in range(trip):
                np.add.at(y, at + k, 1)
        return [np.int64(trips), table, at], [y]

    yield Case("nested_updates", model, [run(6), run(0), run(19)])


@cases
def steered_products(rng):
    """The body needs a tuned kernel, so on a GPU it is a graph that a condition repeats."""
    width = 320
    shift = np.roll(np.eye(width, dtype=np.float32), 1, axis=1)
    model = parse(
        21,
        f"""g (int64 most, float[N,{width}] x, float limit) => (float[N,{width}] y) {{
        y = Loop (most, yes, x) <body = body (int64 i, bool go, v) => (again, next) {{
            moved = MatMul (v, shift)
            step = Cast <to=1> (i)
            next = Add (moved, step)
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
        }}>
        }}""",
        shift=shift,
        yes=YES,
    )

    def run(most, rows, limit):
        v = x = rng.integers(0, 9, (rows, width)).astype(np.float32)
        for trip in range(most):
            v = np.roll(v, 1, axis=1) + trip
            if v.max() >= limit:
                break
        return [np.int64(most), x, np.float32(limit)], [v]

    runs = [run(99, 4, 50), run(99, 4, 900), run(0, 4, 9), run(99, 4, 0), run(20, 70, 1e6)]
    yield Case("steered_products", model, runs)


@cases
def like_shaped_elements(rng):
    model = parse(
        21,
        """g (seq(float[2,5]) rows, seq(float[5]) scales) => (seq(float[2,5]) y) {
        y = SequenceMap (rows, scales) <body = body (row, scale) => (out) {
            scaled = Mul (row, scale)
            out = Softmax (scaled)
        }>
        }""",
    )

    def run(length):
        rows, scales = uniform(rng, length, 2, 5), uniform(rng, length, 5)
        return [list(rows), list(scales)], [list(softmax(rows * scales[:, None], -1))]

    yield Case("like_shaped_elements", model, [run(3), run(0), run(7000)])
