"""The parts of ai.onnx.ml that scikit-learn's converters do not reach."""

import operator
from functools import partial

import numpy as np
from onnx import helper, numpy_helper

from tests.cases.builder import Builder
from tests.cases.harness import Case, cases, parse

ML = "ai.onnx.ml"
MODES = ["BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"]
COMPARISONS = [operator.le, operator.lt, operator.ge, operator.gt, operator.eq, operator.ne]
# Samples often equal a threshold, and 0.1 differs between float32 and float64.
THRESHOLDS = [-np.inf, -1.0, 0.0, 0.1, 0.5, 2.0, np.inf]
FEATURES, TARGETS = 4, 3


def finish(g, name, opset):
    case = g.case(name)
    case.model.opset_import.append(helper.make_opsetid(ML, opset))
    return case


def tensor(values, dtype=np.float64):
    return numpy_helper.from_array(np.array(values, dtype))


class Forest:
    """Random trees in TreeEnsemble's terms: a link is (is_leaf, index)."""

    def __init__(self, rng, trees, mode_count, targets=TARGETS):
        self.rng, self.mode_count, self.targets = rng, mode_count, targets
        self.tests, self.leaves = [], []
        self.roots = [self.grow(0) for _ in range(trees)]

    def grow(self, depth):
        rng = self.rng
        if depth > 0 and rng.random() < depth / 6:
            self.leaves.append((int(rng.integers(self.targets)), rng.integers(-8, 9) / 8))
            return True, len(self.leaves) - 1
        links = self.grow(depth + 1), self.grow(depth + 1)
        mode, feature, nan = (int(rng.integers(end)) for end in (self.mode_count, FEATURES, 2))
        self.tests.append((mode, feature, nan, list(rng.choice(THRESHOLDS, 4)), *links))
        return False, len(self.tests) - 1

    def vote(self, link, sample):
        while not link[0]:
            mode, feature, nan, values, if_true, if_false = self.tests[link[1]]
            x = sample[feature]
            holds = x in values if mode == len(MODES) else COMPARISONS[mode](x, values[0])
            link = if_true if holds or (nan and np.isnan(x)) else if_false
        return self.leaves[link[1]]

    def scores(self, x, aggregate):
        result = np.zeros((len(x), self.targets))
        for row, sample in zip(result, x, strict=True):
            votes = [self.vote(root, sample) for root in self.roots]
            for target in {target for target, _ in votes}:
                row[target] = aggregate([weight for voted, weight in votes if voted == target])
        return result

    def attributes(self, dtype):
        modes, features, nans, values, if_true, if_false = zip(*self.tests, strict=True)
        members = [[*sets, np.nan] for mode, sets in zip(modes, values, strict=True) if mode == 6]
        return {
            "n_targets": self.targets,
            "tree_roots": [index for _, index in self.roots],
            "nodes_modes": tensor(modes, np.uint8),
            "nodes_featureids": features,
            "nodes_missing_value_tracks_true": nans,
            "nodes_splits": tensor([sets[0] for sets in values], dtype),
            "membership_values": tensor(np.ravel(members), dtype),
            "nodes_trueleafs": [int(link[0]) for link in if_true],
            "nodes_truenodeids": [link[1] for link in if_true],
            "nodes_falseleafs": [int(link[0]) for link in if_false],
            "nodes_falsenodeids": [link[1] for link in if_false],
            "leaf_targetids": [target for target, _ in self.leaves],
            "leaf_weights": tensor([weight for _, weight in self.leaves], dtype),
        }

    def numbered_attributes(self, kind):
        nodes, votes = [], []

        def number(link):
            return 2 * link[1] + link[0]

        def add(tree, link):
            if link[0]:
                nodes.append((tree, number(link), "LEAF", 0, 0, 0, 0, 0.0))
                votes.append((tree, number(link), *self.leaves[link[1]]))
                return
            mode, feature, nan, values, *links = self.tests[link[1]]
            nodes.append(
                (tree, number(link), MODES[mode], feature, nan, *map(number, links), values[0])
            )
            for child in links:
                add(tree, child)

        for tree, root in enumerate(self.roots):
            add(tree, root)
        *columns, values = zip(*nodes, strict=True)
        names = ["treeids", "nodeids", "modes", "featureids", "missing_value_tracks_true"]
        names = [f"nodes_{name}" for name in [*names, "truenodeids", "falsenodeids"]]
        names += [f"{kind}_{name}" for name in ("treeids", "nodeids", "ids", "weights")]
        attributes = dict(zip(names, [*columns, *zip(*votes, strict=True)], strict=True))
        return attributes | {"nodes_values_as_tensor": tensor(values)}


def samples(g, dtype):
    values = [*THRESHOLDS, np.nan, 0.3]
    return g.input(*(g.rng.choice(values, (rows, FEATURES)) for rows in (275, 1, 0)), dtype=dtype)


def softmax(scores, used=True):
    sizes = np.exp(scores) * used
    return sizes / sizes.sum(1, keepdims=True).clip(1e-30)


@cases
def tree_ensembles(rng):
    g = Builder(rng, 21, runs=3)
    x = samples(g, np.float64)
    aggregates = [lambda votes: sum(votes) / 11, sum, min, max]
    transforms = [
        lambda s: s,
        softmax,
        lambda s: 1 / (1 + np.exp(-s)),
        lambda s: softmax(s, s != 0),
    ]
    for k, (aggregate, transform) in enumerate(zip(aggregates, transforms, strict=True)):
        forest = Forest(rng, 11, len(MODES) + 1)
        g.check(
            "TreeEnsemble",
            [x],
            lambda x, f=forest, a=aggregate, t=transform: t(f.scores(x, a)),
            domain=ML,
            aggregate_function=k,
            post_transform=k,
            **forest.attributes(np.float64),
        )
    for targets in 1, 6:
        forest = Forest(rng, 140, len(MODES) + 1, targets)
        scores = partial(forest.scores, aggregate=sum)
        g.check("TreeEnsemble", [x], scores, domain=ML, **forest.attributes(np.float64))
    yield finish(g, "tree_ensembles", 5)


@cases
def numbered_trees(rng):
    g = Builder(rng, 21, runs=3)
    x = samples(g, np.float32)
    forest, base = Forest(rng, 5, len(MODES)), [0.5, -0.25, 0.0]
    g.check(
        "TreeEnsembleRegressor",
        [x],
        lambda x: forest.scores(x, max) + base,
        domain=ML,
        n_targets=TARGETS,
        aggregate_function="MAX",
        base_values=base,
        **forest.numbered_attributes("target"),
    )
    labels = np.array(["x", "y", "z"], object)
    g.check(
        "TreeEnsembleClassifier",
        [x],
        lambda x: (labels[forest.scores(x, sum).argmax(1)], softmax(forest.scores(x, sum))),
        domain=ML,
        classlabels_strings=labels,
        post_transform="SOFTMAX",
        **forest.numbered_attributes("class"),
    )
    yield finish(g, "numbered_trees", 3)


@cases
def features(rng):
    g = Builder(rng, 21)
    x = g.input([[1, np.nan, -2], [0, 0, 0]], [[np.nan, 0.5, 4]], dtype=np.float32)
    counts = g.random((2, 1), 3, dtype=np.int64)
    words = g.random((5, 0), dtype=object)

    def check(op_type, inputs, reference, **attributes):
        return g.check(op_type, inputs, reference, domain=ML, **attributes)

    def mapper(table, default, dtype):
        return np.vectorize(lambda key: table.get(str(key), default), [dtype])

    filled = check(
        "Imputer",
        [x],
        lambda x: np.where(np.isnan(x), [7, 8, 9], x),
        imputed_value_floats=[7.0, 8.0, 9.0],
        replaced_value_float=np.nan,
    )
    check(
        "Imputer",
        [counts],
        lambda n: np.where(n == 2, -1, n),
        imputed_value_int64s=[-1],
        replaced_value_int64=2,
    )
    check("Binarizer", [counts], lambda n: (n > 1.5).astype(np.int64), threshold=1.5)
    check(
        "Scaler",
        [counts],
        lambda n: np.float32((n - [1, 2, 3]) / 2),
        offset=[1.0, 2, 3],
        scale=[0.5],
    )
    for name, order in ("MAX", np.inf), ("L1", 1), ("L2", 2):
        check(
            "Normalizer",
            [filled],
            lambda x, order=order: x / np.linalg.norm(x, order, 1, keepdims=True).clip(1e-30),
            norm=name,
        )
    check(
        "FeatureVectorizer",
        [counts, counts],
        lambda a, b: np.float32(np.hstack([a[:, :2], b, 0 * b[:, :1]])),
        inputdimensions=[2, 4],
    )
    check("ArrayFeatureExtractor", [x, [[2, 0]]], lambda x, picks: x[:, picks[0]])
    check(
        "OneHotEncoder",
        [counts],
        lambda n: np.float32(n[..., None] == [4, 0, 2]),
        cats_int64s=[4, 0, 2],
    )
    categories = {"cats_strings": ["é", "a"], "cats_int64s": [3, 1]}
    check("CategoryMapper", [words], mapper({"é": 3, "a": 1}, -1, np.int64), **categories)
    check(
        "CategoryMapper",
        [counts],
        mapper({"3": "é", "1": "a"}, "?", object),
        default_string="?",
        **categories,
    )
    check(
        "LabelEncoder",
        [x],
        mapper({"nan": 1, "0.5": 4, "-2.0": 3}, 9, np.int16),
        keys_floats=[np.nan, 0.5, -2.0, 0.5],
        values_tensor=tensor([1, 2, 3, 4], np.int16),
        default_tensor=tensor([9], np.int16),
    )
    yield finish(g, "features", 4)


def map_case(name, key, value, nodes, maps):
    """Each node of ai.onnx.ml comes with its output's type and a formula for its one row."""
    ports = f"(float[1] first, map({key}, {value}) x) => (float[1] same)"
    body = " ".join(node.replace("= ", f"= {ML}.", 1) for node in nodes)
    model = parse(21, f"{name} {ports} {{ same = Identity(first) {body} }}")
    model.opset_import.append(helper.make_opsetid(ML, 1))
    model.graph.output.extend(helper.make_empty_tensor_value_info(n.split()[0]) for n in nodes)
    first = np.ones(1, np.float32)
    runs = [
        ([first, x], [first, *(np.array([row(x)], dtype) for dtype, row in nodes.values())])
        for x in maps
    ]
    return Case(name, model, runs)


@cases
def maps(rng):
    def lookup(keys, missing, convert=lambda value: value):
        return lambda x: [convert(x[key]) if key in x else missing for key in keys]

    def in_order(convert):
        return lambda x: [convert(x[key]) for key in sorted(x)]

    named = [{"b": 2, "unknown": 5, "é": -7}, {}, {"": 1}]
    for value, dtype in ("float", np.float32), ("double", np.float64), ("int64", np.int64):
        node = 'y = DictVectorizer<string_vocabulary = ["é", "a", "b", ""]>(x)'
        nodes = {node: (dtype, lookup(["é", "a", "b", ""], 0))}
        yield map_case(f"dict_of_{value}", "string", value, nodes, named)

    sparse = 'map_form = "SPARSE", max_map = 6'
    nodes = {
        "y = DictVectorizer<int64_vocabulary = [9, 1, 4]>(x)": (np.float32, lookup([9, 1, 4], 0)),
        "dense = CastMap(x)": (np.float32, in_order(float)),
        'text = CastMap<cast_to = "TO_STRING">(x)': (object, in_order(str)),
        f'whole = CastMap<cast_to = "TO_INT64", {sparse}>(x)': (np.int64, lookup(range(6), 0, int)),
    }
    yield map_case("numbered_floats", "int64", "float", nodes, [{9: 1.5, 0: -2.75, 4: 0.25}, {}])
    nodes = {
        "y = DictVectorizer<int64_vocabulary = [9, 1, 4]>(x)": (object, lookup([9, 1, 4], "")),
        'dense = CastMap<cast_to = "TO_INT64">(x)': (np.int64, in_order(int)),
        f"floats = CastMap<{sparse}>(x)": (np.float32, lookup(range(6), 0, float)),
        f'text = CastMap<cast_to = "TO_STRING", {sparse}>(x)': (object, lookup(range(6), "0.f")),
    }
    yield map_case("numbered_strings", "int64", "string", nodes, [{9: "12", 5: "-3", 1: "0"}, {}])
