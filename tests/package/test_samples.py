"""Builds each sample against the installed package, and runs it."""

import re
import sys
import wave

import numpy as np
import onnxruntime
import pytest

from tests.command import HAS_GPU
from tests.models import published
from tests.package.tools import SAMPLES, WARNINGS, build_project, needs, run, tidy

MEDIANS = "MovingMedian node 'medians': the window does not fit\ny = 4 6 8 8\n"


@pytest.fixture
def build(prefix, tmp_path):
    def build_sample(name, *options, on_gpu=False):
        flags = f"-DCMAKE_CXX_FLAGS={' '.join(WARNINGS)}"
        report = build_project(prefix, SAMPLES / name, tmp_path / "build", flags, *options)
        assert "warning" not in report
        for source in (SAMPLES / name).glob("*.cu" if on_gpu else "*.cpp"):
            headers = prefix / "include", *tmp_path.glob("build/onnxc/*")
            tidy(source, *headers, flags=['-DWEIGHTS_FILE=""'])
        return tmp_path / "build" / name

    return build_sample


def test_demo(build):
    assert "heard:   555*0142#\n" in run(build("demo"), "555*0142#")


@needs("make", "pkg-config")
def test_c_caller(prefix, tmp_path):
    (tmp_path / "onnxc").symlink_to(prefix)  # make cannot take the space in its path
    search_path = tmp_path / "onnxc/lib/pkgconfig"
    run("make", "-f", SAMPLES / "c_caller/Makefile", cwd=tmp_path, PKG_CONFIG_PATH=search_path)
    expected = "input audio: frames 80\noutput keys: frames 13\nheard 5\n"
    assert run(tmp_path / "c_caller") == expected
    tidy(SAMPLES / "c_caller/main.c", prefix / "include", tmp_path)


def test_numpy_binding(build, monkeypatch):
    library = build("numpy_binding").with_name("libdial.so")
    assert run(sys.executable, SAMPLES / "numpy_binding/main.py", library) == "heard 9\n"

    monkeypatch.syspath_prepend(SAMPLES / "numpy_binding")
    from onnxc_numpy import Model, ModelError

    model = Model(str(library), "dial", threads=2)
    audio = np.random.default_rng(0).normal(size=(80, 7)).astype(np.float32).T
    [expected] = onnxruntime.InferenceSession(SAMPLES / "demo/dial.onnx").run([], {"audio": audio})
    np.testing.assert_allclose(model(audio=audio)["keys"], expected, atol=1e-5)
    with pytest.raises(ModelError, match="input 'audio' has type float64, expected float32"):
        model(audio=audio.astype(np.float64))


def test_custom_operator(build):
    assert run(build("custom_operator")) == MEDIANS


@needs("nvcc")
def test_custom_cuda_operator(build):
    report = run(build("custom_operator", "-DON_GPU=ON", on_gpu=True))
    assert report == MEDIANS if HAS_GPU else "CUDA" in report


@needs("nvcc")
def test_cuda_pipeline(build):
    report = run(build("cuda_pipeline", on_gpu=True), status=0 if HAS_GPU else 1)
    assert report == "heard 123456789*0#\n" if HAS_GPU else "CUDA" in report


def test_voice_detection(build, model_folder, tmp_path):
    model = model_folder("silero_vad") / "model.onnx"
    program = build("voice_detection", f"-DSILERO_VAD={model}")
    for rate in 8000, 16000:
        sentence = published.speech(rate)
        with wave.open(str(tmp_path / "speech.wav"), "wb") as file:
            file.setparams((1, 2, rate, 0, "NONE", ""))
            file.writeframes((np.pad(sentence, rate) * 32767).astype("<i2").tobytes())
        times = [float(t) for t in re.findall(r"\d+\.\d+", run(program, tmp_path / "speech.wav"))]
        assert times[0] == pytest.approx(1.25, abs=0.25)
        assert times[-1] == pytest.approx(0.75 + len(sentence) / rate, abs=0.4)
    assert "not a 16-bit PCM WAV file" in run(program, model, status=1)


def test_text_generation_matches_onnxruntime(build, tmp_path):
    run(sys.executable, SAMPLES / "text_generation/make_model.py", tmp_path)
    vocabulary = [bytes.fromhex(line) for line in (tmp_path / "vocabulary.txt").read_text().split()]
    words = "The", " quick", " compiler", " turns", " a", " model", " into"
    tokens = [vocabulary.index(word.encode()) for word in words]
    # Without the cache, so that this also checks how the sample uses it.
    session = onnxruntime.InferenceSession(tmp_path / "gpt2.onnx")
    no_past = np.zeros((12, 12, 0, 64), np.float32)
    for _ in range(20):
        [logits] = session.run(["logits"], {"tokens": np.array(tokens), "past": no_past})
        tokens.append(logits.argmax())

    program = build("text_generation", f"-DGPT2={tmp_path}/gpt2.onnx")
    text = run(program, tmp_path / "vocabulary.txt", "".join(words), 20)
    assert text == b"".join(vocabulary[token] for token in tokens).decode() + "\n"
