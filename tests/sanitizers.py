"""Runs generated code, and a runtime built for the purpose, under a sanitizer.

python -m tests.sanitizers address FOLDER...  checks cases under ASan and UBSan
python -m tests.sanitizers thread             runs models on eight threads under TSan
"""

import shutil
import sys
from pathlib import Path

from tests.command import ROOT, Onnxc
from tests.long_runs.model import write_source
from tests.package.tools import link, run

FLAGS = {
    "address": ["-fsanitize=address,undefined", "-fno-sanitize-recover=all", "-g1"],
    "thread": ["-fsanitize=thread", "-g1"],
}


def build_runtime(onnxc: Onnxc, sanitizer: str) -> Path:
    """Returns a folder with the layout of an installation."""
    prefix = onnxc.prefix / f"sanitize-{sanitizer}"
    options = [
        "-DONNXC_CUDA=OFF",
        f"-DONNXC_HIGHWAY_INCLUDE_DIR={onnxc.prefix / 'include'}",
        f"-DCMAKE_CXX_FLAGS={' '.join(FLAGS[sanitizer])}",
    ]
    run("cmake", "-G", "Ninja", "-S", ROOT / "runtime_support", "-B", prefix, *options)
    run("cmake", "--build", prefix)
    return prefix


def check_cases(onnxc: Onnxc, prefix: Path, folders: list[str]) -> str:
    # onnxc finds the runtime beside itself, and loads the models into its own process.
    (prefix / "bin").mkdir(exist_ok=True)
    return run(
        shutil.copy(onnxc.path, prefix / "bin"),
        *("verify", "--atol", "1e-4", *folders),
        LD_PRELOAD=" ".join(
            run("c++", f"-print-file-name={name}").strip()
            for name in ("libasan.so", "libstdc++.so")
        ),
        CXX="env -u LD_PRELOAD c++",
        ONNXC_CXXFLAGS=" ".join([*FLAGS["address"], "-O1"]),
        ASAN_OPTIONS="detect_leaks=0",
    )


def check_threads(onnxc: Onnxc, prefix: Path) -> str:
    sources = write_source(onnxc, prefix), ROOT / "tests/long_runs/threads.cpp"
    return run(link(prefix, prefix / "threads", *sources, flags=[*FLAGS["thread"], "-I", prefix]))


def main(sanitizer: str = "", *folders: str) -> None:
    if sanitizer not in FLAGS:
        sys.exit(__doc__)
    onnxc = Onnxc()
    prefix = build_runtime(onnxc, sanitizer)
    if sanitizer == "address":
        print(check_cases(onnxc, prefix, list(folders)), end="")
    else:
        print(check_threads(onnxc, prefix), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
