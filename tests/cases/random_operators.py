"""Random operators. Each graph compares statistics of its draws with those of the distribution."""

import numpy as np

from .formulas import formula_case
from .harness import cases

DRAWS = 200_000
# At least eight standard errors of each statistic below.
MARGIN = np.float32(0.02)


def has_mean(name, expected):
    return {
        f"{name}_expected = Constant<value_float={float(expected)}>()": None,
        f"{name}_mean = ReduceMean<keepdims=0>({name})": None,
        f"{name}_error = Sub({name}_mean, {name}_expected)": None,
        f"{name}_distance = Abs({name}_error)": None,
        f"{name}_is_close = Less({name}_distance, margin)": lambda *feed: True,
    }


@cases
def random_draws(rng):
    nodes = {
        "u = RandomUniformLike<low=-1.0, high=2.0>(p)": None,
        "v = RandomUniformLike<low=-1.0, high=2.0>(p)": None,
        "uu = Mul(u, u)": None,
        "uv = Mul(u, v)": None,
        f"g = RandomNormal<mean=0.5, scale=0.5, seed=3.0, shape=[{DRAWS}]>()": None,
        "gg = Mul(g, g)": None,
        "coins = Bernoulli(p)": None,
        "kept, mask = Dropout(p, ratio, training)": None,
        "keeps = Cast<to=1>(mask)": None,
        f"classes = Multinomial<sample_size={DRAWS}>(logits)": None,
        "choices = Cast<to=1>(classes)": None,
    }
    means = {"u": 0.5, "uu": 1, "uv": 0.25, "g": 0.5, "gg": 0.5, "coins": 0.3}
    for name, mean in (means | {"kept": 0.3, "keeps": 0.75, "choices": 1.6}).items():
        nodes |= has_mean(name, mean)
    yield formula_case(
        "random_draws",
        22,
        "float[n] p",
        nodes,
        [[np.full(DRAWS, 0.3, np.float32)]],
        margin=MARGIN,
        ratio=np.float32(0.25),
        training=True,
        logits=np.log(np.float32([[1, 2, 7]])),
    )
