"""Whole models against onnxruntime, with their open dimensions left open."""

import re
import subprocess

import pytest

from tests import models

# Other entries differ from these only in a size, or serve another test.
UNTESTED = {
    "resnet50_b32",
    "random_forest_b1000",
    "sequence_map",
    "minilm",
    "bert_opset18",
    "bert_opset21",
}
EXACT = [name for name in models.MODELS if name not in UNTESTED and "quantized" not in name]


@pytest.fixture(scope="module")
def verdict(onnxc, model_folder, target):
    """From one command, which uses every core."""
    return onnxc.verify(*map(model_folder, EXACT), "--rel-l2", "1e-4", "--target", target)


@pytest.mark.parametrize("name", EXACT)
def test_matches_onnxruntime(verdict, name):
    assert verdict.failures.get(name) is None
    assert verdict.skipped == 0


@pytest.mark.parametrize("opset", [18, 21, 23])
def test_bert_stays_on_the_gpu(onnxc, model_folder, opset):
    model = model_folder(f"bert_opset{opset}") / "model.onnx"
    report = onnxc.json("inspect", model, "--target", "cuda")
    assert (report["host_fallbacks"], report["copies"]) == (0, 0)
    assert any(node["placement"] == "gpu" for node in report["nodes"])


@pytest.mark.parametrize("name", ["resnet50", "all_minilm"])
def test_translation_is_cheap(onnxc, model_folder, tmp_path, name):
    model = model_folder(name) / "model.onnx"
    command = ["time", "-f", "%U %S %M", onnxc.path, "compile", model, "-o", tmp_path / "net.cpp"]
    usage = subprocess.run(command, check=True, capture_output=True, text=True).stderr
    user_seconds, system_seconds, kilobytes = map(float, usage.split())
    assert user_seconds + system_seconds <= 3
    assert kilobytes * 1024 <= 3 * model.stat().st_size


@pytest.mark.parametrize("compiler", ["g++", "clang++"])
@pytest.mark.parametrize("name", ["silero_vad", "bert_tiny", "mobilenet_v2"])
def test_source_builds_alone_and_without_warnings(onnxc, model_folder, tmp_path, name, compiler):
    onnxc("compile", model_folder(name) / "model.onnx", "-o", tmp_path / "net.cpp")
    (tmp_path / "main.cpp").write_text(
        '#include "net.h"\nint main() { return net::Model().status().ok() ? 0 : 1; }\n'
    )
    flags = ["-std=c++20", "-O2", "-Wall", "-Wextra", "-Werror", "-I", onnxc.prefix / "include"]
    sources = ["net.cpp", "main.cpp", onnxc.prefix / "lib/libonnxc_runtime.a"]
    subprocess.run([compiler, *flags, *sources, "-o", "product"], cwd=tmp_path, check=True)

    subprocess.run([tmp_path / "product"], check=True)
    dynamic = subprocess.check_output(["readelf", "-d", tmp_path / "product"], text=True)
    needed = set(re.findall(r"NEEDED.*\[lib(.*?)\.so", dynamic))
    assert needed <= {"stdc++", "m", "gcc_s", "c", "pthread"}
