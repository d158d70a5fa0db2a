"""Bad parameters of shape, indexing and pooling operators, found when compiling or when running."""

import numpy as np
import pytest

from tests.cases.harness import Case, parse, write

LOWEST, HIGHEST = -(2**63), 2**63 - 1

# A body that computes y from x[2, 3] and the integers p, their value, and part of the message.
# Each is tried with p as an input and as a constant.
BAD_PARAMETERS = {
    "gather_high": ("y = Gather <axis=1> (x, p)", [0, 3], "index 3 "),
    "gather_low": ("y = Gather (x, p)", [-3], "index -3 "),
    "gather_lowest": ("y = Gather (x, p)", LOWEST, f"index {LOWEST} "),
    "gather_elements": ("y = GatherElements <axis=1> (x, p)", [[0], [2**32]], f"index {2**32} "),
    "gather_nd": ("y = GatherND (x, p)", [[1, 2], [2, 1]], "index 2 "),
    "gather_nd_batched": ("y = GatherND <batch_dims=1> (x, p)", [[2], [-4]], "index -4 "),
    "gather_empty": ("e = Slice (x, zero, zero) y = Gather (e, p)", [0, 0], "axis 0"),
    "scatter_elements": ("y = ScatterElements (x, p, x)", [[0, 0, 0], [1, 1, 2]], "index 2 "),
    "scatter_nd": ('y = ScatterND <reduction="add"> (x, p, x)', [[0], [HIGHEST]], "out of range"),
    "cache_overflow": ("y = TensorScatter <axis=1> (x, x, p)", [0, 1], "index 3 "),
    "scalar_sum": ("s = ReduceSum <keepdims=0> (x) y = CumSum (s, p)", 0, "rank 0"),
    "unpool": (
        "u = Unsqueeze (x, zero) y = MaxUnpool <kernel_shape=[1]> (u, p)",
        [[[0, 1, 2], [3, 4, 6]]],
        "index 6 ",
    ),
    "sequence_length": ("y = ReverseSequence (x, p)", [1, 3, 2], "out of range"),
    "negative_sequence_length": ("y = ReverseSequence (x, p)", [1, -1, 2], "out of range"),
    "reshape_count": ("y = Reshape (x, p)", [4, 2], "cannot reshape 6 elements to 8"),
    "reshape_remainder": ("y = Reshape (x, p)", [4, -1], "do not divide by 4"),
    "reshape_two_unknown": ("y = Reshape (x, p)", [-1, -1], "-1 more than once"),
    "reshape_negative": ("y = Reshape (x, p)", [-2, -3], "is -2"),
    "reshape_wraps": ("y = Reshape (x, p)", [2**32, 2**32, 6], "too many elements"),
    "squeeze_size": ("y = Squeeze (x, p)", [1], "cannot squeeze axis 1 of size 3"),
    "unsqueeze_twice": ("y = Unsqueeze (x, p)", [0, -4], "axis 0 is listed twice"),
    "scan_axis": ("y = CumSum (x, p)", 2, "axis 2 is out of range"),
    "slice_step": ("y = Slice (x, zero, zero, zero, p)", [0], "step on axis 0 is 0"),
    "split_total": ("y, z = Split <axis=1> (x, p)", [1, 1], "is 2, expected 3"),
    "expand": ("y = Expand (x, p)", [2, 4], "do not broadcast"),
    "tile": ("y = Tile (x, p)", [1, -1], "is -1"),
    "pad_huge": ("y = Pad (x, p)", [HIGHEST, 0, HIGHEST, 0], "out of range"),
    "pad_crops_too_much": ("y = Pad (x, p)", [0, -2, 0, -2], "is -1"),
    "pad_nothing_left": ('y = Pad <mode="edge"> (x, p)', [-2, 0, 1, 0], "no element to pad with"),
    "top_k": ("y, i = TopK (x, p)", [4], "k is 4, but the axis has 3"),
    "resize": ('y = Resize (x, "", "", p)', [2, -1], "is -1"),
}

BAD_ATTRIBUTES = {
    "perm": ("y = Transpose <perm=[0, 0]> (x)", "not a permutation"),
    "pad_mode": ('y = Pad <mode="mirror"> (x, zero)', "mode is 'mirror'"),
    "batch_dims": ("y = GatherND <batch_dims=1> (x, zero)", "batch_dims is 1"),
    "pool_rank": ("y = MaxPool <kernel_shape=[1]> (x)", "expected at least 3"),
    "pool_stride": (
        "u = Unsqueeze (x, zero) y = MaxPool <kernel_shape=[1], strides=[0]> (u)",
        "strides holds 0",
    ),
    "pool_kernel": (
        "u = Unsqueeze (x, zero) y = AveragePool <kernel_shape=[2, 2]> (u)",
        "kernel_shape has 2 values, expected 1",
    ),
    "resize_target": ("y = Resize (x)", "one of scales and sizes"),
    "det": ("y = Det (x)", "is 3, expected 2"),
}


def failing_cases():
    x, zero = np.zeros((2, 3), np.float32), np.int64([0])
    for name, (body, p, _) in BAD_PARAMETERS.items():
        p = np.int64(p)
        declared = f"int64{list(p.shape) if p.ndim else ''} p"
        model = parse(24, f"g (float[2,3] x, {declared}) => (float[] y) {{ {body} }}", zero=zero)
        yield Case(f"{name}_given", model, [([x, p], [x])])
        model = parse(24, f"g (float[2,3] x) => (float[] y) {{ {body} }}", zero=zero, p=p)
        yield Case(f"{name}_constant", model, [([x], [x])])
    for name, (body, _) in BAD_ATTRIBUTES.items():
        model = parse(24, f"g (float[2,3] x) => (float[] y) {{ {body} }}", zero=zero)
        yield Case(name, model, [([x], [x])])


@pytest.fixture(scope="module")
def failures(onnxc, target, tmp_path_factory):
    root = tmp_path_factory.mktemp("bad_parameters")
    folders = [write(case, root) for case in failing_cases()]
    return onnxc.verify(*folders, "--target", target).failures


@pytest.mark.parametrize("source", ["given", "constant"])
@pytest.mark.parametrize("name", BAD_PARAMETERS)
def test_bad_parameter_is_reported_with_its_node(failures, name, source):
    reason = failures[f"{name}_{source}"]
    assert BAD_PARAMETERS[name][2] in reason
    assert " node '" in reason


@pytest.mark.parametrize("name", BAD_ATTRIBUTES)
def test_bad_attribute_is_refused(failures, name):
    assert BAD_ATTRIBUTES[name][1] in failures[name]


def test_text_with_two_signs_is_no_number(onnxc, tmp_path):
    model = parse(24, "g (string[1] x) => (float[1] y) { y = Cast <to=1> (x) }")
    folder = write(
        Case("signs", model, [([np.array(["+-5"], object)], [np.float32([-5])])]), tmp_path
    )
    assert "'+-5' is not a number" in onnxc.verify(folder).failures["signs"]
