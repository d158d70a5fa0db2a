"""Model files as exporters save them, and as accidents leave them."""

import numpy as np
import onnx
import pytest
from onnx import TensorProto, helper, numpy_helper

from tests.cases.harness import Case, parse, write

WEIGHTS = np.arange(6, dtype=np.float32).reshape(2, 3)


def weighted():
    return parse(18, "g (float[N,1,3] x) => (float[N,2,3] y) { y = Add (x, w) }", w=WEIGHTS)


def move_weights_out(model, location, **entries):
    tensor = model.graph.initializer[0]
    tensor.ClearField("raw_data")
    tensor.data_location = TensorProto.EXTERNAL
    for key, value in {"location": location, **entries}.items():
        tensor.external_data.add(key=key, value=str(value))
    return model


@pytest.fixture
def refusal(onnxc, tmp_path):
    """The message for a model, or the bytes of one, that must not compile."""

    def refuse(model, *options):
        folder = tmp_path / "model"
        folder.mkdir(exist_ok=True)
        contents = model if isinstance(model, bytes) else model.SerializeToString()
        (folder / "model.onnx").write_bytes(contents)
        result = onnxc("compile", folder / "model.onnx", "-o", folder / "m.cpp", *options, status=1)
        assert not list(folder.glob("m.*"))
        return result.stderr

    return refuse


@pytest.mark.parametrize(
    ("contents", "cause"),
    [
        (b"", "is empty"),
        (b"<!DOCTYPE html><html>", "not an ONNX model"),
        (b"version https://git-lfs.github.com/spec/v1\noid sha256:00\n", "Git LFS pointer"),
        (b"\x14\0\0\0ORTM\0\0\0\0", ".ort format"),
    ],
)
def test_other_files(refusal, contents, cause):
    assert cause in refusal(contents)


def test_truncated_anywhere(refusal):
    contents = weighted().SerializeToString()
    for length in [*range(1, len(contents), 13), len(contents) - 6]:
        assert "truncated" in refusal(contents[:length])


@pytest.mark.parametrize(
    ("nodes", "cause"),
    [
        ("a = Add (x, b) b = Neg (a) y = Neg (b)", "cycle"),
        ("y = Neg (x) y = Abs (x)", "'y' is defined twice"),
        ("y = Add (x, nowhere)", "nothing defines its input 'nowhere'"),
        ("z = Neg (x)", "nothing defines the graph output 'y'"),
        ("y = Add (x)", "Add node 'y' (ai.onnx opset 18): it has 1 inputs, expected at least 2"),
        ('y = Add (x, "")', "required input B is missing"),
        ("y = Relu <slope=1.0> (x)", "no attribute 'slope'"),
        ("y = LeakyRelu <alpha=1> (x)", "'alpha' has type int, expected float"),
        ("y = Concat (x, x)", "required attribute 'axis'"),
        (
            "n = Shape (x) y = Add (x, n)",
            "B has type tensor(int64), but input A has type tensor(float)",
        ),
        ("y = Not (x)", "has type tensor(float), expected tensor(bool)"),
        ("y = Softmax <axis=1> (x)", "axis 1 is out of range for rank 1"),
        ("y = Shape (x)", "declared as a tensor of float32, but the graph computes tensor(int64)"),
        (
            """y = If (c) <then_branch = t () => (a) { a = Relu <slope=1.0> (x) },
                           else_branch = e () => (b) { b = Neg (x) }>""",
            "no attribute 'slope'",
        ),
        (
            """y = Loop ("", c, x) <body = b (i, go, v) => (go, w) {
                a = Constant <value_ints=[0]> () w = Unsqueeze (v, a) }>""",
            "has rank 2 after the first trip, but the next gives it rank 3",
        ),
        ("""y = Loop ("", c, x) <body = b (i, go) => (go, x) {}>""", "2 inputs, expected 3"),
    ],
)
def test_bad_graphs(refusal, nodes, cause):
    assert cause in refusal(parse(18, f"g (float[2] x, bool c) => (float[2] y) {{ {nodes} }}"))


def test_every_unsupported_node_is_listed(refusal):
    model = parse(
        17,
        """g (float[2] x, bool c) => (float[2] y) {
        [first] a = com.example.Fused (x)
        y = If (c) <then_branch = t () => (b) { [second] b = Mish (a) },
            else_branch = e () => (a) {}>
        }""",
    )
    model.opset_import.add(domain="com.example", version=3)
    message = refusal(model)
    assert "2 nodes are not supported" in message
    assert "Fused node 'first' (com.example opset 3)" in message
    assert "Mish node 'second' (ai.onnx opset 17)" in message


def test_newer_opset(refusal):
    model = weighted()
    model.opset_import[0].version = onnx.defs.onnx_opset_version() + 1
    assert f"uses opset {model.opset_import[0].version} of ai.onnx" in refusal(model)


@pytest.mark.parametrize(
    ("dims", "cause"),
    [
        ([3, 3], "holds 24 bytes, but its shape of 9 float32 elements needs 36"),
        ([2**40, 2**40], "too many elements"),
        ([-2, -3], "negative dimension"),
        ([6] + [1] * 32, "the limit is 32"),
    ],
)
def test_tensor_disagrees_with_shape(refusal, dims, cause):
    model = weighted()
    model.graph.initializer[0].dims[:] = dims
    assert "tensor 'w'" in (message := refusal(model))
    assert cause in message


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        (["--dim", "batch=1"], "open dimensions are: N"),
        (["--shape", "image=1,1,3"], "the inputs are: x"),
        (["--shape", "x=1,3"], "it has rank 3"),
        (["--shape", "x=1,1,4"], "size 4 on axis 2, but it is 3"),
        (["--shape", "x=1,1,3", "--dim", "N=2"], "size 1 on axis 0, but it is 2"),
    ],
)
def test_bad_sizes_in_options(refusal, options, cause):
    assert cause in refusal(weighted(), *options)


def test_bad_external_data(refusal, tmp_path):
    outside = tmp_path / "outside.bin"
    outside.write_bytes(WEIGHTS.tobytes())
    assert "is missing" in refusal(move_weights_out(weighted(), "w.bin"))
    (tmp_path / "model/w.bin").write_bytes(WEIGHTS.tobytes())
    assert "too short" in refusal(move_weights_out(weighted(), "w.bin", offset=4))
    assert "holds 20 bytes" in refusal(move_weights_out(weighted(), "w.bin", length=20))
    assert "offset '-1'" in refusal(move_weights_out(weighted(), "w.bin", offset=-1))
    (tmp_path / "model/link.bin").symlink_to(outside)
    for location in outside, "../outside.bin", "a/../../outside.bin", "link.bin":
        assert "outside the model's folder" in refusal(move_weights_out(weighted(), location))


def test_models_as_they_are_saved(onnxc, tmp_path):
    x = np.ones((4, 1, 3), np.float32)
    runs = [([x], [x + WEIGHTS])]

    cached = write(Case("cached", weighted(), runs), tmp_path / "cases")
    blobs = tmp_path / "blobs"
    blobs.mkdir()
    (blobs / "1").write_bytes(move_weights_out(weighted(), "w.bin", offset=3).SerializeToString())
    (blobs / "2").write_bytes(b"odd" + WEIGHTS.tobytes())
    (cached / "model.onnx").unlink()
    (cached / "model.onnx").symlink_to("../../blobs/1")
    (cached / "w.bin").symlink_to("../../blobs/2")

    untidy = parse(18, "g (float[?,1,3] x) => (float[9] y) { y = Add (x, t) t = Identity (w) }")
    untidy.graph.input[0].type.tensor_type.shape.dim[0].dim_value = -1
    untidy.graph.value_info.append(helper.make_tensor_value_info("t", TensorProto.INT8, [7]))
    untidy.opset_import.add(domain="ai.onnx.ml", version=99)
    values = numpy_helper.from_array(WEIGHTS[WEIGHTS != 0], "w")
    indices = numpy_helper.from_array(np.argwhere(WEIGHTS))
    untidy.graph.sparse_initializer.append(helper.make_sparse_tensor(values, indices, [2, 3]))
    write(Case("untidy", untidy, runs), tmp_path / "cases")

    verdict = onnxc.verify(cached, tmp_path / "cases/untidy")
    assert (verdict.passed, verdict.failures) == (2, {})
