"""Loops that end on data while they collect outputs or grow tensors. A GPU runs them in stages."""

import numpy as np

from tests.cases.formulas import softmax
from tests.cases.harness import Case, cases, parse, uniform
from tests.cases.steered_branches import SHIFT, WIDTH, shifted, whole_numbers

YES = np.array(True)


@cases
def outputs_of_products(rng):
    """The first condition is data too, and a scan output is the trip's number."""
    model = parse(
        21,
        f"""g (int64 most, float[N,{WIDTH}] x, float limit)
            => (float[N,{WIDTH}] y, float[?,N,{WIDTH}] all, int64[?] numbers) {{
        first = ReduceMax <keepdims=0> (x)
        start = Less (first, limit)
        y, all, numbers = Loop (most, start, x) <body = body (int64 i, bool go, v)
                => (again, next, moved, number) {{
            moved = MatMul (v, shift)
            step = Abs (one)
            next = Add (moved, step)
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
            number = Identity (i)
        }}>
        }}""",
        shift=SHIFT,
        one=np.float32(1),
    )

    def run(most, rows, limit):
        v = x = whole_numbers(rng, rows, WIDTH)
        seen = []
        while len(seen) < most and v.max() < limit:
            seen.append(shifted(v))
            v = seen[-1] + 1
        outputs = [v, np.float32(seen).reshape(-1, rows, WIDTH), np.arange(len(seen))]
        return [np.int64(most), x, np.float32(limit)], outputs

    runs = [run(99, 2, 12), run(99, 2, 50), run(99, 2, 0), run(0, 2, 50), run(20, 2, 50)]
    yield Case("outputs_of_products", model, runs)


@cases
def outputs_of_several_stages(rng):
    """A stage holds 16 MB, which is three of these trips."""
    model = parse(
        21,
        """g (float[N] x, int64[1] size, float limit) => (float[?] sums) {
        ones = Expand (one, size)
        y, all = Loop ("", yes, x) <body = body (int64 i, bool go, v) => (again, next, wide) {
            next = Add (v, one)
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
            wide = Mul (highest, ones)
        }>
        sums = ReduceMin <keepdims=0> (all, last)
        }""",
        yes=YES,
        one=np.float32(1),
        last=np.int64([1]),
    )

    def run(trips):
        x = np.zeros(70, np.float32)
        return [x, np.int64([1_200_000]), np.float32(trips)], [np.float32(range(1, trips + 1))]

    yield Case("outputs_of_several_stages", model, [run(8), run(3), run(1)])


@cases
def greedy_decoding(rng):
    """A product chooses each token, which joins the prompt, until the token 0."""
    model = parse(
        21,
        """g (int64 most, int64[1,P] prompt) => (int64[1,?] tokens) {
        tokens = Loop (most, yes, prompt) <body = body (int64 i, bool go, int64[1,?] known)
                => (again, longer) {
            last = Gather <axis=1> (known, back)
            state = Gather (table, last)
            squashed = Tanh (state)
            logits = MatMul (squashed, shift)
            token = ArgMax <axis=1> (logits)
            longer = Concat <axis=1> (known, token)
            again = Greater (token, zero)
        }>
        }""",
        yes=YES,
        back=np.int64(-1),
        zero=np.int64(0),
        table=np.eye(WIDTH, dtype=np.float32),
        shift=SHIFT,
    )

    def run(most, *prompt):
        tokens = [*prompt, *range(prompt[-1] + 1, WIDTH), 0][: len(prompt) + most]
        return [np.int64(most), np.int64([prompt])], [np.int64([tokens])]

    runs = [run(999, 5, 1), run(999, 5, 1), run(999, 7, WIDTH - 1), run(64, 3), run(0, 4, 4)]
    yield Case("greedy_decoding", model, runs)


@cases
def growing_cache(rng):
    """Each trip attends to all earlier ones, in a cache that grows on its middle axis."""
    for name, width in ("growing_cache", 4), ("growing_cache_and_product", WIDTH):
        turn = np.roll(np.eye(width, dtype=np.float32), 1, axis=1)
        model = parse(
            21,
            f"""g (float[2,1,{width}] x, float[2,P,{width}] past, float[100] clock, float limit)
                => (float[2,1,{width}] y, float[2,?,{width}] cache, float[?] totals) {{
            y, cache, late, totals = Loop ("", yes, x, past, clock) <body = body
                    (int64 i, bool go, q, keys, time) => (again, next, longer, later, total) {{
                total = ReduceSum <keepdims=0> (keys)
                key = MatMul (q, turn)
                longer = Concat <axis=1> (keys, key)
                products = Mul (longer, q)
                scores = ReduceMean (products, last)
                weights = Softmax <axis=1> (scores)
                weighted = Mul (weights, longer)
                mixed = ReduceSum (weighted, middle)
                sum = Sub (x, mixed)
                next = Tanh (sum)
                later = Add (time, one)
                now = ReduceMax <keepdims=0> (later)
                again = Less (now, limit)
            }}>
            }}""",
            yes=YES,
            turn=turn,
            one=np.float32(1),
            last=np.int64([2]),
            middle=np.int64([1]),
        )

        def run(length, trips, width=width):
            x, past = abs(uniform(rng, 2, 1, width)), abs(uniform(rng, 2, length, width))
            q, keys, totals = x.astype(float), past.astype(float), []
            for _ in range(trips):
                totals.append(keys.sum())
                keys = np.concatenate([keys, shifted(q)], 1)
                weights = softmax((keys * q).mean(2, keepdims=True), 1)
                q = np.tanh(x - (weights * keys).sum(1, keepdims=True))
            inputs = [x, past, np.zeros(100, np.float32), np.float32(trips)]
            return inputs, [np.float32(result) for result in (q, keys, totals)]

        yield Case(name, model, [run(0, 3), run(5, 70), run(5, 1), run(2, 64)])


@cases
def counted_appends(rng):
    model = parse(
        21,
        """g (int64 trips, float[N] x, seq(float[?]) start) => (seq(float[?]) all, int64 length) {
        y, all = Loop (trips, "", x, start) <body = body (int64 i, bool go, v, list)
                => (go, next, longer) {
            step = Cast <to=1> (i)
            next = Add (v, step)
            longer = SequenceInsert (list, next)
        }>
        length = SequenceLength (all)
        }""",
    )

    def run(trips, size):
        x, start = whole_numbers(rng, size), [uniform(rng, 2)]
        added = [x + trip * (trip + 1) // 2 for trip in range(trips)]
        return [np.int64(trips), x, start], [start + added, np.int64(1 + len(added))]

    yield Case("counted_appends", model, [run(600, 3), run(0, 3), run(-1, 1), run(2, 0)])


@cases
def search_through_slices(rng):
    """Each trip multiplies two slices that its number picks, and may be the last that has them."""
    model = parse(
        21,
        f"""g (float[T,3,{WIDTH}] xs, float[T,{WIDTH},5] ws, float[3,5] start, float limit)
            => (float[3,5] y) {{
        y = Loop ("", yes, start) <body = body (int64 i, bool go, sum) => (again, next) {{
            x = Gather (xs, i)
            w = Gather (ws, i)
            product = MatMul (x, w)
            next = Add (sum, product)
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
        }}>
        }}""",
        yes=YES,
    )

    def run(length, trips):
        xs, ws = whole_numbers(rng, length, 3, WIDTH), whole_numbers(rng, length, WIDTH, 5)
        y = (xs @ ws)[:trips].sum(0)
        return [xs, ws, np.zeros((3, 5), np.float32), y.max()], [y]

    yield Case("search_through_slices", model, [run(20, 20), run(20, 3), run(1, 1)])


@cases
def search_through_a_sequence(rng):
    """Each trip reads the element with its number, and may be the last that has one."""
    for name, step in ("sums", "Identity (x)"), ("products", "MatMul (x, shift)"):
        model = parse(
            21,
            f"""g (seq(float[3,{WIDTH}]) xs, float[3,{WIDTH}] start, float limit)
                => (float[3,{WIDTH}] y) {{
            y = Loop ("", yes, start) <body = body (int64 i, bool go, sum) => (again, next) {{
                x = SequenceAt (xs, i)
                term = {step}
                next = Add (sum, term)
                highest = ReduceMax <keepdims=0> (next)
                again = Less (highest, limit)
            }}>
            }}""",
            yes=YES,
            shift=SHIFT,
        )

        def run(length, trips, moves=name == "products"):
            xs = whole_numbers(rng, length, 3, WIDTH) + 1
            y = xs[:trips].sum(0)
            return [list(xs), np.zeros_like(y), y.max()], [shifted(y) if moves else y]

        yield Case(f"{name}_of_elements", model, [run(200, 200), run(20, 3), run(1, 1)])


@cases
def random_numbers_on_each_trip(rng):
    """Each element counts its heads, and some would have none if the trips drew alike."""
    model = parse(
        21,
        f"""g (float[2,{WIDTH}] start, float limit) => (bool is_mixed) {{
        heads = Loop ("", yes, start) <body = body (int64 i, bool go, sum) => (again, next) {{
            moved = MatMul (sum, identity)
            draws = RandomUniformLike (sum)
            coins = Round (draws)
            next = Add (moved, coins)
            highest = ReduceMax <keepdims=0> (next)
            again = Less (highest, limit)
        }}>
        fewest = ReduceMin <keepdims=0> (heads)
        is_mixed = Greater (fewest, fifty)
        }}""",
        yes=YES,
        identity=np.eye(WIDTH, dtype=np.float32),
        fifty=np.float32(50),
    )
    run = [np.zeros((2, WIDTH), np.float32), np.float32(200)], [YES]
    yield Case("random_numbers_on_each_trip", model, [run] * 3)
