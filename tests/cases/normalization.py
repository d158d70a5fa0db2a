"""Normalisations and losses."""

import numpy as np

from .formulas import formula_case, precisely, softmax
from .harness import cases, uniform


def standardized(x, axes, epsilon=1e-5):
    return (x - x.mean(axes, keepdims=True)) / np.sqrt(x.var(axes, keepdims=True) + epsilon)


def in_groups(x, groups):
    return standardized(x.reshape(len(x), groups, -1), 2).reshape(x.shape)


def local_response(x, before, after):
    windows = [x[:, max(c - before, 0) : c + after + 1] for c in range(x.shape[1])]
    totals = np.stack([(window**2).sum(1) for window in windows], 1)
    return x / (2 + 0.5 * totals / (before + after + 1)) ** 0.75


@cases
def channel_norms(rng):
    def trained(x, s, b):
        running = 0.75 * b + 0.25 * x.mean((0, 2)), 0.75 * s + 0.25 * x.var((0, 2))
        return standardized(x, (0, 2)) * s[:, None] + b[:, None], *running

    formulas = {
        "batch = BatchNormalization<epsilon=0.5>(x, s, b, b, s)": lambda x, s, b: (
            (x.transpose(0, 2, 1) - b) / np.sqrt(s + 0.5) * s + b
        ).transpose(0, 2, 1),
        "y, mean, var = BatchNormalization<training_mode=1, momentum=0.75>(x, s, b, b, s)": trained,
        "instance = InstanceNormalization(x, s, b)": lambda x, s, b: (
            standardized(x, 2) * s[:, None] + b[:, None]
        ),
        "group = GroupNormalization<num_groups=2>(x, s, b)": lambda x, s, b: (
            in_groups(x, 2) * s[:, None] + b[:, None]
        ),
        "mvn = MeanVarianceNormalization<axes=[0, -1]>(x)": lambda x, s, b: standardized(
            x, (0, 2), 0
        ),
        "lrn = LRN<size=4, alpha=0.5, bias=2.0>(x)": lambda x, s, b: local_response(x, 1, 2),
        "l1 = LpNormalization<axis=1, p=1>(x)": lambda x, s, b: x / abs(x).sum(1, keepdims=True),
    }
    nodes = {node: precisely(formula) for node, formula in formulas.items()}
    feeds = [
        [uniform(rng, n, 6, w), uniform(rng, 6) + 2, uniform(rng, 6)] for n, w in [(2, 37), (1, 4)]
    ]
    yield formula_case(
        "channel_norms", 21, "float[n, 6, w] x, float[6] s, float[6] b", nodes, feeds
    )

    nodes = {
        "y = GroupNormalization<num_groups=2>(x, s, s)": precisely(
            lambda x, s: (in_groups(x, 2) + 1) * s.repeat(3)
        )
    }
    feeds = [[uniform(rng, 3, 6), uniform(rng, 2)]]
    yield formula_case("group_norm_opset_18", 18, "float[n, 6] x, float[2] s", nodes, feeds)

    nodes = {
        "y = BatchNormalization<spatial=0>(x, s, s, s, s)": precisely(
            lambda x, s: (x - s) / np.sqrt(s + 1e-5) * s + s
        )
    }
    feeds = [[uniform(rng, 2, 3, 4), uniform(rng, 3, 4) + 2]]
    yield formula_case("batch_norm_not_spatial", 7, "float[n, 3, 4] x, float[3, 4] s", nodes, feeds)


@cases
def layer_norms(rng):
    def with_statistics(x, s):
        wide = x.astype(np.float64)
        y = standardized(wide, (1, 2)) * s + s
        inverse = (wide.var((1, 2), keepdims=True) + 1e-5) ** -0.5
        return y.astype(x.dtype), np.float32(wide.mean((1, 2), keepdims=True)), np.float32(inverse)

    nodes = {
        "y, mean, inverse = LayerNormalization<axis=1>(x, s, s)": with_statistics,
        "row = LayerNormalization(x, s)": precisely(lambda x, s: standardized(x, 2) * s),
        "rms = RMSNormalization(x, s)": precisely(
            lambda x, s: x / np.sqrt((x * x).mean(2, keepdims=True) + 1e-5) * s
        ),
    }
    # The offset defeats a variance found as E[x^2] - E[x]^2, and squares overflow float16.
    for name, dtype, scale, offset in ("float", np.float32, 1, 8), ("float16", np.float16, 500, 0):
        feeds = [
            [scale * uniform(rng, n, 3, d, dtype=dtype) + offset, uniform(rng, d, dtype=dtype)]
            for n, d in [(2, 70), (5, 9), (0, 4)]
        ]
        yield formula_case(
            f"layer_norms_{name}", 23, f"{name}[n, 3, d] x, {name}[d] s", nodes, feeds
        )


@cases
def losses(rng):
    def weighted(x, t, w):
        weights = np.where(t == -100, 0, w[t.clip(0)])
        return -np.take_along_axis(x, t.clip(0)[:, None], 1)[:, 0] * weights, weights

    def cross_entropy(x, t, w):
        log_probabilities = np.log(softmax(x, 1))
        each, weights = weighted(log_probabilities, t, w)
        return each.sum() / weights.sum(), log_probabilities

    nodes = {
        "mean, logs = SoftmaxCrossEntropyLoss<ignore_index=-100>(x, t, w)": precisely(
            cross_entropy
        ),
        'each = NegativeLogLikelihoodLoss<ignore_index=-100, reduction="none">(x, t, w)': precisely(
            lambda *feed: weighted(*feed)[0]
        ),
    }
    feeds = [
        [uniform(rng, n, 4, 3), rng.choice([-100, 0, 1, 2, 3], (n, 3)), uniform(rng, 4) + 2]
        for n in (2, 11)
    ]
    yield formula_case("losses", 13, "float[n, 4, 3] x, int64[n, 3] t, float[4] w", nodes, feeds)
