"""scikit-learn pipelines, as skl2onnx converts them."""

from functools import partial

import numpy as np

from tests.models.inputs import normal
from tests.models.reference import ModelWithRuns, Registry, with_reference

FEATURES = 20


def pipeline(kind: str, batch: int = 1, zipmap: bool = False) -> ModelWithRuns:
    import skl2onnx
    from sklearn import base, ensemble, impute, preprocessing
    from sklearn.pipeline import make_pipeline

    x = normal(1000, FEATURES, seed=3)
    score = x[:, 0] * x[:, 1] + np.sin(x[:, 2:]).sum(axis=1)
    trees = getattr(ensemble, kind)(n_estimators=100, random_state=0)
    steps = make_pipeline(impute.SimpleImputer(), preprocessing.StandardScaler(), trees)
    classifies = base.is_classifier(trees)
    steps.fit(x, np.digitize(score, [-1, 1]) if classifies else score)
    model = skl2onnx.to_onnx(steps, x[:1], options={"zipmap": zipmap} if classifies else None)

    with_gaps = normal(37, FEATURES)
    with_gaps[::3, ::4] = np.nan
    return with_reference(model, [[normal(batch, FEATURES)], [with_gaps]])


MODELS: Registry = {
    "random_forest": partial(pipeline, "RandomForestClassifier"),
    "random_forest_b1000": partial(pipeline, "RandomForestClassifier", batch=1000),
    "gradient_boosting": partial(pipeline, "GradientBoostingClassifier", zipmap=True),
    "gradient_boosting_regressor": partial(pipeline, "GradientBoostingRegressor"),
}
