"""Builds the timing programs in runners/: one per peer, and one per model for onnxc."""

import os
import shlex
import subprocess
import sys
import time
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

from tests.command import Onnxc

RUNNERS = Path(__file__).parent / "runners"
CXX = [*shlex.split(os.environ.get("CXX", "c++")), "-std=c++20", "-O2", "-pthread"]


@dataclass
class Cost:
    seconds: float
    peak_megabytes: float


@dataclass
class Product:
    program: Path
    translation: Cost
    compilation: Cost


def execute(*command: object) -> Cost:
    """GNU time reports the peak, because a child of this process would start at this one's."""
    start = time.perf_counter()
    result = subprocess.run(
        ["time", "-f", "%M", *map(str, command)], capture_output=True, text=True
    )
    if result.returncode:
        raise RuntimeError(f"{shlex.join(map(str, command))}\n{result.stderr}")
    return Cost(time.perf_counter() - start, int(result.stderr.split()[-1]) / 1024)


def package_folder(name: str) -> Path:
    return Path(str(metadata.distribution(name).locate_file(name)))


class Programs:
    def __init__(self, folder: Path):
        self.folder = folder
        self.onnxc = Onnxc()
        folder.mkdir(parents=True, exist_ok=True)
        self.main = self.compile("main")
        self.adapter = self.compile("onnxc", "-I", self.onnxc.prefix / "include")

    def compile(self, name: str, *flags: object) -> Path:
        output = self.folder / f"{name}.o"
        execute(*CXX, *flags, "-c", RUNNERS / f"{name}.cpp", "-o", output)
        return output

    def peer(self, name: str, include: Path, library: Path) -> Path:
        # A wheel lacks the link from the library's soname to its file.
        soname = self.folder / f"lib{name}.so.{library.name.split('.')[2]}"
        soname.unlink(missing_ok=True)
        soname.symlink_to(library)
        search = f"-Wl,--disable-new-dtags,-rpath,{library.parent}:{self.folder}"
        adapter = self.compile(name, "-isystem", include)
        execute(*CXX, self.main, adapter, library, search, "-o", self.folder / name)
        return self.folder / name

    def onnxruntime(self) -> Path:
        [library] = package_folder("onnxruntime").glob("capi/libonnxruntime.so.*")
        return self.peer(
            "onnxruntime", Path(sys.prefix, "include/onnxruntime/core/session"), library
        )

    def openvino(self) -> Path:
        package = package_folder("openvino")
        [library] = package.glob("libs/libopenvino.so.*")
        return self.peer("openvino", package / "include", library)

    def product(self, model: Path, precision: str) -> Product:
        """With onnxc's defaults: a portable build that leaves open dimensions open."""
        source = model.with_name("workload.cpp")
        program = source.with_suffix("")
        prefix = self.onnxc.prefix
        translation = execute(
            self.onnxc.path, "compile", model, "-o", source, "--precision", precision
        )
        compilation = execute(
            *CXX,
            *("-I", prefix / "include", source, self.main, self.adapter),
            *(prefix / "lib/libonnxc_runtime.a", "-Wl,--gc-sections", "-o", program),
        )
        return Product(program, translation, compilation)
