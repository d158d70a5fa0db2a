"""Which of the CUDA runtime's kernels a model's products become. None of this needs a GPU."""

import re

import numpy as np
import onnx
import pytest

from tests.cases import quantization
from tests.cases.harness import generate, parse

POINTWISE = "c = Conv(x, pointwise)"
DEPTHWISE = "c = Conv<group=32, pads=[1, 1, 1, 1]>(x, depthwise)"
ERF_GELU = "d = Div(c, root) e = Erf(d) f = Add(e, one) g = Mul(c, f) y = Mul(g, half)"


def source_of(onnxc, folder, nodes: str, *options: str) -> str:
    rng = np.random.default_rng(0)
    constants = {"root": np.sqrt(2), "one": 1, "half": 0.5}
    constants |= {"pointwise": rng.random((32, 32, 1, 1)), "depthwise": rng.random((32, 1, 3, 3))}
    model = parse(
        21,
        f"layer (float[n,32,28,28] x) => (float[n,32,28,28] y) {{ {nodes} }}",
        **{name: np.float32(value) for name, value in constants.items()},
    )
    onnx.save(model, folder / "layer.onnx")
    onnxc("compile", folder / "layer.onnx", "-o", folder / "layer.cu", *options)
    return (folder / "layer.cu").read_text()


@pytest.mark.parametrize("precision", ["fp32", "fp16"])
@pytest.mark.parametrize(
    ("activation", "curves"),
    [
        ("y = Gelu(c)", ["kGelu"]),
        (ERF_GELU, ["kGelu"]),
        ("s = Sigmoid(c) y = Mul(c, s)", ["kSilu"]),
        ("y = HardSwish(c)", ["kHardSwish"]),
        (ERF_GELU.replace("root", "half"), []),
        ("s = Sigmoid(c) y = Mul(x, s)", []),
        ("s = HardSigmoid(c) y = Mul(c, s)", []),
    ],
)
def test_a_convolution_applies_only_the_curves_that_it_knows(
    onnxc, tmp_path, activation, curves, precision
):
    nodes = f"{DEPTHWISE} {activation.replace('y =', 'z =')} y = Conv(z, pointwise)"
    source = source_of(onnxc, tmp_path, nodes, "--precision", precision)
    assert re.findall(r"Curve::(\w+)", source) == curves


@pytest.mark.parametrize(
    ("layer", "precision", "call"),
    [
        (POINTWISE, "fp32", "convolve<float>"),  # so it does not link cuBLASLt
        (POINTWISE, "tf32", "project<float>"),
        (POINTWISE, "bf16", "project<onnxc::BFloat16>"),
        (DEPTHWISE, "fp16", "convolve_depthwise<onnxc::Float16>"),
    ],
)
def test_precision_chooses_the_kernel(onnxc, tmp_path, layer, precision, call):
    assert call in source_of(onnxc, tmp_path, f"{layer} y = Neg(c)", "--precision", precision)


def test_a_relu_keeps_a_product_from_the_library_which_would_lose_its_nans(onnxc, tmp_path):
    source = source_of(onnxc, tmp_path, f"{POINTWISE} y = Relu(c)", "--precision", "tf32")
    assert re.findall(r"cuda::(project|convolve)<", source) == ["convolve"]


def test_a_shortcut_runs_beside_the_main_branch(onnxc, tmp_path):
    nodes = f"{DEPTHWISE} d = Conv(c, pointwise) s = Conv(x, pointwise) y = Mul(d, s)"
    calls = re.findall(r"(alongside.*)?cuda::(convolve\w*)<", source_of(onnxc, tmp_path, nodes))
    assert [(bool(is_alongside), kernel) for is_alongside, kernel in calls] == [
        (False, "convolve_depthwise"),
        (True, "convolve"),
        (False, "convolve"),
    ]


def kernels_of(onnxc, folder, cases, name: str) -> list[str]:
    """What execute() queues for the case of that name."""
    [case] = (case for case in generate(cases) if case.name == name)
    onnx.save(case.model, folder / "case.onnx")
    onnxc("compile", folder / "case.onnx", "-o", folder / "case.cu")
    calls = r"cuda::(\w+)\(device,|device\.(launch)"
    return ["".join(call) for call in re.findall(calls, (folder / "case.cu").read_text())]


@pytest.mark.parametrize("name", ["block_uint8", "block_int8"])
def test_no_kernel_comes_between_quantised_layers(onnxc, tmp_path, name):
    layers = ["convolve_bytes", "convolve_bytes_depthwise"]
    # Channels are padded to whole chunks, and the result is transposed.
    assert kernels_of(onnxc, tmp_path, quantization.quantized_blocks, name) == [
        "launch",
        *layers,
        "launch",
        layers[0],
        "launch",
    ]


def test_products_of_the_same_bytes_are_one_if_their_steps_agree(onnxc, tmp_path):
    cases = quantization.dynamically_quantized_siblings
    kernels = kernels_of(onnxc, tmp_path, cases, "dynamic_siblings")
    assert (kernels[0], kernels.count("convolve_bytes")) == ("quantize_dynamically", 2)


@pytest.mark.parametrize(("least", "row_stride"), [("zero", "0"), ("positions", "8")])
def test_queries_share_one_row_of_a_mask_only_if_all_rows_agree(onnxc, tmp_path, least, row_stride):
    model = parse(
        23,
        f"""layer (float[1,2,n,16] q, float[1,2,8,16] k, bool[8] wanted) => (float[1,2,n,16] y) {{
            shape = Shape(q)
            count = Gather(shape, two)
            queries = Range(zero, count, one)
            column = Unsqueeze(queries, last)
            allowed = GreaterOrEqual(column, {least})
            mask = And(allowed, wanted)
            y = Attention(q, k, k, mask)
        }}""",
        zero=0,
        one=1,
        two=2,
        last=[1],
        positions=np.arange(8),
    )
    onnx.save(model, tmp_path / "layer.onnx")
    onnxc("compile", tmp_path / "layer.onnx", "-o", tmp_path / "layer.cu")
    strides = re.findall(r"\.bias = \{\w+, \{.*?, (\w+), 1\}", (tmp_path / "layer.cu").read_text())
    assert strides == [row_stride]
