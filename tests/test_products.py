"""Matrix products and convolutions: what is refused, which kernels run, and bfloat16."""

import re

import numpy as np
import onnx
import pytest

from tests.cases import attention, convolutions, harness, products


@pytest.mark.parametrize(
    ("opset", "inputs", "node", "message"),
    [
        (21, "float[2, 3] a, float[4, 5] b", "MatMul(a, b)", "inner dimension"),
        (21, "float[2, 2, 3] a, float[3, 5] b", "Gemm(a, b)", "rank 3"),
        (6, "float[2, 2] a, float[2] c", "Gemm(a, a, c)", "C has shape [2]"),
        (21, "float[2, 3] a", 'Einsum<equation = "ij,jk">(a)', "2 terms for 1 inputs"),
        (21, "float[2, 3] a", 'Einsum<equation = "ijk">(a)', "rank 2"),
        (21, "float[2, 3] a", 'Einsum<equation = "i.">(a)', "letters"),
        (21, "float[2, 3] a", 'Einsum<equation = "ij->k">(a)', "label 'k'"),
        (21, "float[1, 3, 5] x, float[4, 2, 1] w", "Conv(x, w)", "input channels"),
        (21, "float[1, 4, 5] x, float[3, 2, 1] w", "Conv<group = 2>(x, w)", "3 filters"),
        (21, "float[1, 2, 5] x, float[4, 2, 1] w", "Conv<group = 0>(x, w)", "group is 0"),
        (21, "float[1, 2, 5] x, float[4, 2, 1] w, float[3] b", "Conv(x, w, b)", "B"),
        (21, "float[1, 1, 1] x", "ConvTranspose<pads = [2, 2]>(x, x)", "output's size"),
        (22, "float[1, 1, 2, 2] x", "DeformConv(x, x, x)", "offset"),
        (21, "uint8[2, 2] a, uint8[3] z", "MatMulInteger(a, a, z)", "a_zero_point"),
    ],
)
def test_a_malformed_node_is_refused(onnxc, tmp_path, opset, inputs, node, message):
    graph = f"g ({inputs}) => (float[] y) {{ y = {node} }}"
    onnx.save(harness.parse(opset, graph), tmp_path / "model.onnx")
    result = onnxc("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.cpp", status=1)
    assert message in result.stderr


def first_case(generator, root):
    return harness.write(next(iter(harness.generate(generator))), root)


def source_of(onnxc, folder, *options):
    onnxc("compile", folder / "model.onnx", "-o", folder / "model.cpp", *options)
    return (folder / "model.cpp").read_text()


@pytest.mark.parametrize(
    ("generator", "kernels"),
    [
        (convolutions.wide_convs, ["winograd_conv_2x2", "winograd_conv_4x4", "winograd_conv_1d"]),
        (
            convolutions.nonfinite_inputs,
            ["winograd_conv_2x2", "winograd_conv_4x4", "winograd_conv_1d", "narrow_groups_conv"],
        ),
        (
            convolutions.wide_integer_convs,
            ["integer_winograd_conv<int8_t>", "integer_winograd_conv<uint8_t>"],
        ),
        (convolutions.bottleneck, ["bottleneck_conv"]),
        (products.dequantized_matmuls, ["integer_conv"]),
    ],
)
def test_the_cases_reach_the_special_kernels(onnxc, tmp_path, generator, kernels):
    source = source_of(onnxc, first_case(generator, tmp_path))
    assert [kernel for kernel in kernels if f"cpu::{kernel}" not in source] == []


@pytest.mark.parametrize(
    ("generator", "text", "count"),
    [
        (products.balanced_matmuls, ".balance =", 2),
        (convolutions.balanced_convs, ".balance =", 3),
        (products.one_hot_matmuls, "cpu::packed_matmul", 0),
        (convolutions.quantized_residual_block, "const int32_t* sums", 1),
    ],
)
def test_the_cases_reach_the_rewrites(onnxc, tmp_path, generator, text, count):
    assert source_of(onnxc, first_case(generator, tmp_path)).count(text) == count


@pytest.mark.parametrize("kind", ["sparse", "whole", "infinite"])
def test_weights_that_pairing_would_harm_are_not_balanced(onnxc, tmp_path, kind):
    w = harness.uniform(np.random.default_rng(0), 128, 128)
    w = {"sparse": np.triu(w), "whole": np.rint(99 * w), "infinite": np.where(w > 0.99, np.inf, w)}
    graph = "g (float[n, 128] x) => (float[] y) { y = MatMul(x, w) }"
    onnx.save(harness.parse(21, graph, w=w[kind]), tmp_path / "model.onnx")
    assert ".balance" not in source_of(onnxc, tmp_path)


def test_bfloat16_is_accurate_to_its_eight_bits(onnxc, tmp_path):
    folder = first_case(convolutions.wide_convs, tmp_path)
    assert "bfloat16_conv" in source_of(onnxc, folder, "--precision", "bf16")
    assert onnxc.verify(folder, "--precision", "bf16", "--rel-l2", 2**-8).passed == 1


def test_repeated_keys_and_values_are_read_once(onnxc, tmp_path):
    source = source_of(onnxc, first_case(attention.repeated_heads, tmp_path))
    assert re.findall(r"\.heads = (\d+)", source) == ["2", "2", "1", "6", "6"]


def test_low_bit_weights_keep_their_size(onnxc, tmp_path):
    source = source_of(onnxc, first_case(products.low_bit_weights, tmp_path))
    found = re.findall(r"\.bits = (\d+), \.block = (\d+)", source)
    assert found == [("4", "16"), ("4", "64"), ("8", "32"), ("8", "256")]
