"""What the CUDA benchmark times: each model in ONNX, and its twin in PyTorch."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import numpy as np
import onnx
from onnx import numpy_helper

from tests.cases.harness import parse
from tests.models import MODELS, exported, synthetic
from tests.models.inputs import normal, tokens
from tests.models.reference import ModelWithRuns, with_reference

# Where PyTorch's gates stand in ONNX's order.
GATES = {"LSTM": [0, 2, 3, 1], "GRU": [1, 0, 2]}


@dataclass
class Twin:
    module: Any
    inputs: Sequence[np.ndarray]
    # Brings the result to the order of the ONNX model's, outside the timing.
    arrange: Callable[[Any], Any] = lambda result: result


@dataclass
class Workload:
    model: Callable[[], ModelWithRuns]  # the first run is timed, and the second is a new shape
    twin: Callable[[], Twin] | None = None
    compiles: bool = True  # torch.compile leaves recurrent layers to cuDNN
    least_tolerance: float = 0


def weights_of(model: onnx.ModelProto) -> dict[str, np.ndarray]:
    return {tensor.name: numpy_helper.to_array(tensor) for tensor in model.graph.initializer}


def network(description: exported.Network, *input_sets: list[np.ndarray]) -> Workload:
    if input_sets:
        usual = description.input_sets
        description = replace(description, input_sets=lambda: [*input_sets, usual()[-1]])

    def twin() -> Twin:
        from tests.models import networks

        return Twin(description.build(networks), description.input_sets()[0])

    return Workload(partial(exported.export, description, 21, dynamo=False), twin)


def recurrent_model(
    kind: str, batch: int, inputs: int, hidden: int, directions: int = 1
) -> ModelWithRuns:
    rows = len(GATES[kind]) * hidden
    attributes = f"hidden_size = {hidden}"
    attributes += ', direction = "bidirectional"' * (directions == 2)
    attributes += ", linear_before_reset = 1" * (kind == "GRU")
    model = parse(
        synthetic.OPSET,
        f"""layer (float[steps,{batch},{inputs}] x)
                => (float[steps,{directions},{batch},{hidden}] y) {{
            y = {kind} <{attributes}> (x, w, r, b)
        }}""",
        w=synthetic.weights(directions, rows, inputs, fan_in=inputs),
        r=synthetic.weights(directions, rows, hidden, fan_in=hidden, seed=2),
        b=synthetic.weights(directions, 2 * rows, fan_in=hidden),
    )
    return with_reference(model, [[normal(steps, batch, inputs)] for steps in (100, 7)])


def recurrent_twin(make_model: Callable[[], ModelWithRuns]) -> Twin:
    import torch

    model, [(inputs, _), *_] = make_model()
    kind = model.graph.node[0].op_type
    w, r, b = (torch.tensor(weights_of(model)[name]) for name in "wrb")
    directions, _, hidden = r.shape
    parts = {"weight_ih": w, "weight_hh": r} | dict(
        zip(["bias_ih", "bias_hh"], b.chunk(2, 1), strict=True)
    )
    layer = getattr(torch.nn, kind)(w.shape[2], hidden, bidirectional=directions == 2)
    layer.load_state_dict(
        {
            f"{name}_l0{suffix}": torch.cat([torch.split(part[k], hidden)[g] for g in GATES[kind]])
            for name, part in parts.items()
            for k, suffix in enumerate(["", "_reverse"][:directions])
        }
    )
    return Twin(layer, inputs, lambda y: y[0].unflatten(2, (directions, -1)).transpose(1, 2))


def recurrent(make_model: Callable[..., ModelWithRuns], *sizes: Any, **named: int) -> Workload:
    model = partial(make_model, *sizes, **named)
    return Workload(model, partial(recurrent_twin, model), compiles=False)


def loop_twin() -> Twin:
    import torch

    model, [(inputs, _)] = synthetic.loop()
    weights = weights_of(model)

    class Loop(torch.nn.Module):
        def __init__(self) -> None:
            super().__init__()
            self.w = torch.nn.Parameter(torch.tensor(weights["w"]))

        def trip(self, state: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            return torch.tanh(torch.addmm(x, state, self.w))

        def forward(self, state: torch.Tensor, x: torch.Tensor) -> torch.Tensor:
            for _ in range(int(weights["trips"])):
                state = self.trip(state, x)
            return state

    return Twin(Loop(), inputs)


def transformer(kind: str, axes: dict[int, str], **inputs: list[np.ndarray]) -> Workload:
    """At the size that transformers takes by default. Each input is given for two runs."""
    return network(
        exported.Network(
            lambda networks: networks.from_transformers(kind, list(inputs)),
            axes,
            lambda: [list(run) for run in zip(*inputs.values(), strict=True)],
        )
    )


NETWORKS = exported.WORKLOADS

SUITES = {
    "workloads": {
        "loop": Workload(synthetic.loop, loop_twin),
        "lstm_small": recurrent(synthetic.MODELS["lstm_small"]),
        "lstm_large": recurrent(synthetic.MODELS["lstm_large"]),
        **{
            name: network(NETWORKS[name])
            for name in ["bert_tiny", "minilm", "mobilenet_v2", "resnet50", "resnet50_b32"]
        },
    },
    "sizes": {
        "bilstm_b8_h300": recurrent(recurrent_model, "LSTM", 8, 100, 300, directions=2),
        "lstm_b128_h256": recurrent(recurrent_model, "LSTM", 128, 128, 256),
        "lstm_b4_h1000": recurrent(recurrent_model, "LSTM", 4, 256, 1000),
        "gru_b3_h77": recurrent(recurrent_model, "GRU", 3, 40, 77),
        "minilm_8x77": network(NETWORKS["minilm"], tokens(8, 77)),
        "minilm_16x512": network(NETWORKS["minilm"], tokens(16, 512)),
        "mobilenet_v2_b16": network(NETWORKS["mobilenet_v2"], [normal(16, 3, 224, 224)]),
        "resnet50_b5": network(NETWORKS["resnet50"], [normal(5, 3, 224, 224)]),
        "googlenet": network(exported.classifier("googlenet")),
    },
    "architectures": {
        "vit_base_b8": transformer(
            "vit", exported.BATCH, pixel_values=[normal(n, 3, 224, 224) for n in (8, 2)]
        ),
        "gpt2_1x512": transformer(
            "gpt2",
            exported.BATCH_AND_LENGTH,
            input_ids=[tokens(1, 512)[0], tokens(3, 11)[0]],
            attention_mask=[tokens(1, 512)[1], tokens(3, 11)[1]],
        ),
        "convnext_tiny_b8": network(exported.classifier("convnext_tiny", batch=8)),
        "efficientnet_b0_b8": network(exported.classifier("efficientnet_b0", batch=8)),
        "unet_256x256": network(
            exported.Network(
                lambda networks: networks.unet(channels=32, levels=5),
                exported.BATCH_AND_AREA,
                exported.images((1, 256, 256), (2, 64, 48)),
            )
        ),
    },
}
SUITES["published"] = {
    **{name: Workload(MODELS[name]) for name in ["silero_vad", "magika"]},
    "resnet50": SUITES["workloads"]["resnet50"],
    "resnet50_quantized": Workload(MODELS["resnet50_quantized"]),
    "mobilenet_v2": SUITES["workloads"]["mobilenet_v2"],
    "mobilenet_v2_quantized": Workload(MODELS["mobilenet_v2_quantized"]),
    "minilm": SUITES["workloads"]["minilm"],
    # One flipped rounding spreads through it: see tests/test_quantized_models.py.
    "minilm_quantized": Workload(MODELS["minilm_quantized"], least_tolerance=0.05),
}

WORKLOADS = {name: workload for suite in SUITES.values() for name, workload in suite.items()}
