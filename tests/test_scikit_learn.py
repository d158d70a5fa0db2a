"""ai.onnx.ml as skl2onnx emits it, against onnxruntime."""

import numpy as np
import skl2onnx
from sklearn import (
    calibration,
    cluster,
    compose,
    decomposition,
    ensemble,
    linear_model,
    mixture,
    naive_bayes,
    neighbors,
    neural_network,
    preprocessing,
    svm,
    tree,
)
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
