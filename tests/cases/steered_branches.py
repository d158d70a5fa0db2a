"""Ifs whose conditions are computed from data.

Each case repeats its shapes, since a GPU runs a shape plainly at first and then from a graph, which
must also hold the branch that no run had taken.
"""

import numpy as np

from tests.cases.harness import Case, cases, parse

WIDTH = 160
# A product with this moves each column to the next, exactly, and needs a tuned kernel.
SHIFT = np.roll(np.eye(WIDTH, dtype=np.float32), 1, axis=1)


def shifted(x):
    return np.roll(x, 1, axis=-1)


def whole_numbers(rng, *shape):
    return rng.integers(1, 9, shape).astype(np.float32)


@cases
def small_branches(rng):
    """The sides yield a computed tensor twice, an input as it is, and constants."""
    model = parse(
        21,
        """g (float[N] x, float[N] other) => (float[N] y, float[N] twin, float[N] z, int64 side) {
        sum = ReduceSum <keepdims=0> (x)
        positive = Greater (sum, zero)
        y, twin, gain, side = If (positive) <
            then_branch = t () => (a, a, g, s) {
                top = ReduceMax (x)
                a = Sub (x, top)
                g = Constant <value_float=2.0> ()
                s = Constant <value_int=7> ()
            },
            else_branch = e () => (b, c, h, r) {
                b = Identity (other)
                c = Neg (other)
                h = Constant <value_float=-3.0> ()
                r = Constant <value_int=-1> ()
            }>
        z = Mul (y, gain)
        }""",
        zero=np.float32(0),
    )

    def run(size, sign):
        x, other = sign * whole_numbers(rng, size), whole_numbers(rng, size)
        y, twin = (x - x.max(),) * 2 if x.sum() > 0 else (other, -other)
        return [x, other], [
            y,
            twin,
            y * (2 if x.sum() > 0 else -3),
            np.int64(7 if x.sum() > 0 else -1),
        ]

    runs = [run(size, sign) for size in (100, 50_001) for sign in (1, 1, -1, 1)]
    yield Case("small_branches", model, [*runs, run(0, 1)])


@cases
def branches_with_products(rng):
    """Only one side reads `extra` and needs much memory, and it holds another If."""
    model = parse(
        21,
        f"""g (float[N,{WIDTH}] x, float[N,{WIDTH}] extra)
            => (float[N,{WIDTH}] y, float[N,{WIDTH}] z, float gain) {{
        top = ReduceMax <keepdims=0> (x)
        positive = Greater (top, zero)
        y, gain = If (positive) <
            then_branch = t () => (a, g) {{
                a = Neg (x)
                g = Constant <value_float=2.0> ()
            }},
            else_branch = e () => (b, h) {{
                both = Concat <axis=0> (x, extra)
                moved = MatMul (both, shift)
                first, second = Split <axis=0, num_outputs=2> (moved)
                least = ReduceMin <keepdims=0> (second)
                deep = Less (least, zero)
                b = If (deep) <
                    then_branch = tt () => (c) {{
                        turned = Transpose (second)
                        gram = MatMul (turned, first)
                        c = MatMul (extra, gram)
                    }},
                    else_branch = te () => (d) {{ d = Add (first, second) }}>
                h = Constant <value_float=0.5> ()
            }}>
        z = Mul (y, gain)
        }}""",
        zero=np.float32(0),
        shift=SHIFT,
    )

    def run(rows, sign, extra_sign):
        x = sign * whole_numbers(rng, rows, WIDTH)
        extra = extra_sign * whole_numbers(rng, rows, WIDTH)
        first, second = shifted(x), shifted(extra)
        y = -x if sign > 0 else extra @ (second.T @ first) if extra_sign < 0 else first + second
        gain = np.float32(2 if sign > 0 else 0.5)
        return [x, extra], [y, y * gain, gain]

    signs = [(1, 1), (1, 1), (-1, -1), (-1, 1), (1, 1)]
    runs = [run(rows, *each) for rows in (3, 40) for each in signs]
    yield Case("branches_with_products", model, runs)


@cases
def branch_that_would_fail(rng):
    """The sizes do not suit the side that is not taken."""
    model = parse(
        21,
        f"""g (float[N,{WIDTH}] x, float[K,{WIDTH}] w) => (float[N,{WIDTH}] y) {{
        top = ReduceMax <keepdims=0> (x)
        positive = Greater (top, zero)
        y = If (positive) <then_branch = t () => (a) {{ a = MatMul (x, shift) }},
                           else_branch = e () => (b) {{ b = MatMul (x, w) }}>
        }}""",
        zero=np.float32(0),
        shift=SHIFT,
    )

    def run(depth, sign):
        x, w = sign * whole_numbers(rng, 5, WIDTH), whole_numbers(rng, depth, WIDTH)
        return [x, w], [shifted(x) if sign > 0 else x @ w]

    runs = [run(7, 1) for _ in range(3)] + [run(WIDTH, sign) for sign in (1, -1, 1)]
    yield Case("branch_that_would_fail", model, runs)


@cases
def branches_in_loops(rng):
    """Each trip's data chooses a product or an inner loop, whose length is the trip's number."""
    model = parse(
        21,
        f"""g (int64 trips, float[N,{WIDTH}] x)
            => (float[N,{WIDTH}] y, float[?] tops, int64 count) {{
        y, count, tops = Loop (trips, "", x, none) <body = outer (int64 i, bool go, v, n)
                => (go, next, more, top) {{
            top = ReduceMax <keepdims=0> (v)
            parity = Mod <fmod=1> (top, two)
            odd = Cast <to=9> (parity)
            next, more = If (odd) <
                then_branch = t () => (a, m) {{
                    moved = MatMul (v, shift)
                    a = Add (moved, one)
                    m = Add (n, i)
                }},
                else_branch = e () => (b, same) {{
                    b = Loop (i, "", v) <body = inner (int64 k, bool on, u) => (on, w) {{
                        turned = MatMul (u, shift)
                        w = Add (turned, one)
                    }}>
                    same = Identity (n)
                }}>
        }}>
        }}""",
        shift=SHIFT,
        none=np.int64(0),
        one=np.float32(1),
        two=np.float32(2),
    )

    def run(trips, rows):
        v = x = whole_numbers(rng, rows, WIDTH)
        count, tops = 0, []
        for trip in range(trips):
            tops.append(v.max())
            count += trip * int(tops[-1] % 2)
            for _ in range(1 if tops[-1] % 2 else trip):
                v = shifted(v) + 1
        return [np.int64(trips), x], [v, np.float32(tops), np.int64(count)]

    yield Case("branches_in_loops", model, [run(trips, 3) for trips in (5, 5, 0, 18)])


@cases
def branch_after_a_wait(rng):
    """NonZero keeps the run from being recorded, so the If gets a graph of its own."""
    model = parse(
        21,
        f"""g (float[N,{WIDTH}] x, float[M] mask) => (int64[1,?] at, float[N,{WIDTH}] y) {{
        at = NonZero (mask)
        top = ReduceMax <keepdims=0> (x)
        positive = Greater (top, zero)
        y = If (positive) <then_branch = t () => (a) {{ a = MatMul (x, shift) }},
                           else_branch = e () => (b) {{ b = Abs (x) }}>
        }}""",
        zero=np.float32(0),
        shift=SHIFT,
    )

    def run(rows, sign):
        x, mask = sign * whole_numbers(rng, rows, WIDTH), whole_numbers(rng, 70) % 2
        return [x, mask], [np.array(np.nonzero(mask)), shifted(x) if sign > 0 else -x]

    runs = [run(rows, sign) for rows in (2, 90, 2) for sign in (-1, -1, 1)]
    yield Case("branch_after_a_wait", model, runs)
