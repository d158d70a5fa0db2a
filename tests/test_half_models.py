"""Models whose tensors are float16: what is rounded, and which kernels their layers reach."""

import numpy as np
import pytest

from tests.cases import decoding_loops, harness
from tests.cases.formulas import softmax

HALF = np.float16


@pytest.fixture(scope="module")
def block(tmp_path_factory):
    rng = np.random.default_rng(0)
    x, wq, wk, wv, wo = (harness.uniform(rng, n, 64, dtype=HALF) / 2 for n in (40, 64, 64, 64, 64))
    graph = """block (float16[1, n, 64] x) => (float16[1, n, 64] y) {
        q = MatMul(x, wq)
        k = MatMul(x, wk)
        v = MatMul(x, wv)
        keys = Transpose<perm = [0, 2, 1]>(k)
        products = MatMul(q, keys)
        scores = Mul(products, scale)
        weights = Softmax(scores)
        mixed = MatMul(weights, v)
        projected = MatMul(mixed, wo)
        y = Add(projected, x)
    }"""
    model = harness.parse(21, graph, wq=wq, wk=wk, wv=wv, wo=wo, scale=HALF(0.125))
    q, k, v = (x.astype(float) @ w for w in (wq, wk, wv))
    y = softmax(q @ k.T / 8, 1) @ v @ wo + x
    case = harness.Case("block", model, [([x[None]], [y[None].astype(HALF)])])
    return harness.write(case, tmp_path_factory.mktemp("half"))


@pytest.mark.parametrize(
    ("source", "kernel"), [("block.cpp", "cpu::attention("), ("block.cu", "attend<onnxc::Float16>")]
)
def test_attention_is_one_kernel(onnxc, block, tmp_path, source, kernel):
    onnxc("compile", block / "model.onnx", "-o", tmp_path / source)
    assert kernel in (tmp_path / source).read_text()


def test_layers_are_rounded_once(onnxc, block):
    assert onnxc.verify(block, "--rel-l2", 1e-4).passed == 1


def test_layers_keep_the_accuracy_of_their_type(onnxc, target, block):
    """A GPU stores each layer's result in float16."""
    assert onnxc.verify(block, "--rel-l2", 2**-11, "--target", target).passed == 1


def test_a_cache_stays_in_its_type(onnxc, target, tmp_path):
    decoder = decoding_loops.Decoder(spelled_out=True, dtype=HALF)
    case = decoder.case("decoder", np.random.default_rng(0), (1, 0, 70), (3, 130, 3))
    folder = harness.write(case, tmp_path)
    assert onnxc.verify(folder, "--rel-l2", 2**-9, "--target", target).passed == 1
    onnxc("compile", folder / "model.onnx", "-o", tmp_path / "decoder.cu")
    assert "attend<onnxc::Float16>" in (tmp_path / "decoder.cu").read_text()


def test_other_roundings_stay(onnxc, target, tmp_path):
    graph = """chain (float16[n] a, float16[n] b, float[1, 40] x) => (float16[n] c, float[] y) {
        sum = Add(a, b)
        c = Sub(sum, a)
        product = MatMul(x, identity)
        rounded = Cast<to = 10>(product)
        y = Cast<to = 1>(rounded)
    }"""
    model = harness.parse(21, graph, identity=np.eye(40, dtype=np.float32))
    a, b = np.full(37, 2048, HALF), np.linspace(0, 9, 37).astype(HALF)
    x = np.linspace(1, 2, 40, dtype=np.float32)[None]
    run = [a, b, x], [a + b - a, x.astype(HALF).astype(np.float32)]
    folder = harness.write(harness.Case("chain", model, [run]), tmp_path)
    assert onnxc.verify(folder, "--rtol", 0, "--atol", 0, "--target", target).passed == 1
