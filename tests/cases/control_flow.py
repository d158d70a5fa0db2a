"""If, Loop and Scan, and functions."""

import numpy as np
import onnx.parser

from tests.cases.harness import Case, cases, parse, uniform

YES, NO = np.array(True), np.array(False)


def f32(values):
    return np.array(values, np.float32)


def i64(values):
    return np.array(values, np.int64)


@cases
def branch_sizes_and_shape_values(rng):
    model = parse(
        21,
        """g (bool c, float[N,6] x) => (float[?,?] y, int64[2] dims, float[?,?] z, float[N,6] w) {
        y, dims, w = If (c) <
            then_branch = t () => (float[?,?] a, int64[2] da, float[N,6] wa) {
                a = Concat <axis=0> (x, x)
                da = Identity (pairs)
                wa = Identity (x)
            },
            else_branch = e () => (float[?,?] b, int64[2] db, float[N,6] wb) {
                b = Transpose (x)
                db = Shape (b)
                wb = Neg (x)
            }>
        z = Reshape <allowzero=1> (x, dims)
        }""",
        pairs=i64([-1, 2]),
    )

    def run(chosen, rows):
        x = uniform(rng, rows, 6)
        dims = [-1, 2] if chosen else [6, rows]
        y = np.concatenate([x, x]) if chosen else x.T
        return [np.array(chosen), x], [y, i64(dims), x.reshape(dims), x if chosen else -x]

    yield Case("branch_sizes", model, [run(True, 2), run(False, 3), run(False, 0), run(True, 1)])


@cases
def branch_ranks(rng):
    """Many squeezes in a row, as PyTorch exports them, must not multiply."""
    stage = """
        dims{k} = Shape <start=1> (v{k})
        single{k} = Equal (dims{k}, one)
        squeezed{k} = If (single{k}) <
            then_branch = t () => (t{k}) {{ t{k} = Squeeze (v{k}, one) }},
            else_branch = e () => (e{k}) {{ e{k} = Neg (v{k}) }}>
        shape{k} = Shape (squeezed{k})
        rank{k} = Size (shape{k})
        real{k} = Cast <to=1> (rank{k})
        shifted{k} = Add (squeezed{k}, real{k})
        v{next} = Reshape (shifted{k}, dims)"""
    stages = "".join(stage.format(k=k, next=k + 1) for k in range(12))
    model = parse(
        18, f"g (float[N,C] v0) => (float[N,C] v12) {{ dims = Shape (v0) {stages} }}", one=i64([1])
    )
    column, block = uniform(rng, 3, 1), uniform(rng, 2, 4)
    yield Case("branch_ranks", model, [([column], [column + 12]), ([block], [block])])


@cases
def nested_branch_ranks(rng):
    """Ranks that differ leave an inner If and a loop's trip, and one way on is invalid."""
    model = parse(
        18,
        """g (bool a, bool b, float[2,3] x) => (int64 rank, float[3,2] y, float[K] total) {
        v = If (a) <
            then_branch = t () => (inner) {
                inner = If (b) <
                    then_branch = tt () => (p) { p = Unsqueeze (x, zero) },
                    else_branch = te () => (q) { q = Reshape (x, all) }>
            },
            else_branch = e () => (r) { r = Abs (x) }>
        shape = Shape (v)
        rank = Size (shape)
        total = Loop (two, "", none) <body = body (int64 i, bool go, float[?] s) => (go, grown) {
            u = If (b) <
                then_branch = lt () => (m) { m = Flatten (v) },
                else_branch = le () => (n) { n = ReduceMax <keepdims=0> (v) }>
            flat = Reshape (u, all)
            grown = Concat <axis=0> (s, flat)
        }>
        w = If (never) <
            then_branch = it () => (bad) { bad = Unsqueeze (x, zero) },
            else_branch = ie () => (good) { good = Identity (x) }>
        y = Transpose <perm=[1,0]> (w)
        never = Less (rank, nought)
        }""",
        zero=i64([0]),
        nought=i64(0),
        two=i64(2),
        all=i64([-1]),
        none=f32([]),
    )

    def run(a, b):
        x = uniform(rng, 2, 3)
        v = (x[None] if b else x.ravel()) if a else abs(x)
        total = np.tile(v.ravel() if b else [v.max()], 2)
        return [np.array(a), np.array(b), x], [i64(v.ndim), x.T, total]

    runs = [run(a, b) for a in (True, False) for b in (True, False)]
    yield Case("nested_branch_ranks", model, runs)


@cases
def loop_swaps_and_passes(rng):
    model = parse(
        21,
        """g (int64 trips, float[N] a, float[M] b, float[N] c)
            => (float[?] a2, float[?] b2, float[N] c2, float[N] d2, float[N] e2, float[?,N] seen) {
        a2, b2, c2, d2, e2, seen = Loop (trips, "", a, b, c, c, c) <body = body
                (int64 i, bool go, p, q, kept, replaced, twin)
                    => (stop, q, doubled, kept, a, sum, sum) {
            stop = Not (go)
            doubled = Add (p, p)
            sum = Add (twin, replaced)
        }>
        }""",
    )

    def run(trips, n, m):
        a, b, c = uniform(rng, n), uniform(rng, m), uniform(rng, n)
        p, q, replaced, twin, seen = a, b, c, c, []
        for _ in range(trips):
            p, q, replaced, twin = q, 2 * p, a, twin + replaced
            seen.append(twin)
        return [i64(trips), a, b, c], [p, q, c, replaced, twin, f32(seen).reshape(len(seen), n)]

    runs = [run(3, 2, 5), run(0, 3, 1), run(4, 40, 0), run(-2, 1, 1), run(1, 2, 2)]
    yield Case("loop_swaps_and_passes", model, runs)


@cases
def loop_exits_on_data(rng):
    model = parse(
        16,
        """g (float[N] x, float limit)
            => (float[N] y, int64 count, float[?,N] history, int64[?] odd) {
        y, count, history, odd = Loop ("", yes, x, zero) <body = body
                (int64 i, bool go, float[N] v, int64 n) => (again, grown, next, v, parity) {
            grown = Add (v, v)
            top = ReduceMax <keepdims=0> (grown)
            again = Less (top, limit)
            next = Add (n, two)
            parity = Mod (i, two)
        }>
        }""",
        yes=YES,
        zero=i64(0),
        two=i64(2),
    )

    def run(size, limit):
        history = [abs(uniform(rng, size)) * f32(2.0**-100)]
        while (2 * history[-1]).max() < limit:
            history.append(2 * history[-1])
        count = len(history)
        outputs = [2 * history[-1], i64(2 * count), f32(history), np.arange(count) % 2]
        return [history[0], f32(limit)], outputs

    yield Case("loop_exits_on_data", model, [run(3, 0), run(50, 1e6), run(2, 1)])


@cases
def nested_loops(rng):
    """A while loop on a counter holds a loop whose trips and slices depend on that counter."""
    model = parse(
        19,
        """g (float[N] x) => (float total, float[?] tops) {
        size = Size (x)
        any = Less (zero, size)
        unused, total, tops = Loop ("", any, one, nothing) <body = outer
                (int64 i, bool go, int64 n, float sum) => (again, next, inner_sum, top) {
            end = Unsqueeze (n, axis)
            head = Slice (x, axis, end)
            top = ReduceMax <keepdims=0> (head)
            inner_sum = Loop (n, go, sum) <body = inner (int64 j, bool more, float s) => (more, t) {
                item = Gather (head, j)
                scaled = Mul (item, top)
                t = Add (s, scaled)
            }>
            next = Add (n, one)
            again = Less (n, size)
        }>
        }""",
        zero=i64(0),
        one=i64(1),
        axis=i64([0]),
        nothing=f32(0),
    )

    def run(size):
        x = uniform(rng, size)
        tops = np.maximum.accumulate(x)
        return [x], [f32((x.astype(float).cumsum() * tops).sum()), tops]

    yield Case("nested_loops", model, [run(5), run(0), run(1)])


@cases
def recurrence(rng):
    w = uniform(rng, 8, 8)
    model = parse(
        21,
        """g (int64 trips, float[B,8] x) => (float[?,8] last, float[?,?,8] all) {
        last, all = Loop (trips, yes, start) <body = body (int64 i, bool go, s)
            => (go, next, next) {
            weights = Transpose (w)
            product = MatMul (s, weights)
            shifted = Add (product, x)
            next = Tanh (shifted)
        }>
        }""",
        w=w,
        yes=YES,
        start=np.zeros((1, 8), np.float32),
    )

    def run(trips, batch):
        x, states = uniform(rng, batch, 8), [np.zeros((1, 8))]
        for _ in range(trips):
            states.append(np.tanh(states[-1] @ w.T + x))
        return [i64(trips), x], [f32(states[-1]), f32(states[1:])]

    yield Case("recurrence", model, [run(4, 3), run(5, 1)])


@cases
def loop_from_a_scalar(rng):
    """The first trip changes the rank of what it carries."""
    model = parse(
        21,
        """g (float[T,3] x) => (float[3] total, float[T,3] sums, int64[T] counts) {
        shape = Shape (x)
        trips = Gather (shape, first)
        total, sums, counts = Loop (trips, "", zero) <body = body
                (int64 i, bool go, sum) => (go, next, next, count) {
            row = Gather (x, i)
            next = Add (sum, row)
            count = Size (sum)
        }>
        }""",
        first=i64(0),
        zero=f32(0),
    )

    def run(trips):
        x = uniform(rng, trips, 3)
        return [x], [x.sum(0), x.cumsum(0), i64([1] + [3] * (trips - 1))]

    yield Case("loop_from_a_scalar", model, [run(4), run(1)])


@cases
def scans(rng):
    model = parse(
        21,
        """g (float[2,T,3] x, float[T] gains, float[2,3] s0, int64[T] picks)
            => (float[2,3] last, float[2,3,T] sums, float[T,2,3] shares, float[2,T] picked) {
        last, sums = Scan (s0, x, gains) <num_scan_inputs=2, scan_input_axes=[-2, 0],
                scan_input_directions=[0, 1], scan_output_axes=[2], scan_output_directions=[1],
                body = body (s, v, gain) => (next, next) {
            scaled = Mul (v, gain)
            next = Add (s, scaled)
        }>
        shares, picked = Scan (x, picks) <num_scan_inputs=2, scan_input_axes=[1, 0],
                scan_output_axes=[0, -1], body = stateless (v, pick) => (share, column) {
            size = Exp (v)
            total = ReduceSum (size)
            share = Div (size, total)
            column = Gather <axis=1> (v, pick)
        }>
        }""",
    )

    def run(steps):
        x, gains, s0 = uniform(rng, 2, steps, 3), uniform(rng, steps), uniform(rng, 2, 3)
        picks = rng.integers(-3, 3, steps)
        rows = x.transpose(1, 0, 2)
        sums = s0 + (rows * gains[::-1, None, None]).cumsum(0)
        shares = np.exp(rows) / np.exp(rows).sum((1, 2), keepdims=True)
        last = sums[-1] if steps else s0
        outputs = [last, sums[::-1].transpose(1, 2, 0), shares, x[:, range(steps), picks]]
        return [x, gains, s0, picks], outputs

    yield Case("scans", model, [run(4), run(0), run(1)])


@cases
def scan_with_batches(rng):
    model = parse(
        8,
        """g (int64[B] lengths, float[B,2] s0, float[B,T,2] x)
            => (float[B,2] last, float[B,T,2] y) {
        last, y = Scan (lengths, s0, x) <num_scan_inputs=1, directions=[1],
                body = body (float[2] s, float[2] v) => (float[2] next, float[2] seen) {
            next = Add (s, v)
            seen = Identity (next)
        }>
        }""",
    )

    def run(steps, lengths):
        s0, x = uniform(rng, len(lengths), 2), uniform(rng, len(lengths), steps, 2)
        last, y = s0.copy(), np.zeros_like(x)
        for entry, length in enumerate(lengths):
            y[entry, :length] = s0[entry] + x[entry, :length][::-1].cumsum(0)
            last[entry] += x[entry, :length].sum(0)
        return [i64(lengths), s0, x], [last, y]

    yield Case("scan_with_batches", model, [run(3, [3, 1, 0]), run(5, [2])])


@cases
def carried_optional(rng):
    model = parse(
        18,
        """g (int64 trips, optional(float[N]) given, float[M] x)
            => (optional(float[?]) last, bool had) {
        had = OptionalHasElement (given)
        last = Loop (trips, "", given) <body = body (int64 i, bool go, held) => (go, next) {
            has = OptionalHasElement (held)
            odd = Mod (i, two)
            even = Equal (odd, zero)
            next = If (even) <
                then_branch = t () => (some) {
                    v = If (has) <
                        then_branch = tt () => (a) { a = OptionalGetElement (held) },
                        else_branch = te () => (b) { b = Neg (x) }>
                    some = Optional (v)
                },
                else_branch = e () => (none) { none = Optional <type: type_proto = float[?]> () }>
        }>
        }""",
        zero=i64(0),
        two=i64(2),
    )
    given, x = uniform(rng, 2), uniform(rng, 3)
    runs = [
        ([i64(0), None, x], [None, NO]),
        ([i64(1), given, x], [given, YES]),
        ([i64(1), None, x], [-x, NO]),
        ([i64(2), given, x], [None, YES]),
        ([i64(3), given, x], [-x, YES]),
    ]
    yield Case("carried_optional", model, runs)


@cases
def local_functions(rng):
    model = onnx.parser.parse_model("""
        <ir_version: 10, opset_import: ["": 18, "local": 1, "never.used": 7]>
        g (float[N,3] x, bool c) => (float[N,3] y, float[N,3] z, float[N,3] w, float[N,3] soft) {
            z = local.Gate (y, c)
            y = local.Gate <slope=0.5> (x, c, top)
            top = Constant <value_float=0.25> ()
            w = local.Leak:steep (x)
            soft = local.Old (x)
        }
        <domain: "local", opset_import: ["": 18, "local": 1]>
        Gate <slope: float = 0.125> (x, c, high) => (y) {
            leaked = If (c) <
                then_branch = t () => (a) { a = local.Leak <rate: float = @slope> (x) },
                else_branch = e () => (b) { b = local.Leak (x) }>
            y = Clip (leaked, "", high)
        }
        <domain: "local", opset_import: ["": 18]>
        Leak <rate> (x) => (y) { y = LeakyRelu <alpha: float = @rate> (x) }
        <domain: "local", overload: "steep", opset_import: ["": 18]>
        Leak (x) => (y) { y = LeakyRelu <alpha=3.0> (x) }
        <domain: "local", opset_import: ["": 11]>
        Old (x) => (y) { y = Softmax <axis=0> (x) }
    """)

    def leak(x, rate):
        return np.where(x < 0, x * f32(rate), x)

    def run(rows, chosen):
        x = uniform(rng, rows, 3)
        y = np.minimum(leak(x, 0.5 if chosen else 0.01), f32(0.25))
        z = leak(y, 0.125 if chosen else 0.01)
        return [x, np.array(chosen)], [y, z, leak(x, 3), np.exp(x) / np.exp(x).sum()]

    yield Case("local_functions", model, [run(2, True), run(3, False)])
