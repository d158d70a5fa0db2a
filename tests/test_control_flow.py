"""What the cases of control flow cannot show: run-time errors, batching and placement."""

import numpy as np
import onnx

from tests.cases import opsets
from tests.cases.harness import Case, generate, parse, write

ONE = np.ones(1, np.float32)
TWO = np.ones(2, np.float32)

# The graph, its inputs, and what the error must say.
FAILURES = {
    "position": (
        "(seq(float[?]) s, int64 at) => (float[?] y) { y = SequenceAt (s, at) }",
        [[ONE], np.int64(-2)],
        "position -2 is out of range for a sequence of length 1",
    ),
    "lengths": (
        """(seq(float[?]) a, seq(float[?]) b) => (seq(float[?]) y) {
        y = SequenceMap (a, b) <body = body (p, q) => (r) { r = Add (p, q) }> }""",
        [[ONE], [ONE, ONE]],
        "the length of input 1 is 2, expected 1",
    ),
    "ragged": (
        "(seq(float[?]) s) => (float[?,?] y) { y = ConcatFromSequence <axis=0, new_axis=1> (s) }",
        [[ONE, TWO]],
        "sizes 1 and 2 on axis 0",
    ),
    "rank": (
        "(seq(float[]) s) => (float[?,?] y) { y = ConcatFromSequence <axis=0> (s) }",
        [[ONE]],
        "has rank 1, expected 2",
    ),
    "split": (
        "(float[N] x, int64[K] sizes) => (seq(float[?]) y) { y = SplitToSequence (x, sizes) }",
        [TWO, np.int64([1, 2])],
        "split holds 2, expected 0 to 1",
    ),
    "absent": (
        "(optional(float[1]) x) => (float[1] y) { y = OptionalGetElement (x) }",
        [None],
        "the optional has no value",
    ),
    "scan_output": (
        """(int64 trips, float[1] x) => (float[?] y, float[?,?] all) {
        y, all = Loop (trips, "", x) <body = body (i, go, v) => (go, w, v) {
            w = Concat <axis=0> (v, v) }> }""",
        [np.int64(2), ONE],
        "sizes 1 and 2 on axis 0",
    ),
    "no_first_trip": (
        """(int64 trips, float x) => (float[1,1] y) {
        y = Loop (trips, "", x) <body = body (i, go, v) => (go, w) {
            w = Flatten <axis=0> (v) }> }""",
        [np.int64(0), np.float32(1)],
        "it makes no trip",
    ),
    "decoding_from_nothing": (
        """(float[1,200] x, float[200,200] w, float[P] known) => (float[1,200] y, float[?] all) {
        yes = Constant <value=bool {1}> ()
        y, all = Loop ("", yes, x, known) <body = body (i, go, v, seen) => (again, next, longer) {
            second = Constant <value_ints=[1]> ()
            item = Gather (seen, second)
            longer = Concat <axis=0> (seen, item)
            next = MatMul (v, w)
            top = ReduceMax <keepdims=0> (next)
            again = Cast <to=9> (top) }> }""",
        [np.ones((1, 200), np.float32), np.eye(200, dtype=np.float32), ONE],
        "index 1 is out of range for axis 0 of size 1",
    ),
    "outgrown": (
        """(float[1,200] x, float[200,200] w, float[P] known) => (float[1,200] y, float[?] all) {
        yes = Constant <value=bool {1}> ()
        y, all = Loop ("", yes, x, known) <body = body (i, go, v, seen) => (again, next, longer) {
            item = Gather (seen, i)
            last = Constant <value_ints=[0]> ()
            one = Unsqueeze (item, last)
            longer = Concat <axis=0> (seen, one)
            next = MatMul (v, w)
            picked = Gather <axis=1> (next, i)
            again = Cast <to=9> (picked) }> }""",
        [np.ones((1, 200), np.float32), np.eye(200, dtype=np.float32), ONE],
        "index 200 is out of range",
    ),
    "branch": (
        """(bool c, float[2] x) => (float[2] y) {
        y = If (c) <then_branch = t () => (a) { a = Softmax <axis=3> (x) },
                    else_branch = e () => (b) { b = Neg (x) }> }""",
        [np.array(True), TWO],
        "its then branch leads to an error: Softmax node 'a'",
    ),
}


def test_run_time_errors(onnxc, target, tmp_path):
    folders = []
    for name, (graph, inputs, _) in FAILURES.items():
        model = parse(18, f"g {graph}")
        outputs = [[] if y.type.HasField("sequence_type") else ONE for y in model.graph.output]
        folders.append(write(Case(name, model, [(inputs, outputs)]), tmp_path))
    failures = onnxc.verify(*folders, "--target", target).failures
    for name, (_, _, cause) in FAILURES.items():
        assert cause in failures[name]


def ir_after_import(onnxc, folder, body):
    graph = f"""g (float[T,500] rows, float[500] gain) => (float[] y) {{
        y = Scan (rows) <num_scan_inputs=1, body = body (row) => (r) {{ {body} }}> }}"""
    onnx.save(parse(18, graph, one=[1]), folder / "model.onnx")
    return onnxc("inspect", folder / "model.onnx", "--dump-ir").stderr.split("== inline views")[0]


def test_independent_trips_run_as_one_batch(onnxc, tmp_path):
    ir = ir_after_import(onnxc, tmp_path, "scale = Exp (gain) r = Mul (row, scale)")
    assert "loop" not in ir
    assert "float32[min(T, 1), 500] = exp(" in ir


def test_large_intermediates_are_not_batched(onnxc, tmp_path):
    body = "column = Unsqueeze (row, one) pairs = Mul (row, column) r = ReduceMax (pairs)"
    assert "loop" in ir_after_import(onnxc, tmp_path, body)


def test_no_opset_leaves_the_gpu(onnxc, tmp_path):
    for case in generate(opsets.every_opset):
        report = onnxc.json("inspect", write(case, tmp_path) / "model.onnx", "--target", "cuda")
        assert (report["host_fallbacks"], report["copies"]) == (0, 0), case.name
