"""Expected outputs from onnxruntime."""

from collections.abc import Callable, Iterable, Sequence
from typing import Any

import onnx
import onnxruntime

from tests.cases.harness import Run

ModelWithRuns = tuple[onnx.ModelProto, Sequence[Run]]
Registry = dict[str, Callable[[], ModelWithRuns]]

onnxruntime.disable_telemetry_events()


def evaluator(
    model: onnx.ModelProto, level: Any = onnxruntime.GraphOptimizationLevel.ORT_ENABLE_ALL
) -> Callable[[Sequence[Any]], list[Any]]:
    """Takes the inputs in the graph's order."""
    options = onnxruntime.SessionOptions()
    options.graph_optimization_level = level
    options.intra_op_num_threads = 1
    options.log_severity_level = 3
    # Without VNNI, its fastest int8 products saturate.
    options.add_session_config_entry("session.x64quantprecision", "1")
    session = onnxruntime.InferenceSession(
        model.SerializeToString(), options, providers=["CPUExecutionProvider"]
    )
    names = [port.name for port in session.get_inputs()]
    return lambda inputs: session.run(None, dict(zip(names, inputs, strict=True)))


def with_reference(model: onnx.ModelProto, input_sets: Iterable[Sequence[Any]]) -> ModelWithRuns:
    evaluate = evaluator(model)
    return model, [(inputs, evaluate(inputs)) for inputs in input_sets]
