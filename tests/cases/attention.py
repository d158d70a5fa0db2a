"""Attention and RotaryEmbedding."""

import numpy as np

from .formulas import formula_case, precisely, softmax
from .harness import Case, cases, parse, uniform


def scores_of(q, k):
    return q @ k.repeat(q.shape[1] // k.shape[1], 1).swapaxes(2, 3) / np.sqrt(q.shape[3])


def weigh(scores, v):
    return np.nan_to_num(softmax(scores)) @ v.repeat(scores.shape[1] // v.shape[1], 1)


def by_heads(x, heads):
    return x.reshape(*x.shape[:2], heads, x.shape[2] // heads).swapaxes(1, 2)


def merged(x):
    return x.swapaxes(1, 2).reshape(len(x), x.shape[2], -1)


@cases
def attention_with_cache(rng):
    def decode(q, k, v, past_k, past_v):
        k = np.concatenate([past_k, by_heads(k, 2)], 2)
        v = np.concatenate([past_v, by_heads(v, 2)], 2)
        is_visible = np.tri(q.shape[1], k.shape[2], past_k.shape[2], bool)
        return merged(weigh(np.where(is_visible, scores_of(by_heads(q, 6), k), -np.inf), v)), k, v

    node = """y, keys, values = Attention<q_num_heads=6, kv_num_heads=2, is_causal=1>
        (q, k, v, "", pk, pv)"""
    feeds = [
        [uniform(rng, b, s, width) for width in (48, 16, 10)]
        + [uniform(rng, b, 2, past, width) for width in (8, 5)]
        for b, s, past in [(2, 5, 0), (1, 1, 19), (2, 3, 4)]
    ]
    inputs = (
        "float[b, s, 48] q, float[b, s, 16] k, float[b, s, 10] v, "
        "float[b, 2, p, 8] pk, float[b, 2, p, 5] pv"
    )
    yield formula_case("attention_with_cache", 23, inputs, {node: precisely(decode)}, feeds)


@cases
def repeated_heads(rng):
    """Grouped-query attention as exporters spell it, and two forms that only look like it."""

    def attend(name, k, v, bias):
        return f"""{name}_k = Transpose<perm = [0, 1, 3, 2]>({k})
            {name}_products = MatMul(q, {name}_k)
            {name}_scores = Add({name}_products, {bias})
            {name}_weights = Softmax({name}_scores)
            {name} = MatMul({name}_weights, {v})"""

    def repeat(name, source, axis, times):
        return f"""{name}_axis = Constant<value_ints = [{axis}]>()
            {name}_times = Constant<value_ints = {[times if k == axis else 1 for k in range(5)]}>()
            {name}_shape = Constant<value_ints = [0, 6, -1, 8]>()
            {name}_apart = Unsqueeze({source}, {name}_axis)
            {name}_copies = Expand({name}_apart, {name}_times)
            {name} = Reshape({name}_copies, {name}_shape)"""

    def grouped(x):
        return x.repeat(6 // x.shape[1], 1)

    def tiled(x):
        return np.tile(x, (1, 3, 1, 1))

    def expected(q, k, v, bias):
        return softmax(q @ k.swapaxes(2, 3) + bias) @ v

    graph = f"""g (float[b, 6, s, 8] q, float[b, 2, t, 8] k, float[b, 2, t, 8] v,
            float[b, 1, t, 8] one, float[b, 1, s, t] mask, float[6, s, t] bias)
        => (float[] masked, float[] biased, float[] single, float[] mixed, float[] interleaved) {{
        {repeat("ks", "k", 2, 3)} {repeat("vs", "v", 2, 3)} {repeat("ones", "one", 2, 6)}
        {repeat("tiles", "k", 1, 3)}
        {attend("masked", "ks", "vs", "mask")} {attend("biased", "ks", "ones", "bias")}
        {attend("single", "ones", "ones", "mask")} {attend("mixed", "ks", "tiles", "mask")}
        {attend("interleaved", "tiles", "tiles", "mask")}
    }}"""
    runs = []
    for b, s, t in (2, 5, 7), (1, 1, 40), (1, 20, 3), (2, 0, 3):
        q, k, v, one = (uniform(rng, b, h, n, 8) for h, n in [(6, s), (2, t), (2, t), (1, t)])
        mask, bias = uniform(rng, b, 1, s, t), uniform(rng, 6, s, t)
        operands = [
            (grouped(k), grouped(v), mask),
            (grouped(k), grouped(one), bias),
            (grouped(one), grouped(one), mask),
            (grouped(k), tiled(k), mask),
            (tiled(k), tiled(k), mask),
        ]
        runs.append(([q, k, v, one, mask, bias], [expected(q, *each) for each in operands]))
    yield Case("repeated_heads", parse(18, graph), runs)


@cases
def attention_masks(rng):
    def keeping(allowed):
        return precisely(
            lambda q, k, m, n: weigh(np.where(allowed(m, n), scores_of(q, k), -np.inf), k)
        )

    def capped(q, k, m, n):
        scores = np.where(m, 0.5 * np.tanh(2 * scores_of(q, k)), -np.inf)
        return weigh(scores, k), scores

    nodes = {
        "masked = Attention(q, k, k, m)": keeping(lambda m, n: m),
        "causal = Attention<is_causal=1>(q, k, k, m)": keeping(
            lambda m, n: m & np.tri(*m.shape[1:], dtype=bool)
        ),
        'padded = Attention(q, k, k, "", "", "", n)': keeping(
            lambda m, n: np.arange(m.shape[2]) < n[:, None, None, None]
        ),
        'y, "", "", qk = Attention<softcap=0.5, qk_matmul_output_mode=2>(q, k, k, m)': precisely(
            capped
        ),
    }
    feeds = []
    for s, t, d in (3, 7, 4), (9, 2, 19):
        mask = rng.random((4, s, t)) < 0.6
        mask[1, 2] = False  # a query with no key
        feeds.append([uniform(rng, 2, 4, s, d), uniform(rng, 2, 2, t, d), mask, np.array([1, t])])
    inputs = "float[2, 4, s, d] q, float[2, 2, t, d] k, bool[4, s, t] m, int64[2] n"
    yield formula_case("attention_masks", 24, inputs, nodes, feeds)


@cases
def scaled_operands(rng):
    """Scales on queries and keys may be negative, or all that keeps their product finite."""
    for name, size, factor in (
        ("negative_scales", 1, -0.5),
        ("extreme_scales", 1e20, 1e-20),
        ("scales_with_a_normal_product", 1.5e19, 1.1e-19),
    ):

        def formula(q, k, v, factor=factor):
            return softmax((q * factor) @ (k * abs(factor))) @ v

        nodes = {
            "queries = Mul(q, a)": None,
            "keys = Mul(k, b)": None,
            "scores = MatMul(queries, keys)": None,
            "weights = Softmax(scores)": None,
            "y = MatMul(weights, v)": precisely(formula),
        }
        feeds = [
            [uniform(rng, 2, s, 16) * size, uniform(rng, 2, 16, t) * size, uniform(rng, 2, t, 16)]
            for s, t in [(1, 40), (50, 33)]
        ]
        inputs = "float[2, s, 16] q, float[2, 16, t] k, float[2, t, 16] v"
        scales = {"a": np.float32(factor), "b": np.float32(abs(factor))}
        yield formula_case(name, 21, inputs, nodes, feeds, **scales)


@cases
def rotary_embedding(rng):
    def rotated(first, second):
        def formula(x, cos, sin, positions):
            y = by_heads(x, 2).copy()
            turned = (y[..., first] + 1j * y[..., second]) * (cos + 1j * sin)[positions][:, None]
            y[..., first], y[..., second] = turned.real, turned.imag
            return merged(y)

        return precisely(formula)

    common = "num_heads=2, rotary_embedding_dim=6"
    nodes = {
        f"halves = RotaryEmbedding<{common}>(x, c, s, p)": rotated([0, 1, 2], [3, 4, 5]),
        f"pairs = RotaryEmbedding<{common}, interleaved=1>(x, c, s, p)": rotated(
            [0, 2, 4], [1, 3, 5]
        ),
    }
    feeds = [
        [uniform(rng, b, n, 20), uniform(rng, 9, 3), uniform(rng, 9, 3), rng.integers(0, 9, (b, n))]
        for b, n in [(2, 5), (1, 1)]
    ]
    inputs = "float[b, n, 20] x, float[9, 3] c, float[9, 3] s, int64[b, n] p"
    yield formula_case("rotary_embedding", 23, inputs, nodes, feeds)
