"""Runs generated code, and a runtime built for the purpose, under a sanitizer.

python -m tests.sanitizers address FOLDER...  checks cases under ASan and UBSan
python -m tests.sanitizers thread             runs models on eight threads under TSan

CXXFLAGS=-DONNXC_ONLY_AVX512, or -DONNXC_ONLY_AVX2, saves building the other instruction sets.
"""

import os
import shutil
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from tests.command import ROOT, Onnxc
from tests.long_runs.model import write_source
from tests.package.tools import link, run

SANITIZERS = {"address": "address,undefined", "thread": "thread"}


def flags_for(sanitizer: str) -> list[str]:
    own = [f"-fsanitize={SANITIZERS[sanitizer]}", "-fno-sanitize-recover=all", "-g1", "-O1"]
    return own + os.environ.get("CXXFLAGS", "").split()


def build_runtime(onnxc: Onnxc, sanitizer: str) -> Path:
    """Returns a folder with the layout of an installation."""
    prefix, sources = onnxc.prefix / f"sanitize-{sanitizer}", ROOT / "runtime_support"
    shutil.rmtree(prefix, ignore_errors=True)
    shutil.copytree(onnxc.prefix / "include", prefix / "include")
    (prefix / "lib").mkdir()
    flags = "-std=c++20", "-fPIC", *flags_for(sanitizer), "-I", prefix / "include", "-I", sources

    def compile_source(source: Path) -> None:
        run("c++", *flags, "-c", source, "-o", prefix / f"{source.parent.name}_{source.stem}.o")

    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(compile_source, [*sources.glob("core/*.cpp"), *sources.glob("cpu/*.cpp")]))
    run("ar", "qs", prefix / "lib/libonnxc_runtime.a", *prefix.glob("*.o"))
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
        ONNXC_CXXFLAGS=" ".join(flags_for("address")),
        ASAN_OPTIONS="detect_leaks=0",
    )


def check_threads(onnxc: Onnxc, prefix: Path) -> str:
    sources = write_source(onnxc, prefix), ROOT / "tests/long_runs/threads.cpp"
    return run(
        link(prefix, prefix / "threads", *sources, flags=[*flags_for("thread"), "-I", prefix])
    )


def main(sanitizer: str = "", *folders: str) -> None:
    if sanitizer not in SANITIZERS:
        sys.exit(__doc__)
    onnxc = Onnxc()
    prefix = build_runtime(onnxc, sanitizer)
    if sanitizer == "address":
        print(check_cases(onnxc, prefix, list(folders)), end="")
    else:
        print(check_threads(onnxc, prefix), end="")


if __name__ == "__main__":
    main(*sys.argv[1:])
