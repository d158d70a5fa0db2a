"""ai.onnx.ml as skl2onnx emits it, against onnxruntime."""

import subprocess

import numpy as np
import skl2onnx
from skl2onnx.common.data_types import DictionaryType, FloatTensorType, StringTensorType
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    feature_extraction,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
from sklearn.feature_extraction import text
from sklearn.pipeline import make_pipeline

from tests.cases.harness import Case, write
from tests.models.reference import with_reference

RNG = np.random.default_rng(0)
X = RNG.normal(size=(200, 5)).astype(np.float32)
SCORE = X[:, 0] * X[:, 1] + X[:, 2]
BINARY = np.where(SCORE > 0, 7, 3)
NAMED = np.array(["low", "mid", "high", "top"])[np.digitize(SCORE, [-1, 0, 1])]
TREES = {"n_estimators": 9, "random_state": 0}

MODELS = {
    "forest_binary": (ensemble.RandomForestClassifier(**TREES), BINARY),
    "forest_regressor": (ensemble.ExtraTreesRegressor(**TREES), np.c_[SCORE, X[:, 3]]),
    "boosting_binary": (ensemble.GradientBoostingClassifier(**TREES), BINARY),
    "boosting_named": (ensemble.GradientBoostingClassifier(**TREES), NAMED),
    "tree": (tree.DecisionTreeClassifier(random_state=0), NAMED),
    "logistic_binary": (linear_model.LogisticRegression(), BINARY),
    "logistic_scaled": (
        make_pipeline(
            preprocessing.RobustScaler(),
            preprocessing.Normalizer(),
            linear_model.LogisticRegression(),
        ),
        NAMED,
    ),
    "ridge": (linear_model.Ridge(), np.c_[SCORE, X[:, 3]]),
    "linear_svc": (svm.LinearSVC(), NAMED),
    "svc_binary": (svm.SVC(kernel="poly", coef0=0.5), BINARY),
    "svc_named": (svm.SVC(kernel="linear"), NAMED),
    "svc_probabilities": (svm.SVC(probability=True, random_state=0), NAMED),
    "svc_binary_probabilities": (svm.SVC(probability=True, random_state=0), BINARY),
    "svr": (svm.SVR(kernel="sigmoid", gamma=0.05), SCORE),
    "one_class": (svm.OneClassSVM(), None),
    "ada_boost": (ensemble.AdaBoostClassifier(n_estimators=3, random_state=0), NAMED),
    "isolation": (ensemble.IsolationForest(n_estimators=2, random_state=0), None),
    "calibrated": (calibration.CalibratedClassifierCV(naive_bayes.GaussianNB(), cv=2), NAMED),
    "neighbours": (neighbors.KNeighborsClassifier(), BINARY),
    "perceptron": (
        neural_network.MLPClassifier((8,), solver="lbfgs", tol=0.1, random_state=0),
        NAMED,
    ),
    "clusters": (make_pipeline(decomposition.PCA(3), cluster.KMeans(4, random_state=0)), None),
    "mixture": (mixture.GaussianMixture(2, random_state=0), None),
    "columns": (
        make_pipeline(
            compose.make_column_transformer(
                (preprocessing.KBinsDiscretizer(3, encode="onehot-dense", strategy="uniform"), [0]),
                (preprocessing.PolynomialFeatures(), [1, 2]),
                (make_pipeline(preprocessing.Binarizer(), preprocessing.OneHotEncoder()), [3]),
            ),
            linear_model.SGDRegressor(random_state=0),
        ),
        SCORE,
    ),
}


def test_converted_estimators(onnxc, tmp_path):
    inputs = [[RNG.normal(size=(rows, 5)).astype(np.float32)] for rows in (43, 1)]
    folders = []
    for name, (estimator, y) in MODELS.items():
        model = skl2onnx.to_onnx(estimator.fit(X, y), X[:1], target_opset={"": 21, "ai.onnx.ml": 3})
        folders.append(write(Case(name, *with_reference(model, inputs)), tmp_path))
    verdict = onnxc.verify(*folders, "--atol", 1e-4)
    assert (verdict.passed, verdict.failures) == (len(MODELS), {})


def test_converter_options_and_text(onnxc, tmp_path):
    texts = np.array(["The first text.", "Été, the 2nd text!", "", "a b the first"], object)
    words = np.array([["a", "bb"], ["é", "a longer word"]], object)
    lines, pairs = StringTensorType([None]), StringTensorType([None, 2])
    locale = {"locale": "C.UTF-8"}
    models = {
        "paths": (
            tree.DecisionTreeClassifier(),
            X,
            NAMED,
            {"decision_path": True, "zipmap": False},
            None,
        ),
        "columns": (linear_model.LogisticRegression(), X, NAMED, {"zipmap": "columns"}, None),
        "doubles": (naive_bayes.GaussianNB(), X.astype(float), NAMED, {"zipmap": False}, None),
        "distances": (neighbors.KNeighborsRegressor(), X, SCORE, {"optim": "cdist"}, None),
        "counts": (text.CountVectorizer(), texts, None, locale | {"separators": [" ", ","]}, lines),
        "tfidf": (text.TfidfVectorizer(ngram_range=(1, 2)), texts, None, locale, lines),
        "letters": (text.TfidfVectorizer(analyzer="char"), texts, None, locale, lines),
        "hashes": (
            feature_extraction.FeatureHasher(8, input_type="string"),
            words,
            None,
            {},
            pairs,
        ),
    }
    for name, (estimator, x, y, options, kind) in models.items():
        types = kind and [("X", kind)]
        model = skl2onnx.to_onnx(estimator.fit(x, y), x[:1], initial_types=types, options=options)
        write(Case(name, *with_reference(model, [[x[:9]], [x[:1]]])), tmp_path)
    verdict = onnxc.verify(tmp_path, "--atol", 1e-4)
    assert (verdict.passed, verdict.failures) == (len(models), {})


MAP_CALLER = """#include <cstdio>
#include "model.h"
int main() {
  const onnxc::String keys[] = {{"size", 4}, {"new", 3}};
  const float values[] = {3, 8};
  model::Outputs out;
  const model::Inputs inputs = {.row_keys = {keys, {2}}, .row_values = {values, {2}}};
  if (!model::Model().run(inputs, out).ok()) return 1;
  std::printf("%f", out.variable[0]);
}"""


def test_dictionaries_of_features(onnxc, tmp_path):
    rows = [{"age": 1.0, "size": 2.0}, {"size": 3.0, "new": 8.0}, {"weight": 0.5}]
    pipeline = make_pipeline(feature_extraction.DictVectorizer(), linear_model.Ridge())
    pipeline.fit(rows[::2], [1, 5])
    kind = DictionaryType(StringTensorType([1]), FloatTensorType([1]))
    model = skl2onnx.to_onnx(pipeline, initial_types=[("row", kind)])
    folder = write(Case("rows", *with_reference(model, [[row] for row in rows])), tmp_path)
    assert onnxc.verify(folder).passed == 1

    [expected] = pipeline.predict(rows[1:2])
    row = folder / "test_data_set_1/input_0.pb"
    onnxc("run", folder / "model.onnx", "--input", f"row={row}", "-o", tmp_path)
    np.testing.assert_allclose(np.load(tmp_path / "output_0.npy"), [[expected]], rtol=1e-5)
    no_map = f"row={folder}/test_data_set_1/output_0.pb"
    assert "map" in onnxc("run", folder / "model.onnx", "--input", no_map, status=1).stderr

    onnxc("compile", folder / "model.onnx", "-o", tmp_path / "libmodel.a")
    (tmp_path / "main.cpp").write_text(MAP_CALLER)
    build = ["c++", "-std=c++20", "-I", onnxc.prefix / "include", "main.cpp", "libmodel.a"]
    subprocess.run(build, cwd=tmp_path, check=True)
    np.testing.assert_allclose(float(subprocess.check_output(tmp_path / "a.out")), expected, 1e-5)
