"""Placement, and how a CUDA model uses the GPU from run to run."""

import os
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest

from tests.cases.harness import parse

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
    "strings": """(string[n] a, string[n] b, float[n] x) => (float[n] y) {
        same = Equal(a, b)
        other = Neg(x)
        y = Where(same, x, other)
    }""",
}


def save(name: str, folder: Path) -> Path:
    constants = {"zeros": [0], "zero": 0, "one": 1, "yes": np.bool_(True)}
    onnx.save(parse(21, f"{name} {GRAPHS[name]}", **constants), folder / f"{name}.onnx")
    return folder / f"{name}.onnx"


@pytest.mark.parametrize(
    ("name", "host_fallbacks", "copies"),
    [
        ("gathers", 0, 0),
        ("steered", 0, 0),
        ("counted_loop", 0, 0),
        ("shape_chain", 0, 0),
        ("branch_on_data", 0, 1),
        ("strings", 1, 1),
    ],
)
def test_placement(onnxc, tmp_path, name, host_fallbacks, copies):
    report = onnxc.json("inspect", save(name, tmp_path), "--target", "cuda")
    assert (report["host_fallbacks"], report["copies"]) == (host_fallbacks, copies)


def test_a_shape_chain_launches_no_kernel(onnxc, tmp_path):
    onnxc("compile", save("shape_chain", tmp_path), "-o", tmp_path / "chain.cu")
    assert "__global__" not in (tmp_path / "chain.cu").read_text()


def test_graphs_streams_and_faults(onnxc, tmp_path):
    if not (onnxc.prefix / "lib/libonnxc_cuda.a").exists():
        pytest.skip("built without CUDA")
    names = ["gathers", "steered", "counted_loop"]
    for name in names:
        onnxc("compile", save(name, tmp_path), "-o", tmp_path / f"{name}.cu", "--name", name)
    counted = ["cudaMalloc", "cudaStreamSynchronize", "cudaLaunchKernelExC", "cudaGraphLaunch"]
    command = [os.environ.get("CUDACXX", "nvcc"), "-std=c++20", "-arch=native", "-o", "session"]
    command += ["-Werror=all-warnings", "-I.", f"-I{onnxc.prefix}/include", f"-L{onnxc.prefix}/lib"]
    command += [str(Path(__file__).parent / "cuda/session_test.cu")]
    command += [f"{name}.cu" for name in names] + [f"-Xlinker=--wrap={name}" for name in counted]
    subprocess.run([*command, "-lonnxc_cuda", "-lonnxc_runtime"], cwd=tmp_path, check=True)
    result = subprocess.run([tmp_path / "session"], capture_output=True, text=True, timeout=120)
    if result.returncode == 77:
        assert "no usable CUDA device" in result.stdout
        pytest.skip("compiled and linked, but there is no GPU")
    assert result.returncode == 0, result.stdout + result.stderr
