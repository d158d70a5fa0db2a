"""Runs programs as a user of the installed package would."""

import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.command import ROOT

SAMPLES = ROOT / "samples"
HERE = Path(__file__).parent
CLANG_TIDY = Path(sys.executable).with_name("clang-tidy")
WARNINGS = ["-Wall", "-Wextra", "-Werror"]


def needs(*programs):
    missing = [program for program in programs if shutil.which(program) is None]
    return pytest.mark.skipif(bool(missing), reason=f"needs {' and '.join(missing)}")


def examples(page, language):
    return re.findall(rf"^```{language}\n(.*?)^```", (ROOT / page).read_text(), re.M | re.S)


def example(page, language, word):
    """The page's one code block that holds the word."""
    [block] = [block for block in examples(page, language) if word in block]
    return block


def run(*command, status=0, cwd=None, **environment):
    """Returns all that the program printed."""
    result = subprocess.run(
        [str(word) for word in command],
        cwd=cwd,
        env=os.environ | {name: str(value) for name, value in environment.items()},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        errors="replace",
    )
    assert result.returncode == status, result.stdout
    return result.stdout


def tidy(source, *include_folders, flags=()):
    """For a source that ./dev lint cannot check, as it includes a generated header."""
    if not CLANG_TIDY.exists():  # as on a GPU host without ./dev's environment
        return
    standard = "-std=c11" if source.suffix == ".c" else "-std=c++20"
    includes = [f"-isystem{folder}" for folder in include_folders]
    run(CLANG_TIDY, "--quiet", source, "--", standard, *includes, *flags)


def configure(prefix, source, build, *options, generator="Ninja", status=0):
    options = "-G", generator, f"-Donnxc_ROOT={prefix}", *options
    return run("cmake", "-S", source, "-B", build, *options, status=status)


def build_project(prefix, source, build, *options, generator="Ninja"):
    configure(prefix, source, build, *options, generator=generator)
    return run("cmake", "--build", build)


def write_project(folder, body, **files):
    """A CMake project. Each keyword is a file, with its last underscore for the dot."""
    folder.mkdir(exist_ok=True)
    start = "cmake_minimum_required(VERSION 3.25)\nproject(user LANGUAGES CXX)\n"
    (folder / "CMakeLists.txt").write_text(start + body)
    for name, text in files.items():
        (folder / ".".join(name.rsplit("_", 1))).write_text(text)


def link(prefix, program, *sources, compiler="c++", flags=(), cwd=None):
    """Builds without warnings, given only the runtime's include path and library."""
    runtime = "-I", prefix / "include", prefix / "lib/libonnxc_runtime.a"
    run(
        compiler, "-std=c++20", "-O2", *WARNINGS, *flags, *sources, *runtime, "-o", program, cwd=cwd
    )
    return program
