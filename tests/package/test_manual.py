"""Runs the manual's examples as they are written."""

import os
import re
import shutil

import numpy as np
import onnx
import pytest

from tests.cases.harness import Case, uniform, write
from tests.models.reference import with_reference
from tests.package.tools import (
    ROOT,
    SAMPLES,
    build_project,
    example,
    examples,
    needs,
    run,
    write_project,
)

# Wraps an example that makes `model`, and then checks that the model works.
CPP_EXAMPLE = """
  {{
    onnxc::TensorView<float> state(zeros, {{2, 1, 128}});
    {}
    vad::Outputs last;
    if (!model.run({{.input = {{samples, {{1, 576}}}}, .state = state, .sr = rate}}, last).ok()) {{
      return 1;
    }}
    std::printf("%zu ", last.stateN.size());
  }}
"""
CPP_MAIN = """
#include <cstdio>
#include "vad.h"
int main() {{
  const float samples[576] = {{}}, zeros[256] = {{}};
  const int64_t rate = 16000;
  {}
}}
"""


@pytest.fixture
def shell(prefix, tmp_path):
    """Runs a script in a folder that has the files which the manual speaks of."""
    for name, target in ("onnxc", prefix), ("build", prefix), ("samples", SAMPLES):
        (tmp_path / name).symlink_to(target)
    model = shutil.copy(SAMPLES / "demo/dial.onnx", tmp_path)
    audio = uniform(np.random.default_rng(0), 5, 80)
    np.save(tmp_path / "audio.npy", audio)
    write(Case("dial", *with_reference(onnx.load(model), [[audio]])), tmp_path / "cases")
    environment = {"HOME": tmp_path, "PATH": f"{prefix}/bin:{os.environ['PATH']}"}
    return lambda script: run("bash", "-ec", script, cwd=tmp_path, **environment)


def test_the_command_s_examples(shell):
    output = shell("".join(examples("docs/cli.md", "sh")))
    assert "output 0 'keys': float32[5,13]" in output
    assert output.count("1 passed, 0 failed, 0 skipped") == 2
    assert output.count("median") == 2


def test_the_readme_s_commands(shell, tmp_path):
    assert "audio: float32[frames,80]" in shell(example("README.md", "sh", "onnxc inspect"))
    assert "namespace dial" in (tmp_path / "dial.h").read_text()


@needs("pkg-config")
def test_building_by_hand(shell):
    assert "heard:   0123456789*#" in shell(example("docs/cmake.md", "sh", "pkg-config"))


def test_the_cmake_and_cpp_examples(prefix, model_folder, tmp_path):
    blocks = [
        block.replace('#include "vad.h"', "")
        for page in ("README.md", "docs/api.md")
        for block in examples(page, "cpp")
        if "vad::Model" in block
    ]
    project = example("docs/cmake.md", "cmake", "onnxc_add_model")
    uncommented = re.compile(r" *#.*").sub
    assert uncommented("", project) == uncommented("", example("README.md", "cmake", "add_model"))
    main = CPP_MAIN.format("".join(map(CPP_EXAMPLE.format, blocks)))
    write_project(tmp_path, f"add_executable(app main.cpp)\n{project}", main_cpp=main)
    shutil.copy(model_folder("silero_vad") / "model.onnx", tmp_path / "silero_vad.onnx")
    build_project(prefix, tmp_path, tmp_path / "build", "-DCMAKE_CXX_FLAGS=-fopenmp")
    assert run(tmp_path / "build/app") == "256 256 256 "


def test_the_custom_operator_is_the_sample_s(shell):
    source = (SAMPLES / "custom_operator/moving_median.cpp").read_text()
    assert example("docs/api.md", "cpp", "CustomCall") in source
    assert "y = 4 6 8 8" in shell(example("docs/cmake.md", "sh", "samples/custom_operator"))


def test_every_link_leads_somewhere():
    broken = []
    for page in [*ROOT.glob("*.md"), *ROOT.glob("docs/*.md")]:
        prose = re.sub(r"```.*?```", "", page.read_text(), flags=re.S)
        for path, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
            target = page.parent / path if path else page
            if not target.exists() or (anchor and anchor not in anchors_of(target)):
                broken.append(f"{page.name}: {path}#{anchor}")
    assert broken == []


def anchors_of(page):
    headings = re.findall(r"^#+ (.*)", page.read_text(), re.M)
    return {re.sub(r"[^\w -]", "", heading).lower().replace(" ", "-") for heading in headings}
