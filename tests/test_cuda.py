"""Placement, and how a CUDA model uses the GPU from run to run."""

import os
import re
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cases import decoding_loops, sequences
from tests.cases.harness import parse
from tests.command import HAS_GPU
from tests.package.tools import tidy

GRAPHS = {
    "gathers": """(float[n] x, int64[k] at) => (float[k] picked, float[n] doubled, int64[1] size) {
        [pick] picked = Gather(x, at)
        doubled = Add(x, x)
        size = Shape(x)
    }""",
    "steered": """(float[4] x, int64[1] end) => (float[m] y, float[4] scaled) {
        head = Slice(x, zeros, end)
        y = Neg(head)
        factor = Cast<to=1>(end)
        scaled = Mul(x, factor)
    }""",
    "counted_loop": """(float[n] x) => (float[n] y) {
        limit = Size(x)
        count, y = Loop("", yes, zero, x) <body = trip (int64 i, bool go, int64 k, float[n] sum)
                => (bool again, int64 following, float[n] total) {
            step = Cast<to=1>(k)
            total = Add(sum, step)
            following = Add(k, one)
            again = Less(following, limit)
        }>
    }""",
    "small_loop": """(float[4] x, int64 trips, float[k] steps) => (float[4] y) {
        y = Loop(trips, "", x) <body = trip (int64 i, bool go, float[4] sum) => (go, total) {
            [step] step = Gather(steps, i)
            total = Add(sum, step)
        }>
    }""",
    "until_large": """(float[n] x, float step) => (float[n] y) {
        y = Loop("", yes, x) <body = trip (int64 i, bool go, float[n] sum) => (again, total) {
            total = Add(sum, step)
            highest = ReduceMax<keepdims=0>(total)
            again = Less(highest, hundred)
        }>
    }""",
    "multiplies_until_large": """(float[n, 256] x, float step) => (float[n, 256] y) {
        y = Loop("", yes, x) <body = trip (int64 i, bool go, sum) => (again, total) {
            same = MatMul(sum, identity)
            total = Add(same, step)
            highest = ReduceMax<keepdims=0>(total)
            again = Less(highest, hundred)
        }>
    }""",
    "branches": """(float[n] a, float[m] b, bool flip) => (float[n] y, float[m] z, float[m] w) {
        y = Neg(a)
        z = Abs(b)
        w = If(flip) <then_branch = t () => (p) { p = Neg(z) },
                      else_branch = e () => (q) { q = Add(z, z) }>
    }""",
    "maps": """(seq(float[8]) rows, float[8] scale) => (seq(float[8]) y) {
        y = SequenceMap(rows) <body = each (row) => (out) {
            scaled = Mul(row, scale)
            out = Relu(scaled)
        }>
    }""",
    "shape_chain": """(float[n, 6] x) => (float[n, 2, 3] y) {
        shape = Shape(x)
        rows = Gather(shape, zeros)
        rest = Constant<value_ints=[2, 3]>()
        target = Concat<axis=0>(rows, rest)
        y = Reshape(x, target)
    }""",
    "branch_on_data": """(float[n] x) => (float[n] y) {
        sum = ReduceSum<keepdims=0>(x)
        positive = Cast<to=9>(sum)
        y = If(positive) <then_branch = a () => (float[n] p) { p = Neg(x) },
                          else_branch = b () => (float[n] q) { q = Exp(x) }>
    }""",
    "sizes_on_data": """(float[n] x) => (float[m] y) {
        sum = ReduceSum<keepdims=0>(x)
        positive = Cast<to=9>(sum)
        y = If(positive) <then_branch = a () => (p) { p = Neg(x) },
                          else_branch = b () => (q) { q = Concat<axis=0>(x, x) }>
    }""",
    "product_on_data": """(float[n, 256] x, int64[k] at) => (float[n, 256] y, float[k, 256] z) {
        highest = ReduceMax<keepdims=0>(x)
        small = Less(highest, hundred)
        y, z = If(small) <
            then_branch = a () => (p, r) { p = Neg(x) r = Gather(p, at) },
            else_branch = b () => (q, s) { q = MatMul(x, identity) [pick] s = Gather(q, at) }>
    }""",
    "collects_until_large": """(float[n] x, float step) => (float[n] y, float[t] tops) {
        y, tops = Loop("", yes, x) <body = trip (int64 i, bool go, sum) => (again, total, highest) {
            total = Add(sum, step)
            highest = ReduceMax<keepdims=0>(total)
            again = Less(highest, hundred)
        }>
    }""",
    "grows_until_large": """(float[n, 256] x, float step) => (float[n, 256] y, float[t] tops) {
        none = Constant<value=float[0] {}>()
        y, tops = Loop("", yes, x, none) <body = trip (int64 i, bool go, sum, seen)
                => (again, total, longer) {
            same = MatMul(sum, identity)
            total = Add(same, step)
            highest = ReduceMax<keepdims=0>(total)
            item = Unsqueeze(highest, zeros)
            longer = Concat<axis=0>(seen, item)
            again = Less(highest, hundred)
        }>
    }""",
    "attends_until_large": """(float[n, 256] x, float step) => (float[n, 256] y, float[t] tops) {
        rows = Unsqueeze(x, zeros)
        none = Constant<value=float[1, 4, 0, 64] {}>()
        last, keys, values, tops = Loop("", yes, rows, none, none) <body = trip
                (int64 i, bool go, sum, k, v) => (again, total, more_k, more_v, highest) {
            blank = Sub(sum, sum)
            nothing, more_k, more_v = Attention<q_num_heads=4, kv_num_heads=4>
                (sum, sum, blank, "", k, v)
            same = Add(sum, nothing)
            total = Add(same, step)
            highest = ReduceMax<keepdims=0>(total)
            again = Less(highest, hundred)
        }>
        y = Squeeze(last, zeros)
    }""",
    "counts_and_attends": """(float[1, 1, 256] x, int64 trips) => (float[1, 4, t, 64] keys) {
        none = Constant<value=float[1, 4, 0, 64] {}>()
        last, keys, values = Loop(trips, "", x, none, none) <body = trip (int64 i, bool go, h, k, v)
                => (go, next, more_k, more_v) {
            next, more_k, more_v = Attention<q_num_heads=4, kv_num_heads=4>(h, h, h, "", k, v)
        }>
    }""",
    "open_maps": """(seq(float[?, 256]) rows) => (seq(float[?, 256]) y) {
        y = SequenceMap(rows) <body = each (row) => (out) {
            same = MatMul(row, identity)
            out = Neg(same)
        }>
    }""",
    "splits_and_maps": """(float[n, w] x) => (float[n, w] y) {
        rows = SplitToSequence(x)
        shares = SequenceMap(rows) <body = each (row) => (out) { out = Softmax(row) }>
        y = ConcatFromSequence<axis=0>(shares)
    }""",
    "strings": """(string[n] a, string[n] b, float[n] x) => (float[n] y) {
        same = Equal(a, b)
        other = Neg(x)
        y = Where(same, x, other)
    }""",
}


def save(name: str, folder: Path) -> Path:
    constants = {"zeros": [0], "zero": 0, "one": 1, "yes": np.bool_(True)}
    constants |= {"hundred": np.float32(100), "identity": np.eye(256, dtype=np.float32)}
    onnx.save(parse(23, f"{name} {GRAPHS[name]}", **constants), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


@pytest.mark.parametrize(
    ("name", "host_fallbacks", "copies"),
    [
        ("gathers", 0, 0),
        ("steered", 0, 0),
        ("counted_loop", 0, 0),
        ("small_loop", 0, 0),
        ("until_large", 0, 0),
        ("multiplies_until_large", 0, 0),
        ("shape_chain", 0, 0),
        ("branch_on_data", 0, 0),
        ("product_on_data", 0, 0),
        ("sizes_on_data", 0, 1),
        ("strings", 1, 1),
    ],
)
def test_placement(onnxc, tmp_path, name, host_fallbacks, copies):
    report = onnxc.json("inspect", save(name, tmp_path), "--target", "cuda")
    assert (report["host_fallbacks"], report["copies"]) == (host_fallbacks, copies)


def test_only_the_node_that_reads_strings_leaves_the_gpu(onnxc, tmp_path):
    report = onnxc.json("inspect", save("strings", tmp_path), "--target", "cuda")
    placements = {node["operator"]: node["placement"] for node in report["nodes"]}
    assert placements == {"Equal": "cpu", "Neg": "gpu", "Where": "gpu"}


def source_of(onnxc, name: str, folder: Path) -> str:
    onnxc("compile", save(name, folder), "-o", folder / f"{name}.cu", "--name", name)
    return (folder / f"{name}.cu").read_text()


@pytest.mark.parametrize(
    ("name", "launches"), [("shape_chain", 0), ("small_loop", 1), ("until_large", 1)]
)
def test_launches(onnxc, tmp_path, name, launches):
    assert source_of(onnxc, name, tmp_path).count("device.launch(") == launches


@pytest.mark.parametrize("name", ["maps", "splits_and_maps"])
def test_like_shaped_elements_are_mapped_together(onnxc, tmp_path, name):
    source = source_of(onnxc, name, tmp_path)
    alternatives = source.count("device.clusters_for(")
    assert source.count("device.launch(") - alternatives == 1
    assert "Crew" not in source
    assert "for (" not in source.split("void execute")[1]


def test_products_of_bytes_are_mapped_together(onnxc, tmp_path):
    onnx.save(sequences.integer_map_model(np.ones((200, 24), np.uint8)), tmp_path / "model.onnx")
    onnxc("compile", tmp_path / "model.onnx", "-o", tmp_path / "model.cu")
    execute = (tmp_path / "model.cu").read_text().split("void execute")[1]
    assert "convolve_bytes" in execute
    assert "for (" not in execute


@pytest.mark.parametrize("name", decoding_loops.DECODERS)
def test_caches_grow_in_place(onnxc, tmp_path, name):
    """Each trip writes its own keys and values, and nothing else as large as a cache."""
    decoder = decoding_loops.DECODERS[name]
    onnx.save(decoder.case(name, np.random.default_rng(0)).model, tmp_path / "model.onnx")
    ir = onnxc("inspect", tmp_path / "model.onnx", "--target", "cuda", "--dump-ir").stderr
    trip = (
        ir.split("== place regions")[1]
        .split("== place")[0]
        .split("loop trip")[-1]
        .split("carry")[0]
    )
    writes = re.findall(rf"\[.*done.*, {decoder.head_width}\] = (\w*)", trip)
    assert writes == ["scatter"] * 2 * decoding_loops.LAYERS


def test_independent_kernels_run_side_by_side(onnxc, tmp_path):
    assert source_of(onnxc, "branches", tmp_path).count("device.alongside(") == 1


def test_graphs_streams_loops_and_faults(onnxc, tmp_path):
    if not onnxc.has_cuda:
        pytest.skip("built without CUDA")
    names = ["gathers", "steered", "branches", "counted_loop", "small_loop", "until_large"]
    names += ["multiplies_until_large", "branch_on_data", "product_on_data"]
    names += ["collects_until_large", "grows_until_large", "attends_until_large", "open_maps"]
    names += ["counts_and_attends"]
    for name in names:
        source_of(onnxc, name, tmp_path)
    (tmp_path / "models.cu").write_text("".join(f'#include "{name}.cu"\n' for name in names))
    tidy(Path(__file__).parent / "cuda/session_test.cu", onnxc.prefix / "include", tmp_path)
    counted = ["cudaMalloc", "cudaStreamSynchronize", "cudaLaunchKernelExC", "cudaGraphLaunch"]
    command = [os.environ.get("CUDACXX", "nvcc"), "-std=c++20", "-o", "session"]
    command += ["-arch=native" if HAS_GPU else "-arch=sm_90", "-Werror=all-warnings"]
    command += ["-I.", f"-I{onnxc.prefix}/include", f"-L{onnxc.prefix}/lib"]
    command += [str(Path(__file__).parent / "cuda/session_test.cu"), "models.cu"]
    command += [f"-Xlinker=--wrap={name}" for name in counted]
    subprocess.run([*command, "-lonnxc_cuda", "-lonnxc_runtime"], cwd=tmp_path, check=True)
    result = subprocess.run([tmp_path / "session"], capture_output=True, text=True, timeout=120)
    if not HAS_GPU:
        assert result.returncode == 77
        assert "no usable CUDA device" in result.stdout
        pytest.skip("compiled and linked, but there is no GPU")
    assert result.returncode == 0, result.stdout + result.stderr
