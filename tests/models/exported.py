"""Networks exported by torch.onnx, with open dimensions."""

import tempfile
import warnings
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import onnx

from tests.models.inputs import normal, tokens
from tests.models.reference import ModelWithRuns, Registry, with_reference

BATCH = {0: "batch"}
BATCH_AND_LENGTH = {0: "batch", 1: "length"}
BATCH_AND_AREA = {0: "batch", 2: "height", 3: "width"}


@dataclass
class Network:
    build: Callable[[Any], Any]  # takes the module `networks`, which is slow to import
    open_axes: dict[int, str]
    # The last one is traced, so it has no open dimension of size 1.
    input_sets: Callable[[], list[list[np.ndarray]]]


def images(*sizes: tuple[int, int, int]) -> Callable[[], list[list[np.ndarray]]]:
    return lambda: [[normal(batch, 3, height, width)] for batch, height, width in sizes]


def texts(length: int, input_count: int) -> Callable[[], list[list[np.ndarray]]]:
    return lambda: [tokens(1, length)[:input_count], tokens(3, 11)[:input_count]]


def classifier(name: str, batch: int = 1) -> Network:
    sizes = images((batch, 224, 224), (2, 224, 224))
    return Network(lambda networks: networks.from_torchvision(name), BATCH, sizes)


def bert(layers: int, hidden: int, heads: int, length: int) -> Network:
    return Network(
        lambda networks: networks.bert(layers, hidden, heads), BATCH_AND_LENGTH, texts(length, 3)
    )


def vision(
    name: str, axes: dict[int, str], other_size: tuple[int, int], **settings: Any
) -> Network:
    sizes = images((1, *other_size), (2, 64, 64))
    return Network(lambda networks: networks.from_timm(name, **settings), axes, sizes)


def language(kind: str, **settings: Any) -> Network:
    names = ["input_ids", "attention_mask"]
    settings |= {"vocab_size": 2000, "hidden_size": 64, "num_hidden_layers": 2}
    return Network(
        lambda networks: networks.from_transformers(kind, names, num_attention_heads=4, **settings),
        BATCH_AND_LENGTH,
        texts(20, len(names)),
    )


def to_onnx(
    module: Any,
    example: Sequence[np.ndarray],
    open_axes: dict[str, dict[int, str]],
    outputs: list[str],
    opset: int,
    dynamo: bool,
) -> onnx.ModelProto:
    """`open_axes` names the inputs. A module with several takes them as *inputs."""
    import torch

    shapes = tuple(open_axes.values())
    if dynamo:
        settings = {"dynamic_shapes": (shapes,) if len(shapes) > 1 else shapes}
    else:
        settings = {"dynamic_axes": open_axes}
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        path = Path(folder, "model.onnx")
        torch.onnx.export(
            module,
            tuple(map(torch.from_numpy, example)),
            path,
            input_names=list(open_axes),
            output_names=outputs,
            opset_version=opset,
            dynamo=dynamo,
            verbose=False,
            **settings,
        )
        return onnx.load(path)


def export(network: Network, opset: int, dynamo: bool) -> ModelWithRuns:
    from tests.models import networks

    module = network.build(networks)
    input_sets = network.input_sets()
    open_axes = dict.fromkeys(getattr(module, "input_names", ["image"]), network.open_axes)
    model = to_onnx(module, input_sets[-1], open_axes, ["output"], opset, dynamo)
    return with_reference(model, input_sets)


def quantized(name: str) -> ModelWithRuns:
    """In QDQ form, calibrated on its own inputs."""
    from onnxruntime import quantization

    model, runs = MODELS[name]()
    feeds = iter({"image": image} for [image], _ in runs)

    class Calibration(quantization.CalibrationDataReader):
        def get_next(self) -> dict[str, np.ndarray] | None:
            return next(feeds, None)

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantization.quantize_static(
            model,
            path,
            Calibration(),
            activation_type=quantization.QuantType.QUInt8,
            per_channel=True,
        )
        return with_reference(onnx.load(path), [inputs for inputs, _ in runs])


def dynamically_quantized(name: str) -> ModelWithRuns:
    from onnxruntime import quantization

    model, runs = MODELS[name]()
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "model.onnx")
        quantization.quantize_dynamic(model, path, per_channel=True)
        return with_reference(onnx.load(path), [inputs for inputs, _ in runs])


BERT_TINY = bert(layers=2, hidden=128, heads=2, length=16)

WORKLOADS = {
    "resnet50": classifier("resnet50"),
    "resnet50_b32": classifier("resnet50", batch=32),
    "mobilenet_v2": classifier("mobilenet_v2"),
    "bert_tiny": BERT_TINY,
    "minilm": bert(layers=6, hidden=384, heads=12, length=128),
}

# Most are shortened, but keep every kind of layer.
ARCHITECTURES = {
    "convnext": vision("convnext_atto", BATCH_AND_AREA, (96, 128), depths=(1, 1, 2, 1)),
    "efficientnet": vision("efficientnet_b0", BATCH_AND_AREA, (75, 97)),
    "vit": vision("vit_tiny_patch16_224", BATCH, (64, 64), depth=2, img_size=64),
    "gpt2": language("gpt2", bos_token_id=0, eos_token_id=0),
    "llama": language("llama", num_key_value_heads=2, intermediate_size=160),
}

MODELS: Registry = {
    **{f"{name}_quantized": partial(quantized, name) for name in ("resnet50", "mobilenet_v2")},
    "minilm_quantized": partial(dynamically_quantized, "minilm"),
    **{name: partial(export, net, 21, dynamo=False) for name, net in WORKLOADS.items()},
    **{
        f"{name}_script": partial(export, net, 17, dynamo=False)
        for name, net in ARCHITECTURES.items()
    },
    **{
        f"{name}_dynamo": partial(export, net, 21, dynamo=True)
        for name, net in ARCHITECTURES.items()
    },
    **{f"bert_opset{n}": partial(export, BERT_TINY, n, dynamo=True) for n in (18, 21, 23)},
}
