"""What ./dev bench can time."""

from functools import partial

import numpy as np
from onnx import numpy_helper

from tests import models
from tests.benchmarks import operators
from tests.models import exported, synthetic
from tests.models.inputs import normal
from tests.models.reference import ModelWithRuns, Registry

LENGTHS = [1000, 10_000, 100_000]


def scaled_rows(make_model, length: int) -> ModelWithRuns:
    """Checked against numpy: onnxruntime takes minutes at the greatest length."""
    model = make_model()
    [scale] = [numpy_helper.to_array(t) for t in model.graph.initializer if t.name == "scale"]
    x = normal(length, 64)
    return model, [([x], [np.maximum(x * scale, 0)])]


SCALING: Registry = {
    f"{name}_n{length}": partial(scaled_rows, make_model, length)
    for name, make_model in [
        ("sequence_map", synthetic.sequence_map_model),
        ("appending_loop", synthetic.appending_loop_model),
    ]
    for length in LENGTHS
}

# Random weights magnify bfloat16's rounding until no runtime's result can be checked.
TRAINED_RESNET = exported.Network(
    lambda networks: networks.trained("resnet50.a1_in1k"),
    exported.BATCH,
    exported.images((1, 224, 224), (2, 224, 224)),
)

MODELS = models.MODELS | operators.MODELS | SCALING
MODELS["resnet50_trained"] = partial(exported.export, TRAINED_RESNET, 21, dynamo=False)

SUITES = {
    "workloads": [
        *("sequence_map_1k", "sequence_map", "loop", "mlp", "gathernd", "silero_vad", "lstm_small"),
        *("lstm_large", "bert_tiny", "minilm", "magika", "mobilenet_v2", "resnet50"),
    ],
    "models": [
        *("all_minilm", "all_minilm_quantized", "resnet50_quantized", "piper"),
        *("random_forest", "random_forest_b1000", "gradient_boosting_regressor"),
        *(f"{name}_dynamo" for name in exported.ARCHITECTURES),
    ],
    "dense": ["minilm", "resnet50_trained"],
    "operators": list(operators.MODELS),
    "scaling": list(SCALING),
}


def copies_for_equal_memory(name: str) -> int:
    """As many as make each length of a scaling model go through the same amount of memory."""
    return 2 * max(LENGTHS) // int(name.rsplit("_n", 1)[1])


def tolerance_for(name: str, precision: str) -> float:
    """The relative L2 error beyond which a result is wrong, and is not timed."""
    return 1e-4 if precision == "fp32" and "quantized" not in name else 0.1
