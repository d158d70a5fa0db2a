import json
import os
import re
import shutil

import numpy as np
import onnx
import pytest

from tests.cases.harness import parse
from tests.package.tools import ROOT, build_project, configure, example, run, write_project

TWO_MODELS = """
find_package(onnxc REQUIRED)
onnxc_add_model(first MODEL "my model.onnx" CPU baseline WEIGHTS embed DIMS n=1)
onnxc_add_model(second MODEL fixed.onnx NAME other SHARED CPU baseline SHAPES x=1,2)
add_executable(app main.cpp)
target_link_libraries(app PRIVATE first second)
install(TARGETS first second EXPORT models)
install(EXPORT models NAMESPACE user:: DESTINATION lib/cmake)
"""

MAIN = r"""
#include <cstdio>
#include "first.h"
#include "other.h"
int main() {
  const float x[] = {1, 2};
  first::Outputs a;
  other::Outputs b;
  if (!first::Model().run({.x = {x, {1, 2}}}, a).ok()) return 1;
  if (!other::Model().run({.x = a.y}, b).ok()) return 1;
  std::printf("%g %g %s", b.y[0], b.y[1], first::Model().run({.x = {x, {2, 2}}}, a).message());
}
"""
FIXED_DIM = "input 'x' has shape [2, 2], expected [1, 2]"


def offset_model(*offsets):
    graph = "g (float[n, 2] x) => (float[n, 2] y) { y = Add(x, offsets) }"
    return parse(21, graph, offsets=np.float32(offsets))


def write_two_models(source):
    write_project(source, TWO_MODELS, main_cpp=MAIN)
    onnx.save(offset_model(100, 200), source / "fixed.onnx")
    external = {"save_as_external_data": True, "location": "my data", "size_threshold": 0}
    onnx.save(offset_model(10, 20), source / "my model.onnx", **external)


def compiled_models(build):
    return set(re.findall(r"Compiling ONNX model (\w+)", run("cmake", "--build", build)))


@pytest.mark.parametrize("generator", ["Ninja", "Unix Makefiles"])
def test_it_rebuilds_what_has_changed_and_nothing_else(prefix, installed, tmp_path, generator):
    source, build = tmp_path / "source dir", tmp_path / "build dir"
    write_two_models(source)
    build_project(prefix, source, build, generator=generator)
    assert run(build / "app") == f"111 222 {FIXED_DIM}"
    assert not re.search("Compiling|Building|Linking", run("cmake", "--build", build))

    np.float32([30, 40]).tofile(source / "my data")
    assert compiled_models(build) == {"first"}
    assert run(build / "app").startswith("131 242")
    os.utime(installed)
    assert compiled_models(build) == {"first", "second"}


@pytest.fixture(scope="module")
def debug_build(prefix, tmp_path_factory):
    folder = tmp_path_factory.mktemp("debug")
    write_two_models(folder)
    options = "-DCMAKE_BUILD_TYPE=Debug", "-DCMAKE_EXPORT_COMPILE_COMMANDS=ON"
    flags = f"-DCMAKE_CXX_FLAGS=-O0 -flto -ffile-prefix-map={folder}=/elsewhere"
    build_project(prefix, folder, folder / "build", *options, flags)
    return folder / "build"


def test_only_the_models_are_optimised_in_a_debug_build(debug_build):
    levels = {
        os.path.basename(entry["file"]): re.findall(r" -O(\w)", entry["command"])[-1]
        for entry in json.loads((debug_build / "compile_commands.json").read_text())
    }
    assert levels == {"first.cpp": "2", "other.cpp": "2", "main.cpp": "0"}


def test_a_shared_model_exports_only_its_api_and_links_only_the_standard_libraries(debug_build):
    library = debug_build / "libsecond.so"
    exported = run("nm", "-D", "--defined-only", "--format=just-symbols", library).split()
    verbs = "cancel", "create", "destroy", "error", "profile", "run", "signature"
    assert exported == [f"other_{verb}" for verb in verbs]
    needed = re.findall(r"NEEDED.*\[(.*?)\.so", run("readelf", "-d", library))
    assert {name for name in needed if name.startswith("lib")} <= {
        "libstdc++",
        "libm",
        "libgcc_s",
        "libc",
    }


def test_models_can_be_installed_and_exported(prefix, debug_build, tmp_path):
    run("cmake", "--install", debug_build, "--prefix", tmp_path / "models")
    consumer = """
    find_package(onnxc REQUIRED)
    include(models/lib/cmake/models.cmake)
    add_executable(app main.cpp)
    target_link_libraries(app PRIVATE user::first user::second)
    """
    write_project(tmp_path, consumer, main_cpp=MAIN)
    build_project(prefix, tmp_path, tmp_path / "build")
    assert run(tmp_path / "build/app") == f"111 222 {FIXED_DIM}"


def test_a_c_project_needs_no_mention_of_cpp(prefix, tmp_path):
    shutil.copy(ROOT / "samples/demo/dial.onnx", tmp_path)
    (tmp_path / "main.c").write_text(
        '#include "dial.h"\nint main(void) { onnxc_model* m; return dial_create(0, &m); }\n'
    )
    (tmp_path / "CMakeLists.txt").write_text(
        """cmake_minimum_required(VERSION 3.16)
        project(user C)
        find_package(onnxc REQUIRED)
        onnxc_add_model(dial MODEL dial.onnx CPU baseline)
        add_executable(app main.c)
        target_link_libraries(app PRIVATE dial)"""
    )
    build_project(prefix, tmp_path, tmp_path / "build")
    run(tmp_path / "build/app")


def test_a_misspelt_argument_is_an_error(prefix, tmp_path):
    write_project(tmp_path, "find_package(onnxc REQUIRED)\nonnxc_add_model(m MODEL m.onnx SHARE)")
    assert "unknown arguments: SHARE" in configure(prefix, tmp_path, tmp_path / "build", status=1)


def commit_working_tree(repository):
    """Uncommitted changes included, so that the compiler cache has seen every file."""
    git = "git", "--git-dir", repository, "--work-tree", ROOT
    run("git", "init", "--bare", "--initial-branch=main", repository)
    run(*git, "add", "--all", cwd=ROOT)
    run(*git, "-c", "user.name=test", "-c", "user.email=test@localhost", "commit", "-m", "All")


def test_fetch_content_builds_an_onnxc_that_outlives_its_checkout(tmp_path):
    source, build, repository = tmp_path / "source", tmp_path / "build dir", tmp_path / "onnxc.git"
    commit_working_tree(repository)
    write_two_models(source)
    fetch = example("docs/cmake.md", "cmake", "FetchContent")
    fetch = fetch.replace("<url>", f"file://{repository}").replace("<tag>", "main")
    write_project(source, TWO_MODELS.replace("find_package(onnxc REQUIRED)", fetch))
    run("cmake", "-S", source, "-B", build, "-G", "Ninja", CXXFLAGS="-DONLY_FOR_THE_USER")
    run("cmake", "--build", build)
    fetched = build / "_deps/onnxc-src"
    assert "ONLY_FOR_THE_USER" not in (fetched / "build/compile_commands.json").read_text()

    run(fetched / "dev", "install", "installed", cwd=tmp_path)
    shutil.rmtree(fetched)  # with its conda environment
    assert run(build / "app") == f"111 222 {FIXED_DIM}"
    np.save(tmp_path / "x.npy", np.float32([[1, 2]]))
    command = tmp_path / "installed/bin/onnxc", "run", source / "fixed.onnx", "--input", "x=x.npy"
    assert "{101, 202}" in run(*command, cwd=tmp_path, ONNXC_CACHE=tmp_path / "cache")
