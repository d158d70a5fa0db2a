"""Products under qemu-user. ONNXC_EMULATED_CASES names a folder of further cases to run."""

import io
import os
import platform
import re
import struct
import subprocess
from pathlib import Path

import numpy as np
import onnx
import pytest
from onnx import helper, numpy_helper

from tests.package.tools import HERE, build_project, example, needs

ABSENT, TENSOR, SEQUENCE = range(3)
RUNS_PER_CASE = 12
AARCH64 = re.findall(r"-DCMAKE_\S+", example("docs/cmake.md", "sh", "aarch64"))
WITHOUT_AVX = ["qemu-x86_64", "-cpu", "qemu64"]

pytestmark = pytest.mark.skipif(platform.machine() != "x86_64", reason="needs an x86-64 host")


def load(path, declared):
    if not path.exists():
        return None
    if declared.HasField("optional_type"):
        return numpy_helper.to_optional(onnx.OptionalProto.FromString(path.read_bytes()))
    if declared.HasField("sequence_type"):
        return numpy_helper.to_list(onnx.SequenceProto.FromString(path.read_bytes()))
    return numpy_helper.to_array(onnx.load_tensor(path))


def encode(value, declared):
    if value is None:
        return struct.pack("q", ABSENT)
    if declared.HasField("optional_type"):
        return encode(value, declared.optional_type.elem_type)
    if declared.HasField("sequence_type"):
        element = declared.sequence_type.elem_type
        start = struct.pack("3q", SEQUENCE, element.tensor_type.elem_type, len(value))
        return start + b"".join(encode(tensor, element) for tensor in value)
    start = TENSOR, declared.tensor_type.elem_type, value.ndim, *value.shape
    return np.array(start, np.int64).tobytes() + value.tobytes()


def decode(stream):
    def numbers(count):
        return struct.unpack(f"{count}q", stream.read(8 * count))

    [kind] = numbers(1)
    if kind == ABSENT:
        return None
    element_type, count = numbers(2)
    if kind == SEQUENCE:
        return [decode(stream) for _ in range(count)]
    tensor = np.empty(numbers(count), helper.tensor_dtype_to_np_dtype(element_type))
    return np.frombuffer(stream.read(tensor.nbytes), tensor.dtype).reshape(tensor.shape)


def assert_matches(actual, expected, case):
    if isinstance(expected, np.ndarray):
        np.testing.assert_allclose(actual, expected, 1e-3, 1e-5, err_msg=case.name, strict=True)
    elif expected is None:
        assert actual is None
    else:
        for pair in zip(actual, expected, strict=True):
            assert_matches(*pair, case)


def run_case(emulator, build, number, case):
    """Returns the runner's message, which is empty once all outputs have matched."""
    graph = onnx.load(case / "model.onnx").graph
    inputs, expected = b"", []
    for data in sorted(case.glob("test_data_set_*"))[:RUNS_PER_CASE]:
        inputs += b"!"
        for k, port in enumerate(graph.input):
            inputs += encode(load(data / f"input_{k}.pb", port.type), port.type)
        expected += [load(data / f"output_{k}.pb", out.type) for k, out in enumerate(graph.output)]
    command = *emulator, build / "runner", build / f"libcase{number}.so"
    result = subprocess.run(command, input=inputs, capture_output=True)
    if result.returncode != 0:
        return f"status {result.returncode}: {result.stderr.decode()}"
    outputs = io.BytesIO(result.stdout)
    assert expected
    assert_matches([decode(outputs) for _ in expected], expected, case)
    return ""


def run_cases(prefix, build, emulator, cases, *options):
    models = ";".join(str(case / "model.onnx") for case in cases)
    build_project(prefix, HERE / "cross", build, f"-DMODELS={models}", *options)
    return [run_case(emulator, build, number, case) for number, case in enumerate(cases)]


@needs("aarch64-linux-gnu-g++", "qemu-aarch64")
def test_a_cross_build_for_aarch64(prefix, model_folder, tmp_path):
    names = "silero_vad", "mlp", "loop", "gathernd", "sequence_map_1k", "lstm_small"
    cases = [model_folder(name) for name in names]
    if further := os.environ.get("ONNXC_EMULATED_CASES"):
        cases += sorted(model.parent for model in Path(further).rglob("model.onnx"))
    emulator = "qemu-aarch64", "-L", "/usr/aarch64-linux-gnu"
    assert run_cases(prefix, tmp_path, emulator, cases, *AARCH64) == [""] * len(cases)


@needs("qemu-x86_64")
def test_a_portable_build_runs_without_avx(prefix, model_folder, tmp_path):
    assert run_cases(prefix, tmp_path, WITHOUT_AVX, [model_folder("silero_vad")]) == [""]


@needs("qemu-x86_64")
def test_a_pinned_instruction_set_that_the_cpu_lacks_is_a_status(prefix, model_folder, tmp_path):
    cases = [model_folder("mlp")]
    [message] = run_cases(prefix, tmp_path, WITHOUT_AVX, cases, "-DMODEL_OPTIONS=--cpu=avx2")
    assert message == "status 5: the model was compiled for avx2, which this CPU lacks"
